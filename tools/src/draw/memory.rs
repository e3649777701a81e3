//! The file's memory plan, as buffers with lifetimes.

use std::collections::BTreeMap;

use super::rows::describe;
use crate::flow::structure::place_of;
use crate::flow::{Flow, Origin};
use crate::model::Method;

pub struct Arena {
    pub number: usize,
    pub size: u64,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub offset: usize,
    pub len: usize,
    /// It is needed from the start of instruction `first` to the start of `end`.
    pub first: usize,
    pub end: usize,
    /// `input`, `output`, `state` or `temporary`.
    pub kind: &'static str,
    pub label: String,
    /// The row that makes it.
    pub row: Option<usize>,
}

/// `makers` has the row that makes each def.
pub fn arenas(method: &Method, flow: &Flow, makers: &[Option<usize>]) -> Vec<Arena> {
    let count = method.instructions.len().max(1);
    let (mut ends, mut is_output) = (vec![1; flow.buffers.len()], vec![false; flow.buffers.len()]);
    for (at, step) in flow.steps.iter().enumerate() {
        let defs = step.reads.iter().map(|read| read.def).chain(step.writes.iter().copied());
        defs.for_each(|def| ends[flow.defs[def].buffer] = at + 1);
    }
    flow.outputs.iter().flatten().for_each(|output| is_output[flow.defs[output.def].buffer] = true);
    let mut arenas: BTreeMap<usize, Vec<Block>> = BTreeMap::new();
    for (index, buffer) in flow.buffers.iter().enumerate() {
        let Some(place) = method.tensor(buffer.value).and_then(place_of) else { continue };
        let (kind, end) = match buffer.origin {
            Origin::Earlier => ("state", count),
            _ if is_output[index] => ("output", count),
            Origin::Input(_) => ("input", ends[index]),
            _ => ("temporary", ends[index]),
        };
        let (maker, label) = (
            flow.defs[buffer.first].maker,
            format!("value {}: {}", buffer.value, describe(method, buffer.value)),
        );
        let (first, row) = (maker.unwrap_or(0), makers[buffer.first]);
        arenas.entry(place.region).or_default().push(Block {
            offset: place.offset,
            len: place.len,
            first,
            end,
            kind,
            label,
            row,
        });
    }
    arenas
        .into_iter()
        .map(|(number, blocks)| Arena { number, size: method.arena_sizes[number], blocks })
        .collect()
}
