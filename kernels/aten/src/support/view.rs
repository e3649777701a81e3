//! Strided windows on a tensor's bytes. Permuting, slicing or broadcasting one moves no data.

use super::prelude::*;

/// Elements that lie in `bytes` at `offset + index · strides`, all counted in elements.
#[derive(Clone, Copy)]
pub struct Strided<Bytes> {
    pub bytes: Bytes,
    pub dtype: DType,
    pub offset: usize,
    pub shape: Shape,
    pub strides: Shape,
}

pub type View<'a> = Strided<&'a [u8]>;
/// No two of its elements share a place.
pub type ViewMut<'a> = Strided<&'a mut [u8]>;

#[inline(never)]
pub fn view<'a>(x: &Tensor<'a>) -> View<'a> {
    let strides = x.strides();
    let mut shape = strides;
    shape.copy_from_slice(x.shape());
    View { bytes: x.bytes(), dtype: x.dtype(), offset: 0, shape, strides }
}

#[inline(never)]
pub fn view_mut<'a>(x: &'a mut TensorMut) -> ViewMut<'a> {
    let View { dtype, shape, strides, .. } = view(&x.as_tensor());
    ViewMut { bytes: x.bytes_mut(), dtype, offset: 0, shape, strides }
}

impl<Bytes> Strided<Bytes> {
    /// Row-major elements.
    #[inline(never)]
    pub fn dense(bytes: Bytes, dtype: DType, shape: Shape) -> Self {
        let (mut strides, mut stride) = (shape, 1usize);
        for size in strides.iter_mut().rev() {
            (*size, stride) = (stride, stride.saturating_mul(*size));
        }
        Self { bytes, dtype, offset: 0, shape, strides }
    }

    pub fn numel(&self) -> usize {
        volume(&self.shape)
    }

    /// Whether the elements follow one another in row-major order.
    pub fn is_dense(&self) -> bool {
        let mut expected = 1;
        self.shape.iter().zip(self.strides.iter()).rev().all(|(&size, &stride)| {
            let fits = size == 1 || stride == expected;
            expected = size.saturating_mul(expected);
            fits
        })
    }

    /// Where a dense view lies in `bytes`.
    pub fn span(&self) -> core::ops::Range<usize> {
        match self.numel() * self.dtype.size() {
            0 => 0..0,
            len => self.offset * self.dtype.size()..self.offset * self.dtype.size() + len,
        }
    }

    /// Axis `i` of the result is the `i`th of `axes`, which is a permutation.
    pub fn permute(mut self, axes: impl IntoIterator<Item = usize>) -> Self {
        let (shape, strides) = (self.shape, self.strides);
        for (to, from) in axes.into_iter().enumerate() {
            (self.shape[to], self.strides[to]) = (shape[from], strides[from]);
        }
        self
    }

    /// Moves `axes` behind the others, keeping the order within both groups.
    #[inline(never)]
    pub fn move_last(self, axes: AxisSet) -> Self {
        let all = 0..self.shape.len();
        self.permute(all.clone().filter(|&axis| !axes.has(axis)).chain(all.filter(|&axis| axes.has(axis))))
    }

    /// Keeps `len` positions of an axis, `step` apart. They must exist.
    #[inline(never)]
    pub fn slice(mut self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        if len > 0 {
            self.offset += start * self.strides[axis];
        }
        if len > 1 {
            self.strides[axis] *= step;
        }
        self.shape[axis] = len;
        self
    }

    /// Replaces `count` axes from `axis` on by others.
    #[inline(never)]
    pub fn splice(mut self, axis: usize, count: usize, sizes: &[usize], strides: &[usize]) -> Result<Self> {
        self.shape = self.shape.spliced(axis, count, sizes)?;
        self.strides = self.strides.spliced(axis, count, strides)?;
        Ok(self)
    }

    /// Keeps one position of an axis, and drops the axis.
    pub fn select(self, axis: usize, index: usize) -> Result<Self> {
        self.slice(axis, index, 1, 1).splice(axis, 1, &[], &[])
    }
}

impl View<'_> {
    /// Repeats the elements to fill `shape`.
    #[inline(never)]
    pub fn broadcast(mut self, shape: &[usize]) -> Result<Self> {
        let (own, mut strides) = (self.shape, Shape::new(shape)?);
        let fits = pteron_terms::broadcast::strides((&own, &self.strides), shape, &mut strides).is_some();
        ensure!(fits, "shape {own:?} does not broadcast to {shape:?}");
        (self.shape, self.strides) = (Shape::new(shape)?, strides);
        Ok(self)
    }
}

impl ViewMut<'_> {
    pub fn as_view(&self) -> View<'_> {
        let Self { dtype, offset, shape, strides, .. } = *self;
        View { bytes: self.bytes, dtype, offset, shape, strides }
    }

    #[cfg(feature = "std")]
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        let Self { dtype, offset, shape, strides, .. } = *self;
        ViewMut { bytes: self.bytes, dtype, offset, shape, strides }
    }
}
