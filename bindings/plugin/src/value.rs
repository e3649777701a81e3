//! Tensors and other values as C sees them.
#![allow(non_camel_case_types)]

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use pteron::{
    DType, DimOrder, MAX_RANK, Result, Scalar, Tensor, TensorMut, Value, ValueInfo, bail, ensure, error,
};

use crate::pointers::slice;

/// The most axes that a tensor can have.
pub const PTERON_MAX_RANK: usize = 16;
const _: () = assert!(PTERON_MAX_RANK == MAX_RANK);

/// The type of a tensor's elements: the number of PyTorch's `ScalarType`.
pub type pteron_dtype = i32;

pub const PTERON_UINT8: pteron_dtype = 0;
pub const PTERON_INT8: pteron_dtype = 1;
pub const PTERON_INT16: pteron_dtype = 2;
pub const PTERON_INT32: pteron_dtype = 3;
pub const PTERON_INT64: pteron_dtype = 4;
pub const PTERON_FLOAT16: pteron_dtype = 5;
pub const PTERON_FLOAT32: pteron_dtype = 6;
pub const PTERON_FLOAT64: pteron_dtype = 7;
pub const PTERON_COMPLEX32: pteron_dtype = 8;
pub const PTERON_COMPLEX64: pteron_dtype = 9;
pub const PTERON_COMPLEX128: pteron_dtype = 10;
pub const PTERON_BOOL: pteron_dtype = 11;
pub const PTERON_BFLOAT16: pteron_dtype = 15;
pub const PTERON_UINT16: pteron_dtype = 27;
pub const PTERON_UINT32: pteron_dtype = 28;
pub const PTERON_UINT64: pteron_dtype = 29;

/// A dense tensor. It does not own its elements.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct pteron_tensor {
    pub dtype: pteron_dtype,
    pub rank: usize,
    /// The sizes, in logical order whatever the dim order.
    pub shape: [usize; PTERON_MAX_RANK],
    /// The axes as they lie in memory, outermost first. All zeros means row-major.
    pub dim_order: [u8; PTERON_MAX_RANK],
    /// The elements. Write only to a delegate's or kernel's outputs, and to `pteron_method_input_buffer`.
    pub data: *mut c_void,
    /// The size of the elements together.
    pub bytes: usize,
}

/// What a value holds: one of the `PTERON_KIND_` codes.
pub type pteron_kind = i32;

pub const PTERON_KIND_NONE: pteron_kind = 0;
/// In `tensor`.
pub const PTERON_KIND_TENSOR: pteron_kind = 1;
/// In `integer`.
pub const PTERON_KIND_INT: pteron_kind = 2;
/// In `real`.
pub const PTERON_KIND_DOUBLE: pteron_kind = 3;
/// In `integer`, as 0 or 1.
pub const PTERON_KIND_BOOL: pteron_kind = 4;
/// `count` bytes of UTF-8 at `items`, with no NUL after them.
pub const PTERON_KIND_TEXT: pteron_kind = 5;
/// `count` of `int64_t` at `items`. Only kernels and delegates get lists.
pub const PTERON_KIND_INTS: pteron_kind = 6;
/// `count` of `double` at `items`.
pub const PTERON_KIND_DOUBLES: pteron_kind = 7;
/// `count` of `bool` at `items`.
pub const PTERON_KIND_BOOLS: pteron_kind = 8;
/// `count` of `pteron_value` at `items`, each a tensor or none.
pub const PTERON_KIND_TENSORS: pteron_kind = 9;

/// An input or output of a method, or an argument of a kernel or delegate.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct pteron_value {
    pub kind: pteron_kind,
    pub tensor: pteron_tensor,
    pub integer: i64,
    pub real: f64,
    pub items: *const c_void,
    pub count: usize,
}

impl pteron_tensor {
    fn new(dtype: DType, sizes: &[usize], order: DimOrder, data: *mut u8, bytes: usize) -> Self {
        let (mut shape, mut dim_order) = ([0; MAX_RANK], [0; MAX_RANK]);
        shape[..sizes.len()].copy_from_slice(sizes);
        if !order.is_row_major(sizes) {
            dim_order.iter_mut().zip(order.axes(sizes.len())).for_each(|(slot, axis)| *slot = axis as u8);
        }
        Self { dtype: dtype as pteron_dtype, rank: sizes.len(), shape, dim_order, data: data.cast(), bytes }
    }

    pub fn of_input(tensor: &Tensor) -> Self {
        let bytes = tensor.bytes();
        Self::new(tensor.dtype(), tensor.shape(), tensor.dim_order(), bytes.as_ptr().cast_mut(), bytes.len())
    }

    pub fn of_output(tensor: &mut TensorMut) -> Self {
        let bytes: *mut [u8] = tensor.bytes_mut();
        Self::new(tensor.dtype(), tensor.shape(), tensor.dim_order(), bytes.cast(), bytes.len())
    }

    /// # Safety
    /// `data` is null, or points to `bytes` bytes that stay as they are while the result lives.
    unsafe fn read(&self) -> Result<Tensor<'_>> {
        let (code, rank) = (self.dtype, self.rank);
        let dtype =
            DType::from_code(code.into()).ok_or_else(|| error!(InvalidInput, "{code} is not a dtype"))?;
        ensure!(rank <= MAX_RANK, InvalidInput, "a tensor may have at most {MAX_RANK} axes, not {rank}");
        // SAFETY: the caller's promise.
        let bytes = unsafe { slice(self.data.cast::<u8>(), self.bytes, "tensor.data") }?;
        let (tensor, axes) =
            (Tensor::from_bytes(bytes, dtype, &self.shape[..rank])?, &self.dim_order[..rank]);
        if axes.iter().all(|&axis| axis == 0) {
            return Ok(tensor);
        }
        let order = DimOrder::new(axes.iter().map(|&axis| axis.into()));
        tensor.with_dim_order(
            order.ok_or_else(|| error!(InvalidInput, "dim order {axes:?} is no order of the axes"))?,
        )
    }
}

impl pteron_value {
    pub(crate) fn none() -> Self {
        let tensor = pteron_tensor::new(DType::U8, &[], DimOrder::CONTIGUOUS, null_mut(), 0);
        Self { kind: PTERON_KIND_NONE, tensor, integer: 0, real: 0.0, items: null(), count: 0 }
    }

    pub(crate) fn list<T>(kind: pteron_kind, items: &[T]) -> Self {
        Self { kind, items: items.as_ptr().cast(), count: items.len(), ..Self::none() }
    }

    pub fn tensor(tensor: pteron_tensor) -> Self {
        Self { kind: PTERON_KIND_TENSOR, tensor, ..Self::none() }
    }

    pub fn of(value: Value) -> Self {
        let number = |kind, scalar: Scalar| Self {
            kind,
            integer: scalar.to_i64(),
            real: scalar.to_f64(),
            ..Self::none()
        };
        match value {
            Value::Tensor(tensor) => Self::tensor(pteron_tensor::of_input(&tensor)),
            Value::Scalar(scalar @ Scalar::Bool(_)) => number(PTERON_KIND_BOOL, scalar),
            Value::Scalar(scalar @ Scalar::Int(_)) => number(PTERON_KIND_INT, scalar),
            Value::Scalar(scalar) => number(PTERON_KIND_DOUBLE, scalar),
            Value::Text(text) => Self::list(PTERON_KIND_TEXT, text.as_bytes()),
            _ => Self::none(),
        }
    }

    /// A tensor has its largest shape, and no data.
    pub fn describing(info: &ValueInfo) -> Self {
        match info {
            ValueInfo::Tensor(info) => Self::tensor(pteron_tensor::new(
                info.dtype(),
                info.shape(),
                info.dim_order(),
                null_mut(),
                info.max_bytes(),
            )),
            ValueInfo::Scalar(scalar) => Self::of((*scalar).into()),
            ValueInfo::Text(text) => Self::of(text.as_str().into()),
            _ => Self::none(),
        }
    }

    /// # Safety
    /// The pointer that `kind` calls for is null, or valid while the result lives.
    pub unsafe fn read(&self) -> Result<Value<'_>> {
        Ok(match self.kind {
            PTERON_KIND_NONE => Value::None,
            // SAFETY: the caller's promise.
            PTERON_KIND_TENSOR => unsafe { self.tensor.read() }?.into(),
            PTERON_KIND_INT => self.integer.into(),
            PTERON_KIND_DOUBLE => self.real.into(),
            PTERON_KIND_BOOL => (self.integer != 0).into(),
            PTERON_KIND_TEXT => {
                // SAFETY: the caller's promise.
                let bytes = unsafe { slice(self.items.cast::<u8>(), self.count, "items") }?;
                str::from_utf8(bytes).map_err(|_| error!(InvalidInput, "the text is not UTF-8"))?.into()
            }
            kind => bail!(InvalidInput, "kind {kind} is not none, a tensor, a number or text"),
        })
    }
}
