//! Operators on bits and on truth values.

use super::prelude::*;

kernels! {
    "aten::__lshift__.Scalar_out" => binary!(shift_left(Tensor, Scalar)),
    "aten::__lshift__.Tensor_out" => binary!(shift_left(Tensor, Tensor)),
    "aten::__rshift__.Scalar_out" => binary!(shift_right(Tensor, Scalar)),
    "aten::__rshift__.Tensor_out" => binary!(shift_right(Tensor, Tensor)),
    "aten::bitwise_and.Scalar_out" => binary!(and(Tensor, Scalar)),
    "aten::bitwise_and.Tensor_out" => binary!(and(Tensor, Tensor)),
    "aten::bitwise_left_shift.Tensor_out" => binary!(shift_left(Tensor, Tensor)),
    "aten::bitwise_left_shift.Tensor_Scalar_out" => binary!(shift_left(Tensor, Scalar)),
    "aten::bitwise_not.out" => unary!(|x| Flag => x == 0, i64 => !x),
    "aten::bitwise_or.Scalar_out" => binary!(or(Tensor, Scalar)),
    "aten::bitwise_or.Tensor_out" => binary!(or(Tensor, Tensor)),
    "aten::bitwise_right_shift.Tensor_out" => binary!(shift_right(Tensor, Tensor)),
    "aten::bitwise_right_shift.Tensor_Scalar_out" => binary!(shift_right(Tensor, Scalar)),
    "aten::bitwise_xor.Scalar_out" => binary!(xor(Tensor, Scalar)),
    "aten::bitwise_xor.Tensor_out" => binary!(xor(Tensor, Tensor)),
    #[blind_to_zero_signs] "aten::logical_and.out" => binary!(logical_and(Tensor, Tensor)),
    #[blind_to_zero_signs] "aten::logical_not.out" => logical_not,
    #[blind_to_zero_signs] "aten::logical_or.out" => binary!(logical_or(Tensor, Tensor)),
    #[blind_to_zero_signs] "aten::logical_xor.out" => binary!(logical_xor(Tensor, Tensor)),
}

fn and(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as out.dtype() => out; Flag => a.times(b), i64 => a & b)
}

fn or(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as out.dtype() => out; Flag | i64 => a | b)
}

fn xor(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as out.dtype() => out; Flag => (a == 0) != (b == 0), i64 => a ^ b)
}

/// A count that is negative or too large shifts every bit out.
fn shift_left(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as out.dtype() => out; i64 => if (0..64).contains(&b) { a << b } else { 0 })
}

fn shift_right(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as out.dtype() => out; i64 => a >> (b as u64).min(63), u64 => if b < 64 { a >> b } else { 0 })
}

fn logical_and(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as DType::Bool => out; Flag => a.times(b))
}

fn logical_or(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as DType::Bool => out; Flag => a | b != 0)
}

fn logical_xor(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as DType::Bool => out; Flag => (a == 0) != (b == 0))
}

fn logical_not(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    let x = Operand::from(&x);
    map!(cx, [x] as DType::Bool => &mut out; Flag => x == 0)
}
