//! Borrowed tensors.

use alloc::vec::Vec;
use core::fmt;

use bytemuck::Pod;

use crate::plan::Slot;
use crate::{Buffer, DType, DimOrder, Element, MAX_RANK, Result, Shape, bail, element_count, ensure, error};

const INLINE_RANK: usize = 6;

/// The shape given to [`Tensor::new`]: an array of up to six sizes, or a slice of any length.
#[derive(Clone, Copy)]
pub struct Sizes<'a>(Stored<'a>);

#[derive(Clone, Copy)]
enum Stored<'a> {
    Inline(u8, [usize; INLINE_RANK]),
    Borrowed(&'a [usize]),
}

impl<const N: usize> From<[usize; N]> for Sizes<'_> {
    fn from(sizes: [usize; N]) -> Self {
        const { assert!(N <= INLINE_RANK, "pass a shape of more than six axes as a slice") };
        let mut inline = [0; INLINE_RANK];
        inline[..N].copy_from_slice(&sizes);
        Self(Stored::Inline(N as u8, inline))
    }
}

impl<'a, T: AsRef<[usize]> + ?Sized> From<&'a T> for Sizes<'a> {
    fn from(sizes: &'a T) -> Self {
        Self(Stored::Borrowed(sizes.as_ref()))
    }
}

/// A dense tensor that borrows its elements.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    bytes: &'a [u8],
    sizes: Sizes<'a>,
    order: DimOrder,
    dtype: DType,
}

impl<'a> Tensor<'a> {
    /// A row-major tensor over `elements`.
    pub fn new<T: Element>(elements: &'a [T], shape: impl Into<Sizes<'a>>) -> Result<Self> {
        Self::from_bytes(bytemuck::cast_slice(elements), T::DTYPE, shape)
    }

    /// A row-major tensor over little-endian `bytes`. To be a method's input they need no alignment.
    pub fn from_bytes(bytes: &'a [u8], dtype: DType, shape: impl Into<Sizes<'a>>) -> Result<Self> {
        Self { bytes, sizes: shape.into(), order: DimOrder::CONTIGUOUS, dtype }.checked()
    }

    fn checked(self) -> Result<Self> {
        let (shape, size) = (self.shape(), self.dtype.size());
        ensure!(shape.len() <= MAX_RANK, InvalidInput, "a tensor may have at most {MAX_RANK} axes");
        ensure!(self.order.fits(shape.len()), InvalidInput, "the dim order does not fit shape {shape:?}");
        ensure!(
            element_count(shape).and_then(|count| count.checked_mul(size)) == Some(self.bytes.len()),
            InvalidInput,
            "shape {shape:?} does not fit {} {} elements ({} bytes)",
            self.bytes.len() / size,
            self.dtype,
            self.bytes.len()
        );
        Ok(self)
    }

    /// `bytes` may be longer than the slot's present size.
    #[inline]
    pub(crate) fn of_slot(slot: &'a Slot, bytes: &'a [u8]) -> Self {
        let sizes = Sizes(Stored::Borrowed(slot.shape()));
        Self { bytes: &bytes[..slot.byte_len()], sizes, order: slot.order(), dtype: slot.dtype() }
    }

    /// The same elements and shape, taken to lie in memory in `order`.
    pub fn with_dim_order(self, order: DimOrder) -> Result<Self> {
        Self { order, ..self }.checked()
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The sizes, in logical order whatever the dim order.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        match &self.sizes.0 {
            Stored::Inline(rank, sizes) => &sizes[..usize::from(*rank)],
            Stored::Borrowed(sizes) => sizes,
        }
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.bytes.len() >> self.dtype.size().trailing_zeros()
    }

    /// How the axes lie in memory.
    #[inline]
    pub fn dim_order(&self) -> DimOrder {
        self.order
    }

    /// Whether memory order is row-major order.
    #[inline]
    pub fn is_row_major(&self) -> bool {
        self.order.is_row_major(self.shape())
    }

    /// Each axis's stride, in elements.
    pub fn strides(&self) -> Shape {
        self.order.strides(self.shape())
    }

    /// The elements' bytes, in memory order.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The bytes as any plain type, in memory order. The dtype is not checked.
    #[inline]
    pub fn cast<T: Pod>(&self) -> Result<&'a [T]> {
        if self.bytes.is_empty() {
            return Ok(&[]);
        }
        bytemuck::try_cast_slice(self.bytes).map_err(|_| unreadable(self.dtype))
    }

    /// The elements, in memory order.
    #[inline]
    pub fn data<T: Element>(&self) -> Result<&'a [T]> {
        expect_dtype(self.dtype, T::DTYPE)?;
        if self.bytes.is_empty() {
            return Ok(&[]);
        }
        bytemuck::checked::try_cast_slice(self.bytes).map_err(|_| unreadable(self.dtype))
    }

    /// The elements, in row-major order. A tensor in another dim order is an error: use [`to_vec`](Self::to_vec).
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        expect_row_major(self.is_row_major())?;
        self.data()
    }

    /// A copy of the elements, in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let mut bytes = Buffer::zeroed(self.bytes.len())?;
        self.copy_to(&mut bytes, DimOrder::CONTIGUOUS)?;
        let mut elements = Vec::new();
        elements.try_reserve_exact(self.numel())?;
        elements.extend_from_slice(Tensor { bytes: &bytes, ..*self }.data()?);
        Ok(elements)
    }

    /// Copies the elements to `target`, which has the same length, laying them out in `order`.
    pub fn copy_to(&self, target: &mut [u8], order: DimOrder) -> Result<()> {
        let shape = self.shape();
        ensure!(
            target.len() == self.bytes.len() && order.fits(shape.len()),
            InvalidInput,
            "the target does not fit a {} tensor of shape {shape:?}",
            self.dtype
        );
        if order == self.order || (self.is_row_major() && order.is_row_major(shape)) {
            target.copy_from_slice(self.bytes);
            return Ok(());
        }
        match self.dtype.size() {
            // Flash is scarcer than time.
            width if cfg!(target_os = "none") => self.reorder(width, target, order),
            1 => self.reorder(1, target, order),
            2 => self.reorder(2, target, order),
            4 => self.reorder(4, target, order),
            8 => self.reorder(8, target, order),
            _ => self.reorder(16, target, order),
        }
        Ok(())
    }

    /// Inlined, so that `width` is a constant.
    #[inline(always)]
    fn reorder(&self, width: usize, target: &mut [u8], order: DimOrder) {
        let (shape, strides) = (self.shape(), self.strides());
        let (mut index, mut offset) = ([0; MAX_RANK], 0);
        for element in target.chunks_exact_mut(width) {
            element.copy_from_slice(&self.bytes[offset * width..][..width]);
            for axis in order.axes(shape.len()).rev() {
                index[axis] += 1;
                offset += strides[axis];
                if index[axis] < shape[axis] {
                    break;
                }
                offset -= strides[axis] * shape[axis];
                index[axis] = 0;
            }
        }
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Tensor({} {:?})", self.dtype, self.shape())
    }
}

/// A tensor that a kernel or delegate writes. Its dtype, rank and dim order are fixed by the program.
///
/// [`resize`](Self::resize) it, then write every element: what it held before is unspecified.
pub struct TensorMut<'a> {
    slot: &'a mut Slot,
    /// The slot's whole capacity.
    bytes: &'a mut [u8],
}

impl<'a> TensorMut<'a> {
    #[inline]
    pub(crate) fn of_slot(slot: &'a mut Slot, bytes: &'a mut [u8]) -> Self {
        Self { slot, bytes }
    }

    /// Sets the shape. It is an error if the program did not plan for it.
    #[inline]
    pub fn resize(&mut self, shape: &[usize]) -> Result<()> {
        self.slot.resize(shape)
    }

    /// Takes the shape and elements of `source`, which has the same dtype.
    pub fn copy_from(&mut self, source: &Tensor) -> Result<()> {
        expect_dtype(source.dtype, self.dtype())?;
        self.resize(source.shape())?;
        let order = self.dim_order();
        source.copy_to(self.bytes_mut(), order)
    }

    /// The tensor as it is now, for reading.
    #[inline]
    pub fn as_tensor(&self) -> Tensor<'_> {
        Tensor::of_slot(self.slot, self.bytes)
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.slot.dtype()
    }

    /// The present sizes, in logical order.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.slot.shape()
    }

    /// The largest sizes that the program planned for.
    pub fn bounds(&self) -> &[usize] {
        self.slot.bounds()
    }

    /// Whether the shape can change.
    pub fn is_dynamic(&self) -> bool {
        self.slot.is_dynamic()
    }

    /// How the axes lie in memory.
    #[inline]
    pub fn dim_order(&self) -> DimOrder {
        self.slot.order()
    }

    /// The elements' bytes, in memory order.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.first_bytes_mut(usize::MAX)
    }

    /// At most `len` of those bytes. With this, a kernel that fills a large cache from its start spares `reset`
    /// and `snapshot` a look at the rest.
    #[doc(hidden)]
    #[inline]
    pub fn first_bytes_mut(&mut self, len: usize) -> &mut [u8] {
        let len = len.min(self.slot.byte_len());
        self.slot.note_write(len);
        &mut self.bytes[..len]
    }

    /// The bytes as any plain type, in memory order. The dtype is not checked.
    #[inline]
    pub fn cast_mut<T: Pod>(&mut self) -> Result<&mut [T]> {
        let dtype = self.dtype();
        match self.bytes_mut() {
            [] => Ok(&mut []),
            bytes => bytemuck::try_cast_slice_mut(bytes).map_err(|_| unreadable(dtype)),
        }
    }

    /// The elements, in memory order.
    #[inline]
    pub fn data_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        expect_dtype(self.dtype(), T::DTYPE)?;
        let bytes = self.bytes_mut();
        if bytes.is_empty() {
            return Ok(&mut []);
        }
        if T::DTYPE == DType::Bool {
            // Planned memory is reused, so it may hold bytes that are not valid `bool`s.
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        bytemuck::checked::try_cast_slice_mut(bytes).map_err(|_| unreadable(T::DTYPE))
    }

    /// The elements, in row-major order. A tensor in another dim order is an error.
    #[inline]
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        expect_row_major(self.dim_order().is_row_major(self.shape()))?;
        self.data_mut()
    }
}

#[inline]
fn expect_dtype(found: DType, wanted: DType) -> Result<()> {
    ensure!(found == wanted, InvalidInput, "the tensor is {found}, not {wanted}");
    Ok(())
}

#[inline]
fn expect_row_major(is_row_major: bool) -> Result<()> {
    if !is_row_major {
        bail!(InvalidInput, "the tensor is not row-major; use `to_vec`, or `data` with its `strides`");
    }
    Ok(())
}

#[cold]
fn unreadable(dtype: DType) -> crate::Error {
    error!(InvalidInput, "the bytes of a {dtype} tensor are misaligned, or not valid for the type asked for")
}
