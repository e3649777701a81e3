//! Rewrites a graph into the forms that this processor's kernels have.

mod filters;
mod widen;

use pteron_graph::passes::{self, bind, common::Seen, fold::Folder, simplify::simplify, views};
use pteron_graph::{Graph, Loading, Node, Op, Rule, ValueId};
use pteron_runtime::Result;

use crate::{blocks, cache, chains, copies, mixes, quant, rows};

fn has(graph: &Graph, is_wanted: impl Fn(&Op) -> bool) -> bool {
    graph.nodes.iter().any(|node| is_wanted(&node.op))
}

/// Whether a value is made of constants, or is one that cannot be read where it lies.
fn is_narrow_weight(graph: &Graph, value: ValueId) -> bool {
    graph[value].is_settled
        && graph[value].constant.as_deref().is_none_or(|constant| !constant.is_addressable())
}

/// Each walk is skipped where it has nothing to do, since folding legalises a graph for every node that it evaluates.
pub(crate) fn legalise(graph: &mut Graph, cx: &Loading) -> Result<()> {
    let is_filter = |op: &Op| matches!(op, Op::Filter(_));
    if let Some(kernel) = cx.kernel("aten::convolution.out").filter(|_| cx.options.is_reference) {
        // One that quantises its input is not the operator's convolution.
        let is_float = |node: &Node| matches!(&node.op, Op::Filter(filter) if !filter.is_dynamic);
        graph.rewrite(&[&|graph: &mut Graph, node: &Node| {
            is_float(node).then(|| filters::call_convolution(graph, node, kernel))?
        }]);
    }
    // The kernels take only weights that are packed, so layers are bound on the plain path too. That comes first,
    // while their weights are still as the file stores them.
    if has(graph, is_filter) {
        graph.rewrite(&[&bind::filter]);
    }
    // So do tables, or they would be widened whole. The plain path has not bound its products either.
    let is_user = |node: &Node| matches!(node.op, Op::Take(0) | Op::MatMul);
    if graph.nodes.iter().any(|node| is_user(node) && node.inputs.iter().any(|&x| is_narrow_weight(graph, x)))
    {
        let product: Rule = &|graph: &mut Graph, node: &Node| {
            is_narrow_weight(graph, *node.inputs.get(1)?).then(|| bind::product(graph, node))?
        };
        graph.rewrite(&[&rows::take, product]);
    }
    // What is now f32 can join patterns and layers that the passes had to leave alone.
    if widen::arithmetic(graph) | widen::constants(graph)? {
        if graph.is_optimized { passes::optimize(graph, cx) } else { _ = graph.rewrite(&[&bind::filter]) }
    }
    if has(graph, |op| is_filter(op) || op.layer().is_some_and(|(weights, _)| quant::would_overflow(weights)))
    {
        let kernel = cx.kernel("aten::convolution.out");
        let call: Rule = &|graph: &mut Graph, node: &Node| filters::call_convolution(graph, node, kernel?);
        graph.rewrite(&[call, &quant::stop_quantizing]);
    }
    // After the passes, which do not know these private operations, and before the blocks, which are all in floats.
    if has(graph, |op| matches!(op, Op::Quantize(..) | Op::Dequantize)) {
        graph.rewrite(&[&quant::convert]);
        if graph.is_optimized {
            let (folder, seen) = (Folder::new(cx), Seen::default());
            // Each conversion has made its own copy of the rearrangements before it.
            let share: Rule = &|graph: &mut Graph, node: &Node| seen.share(graph, node);
            let fold: Rule = &|graph: &mut Graph, node: &Node| folder.fold(graph, node);
            graph.rewrite(&[fold, &quant::tighten, &simplify, share]);
        }
    }
    if graph.is_optimized {
        if let Some(kernel) = cx.kernel("aten::convolution.out")
            && has(graph, filters::is_narrow)
            && graph
                .rewrite(&[&|graph: &mut Graph, node: &Node| filters::stay_on_planes(graph, node, kernel)])
        {
            let folder = Folder::new(cx);
            graph.rewrite(&[&|graph: &mut Graph, node: &Node| folder.fold(graph, node)]);
        }
        let fuse: [Rule; _] = [
            &simplify,
            &blocks::squeeze_excite,
            &blocks::inverted_residual,
            &blocks::keep_planes,
            &quant::gate,
        ];
        graph.rewrite(&fuse);
        // Once the blocks are whole. What no convolution reads through is a copy of its own.
        graph.rewrite(&[&blocks::read_in_place]);
        if has(graph, |op| matches!(op, Op::Take(_))) {
            graph.rewrite(&[&mixes::recognise]);
            graph.rewrite(&[&copies::remap]);
        }
        passes::finish(graph);
        // Last, as attention reads a joint layer in place only if it has made it itself.
        quant::merge(graph);
        let mut updates = vec![0; graph.states.len()];
        let versions = graph.nodes.iter().flat_map(Node::updates);
        versions.filter_map(|(_, new)| graph[new].state).for_each(|state| updates[state] += 1);
        graph
            .rewrite(&[&copies::join, &|graph: &mut Graph, node: &Node| cache::watch(graph, node, &updates)]);
        chains::fuse(graph)?;
    } else if has(graph, |op| matches!(op, Op::Broadcast(_))) {
        graph.rewrite(&[&views::compose]);
    }
    Ok(())
}
