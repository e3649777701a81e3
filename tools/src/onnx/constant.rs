//! A constant of the graph. It stays in its file, and is only rearranged as it is written.

use std::hash::{Hash, Hasher};
use std::io::{self, Write};

use pteron::{Bytes, DType};

use crate::model::Pieces;

#[derive(Clone, Debug)]
pub struct Constant {
    pub dtype: DType,
    /// Each axis's size, and its stride in bytes.
    axes: Vec<(usize, usize)>,
    bytes: Bytes,
}

impl Constant {
    /// `bytes` are row-major, and must fit the shape.
    pub fn new(dtype: DType, shape: &[usize], bytes: Bytes) -> Self {
        let strides = shape.iter().rev().scan(dtype.size(), |stride, &size| {
            Some((size, std::mem::replace(stride, stride.saturating_mul(size))))
        });
        let mut axes = Vec::from_iter(strides);
        axes.reverse();
        Self { dtype, axes, bytes }
    }

    pub fn shape(&self) -> impl Iterator<Item = usize> {
        self.axes.iter().map(|axis| axis.0)
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// Axis `i` of the result is axis `order[i]`. `None` unless that is a permutation of all the axes.
    pub fn transposed(&self, order: &[usize]) -> Option<Self> {
        let is_valid = order.len() == self.axes.len() && (0..order.len()).all(|axis| order.contains(&axis));
        let is_whole = self.shape().try_fold(self.dtype.size(), usize::checked_mul) == Some(self.bytes.len());
        (is_valid && is_whole)
            .then(|| Self { axes: order.iter().map(|&axis| self.axes[axis]).collect(), ..self.clone() })
    }

    /// Writes the elements in row-major order.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        fn gather(
            axes: &[(usize, usize)],
            bytes: &[u8],
            width: usize,
            out: &mut dyn Write,
        ) -> io::Result<()> {
            let [(size, stride), inner @ ..] = axes else { return out.write_all(&bytes[..width]) };
            (0..*size).try_for_each(|index| gather(inner, &bytes[index * stride..], width, out))
        }
        let axes = Vec::from_iter(self.axes.iter().copied().filter(|&(size, _)| size != 1));
        if self.bytes.is_empty() || axes.is_sorted_by(|outer, inner| outer.1 >= inner.1) {
            return Pieces::from(self.bytes.clone()).write_to(out);
        }
        gather(&axes, &self.bytes, self.dtype.size(), out)?;
        self.bytes.release();
        Ok(())
    }

    /// Constants are the same if they view the same place in the same way. No weight is read to find out.
    fn identity(&self) -> (u8, &[(usize, usize)], usize, usize) {
        (self.dtype as u8, &self.axes, self.bytes.as_ptr().addr(), self.bytes.len())
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}
