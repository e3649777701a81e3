//! Sizes, strides and the order of axes in memory.

use core::fmt;
use core::ops::{Deref, DerefMut};

use crate::{Result, ensure};

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 16;

/// The product of `sizes`, unless it is too large.
///
/// An empty tensor's other sizes must have a product that fits too, so that strides never overflow.
#[inline]
pub fn element_count(sizes: &[usize]) -> Option<usize> {
    let mut empty = false;
    let product = sizes.iter().try_fold(1usize, |product, &size| {
        empty |= size == 0;
        product.checked_mul(size.max(1))
    })?;
    (product <= isize::MAX as usize).then_some(if empty { 0 } else { product })
}

/// Up to [`MAX_RANK`] sizes or strides, without allocation.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    len: usize,
    items: [usize; MAX_RANK],
}

impl Shape {
    /// Copies `items`, unless there are too many.
    #[inline(never)]
    pub fn new(items: &[usize]) -> Result<Self> {
        let mut shape = Self::default();
        items.iter().try_for_each(|&item| shape.push(item))?;
        Ok(shape)
    }

    /// Adds an item at the end, unless the shape is full.
    #[inline]
    pub fn push(&mut self, item: usize) -> Result<()> {
        ensure!(self.len < MAX_RANK, Unsupported, "a tensor may have at most {MAX_RANK} axes");
        self.items[self.len] = item;
        self.len += 1;
        Ok(())
    }

    /// The shape that `view(sizes)` gives to a tensor of `count` elements. One size may be -1.
    pub fn of_view(sizes: &[i64], count: usize) -> Result<Self> {
        let misfit = || crate::error!("shape {sizes:?} does not fit {count} elements");
        let (mut shape, mut free) = (Self::default(), None);
        for (axis, &size) in sizes.iter().enumerate() {
            if size == -1 && free.is_none() {
                free = Some(axis);
                shape.push(1)?;
            } else {
                shape.push(usize::try_from(size).map_err(|_| misfit())?)?;
            }
        }
        match (free, element_count(&shape)) {
            (None, Some(known)) if known == count => {}
            (Some(axis), Some(known @ 1..)) if count.is_multiple_of(known) => shape[axis] = count / known,
            _ => return Err(misfit()),
        }
        Ok(shape)
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.items[..self.len]
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.items[..self.len]
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Shape {}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// The order in which a tensor's axes lie in memory, outermost first. Storage is always dense.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DimOrder(
    /// Four bits an axis. Positions past the tensor's rank hold their own number.
    u64,
);

impl DimOrder {
    /// Row-major, for any rank.
    pub const CONTIGUOUS: Self = Self(0xFEDC_BA98_7654_3210);
    /// `[0, 2, 3, 1]`: an NCHW tensor stored as NHWC.
    pub const CHANNELS_LAST: Self = Self(0xFEDC_BA98_7654_1320);

    /// The order that lists these axes, if they are a permutation of `0..n`.
    pub fn new(axes: impl IntoIterator<Item = usize>) -> Option<Self> {
        let (mut packed, mut seen) = (Self::CONTIGUOUS.0, 0u32);
        for (position, axis) in axes.into_iter().enumerate() {
            if axis >= MAX_RANK || seen & 1 << axis != 0 {
                return None;
            }
            seen |= 1 << axis;
            packed = packed & !(0xF << (4 * position)) | (axis as u64) << (4 * position);
        }
        (seen + 1).is_power_of_two().then_some(Self(packed))
    }

    /// The axes of a tensor of this rank, outermost first.
    #[inline]
    pub fn axes(self, rank: usize) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone {
        (0..rank.min(MAX_RANK)).map(move |position| (self.0 >> (4 * position)) as usize & 0xF)
    }

    /// Whether the order names only axes that a tensor of this rank has.
    pub(crate) fn fits(self, rank: usize) -> bool {
        self.axes(rank).all(|axis| axis < rank)
    }

    /// Whether a tensor of these sizes is row-major in this order. Axes of size 1 may be anywhere.
    #[inline]
    pub fn is_row_major(self, sizes: &[usize]) -> bool {
        self == Self::CONTIGUOUS || self.axes(sizes.len()).filter(|&a| sizes.get(a) != Some(&1)).is_sorted()
    }

    /// Each axis's stride, in elements.
    pub(crate) fn strides(self, sizes: &[usize]) -> Shape {
        let mut strides = Shape { len: sizes.len(), items: [0; MAX_RANK] };
        let mut stride = 1;
        for axis in self.axes(sizes.len()).rev() {
            strides[axis] = stride;
            stride *= sizes[axis].max(1);
        }
        strides
    }
}
