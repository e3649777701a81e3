//! Operations that only move elements.

use pteron::{DType, Result};
use pteron_graph::{Dim, Extent, Slice, View};

use super::{Held, Input, Native};
use crate::onnx::graph::attributes;
use crate::onnx::indexing::Size::{self, Computed, Fixed};

pub(super) fn slice<'g>(x: &Input<'g, '_>, slice: &Slice) -> Held<'g> {
    let axis = (x.axes[slice.axis], x.value.shape[slice.axis]);
    x.with(x.wire.cut(axis, Fixed(slice.start), Fixed(slice.end), Fixed(slice.step as i64)))
}

impl<'g> Native<'g, '_> {
    pub(super) fn reshape(&self, x: &Input<'g, '_>, sizes: &[Dim]) -> Result<Held<'g>> {
        if x.value.shape.iter().chain(&self.out.shape).all(|dim| dim.is_fixed()) {
            // Axes that stay together in the wire can be split and merged there.
            let stored = x.for_wire(&x.value.bounds());
            let view = View::dense(&stored).permute(&x.axes).reshape(&self.out.bounds());
            return Ok(match view.and_then(|view| view.as_permutation()) {
                Some((shape, axes)) if shape == stored => Held { wire: x.wire, axes },
                Some((shape, axes)) => Held { wire: x.wire.reshape_to(&shape), axes },
                None => self.plain(x.materialized().reshape_to(&self.out.bounds())),
            });
        }
        if let Some([dropped, added]) = unit_axes(&x.value.shape, sizes) {
            return Ok(self.plain(x.materialized().squeeze(dropped).unsqueeze(added.into_iter())));
        }
        let own = |axis: usize| Computed(x.wire.size(x.axes[axis]));
        let sizes = sizes.iter().map(|&dim| self.size(dim, own)).collect::<Result<Vec<_>>>()?;
        Ok(self.plain(x.materialized().reshape(&sizes)))
    }

    pub(super) fn broadcast(&self, x: &Input<'g, '_>, sizes: &[Dim]) -> Result<Held<'g>> {
        // To `Expand`, a 1 means the operand's own size.
        let sizes = sizes.iter().map(|&dim| self.size(dim, |_| Fixed(1))).collect::<Result<Vec<_>>>()?;
        Ok(match sizes.len() == x.axes.len() {
            true => x.with(x.wire.expand(&x.for_wire(&sizes))),
            false => self.plain(x.materialized().expand(&sizes)),
        })
    }

    fn size(&self, dim: Dim, own: impl Fn(usize) -> Size<'g>) -> Result<Size<'g>> {
        Ok(match dim.extent {
            Extent::Fixed => Fixed(dim.bound as i64),
            Extent::Scalar(scalar) => Computed((self.scalar)(scalar)?.cast(DType::I64)),
            Extent::Axis(axis) => own(axis),
            Extent::Unknown => Fixed(-1),
        })
    }

    pub(super) fn concat(&self, axis: usize) -> Held<'g> {
        let lead = self.lead();
        let is_mixed = self.inputs.iter().any(|part| part.wire.dtype != lead.wire.dtype);
        let parts = self.inputs.iter().map(|part| part.aligned_with(lead));
        let parts = Vec::from_iter(parts.map(|part| if is_mixed { part.widen() } else { part }));
        lead.with(parts[0].op("Concat", &parts[1..], attributes![axis = lead.axes[axis]]))
    }

    pub(super) fn gather(&self, axis: usize) -> Held<'g> {
        let (x, indices) = (self.inputs[0].operand(), self.inputs[1].operand());
        let picked = x.gather_elements(axis, &x.sizes(), indices.cast(DType::I64), &indices.sizes());
        self.plain(self.inputs[0].wire.graph.adopt(picked))
    }

    pub(super) fn scatter(&self, axis: usize) -> Held<'g> {
        let [x, indices, source] = [0, 1, 2].map(|index| self.inputs[index].materialized());
        // `Scatter` wants exactly one update for each index.
        let updates = match self.inputs[2].value.rank() {
            0 => source.binary("Expand", indices.shape()),
            rank => source.op("Slice", &[x.graph.ints(&vec![0; rank]), indices.shape()], Vec::new()),
        };
        self.plain(x.op("Scatter", &[indices, updates], attributes![axis = axis]))
    }
}

/// If a reshape only drops and adds axes of size 1: the operand's that go, and the result's that come.
fn unit_axes(from: &[Dim], sizes: &[Dim]) -> Option<[Vec<usize>; 2]> {
    let (mut dropped, mut added, mut old, mut new) = (Vec::new(), Vec::new(), 0, 0);
    loop {
        match (from.get(old), sizes.get(new)) {
            (None, None) => return Some([dropped, added]),
            (Some(own), Some(size)) if size.extent == Extent::Axis(old) || size.is(*own) => {
                (old, new) = (old + 1, new + 1);
            }
            (_, Some(&Dim::ONE)) => {
                added.push(new);
                new += 1;
            }
            (Some(own), _) if own.bound == 1 => {
                dropped.push(old);
                old += 1;
            }
            _ => return None,
        }
    }
}
