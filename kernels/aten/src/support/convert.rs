//! Casts dense runs of elements between any two dtypes.

use bytemuck::Pod;
use pteron_runtime::DType::*;

use super::float8::Float8;
use super::prelude::*;

/// Bytes as elements. Tensors, scratch and buffers are all aligned, unless they are empty.
#[inline]
pub fn cast<T: Pod>(bytes: &[u8]) -> &[T] {
    bytemuck::try_cast_slice(bytes).unwrap_or_else(|_| none(bytes.len()))
}

/// As [`cast`], for writing.
#[inline]
pub fn cast_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    let len = bytes.len();
    bytemuck::try_cast_slice_mut(bytes).unwrap_or_else(|_| none(len))
}

#[cold]
#[inline(never)]
fn none<'a, T>(len: usize) -> &'a mut [T] {
    assert!(len == 0, "the bytes are not whole, aligned elements");
    &mut []
}

/// The value that `value` has after a cast to `dtype`.
pub fn round_to<T: Number>(dtype: DType, mut value: T) -> T {
    if dtype != T::DTYPE {
        let mut narrow = [0u64; 2];
        let narrow = &mut bytemuck::bytes_of_mut(&mut narrow)[..dtype.size()];
        convert(T::DTYPE, bytemuck::bytes_of(&value), dtype, narrow);
        convert(dtype, narrow, T::DTYPE, bytemuck::bytes_of_mut(&mut value));
    }
    value
}

/// Casts `source` into `target`, which has as many elements.
pub fn convert(from: DType, source: &[u8], to: DType, target: &mut [u8]) {
    let is_small_float = |dtype| dtype != F32 && lane_of(dtype) == F32;
    match (from, to) {
        _ if from == to => target.copy_from_slice(source),
        _ if from.is_complex() || to.is_complex() => convert_complex(from, source, to, target),
        (_, F32) if is_small_float(from) => widen(from, source, cast_mut(target)),
        (F32, _) if is_small_float(to) => narrow(cast(source), to, target),
        _ if is_small_float(from) || is_small_float(to) => through(F32, from, source, to, target),
        (_, F32) => load::<f32>(from, source, cast_mut(target)),
        (_, F64) => load::<f64>(from, source, cast_mut(target)),
        (_, I64) => load::<i64>(from, source, cast_mut(target)),
        (F32, _) => store::<f32>(cast(source), to, target),
        (F64, _) => store::<f64>(cast(source), to, target),
        (I64, _) => store::<i64>(cast(source), to, target),
        _ => through(I64, from, source, to, target),
    }
}

#[inline(always)]
fn each<A: Copy, B>(source: &[A], target: &mut [B], function: impl Fn(A) -> B) {
    target.iter_mut().zip(source).for_each(|(to, &from)| *to = function(from));
}

fn load<T: Number>(from: DType, source: &[u8], target: &mut [T]) {
    match from {
        F32 => each(cast(source), target, |x: f32| T::from_f64(x.into())),
        F64 => each(cast(source), target, T::from_f64),
        I64 => each(cast(source), target, T::from_i64),
        U64 if T::DTYPE == I64 => each(cast(source), target, T::from_i64),
        U64 => each(cast(source), target, |x: u64| T::from_f64(x as f64)),
        I32 | QInt32 => each(cast(source), target, |x: i32| T::from_i64(x.into())),
        U32 => each(cast(source), target, |x: u32| T::from_i64(x.into())),
        I16 => each(cast(source), target, |x: i16| T::from_i64(x.into())),
        U16 | Bits16 => each(cast(source), target, |x: u16| T::from_i64(x.into())),
        I8 | QInt8 => each(cast(source), target, |x: i8| T::from_i64(x.into())),
        Bool => each(source, target, |x| if x == 0 { T::ZERO } else { T::ONE }),
        _ => each(source, target, |x| T::from_i64(x.into())),
    }
}

/// Stores to an integer type or to bool. Like PyTorch, it truncates and then wraps.
fn store<T: Real>(source: &[T], to: DType, target: &mut [u8]) {
    match to.size() {
        _ if to == Bool => each(source, target, |x| u8::from(x != T::ZERO)),
        1 => each(source, target, |x| x.as_i64() as u8),
        2 => each(source, cast_mut(target), |x| x.as_i64() as u16),
        4 => each(source, cast_mut(target), |x| x.as_i64() as u32),
        _ if T::DTYPE == I64 => each(source, cast_mut(target), T::as_i64),
        _ => each(source, cast_mut(target), |x| x.as_f64() as i128 as u64),
    }
}

fn widen(from: DType, source: &[u8], target: &mut [f32]) {
    match Float8::of(from) {
        Some(format) => each(source, target, |code| format.decode(code)),
        None if from == F16 => compute::f16_to_f32(Isa::current(), cast(source), target, &Serial),
        None => compute::bf16_to_f32(Isa::current(), cast(source), target, &Serial),
    }
}

fn narrow(source: &[f32], to: DType, target: &mut [u8]) {
    match Float8::of(to) {
        Some(format) => each(source, target, |value| format.encode(value)),
        None if to == F16 => compute::f32_to_f16(Isa::current(), source, cast_mut(target), &Serial),
        None => compute::f32_to_bf16(Isa::current(), source, cast_mut(target), &Serial),
    }
}

const CHUNK: usize = 64;

#[inline(never)]
fn through(lane: DType, from: DType, source: &[u8], to: DType, target: &mut [u8]) {
    let mut buffer = [0u64; CHUNK];
    for (source, target) in source.chunks(CHUNK * from.size()).zip(target.chunks_mut(CHUNK * to.size())) {
        let middle = &mut bytemuck::bytes_of_mut(&mut buffer)[..source.len() / from.size() * lane.size()];
        convert(from, source, lane, middle);
        convert(lane, middle, to, target);
    }
}

#[inline(never)]
fn convert_complex(from: DType, source: &[u8], to: DType, target: &mut [u8]) {
    let part = |dtype| match dtype {
        Complex32 => F16,
        Complex64 => F32,
        _ => F64,
    };
    if from.is_complex() && to.is_complex() {
        return convert(part(from), source, part(to), target);
    }
    let (mut pairs, mut reals) = ([[0.0; 2]; CHUNK], [0.0f64; CHUNK]);
    for (source, target) in source.chunks(CHUNK * from.size()).zip(target.chunks_mut(CHUNK * to.size())) {
        let count = source.len() / from.size();
        let (pairs, reals) = (&mut pairs[..count], &mut reals[..count]);
        if from.is_complex() {
            convert(part(from), source, F64, bytemuck::cast_slice_mut(pairs));
            each(pairs, reals, |[re, im]| if to == Bool && re == 0.0 { im } else { re });
            convert(F64, bytemuck::cast_slice(reals), to, target);
        } else {
            convert(from, source, F64, bytemuck::cast_slice_mut(reals));
            each(reals, pairs, |re| [re, 0.0]);
            convert(F64, bytemuck::cast_slice(pairs), part(to), target);
        }
    }
}
