//! Puts a graph's packed weights side by side, so that they fill huge pages.
//!
//! Packing into fresh small pages spends more time on their faults than on the weights. A huge page takes its whole size as
//! soon as it is touched, so one is asked for only where the layers to come will fill it.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use pteron_graph::{Graph, Node, Op, Weights};
use pteron_runtime::{Buffer, Bytes, Fill, Result};

use crate::blocks::Block;
use crate::pages::{HUGE_PAGE, Pages};
use crate::quant::Quant;

/// Smaller layers go into the holes that the passes have left in the heap.
const SMALL: usize = 48 << 10;
/// The most of a huge page that may be expected to stay empty.
const SLACK: usize = HUGE_PAGE / 4;
/// Packing can widen weights, and Winograd's transform multiplies them.
const MOST_GROWTH: usize = 8;

pub(crate) struct Shelf {
    /// For each node, the bytes that the file has of the weights which are packed after it.
    later: Vec<usize>,
    /// The node that is being prepared.
    pub node: Cell<usize>,
    pages: OnceCell<Option<Pages>>,
}

impl Shelf {
    pub fn new(graph: &Graph, nodes: &[Node]) -> Self {
        let (mut seen, mut later) = (HashMap::<_, [usize; 2]>::new(), vec![0usize; nodes.len()]);
        for (node, bytes) in nodes.iter().zip(&mut later) {
            each_packed(graph, node, &mut |weights| {
                for part in weights.parts() {
                    let [uses, _] = seen.entry(part.reach().as_ptr().addr()).or_default();
                    *bytes = bytes.saturating_add(if *uses == 0 { part.reach().len() } else { 0 });
                    *uses += 1;
                }
            });
        }
        later.iter_mut().rfold(0usize, |sum, bytes| sum.saturating_add(std::mem::replace(bytes, sum)));
        Self { later, node: Cell::new(0), pages: OnceCell::new() }
    }

    /// The `len` bytes that `fill` writes over zeros, starting on a cache line.
    pub fn filled(&self, len: usize, fill: Fill) -> Result<Bytes> {
        let expected = self.later[self.node.get()].saturating_add(len).saturating_add(SLACK);
        let is_worth_it = len >= SMALL && (expected >= HUGE_PAGE || self.pages.get().is_some());
        let reserve = || Pages::reserve(expected.saturating_mul(MOST_GROWTH));
        match is_worth_it.then(|| self.pages.get_or_init(reserve).as_ref()?.take(len, expected)).flatten() {
            Some(mut piece) => fill(&mut piece).map(|()| Bytes::new(piece)),
            None => Buffer::filled(len, fill),
        }
    }
}

/// Shows a node's weights, but for those of a layer on one row, which mostly stay in the file.
fn each_packed(graph: &Graph, node: &Node, show: &mut dyn FnMut(&Weights)) {
    match (&node.op, node.op.private()) {
        (_, Some(Block::Layers(layers))) => layers.convolutions.iter().for_each(|conv| show(&conv.weights)),
        (Op::Linear(layer), _) if graph[node.inputs[0]].count() == layer.weights.shape()[1] => {}
        (op, _) => {
            let op = op.private().and_then(Quant::float_op).unwrap_or(op);
            op.layer().into_iter().for_each(|(weights, _)| show(weights));
        }
    }
}
