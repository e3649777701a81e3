//! Gives kernels row-major slices of the type they compute in. Only tensors that are something else are copied.

use core::marker::PhantomData;
use core::ops::Deref;

use bytemuck::Pod;
use pteron_runtime::Scratch;

use super::copy::gather;
use super::prelude::*;

/// Row-major elements, in the tensor itself or in scratch memory.
pub struct Values<'a, T>(Stored<'a>, PhantomData<T>);

enum Stored<'a> {
    Borrowed(&'a [u8]),
    Staged(Scratch<'a, u8>),
}

impl<T: Pod> Deref for Values<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        cast(match &self.0 {
            Stored::Borrowed(bytes) => bytes,
            Stored::Staged(scratch) => scratch,
        })
    }
}

impl<'a> View<'a> {
    /// The bytes of the elements, cast to `dtype`.
    #[inline(never)]
    pub fn read_as(&self, cx: &Context<'a>, dtype: DType) -> Result<Values<'a, u8>> {
        if self.dtype == dtype && self.is_dense() {
            return Ok(Values(Stored::Borrowed(&self.bytes[self.span()]), PhantomData));
        }
        let mut scratch = cx.scratch(self.numel().saturating_mul(dtype.size()))?;
        gather(cx.threads(), self, dtype, &mut scratch);
        Ok(Values(Stored::Staged(scratch), PhantomData))
    }

    #[inline]
    pub fn read<T: Number>(&self, cx: &Context<'a>) -> Result<Values<'a, T>> {
        Ok(Values(self.read_as(cx, T::DTYPE)?.0, PhantomData))
    }
}

/// A `dyn FnMut` would also bring a copy of each writer, for `FnOnce`.
pub trait Writer {
    fn write(&mut self, bytes: &mut [u8]) -> Result<()>;
}

impl<F: FnMut(&mut [u8]) -> Result<()>> Writer for F {
    fn write(&mut self, bytes: &mut [u8]) -> Result<()> {
        self(bytes)
    }
}

impl ViewMut<'_> {
    /// Has `writer` make the bytes of all the elements, as `dtype`. It is not called if there are none.
    #[inline]
    pub fn write_as(
        self,
        cx: &Context,
        dtype: DType,
        writer: &mut impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        self.stage(cx, dtype, false, writer)
    }

    #[inline]
    pub fn write<T: Number>(
        self,
        cx: &Context,
        mut writer: impl FnMut(&mut [T]) -> Result<()>,
    ) -> Result<()> {
        self.stage(cx, T::DTYPE, false, &mut |bytes: &mut [u8]| writer(cast_mut(bytes)))
    }

    /// As [`write`](Self::write), but the slice starts out with the present elements.
    #[inline]
    pub fn update<T: Number>(
        self,
        cx: &Context,
        mut writer: impl FnMut(&mut [T]) -> Result<()>,
    ) -> Result<()> {
        self.stage(cx, T::DTYPE, true, &mut |bytes: &mut [u8]| writer(cast_mut(bytes)))
    }

    /// As [`write_as`](Self::write_as); with `keep`, the bytes start out as the present elements.
    #[inline(never)]
    pub fn stage(self, cx: &Context, dtype: DType, keep: bool, writer: &mut dyn Writer) -> Result<()> {
        if self.numel() == 0 {
            return Ok(());
        }
        if self.dtype == dtype && self.is_dense() {
            let span = self.span();
            return writer.write(&mut self.bytes[span]);
        }
        let mut scratch = cx.scratch(self.numel().saturating_mul(dtype.size()))?;
        if keep {
            gather(cx.threads(), &self.as_view(), dtype, &mut scratch);
        }
        writer.write(&mut scratch)?;
        copy(cx, View::dense(&scratch, dtype, self.shape), self)
    }
}

/// A tensor's elements.
#[inline(never)]
pub fn read<'a, T: Number>(cx: &Context<'a>, x: &Tensor<'a>) -> Result<Values<'a, T>> {
    if x.dtype() == T::DTYPE && x.is_row_major() {
        return Ok(Values(Stored::Borrowed(x.bytes()), PhantomData));
    }
    view(x).read(cx)
}

/// The elements of a weight or the like, which must number `len`. Exporters write an empty tensor for none.
#[inline(never)]
pub fn read_optional<'a, T: Number>(
    cx: &Context<'a>,
    name: &str,
    x: Option<&Tensor<'a>>,
    len: usize,
) -> Result<Option<Values<'a, T>>> {
    let Some(x) = x.filter(|x| x.numel() > 0) else { return Ok(None) };
    ensure!(x.numel() == len, "the {name} has shape {:?}, but should have {len} elements", x.shape());
    read(cx, x).map(Some)
}

/// The elements of a tensor of indices.
pub fn read_indices<'a>(cx: &Context<'a>, indices: &Tensor<'a>) -> Result<Values<'a, i64>> {
    let dtype = indices.dtype();
    ensure!(lane_of(dtype) == DType::I64 || indices.numel() == 0, "indices must be integers, not {dtype}");
    read(cx, indices)
}

/// Has `writer` make all the elements of `out`. It is not called if there are none.
#[inline]
pub fn write<T: Number>(
    cx: &Context,
    out: &mut TensorMut,
    mut writer: impl FnMut(&mut [T]) -> Result<()>,
) -> Result<()> {
    write_bytes(cx, out, T::DTYPE, &mut |bytes: &mut [u8]| writer(cast_mut(bytes)))
}

#[inline(never)]
fn write_bytes(cx: &Context, out: &mut TensorMut, dtype: DType, writer: &mut dyn Writer) -> Result<()> {
    if out.dtype() == dtype && out.as_tensor().is_row_major() && !out.bytes_mut().is_empty() {
        return writer.write(out.bytes_mut());
    }
    view_mut(out).stage(cx, dtype, false, writer)
}
