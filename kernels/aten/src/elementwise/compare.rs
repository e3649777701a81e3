//! Comparisons and tests, whose results are bool.

use super::prelude::*;

kernels! {
    #[blind_to_zero_signs] "aten::allclose.out" => allclose,
    #[blind_to_zero_signs] "aten::eq.Scalar_out" => binary!(eq(Tensor, Scalar)),
    #[blind_to_zero_signs] "aten::eq.Tensor_out" => binary!(eq(Tensor, Tensor)),
    #[blind_to_zero_signs] "aten::ge.Scalar_out" => binary!(ge(Tensor, Scalar)),
    #[blind_to_zero_signs] "aten::ge.Tensor_out" => binary!(ge(Tensor, Tensor)),
    #[blind_to_zero_signs] "aten::gt.Scalar_out" => binary!(gt(Tensor, Scalar)),
    #[blind_to_zero_signs] "aten::gt.Tensor_out" => binary!(gt(Tensor, Tensor)),
    #[blind_to_zero_signs] "aten::isinf.out" => isinf,
    #[blind_to_zero_signs] "aten::isnan.out" => isnan,
    #[blind_to_zero_signs] "aten::le.Scalar_out" => binary!(le(Tensor, Scalar)),
    #[blind_to_zero_signs] "aten::le.Tensor_out" => binary!(le(Tensor, Tensor)),
    #[blind_to_zero_signs] "aten::lt.Scalar_out" => binary!(lt(Tensor, Scalar)),
    #[blind_to_zero_signs] "aten::lt.Tensor_out" => binary!(lt(Tensor, Tensor)),
    #[blind_to_zero_signs] "aten::ne.Scalar_out" => binary!(ne(Tensor, Scalar)),
    #[blind_to_zero_signs] "aten::ne.Tensor_out" => binary!(ne(Tensor, Tensor)),
}

fn eq(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as promote(a, b) => out; f32 | f64 | i64 | Complex => a == b)
}

fn ne(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as promote(a, b) => out; f32 | f64 | i64 | Complex => a != b)
}

fn lt(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as promote(a, b) => out; f32 | f64 | i64 | u64 => a < b)
}

fn le(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as promote(a, b) => out; f32 | f64 | i64 | u64 => a <= b)
}

fn gt(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    lt(cx, b, a, out)
}

fn ge(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    le(cx, b, a, out)
}

fn isnan(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    ne(cx, Operand::from(&x), Operand::from(&x), &mut out)
}

fn isinf(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    let x = Operand::from(&x);
    map!(cx, [x] as x.dtype() => &mut out;
        f32 | f64 => x.is_infinite(),
        i64 => x.as_f64().is_infinite(),
        Complex => x.re.is_infinite() || x.im.is_infinite())
}

/// ExecuTorch's own variant, whose result is a tensor of one element.
fn allclose(
    cx: &mut Context,
    a: Tensor,
    b: Tensor,
    rtol: f64,
    atol: f64,
    equal_nan: bool,
    _: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    ensure!(a.shape() == b.shape(), "shapes {:?} and {:?} differ", a.shape(), b.shape());
    let (a, b) = (read::<Complex>(cx, &a)?, read::<Complex>(cx, &b)?);
    let close = a.iter().zip(b.iter()).all(|(a, b)| {
        let distance = (a - b).norm();
        a == b
            || equal_nan && a.is_nan() && b.is_nan()
            || distance.is_finite() && distance <= atol + rtol * b.norm()
    });
    fill(cx, Scalar::Bool(close), &mut out);
    Ok(())
}
