//! Takes along several axes by constant tables, in one pass: flips, rolls, and reflected padding.

use std::sync::Arc;

use pteron_compute::tasks::{ELEMENT_WORK, for_rows};
use pteron_compute::{Isa, Picks};
use pteron_graph::passes::operators::positions;
use pteron_graph::{Dim, Graph, Node, Op, Private, Role, Shapes, ValueId};
use pteron_runtime::DType;

use crate::routines::Body;

/// The most rows whose starts are worth a table.
const MAX_ROWS: usize = 1 << 16;
const FEW_ROWS: usize = 32;

#[derive(Clone)]
pub(crate) struct Remap {
    /// The operand's.
    shape: Vec<usize>,
    /// For each axis that has one, the operand's index for each of the result's.
    maps: Vec<Option<Arc<[usize]>>>,
}

pub(crate) fn remap(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (&Op::Take(axis), &[x, indices]) = (&node.op, &node.inputs[..]) else { return None };
    let result =
        Some(&graph[node.outputs[0]]).filter(|result| !result.dynamic && result.count() > 0)?.bounds();
    let table = positions(graph, indices, graph[x].shape[axis].bound, false)?;
    let alone = || (Remap { shape: graph[x].bounds(), maps: vec![None; graph[x].rank()] }, x);
    let earlier =
        graph.made_by(x).and_then(|(op, operands)| Some((op.private::<Remap>()?.clone(), operands[0])));
    // An earlier one that has other users is worth repeating only if it moves whole blocks of this axis.
    let earlier = earlier.filter(|(earlier, _)| graph[x].uses() == 1 || earlier.span().1 < axis);
    let (op, x) = earlier.into_iter().chain([alone()]).find_map(|(mut op, x)| {
        let map = &mut op.maps[axis];
        *map = Some(table.iter().map(|&index| map.as_ref().map_or(index, |first| first[index])).collect());
        (op.rows() <= MAX_ROWS).then_some((op, x))
    })?;
    let taken = graph.add(Op::Private(Arc::new(op)), &[x]).ok()?;
    if graph[taken].bounds() == result { Some(taken) } else { graph.reshape(taken, &result).ok() }
}

impl Remap {
    /// The first and the last axis with a map.
    fn span(&self) -> (usize, usize) {
        (
            self.maps.iter().position(Option::is_some).unwrap_or(0),
            self.maps.iter().rposition(Option::is_some).unwrap_or(0),
        )
    }

    fn len(&self, axis: usize) -> usize {
        self.maps[axis].as_ref().map_or(self.shape[axis], |map| map.len())
    }

    /// The rows, each of the last mapped axis and those after it, under one index of the axes before the first.
    fn rows(&self) -> usize {
        (self.span().0..self.span().1).map(|axis| self.len(axis)).fold(1, usize::saturating_mul)
    }

    pub fn prepare(&self, isa: Isa) -> Body {
        let ((first, last), stride) =
            (self.span(), |axis: usize| self.shape[axis..].iter().product::<usize>());
        let offsets = |axis: usize| {
            let (map, stride) = (&self.maps[axis], stride(axis + 1));
            (0..self.len(axis)).map(move |index| map.as_ref().map_or(index, |map| map[index]) * stride)
        };
        // Few rows are listed for several planes, since each list is one call.
        let (plane, planes) = (stride(first), FEW_ROWS.div_ceil(self.rows()));
        let starts =
            (first..last).fold(Vec::from_iter((0..planes).map(|index| index * plane)), |outer, axis| {
                outer.into_iter().flat_map(|start| offsets(axis).map(move |offset| start + offset)).collect()
            });
        let (block, offsets) = (stride(last + 1), Vec::from_iter(offsets(last)));
        let mut pieces = vec![[0; 2]; Picks::room(offsets.len())];
        let count = Picks::cut(&offsets, block, &mut pieces);
        Box::new(move |cx, operands, out| {
            let (x, width, picks) = (
                operands.args.tensor(0)?.bytes(),
                out.dtype().size(),
                Picks::new(&offsets, block, &pieces[..count]),
            );
            let len = offsets.len() * block * width;
            for_rows(cx.threads(), out.bytes_mut(), len, ELEMENT_WORK / 4, &|row, mut rows| {
                let (mut base, mut row) = (row / starts.len() * planes * plane, row % starts.len());
                while !rows.is_empty() {
                    let target =
                        rows.split_off_mut(..rows.len().min((starts.len() - row) * len)).unwrap_or_default();
                    picks.copy(isa, width, &x[base * width..], &starts[row..], target);
                    (base, row) = (base + planes * plane, 0);
                }
            });
            Ok(())
        })
    }
}

impl Private for Remap {
    fn name(&self) -> &'static str {
        "take"
    }

    fn role(&self) -> Role {
        Role::Computes
    }

    fn result_type(&self, operands: &[DType]) -> Option<DType> {
        operands.first().copied()
    }

    fn infer(&self, _: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()> {
        out.iter_mut().enumerate().for_each(|(axis, dim)| *dim = Dim::fixed(self.len(axis)));
        Some(())
    }

    fn made_bytes(&self) -> usize {
        (self.rows() + self.maps.iter().flatten().map(|map| map.len()).sum::<usize>()) * size_of::<usize>()
    }
}
