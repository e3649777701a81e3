//! A tensor that is known at load: a recipe of bytes and strides. Rearranging one copies nothing, and touches no page.

mod coded;
mod elements;
mod view;
mod weights;

use pteron_runtime::{Buffer, Bytes, DType, Result, bail, element_count, ensure};

pub use self::coded::{Block, Coded};
pub use self::view::View;
pub use self::weights::{Coding, Weights};

#[derive(Clone, Debug)]
pub struct Constant {
    /// They need not be aligned: a Core ML package puts its files anywhere.
    bytes: Bytes,
    dtype: DType,
    /// Stays inside `bytes`.
    view: View,
    /// The width of an element. Those of `u8` and `i8` may be narrower than a byte, and then form a little-endian stream.
    bits: usize,
    /// Whether the first of two nibbles is the high one instead.
    is_high_first: bool,
    /// Whether the bytes were made at load, and are not the file's.
    is_made: bool,
}

impl Constant {
    /// A dense constant at the start of `bytes`.
    pub fn new(bytes: Bytes, dtype: DType, shape: &[usize]) -> Result<Self> {
        Self::of_bits(bytes, dtype, 8 * dtype.size(), shape)
    }

    /// The same, with elements of `u8` or `i8` that take from 1 to 8 bits each.
    pub fn of_fields(bytes: Bytes, dtype: DType, bits: usize, shape: &[usize]) -> Result<Self> {
        let is_valid = matches!(dtype, DType::U8 | DType::I8) && (1..=8).contains(&bits);
        ensure!(is_valid, Unsupported, "there are no weights of {bits} bits in {dtype}");
        Self::of_bits(bytes, dtype, bits, shape)
    }

    fn of_bits(bytes: Bytes, dtype: DType, bits: usize, shape: &[usize]) -> Result<Self> {
        let len = element_count(shape).and_then(|count| (count as u64).checked_mul(bits as u64));
        let len = len.and_then(|len| usize::try_from(len.div_ceil(8)).ok());
        let Some(bytes) = len.and_then(|len| bytes.slice(0..len)) else {
            bail!(InvalidFile, "a {dtype} constant of shape {shape:?} has only {} bytes", bytes.len());
        };
        Ok(Self { bytes, dtype, view: View::dense(shape), bits, is_high_first: false, is_made: false })
    }

    /// The same nibbles, with the high one of each byte first.
    pub fn high_first(self) -> Self {
        Self { is_high_first: self.bits == 4, ..self }
    }

    /// As [`new`](Self::new), for bytes that are not the file's, and so count against the memory limit.
    pub fn made(bytes: Bytes, dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self { is_made: true, ..Self::new(bytes, dtype, shape)? })
    }

    pub fn of_floats(floats: &[f32], shape: &[usize]) -> Result<Self> {
        Self::made(Bytes::new(Buffer::copy_of(bytemuck::cast_slice(floats))?), DType::F32, shape)
    }

    /// A matrix of nibbles, each row of which starts a byte.
    pub fn of_nibbles(bytes: Bytes, [rows, columns]: [usize; 2]) -> Result<Self> {
        let whole = Self::new(bytes, DType::U8, &[rows, columns.div_ceil(2)])?;
        let view = View::dense(&[rows, 2 * columns.div_ceil(2)]).slice(1, 0, columns, 1);
        Ok(Self { view, bits: 4, ..whole })
    }

    /// The bytes of a matrix as [`of_nibbles`](Self::of_nibbles) takes them, if it still is one.
    pub fn nibble_rows(&self) -> Option<Self> {
        let (&[rows, columns], true) = (self.shape(), self.has_nibbles()) else { return None };
        let is_whole = self.view.offset == 0 && self.view.strides == [2 * columns.div_ceil(2), 1];
        is_whole.then(|| Self::new(self.bytes.clone(), DType::U8, &[rows, columns.div_ceil(2)]).ok())?
    }

    /// Zeros that take no memory, to stand for weights that are not at hand.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        ensure!(element_count(shape).is_some(), Limit, "a tensor of shape {shape:?} is too large");
        let zero = Self::new(Bytes::new(Buffer::zeroed(dtype.size())?), dtype, &[])?;
        Ok(Self { view: View { offset: 0, shape: shape.into(), strides: vec![0; shape.len()] }, ..zero })
    }

    /// The same, for a matrix of nibbles.
    pub fn zero_nibbles(shape: [usize; 2]) -> Result<Self> {
        Ok(Self { bits: 4, ..Self::zeros(DType::U8, &shape)? })
    }

    pub(crate) fn made_bytes(&self) -> usize {
        if self.is_made { self.bytes.len() } else { 0 }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn bits(&self) -> usize {
        self.bits
    }

    /// Whether several elements share a byte.
    pub fn has_fields(&self) -> bool {
        self.bits < 8
    }

    /// Whether it is unsigned nibbles, the low one first.
    pub fn has_nibbles(&self) -> bool {
        (self.dtype, self.bits, self.is_high_first) == (DType::U8, 4, false)
    }

    pub fn is_high_first(&self) -> bool {
        self.is_high_first
    }

    /// Whether [`storage`](Self::storage) can be read as elements of its type.
    pub fn is_addressable(&self) -> bool {
        !self.has_fields()
            && (self.bytes.is_empty() || self.bytes.as_ptr().addr().is_multiple_of(self.dtype.align()))
    }

    /// Whether it is a float of at most 32 bits, which f32 holds exactly.
    pub fn is_float(&self) -> bool {
        matches!(self.dtype, DType::F32 | DType::F16 | DType::BF16)
    }

    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// The bytes that [`view`](Self::view) looks at.
    pub fn storage(&self) -> &Bytes {
        &self.bytes
    }

    /// The same bytes through another view, if that stays inside them.
    pub fn with_view(&self, view: View) -> Option<Self> {
        let fits = view.end() as u64 <= self.bytes.len() as u64 * 8 / self.bits as u64;
        fits.then(|| Self { view, bytes: self.bytes.clone(), ..*self })
    }

    /// The elements in row-major order, if that is how they are stored, and they are aligned.
    pub fn contiguous(&self) -> Option<Bytes> {
        let (start, len) = (self.view.offset * self.dtype.size(), self.view.count() * self.dtype.size());
        let is_dense = len == 0 || (self.view.is_contiguous() && self.is_addressable());
        is_dense.then(|| self.bytes.slice(start..start + len).unwrap_or_default())
    }

    /// Appends bytes that no different constant would, for as long as this one lives.
    pub fn identify(&self, key: &mut Vec<u8>) {
        const BY_CONTENT: usize = 64;
        let View { offset, shape, strides } = &self.view;
        let kind = (self.dtype as usize) << 9 | self.bits << 1 | usize::from(self.is_high_first);
        let head = [kind, self.bytes.len(), *offset, shape.len()];
        for number in head.iter().chain(shape).chain(strides) {
            key.extend_from_slice(&number.to_le_bytes());
        }
        if self.bytes.len() <= BY_CONTENT {
            key.extend_from_slice(&self.bytes);
        } else {
            key.extend_from_slice(&self.bytes.as_ptr().addr().to_le_bytes());
        }
    }
}
