//! The rewrites that hold on any processor. Each is a rule that looks at one node and at what makes its operands.
//!
//! A rewrite holds for every input, or is not made: signed zeros, NaN, infinities, and sizes that drop to 1 or 0.

pub mod activations;
pub mod affine;
pub mod attention;
pub mod attention_views;
pub mod bind;
pub mod common;
pub mod epilogue;
pub mod fold;
mod layer;
pub mod layout;
pub mod norms;
pub mod operators;
pub mod padding;
pub mod qkv;
pub mod rotary;
pub mod shuffles;
pub mod siblings;
pub mod simplify;
pub mod stored;
pub mod views;

use crate::{Graph, Loading, Node, Op, Rule, ValueId};

/// A rule that is offered only the nodes that may be fused. Integers would overflow differently, and PyTorch rounds
/// each 16-bit result.
fn on_floats(
    rule: fn(&mut Graph, &Node) -> Option<ValueId>,
) -> impl Fn(&mut Graph, &Node) -> Option<ValueId> {
    move |graph, node| graph.is_fusable(node).then(|| rule(graph, node))?
}

/// The passes that come before placement.
///
/// Each list is one walk over the graph. A node's operands are already rewritten when its turn comes, but what a rule
/// adds is not offered again until the next walk. That, and what each rule must still be able to see, sets the order.
pub fn optimize(graph: &mut Graph, cx: &Loading) {
    let (folder, seen) = (fold::Folder::new(cx), common::Seen::default());
    let fold: Rule = &|graph: &mut Graph, node: &Node| folder.fold(graph, node);
    let share: Rule = &|graph: &mut Graph, node: &Node| seen.share(graph, node);
    // Folding is first, so that a filter which is computed from constants is one by the time that its layer is bound.
    let tidy: &[Rule] = &[fold, &operators::translate, &bind::filter, &simplify::simplify, share];
    // Again, for the nodes that the first walk made: a merged reshape can equal another, or change nothing.
    _ = graph.rewrite(tidy) && graph.rewrite(tidy);
    operators::put_in_place(graph, cx);
    // Before layouts change the reshapes that attention is recognised by, and the last axis that a norm is.
    let has_fused = graph.rewrite(&[&on_floats(attention::recognise), &on_floats(norms::recognise)]);
    // Sinking puts permutations on constants, which fold, and brings equal ones together.
    if graph.rewrite(&[&layout::sink, &operators::softmax, &simplify::simplify]) || has_fused {
        graph.rewrite(tidy);
    }
    // Permutations no longer stand between the parts of these patterns, and a norm over channels is now over the last
    // axis. Products are bound only now, since attention could not have seen through a linear layer.
    graph.rewrite(&[
        &on_floats(activations::recognise),
        &on_floats(rotary::recognise),
        &on_floats(norms::recognise),
        &bind::product,
    ]);
    // Layers that had one input have each their own copy of its reshape afterwards.
    if graph.nodes.iter().any(|node| node.op.name().starts_with("quantized_decomposed::choose")) {
        _ = graph.rewrite(&[&operators::quantize_input]) && graph.rewrite(tidy);
    }
    // After the activations are whole, or the `+ 3` of a hardswish would be taken for a bias. Weights take in factors
    // and terms before the epilogue does a residual, since nothing can be folded past that.
    graph.rewrite(&[&padding::absorb, &shuffles::fold, &on_floats(affine::fold), &on_floats(epilogue::fuse)]);
    graph.is_optimized = true;
}

/// The passes that a target runs last, when it has made its own fusions. They replace permutations and slices by
/// strides, after which no pattern can be recognised.
pub fn finish(graph: &mut Graph) {
    let has_attention = graph.nodes.iter().any(|node| matches!(node.op, Op::Attention(_)));
    // Layers are joined while attention still names its operands' axes, which is how their heads are found.
    if has_attention {
        graph.rewrite(&[&qkv::merge, &attention_views::write_in_place]);
    }
    graph.rewrite(&[&attention_views::read_in_place, &shuffles::interleave, &views::compose]);
    // Composing has made one copy of each chain after attention, which it can now write in place too.
    if has_attention {
        graph.rewrite(&[&attention_views::write_in_place]);
    }
}
