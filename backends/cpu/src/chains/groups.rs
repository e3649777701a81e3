//! Finds the nodes that make one chain, and puts it in their place.

use std::sync::Arc;

use pteron_compute::Chain;
use pteron_graph::{Dim, Graph, Node, Op, ValueId, View};
use pteron_runtime::{DType, Result};

use super::Fused;
use super::links::{self, Links, MOST_LINKS};
use crate::routines;

/// A chain has several results only up to this size, as a recurrent cell does: they all last as long as any is needed.
const SMALL: usize = 1 << 13;
/// Below this size, one operation is as fast on its operator's kernel.
const TINY: usize = 256;

/// Nodes that run as one step, where the last of them is.
#[derive(Clone, Default)]
struct Group {
    /// Their positions, the last first.
    members: Vec<usize>,
    operands: Vec<ValueId>,
    results: Vec<ValueId>,
}

/// When a value is needed.
#[derive(Clone, Copy)]
struct Need {
    /// The position of the first step that reads it.
    first: usize,
    is_only: bool,
}

fn note(need: &mut Option<Need>, step: usize) {
    *need = Some(need.map_or(Need { first: step, is_only: true }, |Need { first, is_only }| Need {
        first: first.min(step),
        is_only: is_only && first == step,
    }));
}

impl Group {
    /// Takes in a node whose result it reads, if it has room.
    fn admit(&mut self, graph: &Graph, position: usize, is_only_user: bool) -> bool {
        let node = &graph.nodes[position];
        let (value, last) =
            (&graph[node.outputs[0]], &graph[*self.results.first().unwrap_or(&node.outputs[0])]);
        let mut operands = self.operands.clone();
        operands.retain(|&operand| operand != node.outputs[0]);
        for &input in links::operands(node) {
            if graph.element(input).is_none() && !operands.contains(&input) {
                operands.push(input);
            }
        }
        // What is smaller would be computed again for each repetition.
        let fits = value.count() == last.count()
            && operands.len() <= Chain::MAX_OPERANDS
            && (self.members.len() + 1) * MOST_LINKS <= Chain::MAX_LINKS
            && (node.op.is_elementwise() || (is_only_user && !last.dynamic && !self.members.is_empty()))
            && (is_only_user || (!last.dynamic && last.count() <= SMALL && value.dtype == last.dtype));
        if fits {
            self.results.extend((!is_only_user || self.members.is_empty()).then_some(node.outputs[0]));
            self.members.push(position);
            self.operands = operands;
        }
        fits
    }

    fn pays(&self, graph: &Graph) -> bool {
        let (last, is_sliced) = (&graph.nodes[self.members[0]], |&x: &ValueId| {
            links::source(graph, x).1.is_some_and(|view| !view.is_contiguous())
        });
        let has_routine = routines::exists_for(&last.op, graph[last.inputs[0]].dtype);
        // A chain would make floats of truth values, which their own kernels combine as bytes.
        let is_logic = |&member: &usize| {
            let node = &graph.nodes[member];
            node.inputs.iter().chain(&node.outputs).all(|&value| graph[value].dtype == DType::Bool)
        };
        if self.members.iter().all(is_logic) && graph[last.outputs[0]].count() >= TINY {
            return false;
        }
        !self.operands.is_empty()
            && (self
                .members
                .iter()
                .filter(|&&member| !matches!(graph.nodes[member].op, Op::Reshape(_)))
                .count()
                > 1
                || self.operands.iter().any(is_sliced)
                || (!has_routine
                    && links::wider_lane(graph, last).is_none()
                    && graph[last.outputs[0]].count() >= TINY))
    }
}

/// For each node, the group that ends with it.
fn find(graph: &Graph) -> Vec<Group> {
    let (mut groups, mut needs) =
        (vec![Group::default(); graph.nodes.len()], vec![None; graph.value_count()]);
    graph.outputs.iter().for_each(|output| note(&mut needs[output.index()], usize::MAX));
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        let mut step = position;
        if links::can_do(graph, node) {
            let joins = |need: &Need| {
                let group =
                    groups.get_mut(need.first).filter(|group| group.operands.contains(&node.outputs[0]));
                group.is_some_and(|group| group.admit(graph, position, need.is_only))
            };
            match needs[node.outputs[0].index()].filter(joins) {
                Some(need) => step = need.first,
                None => _ = groups[position].admit(graph, position, true),
            }
        }
        let reads = if step == position { &node.inputs[..] } else { links::operands(node) };
        reads.iter().for_each(|input| note(&mut needs[input.index()], step));
        // A fill reads its operand only if its group comes to nothing, and so at its own position.
        node.inputs[reads.len()..].iter().for_each(|input| note(&mut needs[input.index()], position));
    }
    groups
}

pub(crate) fn fuse(graph: &mut Graph) -> Result<()> {
    // What stands in the place of each node, if not itself.
    let mut fused: Vec<Option<Vec<Node>>> = vec![None; graph.nodes.len()];
    for group in find(graph) {
        if group.members.is_empty() || !group.pays(graph) {
            continue;
        }
        group.members.iter().for_each(|&member| fused[member] = Some(Vec::new()));
        fused[group.members[0]] = Some(replace(graph, &group)?);
    }
    for (node, fused) in std::mem::take(&mut graph.nodes).into_iter().zip(fused) {
        match fused {
            Some(nodes) => graph.nodes.extend(nodes),
            None => graph.nodes.push(node),
        }
    }
    graph.sweep();
    Ok(())
}

/// The nodes that make a group's results.
fn replace(graph: &mut Graph, group: &Group) -> Result<Vec<Node>> {
    let (members, mut links) = (group.members.iter().map(|&member| &graph.nodes[member]), Links::new(graph));
    members.clone().rev().for_each(|node| links.add(node, group.results.contains(&node.outputs[0])));
    let (last, results) =
        (&graph[group.results[0]], group.results.iter().map(|&result| links.of(result)).collect());
    let (inputs, views) = links.operands.into_iter().unzip();
    let shape = if last.dynamic { vec![1; last.rank()] } else { last.bounds() };
    let (dtype, count, covers) =
        (last.dtype, last.count(), members.flat_map(|node| &node.covers).copied().collect());
    let op = Op::Private(Arc::new(Fused { links: links.all, results, dtype, shape, views }));
    let mut nodes = vec![Node { op, inputs, covers, ..graph.nodes[group.members[0]].clone() }];
    if group.results.len() > 1 {
        let all = graph.value(dtype, vec![Dim::fixed(group.results.len() * count)], false)?;
        nodes[0].outputs[0] = all;
        for (index, &result) in group.results.iter().enumerate() {
            let op = Op::Strided(View { offset: index * count, ..View::dense(&graph[result].bounds()) });
            nodes.push(Node { op, inputs: vec![all], outputs: vec![result], covers: Vec::new(), ..nodes[0] });
        }
    }
    Ok(nodes)
}
