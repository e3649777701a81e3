//! Brings arithmetic and constants into f32, which is all that the vector kernels compute in.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use pteron_graph::passes::{bind, fold};
use pteron_graph::{Constant, Graph, Node, Op, Role, ValueId};
use pteron_runtime::{DType, Result, error};

use crate::constants;

/// Computes in f32 whatever 16-bit work may be widened, and rounds only where a cast or another user asks for it.
/// Returns whether there was any.
pub(super) fn arithmetic(graph: &mut Graph) -> bool {
    let is_wanted = |graph: &Graph, node: &Node| {
        node.may_widen && node.inputs.first().is_some_and(|&x| graph[x].is_narrow())
    };
    if !graph.nodes.iter().any(|node| is_wanted(graph, node)) {
        return false;
    }
    // Each result is rounded at first. Users that can take the unrounded one do, and the rounding then goes unused.
    let unrounded = RefCell::new(HashMap::new());
    graph.rewrite(&[&|graph: &mut Graph, node: &Node| {
        let known = |value: &ValueId| unrounded.borrow().get(value).copied();
        let (x, result) = (*node.inputs.first().filter(|_| is_wanted(graph, node))?, node.outputs[0]);
        match node.op {
            Op::Cast(dtype) => {
                return graph
                    .cast(known(&x).unwrap_or(x), dtype)
                    .ok()
                    .filter(|&y| y == x || known(&x).is_some());
            }
            // A fill may not fit 16 bits. Other movement is faster on them.
            Op::Pad(_) => {}
            ref op if op.role() <= Role::Moves && node.inputs.iter().all(|input| known(input).is_none()) => {
                return None;
            }
            _ => {}
        }
        let wide =
            node.inputs.iter().map(|input| known(input).or_else(|| graph.cast(*input, DType::F32).ok()));
        let wide = wide.collect::<Option<Vec<_>>>()?;
        let wide = graph.add(node.op.clone(), &wide).ok()?;
        graph[result].origin.into_iter().for_each(|origin| graph.label(wide, origin));
        let rounded = graph.cast(wide, graph[result].dtype).ok()?;
        unrounded.borrow_mut().insert(rounded, wide);
        Some(rounded)
    }]);
    true
}

/// Evaluates the casts and the dequantisation of constants that folding has left, and that no layer has taken in.
/// Returns whether there were any.
pub(super) fn constants(graph: &mut Graph) -> Result<bool> {
    // The integer kernels take a constant as they do any other operand.
    let is_arithmetic = |node: &&Node| matches!(node.op, Op::Binary(..) | Op::Concat(_));
    let operands: HashSet<ValueId> = graph
        .nodes
        .iter()
        .filter(is_arithmetic)
        .flat_map(|node| &node.inputs)
        .copied()
        .filter(|&x| graph[x].is_settled)
        .collect();
    let is_wanted = |graph: &Graph, node: &Node| match node.op {
        Op::Dequantize => {
            node.inputs.iter().all(|&input| graph[input].constant.is_some())
                && !(operands.contains(&node.outputs[0]) && crate::quant::affine(graph, node).is_some())
        }
        _ => fold::widens_weights(graph, node),
    };
    if !graph.nodes.iter().any(|node| is_wanted(graph, node)) {
        return Ok(false);
    }
    let failure = RefCell::new(Ok(true));
    graph.rewrite(&[&|graph: &mut Graph, node: &Node| {
        let made = is_wanted(graph, node).then(|| evaluate(graph, node))?;
        made.map_err(|error| *failure.borrow_mut() = Err(error)).ok()
    }]);
    failure.into_inner()
}

fn evaluate(graph: &mut Graph, node: &Node) -> Result<ValueId> {
    graph.ensure_allowance(graph[node.outputs[0]].max_bytes())?;
    let stored = graph[node.inputs[0]].constant.as_deref().ok_or_else(|| error!("it is no constant"))?;
    let wide = match node.op {
        Op::Dequantize | Op::Lookup => bind::dequantize(graph, &node.op, &node.inputs)?,
        _ => {
            let mut floats = Vec::new();
            constants::append_floats(stored, &mut floats)?;
            Constant::of_floats(&floats, stored.shape())?
        }
    };
    graph.constant(wide)
}
