//! Makes one step of element-wise operations that follow each other, in any type, and reads their slices in place.

mod groups;
mod links;

use std::cell::RefCell;

use pteron_compute::{Chain, Isa, Link, Tiling};
use pteron_graph::{Dim, Private, Role, Shapes, View};
use pteron_runtime::{DType, MAX_RANK, Result, error};
use pteron_terms::broadcast;

pub(crate) use self::groups::fuse;
use crate::routines::Body;

#[derive(Clone)]
pub(crate) struct Fused {
    links: Vec<Link>,
    /// The links that are stored, one after another. There are several only if the shape is static.
    results: Vec<usize>,
    dtype: DType,
    /// What the operands broadcast with, to give a result's shape: that itself if it is static, and else ones.
    shape: Vec<usize>,
    /// What it reads of each operand that is static.
    views: Vec<Option<View>>,
}

impl Fused {
    pub fn prepare(&self, isa: Isa) -> Result<Body> {
        let element = links::element(self.dtype).ok_or_else(|| error!("no chain makes {}", self.dtype))?;
        let (chain, Self { shape, views, .. }) =
            (Chain::new(&self.links, &self.results, element), self.clone());
        let (is_static, tiling) =
            (views.iter().all(Option::is_some), RefCell::new((Tiling::new(shape.len()), false)));
        Ok(Box::new(move |cx, operands, out| {
            let (mut sources, (tiling, is_set)) = ([&[][..]; Chain::MAX_OPERANDS], &mut *tiling.borrow_mut());
            for (index, view) in views.iter().enumerate() {
                let x = operands.args.tensor(index)?;
                sources[index] = &x.bytes()[view.as_ref().map_or(0, |view| view.offset * x.dtype().size())..];
            }
            if !*is_set {
                let (shape, mut strides) =
                    (if is_static { &shape } else { out.shape() }, [[0; MAX_RANK]; Chain::MAX_OPERANDS]);
                for (index, view) in views.iter().enumerate() {
                    let (x, strides) = (operands.args.tensor(index)?, &mut strides[index][..shape.len()]);
                    let own = x.strides();
                    let read =
                        view.as_ref().map_or((x.shape(), &own[..]), |view| (&view.shape, &view.strides));
                    broadcast::strides(read, shape, strides)
                        .ok_or_else(|| error!("{:?} does not broadcast", read.0))?;
                }
                tiling.set(shape, views.len(), &|operand, axis| strides[operand][axis]);
                *is_set = is_static;
            }
            let mut scratch = cx.scratch(chain.scratch_len(cx.threads().threads()))?;
            chain.run(isa, tiling, &sources[..views.len()], out.bytes_mut(), &mut scratch, cx.threads());
            Ok(())
        }))
    }
}

impl Private for Fused {
    fn name(&self) -> &'static str {
        "elementwise"
    }

    fn role(&self) -> Role {
        Role::Computes
    }

    fn result_type(&self, _: &[DType]) -> Option<DType> {
        Some(self.dtype)
    }

    fn infer(&self, operands: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()> {
        out.clear();
        if self.results.len() > 1 {
            out.push(Dim::fixed(self.results.len() * self.shape.iter().product::<usize>()));
            return Some(());
        }
        out.extend(self.shape.iter().map(|&size| Dim::fixed(size)));
        self.views.iter().enumerate().try_for_each(|(index, view)| {
            let Some(view) = view else { return broadcast::widen(out, operands.get(index)?, Dim::broadcast) };
            let mut dims = [Dim::ONE; MAX_RANK];
            dims.iter_mut().zip(&view.shape).for_each(|(dim, &size)| *dim = Dim::fixed(size));
            broadcast::widen(out, &dims[..view.shape.len()], Dim::broadcast)
        })
    }

    fn made_bytes(&self) -> usize {
        0
    }
}
