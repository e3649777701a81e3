//! The type and shape of each operation's result.
//!
//! There is one set of rules. They check a graph at load, on bounds and symbols, and each run whose shapes have
//! changed, on real sizes. Targets rely on that: whatever passes here is valid for their kernels.

mod dim;
mod infer;
mod types;

use pteron_runtime::MAX_RANK;

pub use self::dim::{Dim, Extent};
pub use self::infer::add_residual;
pub(crate) use self::infer::product;
use crate::{Graph, ValueId};

/// The shapes of an operation's operands, wherever they are kept: a run must not allocate to list them.
pub trait Shapes {
    fn count(&self) -> usize;
    fn get(&self, index: usize) -> Option<&[Dim]>;
}

impl<S: AsRef<[Dim]>> Shapes for &[S] {
    fn count(&self) -> usize {
        self.len()
    }

    fn get(&self, index: usize) -> Option<&[Dim]> {
        <[S]>::get(self, index).map(AsRef::as_ref)
    }
}

impl Shapes for (&Graph, &[ValueId]) {
    fn count(&self) -> usize {
        self.1.len()
    }

    fn get(&self, index: usize) -> Option<&[Dim]> {
        Some(&self.0[*self.1.get(index)?].shape)
    }
}

pub(crate) fn is_permutation(axes: &[usize]) -> bool {
    axes.len() <= MAX_RANK && (0..axes.len()).all(|axis| axes.contains(&axis))
}

/// The permutation that undoes `axes`.
pub fn inverse(axes: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; axes.len()];
    axes.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}
