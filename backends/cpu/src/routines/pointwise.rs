//! Work on each element, or on each row.

use std::ops::Range;

use pteron_compute::{self as compute, Binary, Isa, Unary};
use pteron_runtime::DType;

use super::Body;
use pteron_graph::{GroupNorm, Norm, Value};

/// Whether [`cast`] can convert thus. It has all that importers add to what a file's own operators do.
pub(super) fn can_cast(from: DType, to: DType) -> bool {
    use DType::{BF16, Bool, F16, F32, I8, I16, I32, I64, U8};
    matches!(
        (from, to),
        (F32, F16 | BF16) | (F16 | BF16 | Bool | U8 | I8 | I16 | I32 | I64, F32) | (I32, I64)
    )
}

pub(super) fn cast(isa: Isa) -> Body {
    fn each<X: Copy, Y>(x: &[X], out: &mut [Y], convert: impl Fn(X) -> Y) {
        out.iter_mut().zip(x).for_each(|(y, &x)| *y = convert(x));
    }
    Box::new(move |cx, operands, out| {
        let (x, threads) = (operands.args.tensor(0)?, cx.threads());
        match (x.dtype(), out.dtype()) {
            (DType::F16, _) => compute::f16_to_f32(isa, x.cast()?, out.cast_mut()?, threads),
            (DType::BF16, _) => compute::bf16_to_f32(isa, x.cast()?, out.cast_mut()?, threads),
            (_, DType::F16) => compute::f32_to_f16(isa, x.cast()?, out.cast_mut()?, threads),
            (_, DType::BF16) => compute::f32_to_bf16(isa, x.cast()?, out.cast_mut()?, threads),
            (_, DType::I64) => each(x.cast()?, out.cast_mut()?, |x: i32| i64::from(x)),
            (DType::Bool, _) => each(x.bytes(), out.cast_mut()?, |x| f32::from(x != 0)),
            (DType::U8, _) => each(x.bytes(), out.cast_mut()?, f32::from),
            (DType::I8, _) => each(x.cast()?, out.cast_mut()?, |x: i8| f32::from(x)),
            (DType::I16, _) => each(x.cast()?, out.cast_mut()?, |x: i16| f32::from(x)),
            (DType::I32, _) => each(x.cast()?, out.cast_mut()?, |x: i32| x as f32),
            _ => each(x.cast()?, out.cast_mut()?, |x: i64| x as f32),
        }
        Ok(())
    })
}

pub(super) fn unary(isa: Isa, function: Unary) -> Body {
    Box::new(move |cx, operands, out| {
        compute::unary(isa, function, operands.floats(0)?, out.cast_mut()?, cx.threads());
        Ok(())
    })
}

pub(super) fn binary(isa: Isa, function: Binary, then: Option<Unary>) -> Body {
    Box::new(move |cx, operands, out| {
        let (a, b) = (operands.args.tensor(0)?, operands.args.tensor(1)?);
        let (a, b) = ((a.cast()?, a.shape()), (b.cast()?, b.shape()));
        compute::binary(isa, function, a, b, then, out.cast_mut()?, cx.threads());
        Ok(())
    })
}

pub(super) fn mean(isa: Isa, axes: Range<usize>) -> Body {
    Box::new(move |cx, operands, out| {
        let x = operands.args.tensor(0)?;
        let parts = [&x.shape()[..axes.start], &x.shape()[axes.clone()], &x.shape()[axes.end..]];
        compute::mean(isa, x.cast()?, parts.map(|part| part.iter().product()), out.cast_mut()?, cx.threads());
        Ok(())
    })
}

pub(super) fn softmax(isa: Isa) -> Body {
    Box::new(move |cx, operands, out| {
        let columns = out.shape().last().copied().unwrap_or(1);
        compute::softmax(isa, operands.floats(0)?, columns, out.cast_mut()?, cx.threads());
        Ok(())
    })
}

pub(super) fn norm(isa: Isa, op: Norm) -> Body {
    let kernel = if op.subtracts_mean { compute::layer_norm } else { compute::rms_norm };
    Box::new(move |cx, operands, out| {
        let columns = out.shape().last().copied().unwrap_or(1);
        let (gamma, beta) = (op.gamma.as_deref(), op.beta.as_deref());
        let norm = compute::Norm { columns, epsilon: op.epsilon, gamma, beta };
        kernel(isa, norm, operands.floats(0)?, out.cast_mut()?, cx.threads());
        Ok(())
    })
}

pub(super) fn group_norm(isa: Isa, op: GroupNorm, input: &Value) -> Body {
    fn kernel<'a>(op: &'a GroupNorm, shape: &[usize]) -> compute::GroupNorm<'a> {
        let GroupNorm { is_planar, groups, epsilon, ref gamma, ref beta, activation } = *op;
        let pixels = if is_planar { &shape[2..] } else { &shape[1..shape.len() - 1] };
        let shape = [shape[0], gamma.len(), pixels.iter().product()];
        compute::GroupNorm { shape, is_planar, groups, epsilon, gamma, beta, activation }
    }
    let most = kernel(&op, &input.bounds()).scratch_len();
    Box::new(move |cx, operands, out| {
        let kernel = kernel(&op, out.shape());
        let mut scratch = cx.scratch(kernel.scratch_len().max(most))?;
        kernel.run(isa, operands.floats(0)?, out.cast_mut()?, &mut scratch, cx.threads());
        Ok(())
    })
}
