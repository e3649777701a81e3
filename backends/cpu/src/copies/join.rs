//! Concatenates, reading slices where they lie. Lowering then leaves out the parts that it can have written in place.

use std::sync::Arc;

use pteron_compute::tasks::{ELEMENT_WORK, for_rows};
use pteron_compute::{Isa, can_interleave, copy_runs, interleave};
use pteron_graph::passes::views::view_of;
use pteron_graph::{Dim, Graph, Node, Op, Private, Role, Shapes, ValueId, View};
use pteron_runtime::DType;

use crate::routines::Body;

/// The parts that are copied together, into so many bytes of rows at a time, while those are in the cache.
const TOGETHER: usize = 4;
const BLOCK: usize = 8 << 10;

#[derive(Clone)]
pub(crate) struct Join {
    shape: Vec<usize>,
    /// The elements of a row of the result, which has a row of each part.
    pub row_len: usize,
    /// One for each operand.
    pub parts: Vec<Part>,
    /// Whether the parts' elements take turns in a row. If not, the parts follow each other.
    pub is_woven: bool,
}

/// All in elements.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    /// Where its first row is in its operand, and how far apart the rows are.
    offset: usize,
    pitch: usize,
    /// Where a row goes in one of the result, and its length.
    pub start: usize,
    pub len: usize,
}

impl Part {
    /// Whether so many rows of it are the start of its operand.
    pub fn is_dense(&self, rows: usize) -> bool {
        self.offset == 0 && (rows == 1 || self.pitch == self.len)
    }
}

pub(crate) fn join(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (&Op::Concat(axis), result) = (&node.op, &graph[*node.outputs.first()?]) else { return None };
    let (shape, count) =
        (result.bounds(), Some(result.count()).filter(|&count| count > 0 && !result.dynamic)?);
    let inputs = Vec::from_iter(node.inputs.iter().copied().filter(|&x| graph[x].count() > 0));
    let mut rows: usize = shape[..axis].iter().product();
    let is_woven =
        axis > 0 && count == rows * inputs.len() && can_interleave(result.dtype.size(), inputs.len());
    if is_woven {
        let are_dense = inputs.iter().all(|&x| view_of(graph, x).1.is_contiguous());
        rows /= if are_dense { rows } else { shape[axis - 1] };
    }
    let (mut operands, mut parts, mut start) = (Vec::new(), Vec::new(), 0);
    for x in inputs {
        let (len, (base, view)) = (graph[x].count() / rows, view_of(graph, x));
        let found = view.reshape(&[rows, len]).filter(|view| len == 1 || view.strides[1] == 1);
        let (operand, view) = found.map_or_else(|| (x, View::dense(&[rows, len])), |view| (base, view));
        operands.push(operand);
        parts.push(Part { offset: view.offset, pitch: view.strides[0], start, len });
        start += len;
    }
    graph.add(Op::Private(Arc::new(Join { shape, row_len: start, parts, is_woven })), &operands).ok()
}

impl Join {
    pub fn prepare(&self, isa: Isa) -> Body {
        let Self { row_len, parts, is_woven, .. } = self.clone();
        Box::new(move |cx, operands, out| {
            let (width, out) = (out.dtype().size(), out.bytes_mut());
            for (first, parts) in (0..).step_by(TOGETHER).zip(parts.chunks(TOGETHER)) {
                let mut sources = [&[][..]; TOGETHER];
                for (index, part) in parts.iter().enumerate() {
                    sources[index] = &operands.args.tensor(first + index)?.bytes()[part.offset * width..];
                }
                for_rows(cx.threads(), out, row_len * width, ELEMENT_WORK / 4, &|first, rows| {
                    let (pitch, each) =
                        (row_len * width, if is_woven { 1 } else { BLOCK.div_ceil(row_len * width) });
                    for (row, target) in (first..).step_by(each).zip(rows.chunks_mut(each * pitch)) {
                        let (mut runs, count) = (sources, target.len() / pitch);
                        for (run, part) in runs.iter_mut().zip(parts) {
                            let (from, len) = (&run[row * part.pitch * width..], part.len * width);
                            *run = &from[..len];
                            if !is_woven {
                                let to = (&mut target[part.start * width..], pitch);
                                copy_runs(isa, (from, part.pitch * width), to, [count, len]);
                            }
                        }
                        if is_woven {
                            interleave(isa, width, &runs[..parts.len()], target);
                        }
                    }
                });
            }
            Ok(())
        })
    }
}

impl Private for Join {
    fn name(&self) -> &'static str {
        "concat"
    }

    fn role(&self) -> Role {
        Role::Moves
    }

    fn result_type(&self, operands: &[DType]) -> Option<DType> {
        operands.first().copied()
    }

    fn infer(&self, _: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()> {
        out.clear();
        out.extend(self.shape.iter().map(|&size| Dim::fixed(size)));
        Some(())
    }

    fn made_bytes(&self) -> usize {
        0
    }
}
