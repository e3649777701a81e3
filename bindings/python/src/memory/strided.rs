//! An array in memory that Python owns, in any layout.

use std::borrow::Cow;
use std::ptr::copy_nonoverlapping;

use pteron::{DType, DimOrder, MAX_RANK, Result, Shape, Tensor, ensure, error};
use pyo3::prelude::*;

/// Elements at any strides, with the object that keeps them alive. They need no alignment.
pub struct Strided {
    _owner: Py<PyAny>,
    start: *const u8,
    dtype: DType,
    shape: Shape,
    /// In bytes.
    strides: [isize; MAX_RANK],
    count: usize,
}

// SAFETY: the memory is only read, and `_owner` keeps it alive on any thread. Python code that writes to an array
// while a call reads it gets a mix of old and new numbers, as it does from NumPy's own functions.
unsafe impl Sync for Strided {}

impl Strided {
    /// # Safety
    ///
    /// While `owner` lives, each element that `shape` and `strides` (in bytes) reach from `start` must be readable.
    pub(super) unsafe fn new(
        owner: Py<PyAny>,
        start: *const u8,
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        ensure!(shape.len() <= MAX_RANK, InvalidInput, "it has {} axes; {MAX_RANK} is the most", shape.len());
        let count = shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
        ensure!(count == 0 || !start.is_null(), InvalidInput, "it has a shape, but no memory");
        let mut all = [0; MAX_RANK];
        all[..strides.len()].copy_from_slice(strides);
        Ok(Self { _owner: owner, start, dtype, shape: Shape::new(shape)?, strides: all, count })
    }

    /// The elements' bytes, for a tensor with these `bounds` and dim order. They are borrowed if they lie that way.
    pub fn dense(&self, bounds: &[usize], order: DimOrder) -> Result<Dense<'_>> {
        let (shape, size) = (&*self.shape, self.dtype.size());
        // With the wrong rank, the runtime refuses the tensor in better words.
        let order = if shape.len() == bounds.len() { order } else { DimOrder::CONTIGUOUS };
        let mut dense_stride = size;
        let is_dense = order.axes(shape.len()).rev().all(|axis| {
            let fits = shape[axis] == 1 || usize::try_from(self.strides[axis]) == Ok(dense_stride);
            dense_stride = dense_stride.saturating_mul(shape[axis]);
            fits
        });
        let bytes = if self.count == 0 {
            Cow::Borrowed(&[][..])
        } else if is_dense {
            // SAFETY: the elements are readable, and lie one after another.
            Cow::Borrowed(unsafe { std::slice::from_raw_parts(self.start, self.count * size) })
        } else {
            // A broadcast array can stand for more than all memory.
            let fits = self.count <= bounds.iter().product();
            ensure!(fits, InvalidInput, "its shape {shape:?} does not fit {bounds:?}");
            Cow::Owned(self.gather(order)?)
        };
        Ok(Dense { array: self, bytes, order })
    }

    /// Copies an array that has an axis and an element, row by row.
    fn gather(&self, order: DimOrder) -> Result<Vec<u8>> {
        let (shape, size) = (&*self.shape, self.dtype.size());
        let len = self.count.checked_mul(size).ok_or_else(|| error!(Limit, "out of memory"))?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len)?;
        bytes.resize(len, 0);

        let mut outer = order.axes(shape.len()).rev();
        let inner = outer.next().unwrap_or(0);
        let copy_row = match size {
            1 => copy_row::<1>,
            2 => copy_row::<2>,
            4 => copy_row::<4>,
            8 => copy_row::<8>,
            _ => copy_row::<16>,
        };
        let (mut index, mut source) = ([0; MAX_RANK], self.start);
        for row in bytes.chunks_exact_mut(shape[inner] * size) {
            // SAFETY: `source` is the first element of a row of the array, and `row` is as long.
            unsafe { copy_row(source, self.strides[inner], row) };
            for axis in outer.clone() {
                if index[axis] + 1 < shape[axis] {
                    index[axis] += 1;
                    source = source.wrapping_offset(self.strides[axis]);
                    break;
                }
                source = source.wrapping_offset(-self.strides[axis] * index[axis] as isize);
                index[axis] = 0;
            }
        }
        Ok(bytes)
    }
}

/// # Safety
///
/// As many `N`-byte elements as `row` holds must be readable from `source` on, `stride` bytes apart.
unsafe fn copy_row<const N: usize>(mut source: *const u8, stride: isize, row: &mut [u8]) {
    if stride == N as isize {
        // SAFETY: the elements are readable, and lie one after another.
        return unsafe { copy_nonoverlapping(source, row.as_mut_ptr(), row.len()) };
    }
    for element in row.as_chunks_mut::<N>().0 {
        // SAFETY: the element is readable, and an array of bytes needs no alignment.
        *element = unsafe { source.cast::<[u8; N]>().read() };
        source = source.wrapping_offset(stride);
    }
}

/// An array's elements with no gaps between them.
pub struct Dense<'a> {
    array: &'a Strided,
    bytes: Cow<'a, [u8]>,
    order: DimOrder,
}

impl Dense<'_> {
    pub fn tensor(&self) -> Result<Tensor<'_>> {
        Tensor::from_bytes(&self.bytes, self.array.dtype, &*self.array.shape)?.with_dim_order(self.order)
    }
}
