//! The table from operators to the graph.
//!
//! A row gives the operators' names without `aten::`, their leading arguments in the schema's order, and what they
//! mean. `ValueId`s are in logical order, whatever the file's dim order.

use pteron_graph::{Binary, Compare, Math, Op, Pool, Reduction, Size, Unary, ValueId};
use pteron_runtime::Scalar;

use super::Instruction;
use super::arguments::{Absent, One, Parameter, Tensor, Term, Unused, Updated};
use super::layers::Convolution;
use super::pools::{Pooling, average};

/// What a row can give: the first result, or several.
enum Results {
    First(ValueId),
    Several(Vec<ValueId>),
}

impl From<ValueId> for Results {
    fn from(first: ValueId) -> Self {
        Self::First(first)
    }
}

impl From<Vec<ValueId>> for Results {
    fn from(several: Vec<ValueId>) -> Self {
        Self::Several(several)
    }
}

macro_rules! table {
    ($c:ident; $($($name:literal)|+ ($($argument:tt: $type:ty),*) => $meaning:expr;)*) => {
        pub(super) fn translate($c: &mut Instruction) -> Option<Vec<ValueId>> {
            let (mut arguments, inputs) = ($c.call.args.iter(), $c.inputs);
            let results = match $c.call.name() {
                $($($name)|+ => {
                    $(let $argument = <$type>::read(arguments.next()?, inputs)?;)*
                    Results::from($meaning?)
                })*
                _ => return None,
            };
            Some(match results {
                Results::First(first) => vec![first],
                Results::Several(several) => several,
            })
        }
    };
}

table! {
    c;
    // Functions of one element.
    "abs.out" (x: Tensor) => c.unary(Unary::Abs, x);
    "ceil.out" (x: Tensor) => c.unary(Unary::Ceil, x);
    "cos.out" (x: Tensor) => c.unary(Unary::Cos, x);
    "erf.out" (x: Tensor) => c.unary(Unary::Erf, x);
    "exp.out" (x: Tensor) => c.unary(Unary::Exp, x);
    "floor.out" (x: Tensor) => c.unary(Unary::Floor, x);
    "hardsigmoid.out" (x: Tensor) => c.unary(Unary::HardSigmoid, x);
    "hardswish.out" (x: Tensor) => c.unary(Unary::HardSwish, x);
    "log.out" (x: Tensor) => c.unary(Unary::Log, x);
    "neg.out" (x: Tensor) => c.unary(Unary::Neg, x);
    "reciprocal.out" (x: Tensor) => c.unary(Unary::Reciprocal, x);
    "relu.out" (x: Tensor) => c.unary(Unary::RELU, x);
    "rsqrt.out" (x: Tensor) => c.unary(Unary::Rsqrt, x);
    "sigmoid.out" (x: Tensor) => c.unary(Unary::Sigmoid, x);
    "silu.out" (x: Tensor) => c.unary(Unary::Silu, x);
    "sin.out" (x: Tensor) => c.unary(Unary::Sin, x);
    "sqrt.out" (x: Tensor) => c.unary(Unary::Sqrt, x);
    "tanh.out" (x: Tensor) => c.unary(Unary::Tanh, x);
    "clamp.out" | "hardtanh.out" (x: Tensor, min: Option<Scalar>, max: Option<Scalar>) => c.clamp(x, min, max);
    "clamp.Tensor_out" (x: Tensor, min: Option<Tensor>, max: Option<Tensor>) => c.clamp_between(x, min, max);
    "elu.out" (x: Tensor, alpha: f64, scale: f64, _input_scale: One) => c.elu(x, alpha, scale);
    "gelu.out" (x: Tensor, approximate: &str) => c.gelu(x, approximate);
    "leaky_relu.out" (x: Tensor, slope: f64) => c.unary(Unary::LeakyRelu { slope: c.setting(x, slope)? }, x);
    "acos.out" (x: Tensor) => c.add(Op::Math(Math::Acos), &[x]);
    "acosh.out" (x: Tensor) => c.add(Op::Math(Math::Acosh), &[x]);
    "asin.out" (x: Tensor) => c.add(Op::Math(Math::Asin), &[x]);
    "asinh.out" (x: Tensor) => c.add(Op::Math(Math::Asinh), &[x]);
    "atan.out" (x: Tensor) => c.add(Op::Math(Math::Atan), &[x]);
    "atanh.out" (x: Tensor) => c.add(Op::Math(Math::Atanh), &[x]);
    "cosh.out" (x: Tensor) => c.add(Op::Math(Math::Cosh), &[x]);
    "exp2.out" (x: Term) => c.math(Math::Pow, Term::Number(Scalar::Int(2)), x);
    "expm1.out" (x: Tensor) => c.add(Op::Math(Math::Expm1), &[x]);
    "log10.out" (x: Tensor) => c.add(Op::Math(Math::Log10), &[x]);
    "log1p.out" (x: Tensor) => c.add(Op::Math(Math::Log1p), &[x]);
    "log2.out" (x: Tensor) => c.add(Op::Math(Math::Log2), &[x]);
    "round.out" (x: Tensor) => c.add(Op::Math(Math::Round), &[x]);
    "sign.out" (x: Tensor) => c.add(Op::Math(Math::Sign), &[x]);
    "sinh.out" (x: Tensor) => c.add(Op::Math(Math::Sinh), &[x]);
    "tan.out" (x: Tensor) => c.add(Op::Math(Math::Tan), &[x]);
    "trunc.out" (x: Tensor) => c.add(Op::Math(Math::Trunc), &[x]);
    "bitwise_not.out" (x: Tensor) => c.add(Op::Math(Math::Not), &[x]);
    "logical_not.out" (x: Tensor) => c.logical(Math::Not, &[x]);

    // Functions of two.
    "add.out" | "add.Scalar_out" (x: Term, y: Term, _alpha: One) => c.binary(Binary::Add, x, y);
    "sub.out" | "sub.Scalar_out" (x: Term, y: Term, _alpha: One) => c.binary(Binary::Sub, x, y);
    "rsub.Scalar_out" (x: Term, y: Term, _alpha: One) => c.binary(Binary::Sub, y, x);
    "mul.out" | "mul.Scalar_out" (x: Term, y: Term) => c.binary(Binary::Mul, x, y);
    "div.out" | "div.Scalar_out" (x: Term, y: Term) => c.binary(Binary::Div, x, y);
    "div.out_mode" | "div.Scalar_mode_out" (x: Term, y: Term, mode: &str) => c.divide(x, y, mode);
    "maximum.out" (x: Term, y: Term) => c.binary(Binary::Max, x, y);
    "minimum.out" (x: Term, y: Term) => c.binary(Binary::Min, x, y);
    "pow.Tensor_Scalar_out" | "pow.Tensor_Tensor_out" | "pow.Scalar_out" (x: Term, power: Term) => c.power(x, power);
    "atan2.out" (y: Term, x: Term) => c.math(Math::Atan2, y, x);
    "floor_divide.out" (x: Term, y: Term) => c.math(Math::FloorDiv, x, y);
    "fmod.Tensor_out" | "fmod.Scalar_out" (x: Term, y: Term) => c.math(Math::Fmod, x, y);
    "remainder.Tensor_out" | "remainder.Scalar_out" (x: Term, y: Term) => c.math(Math::Remainder, x, y);
    "bitwise_and.Tensor_out" | "bitwise_and.Scalar_out" (x: Term, y: Term) => c.math(Math::And, x, y);
    "bitwise_or.Tensor_out" | "bitwise_or.Scalar_out" (x: Term, y: Term) => c.math(Math::Or, x, y);
    "bitwise_xor.Tensor_out" | "bitwise_xor.Scalar_out" (x: Term, y: Term) => c.math(Math::Xor, x, y);
    "logical_and.out" (x: Tensor, y: Tensor) => c.logical(Math::And, &[x, y]);
    "logical_or.out" (x: Tensor, y: Tensor) => c.logical(Math::Or, &[x, y]);
    "logical_xor.out" (x: Tensor, y: Tensor) => c.logical(Math::Xor, &[x, y]);
    "bitwise_left_shift.Tensor_out" | "bitwise_left_shift.Tensor_Scalar_out"
        | "__lshift__.Tensor_out" | "__lshift__.Scalar_out" (x: Term, by: Term) =>
        c.math(Math::ShiftLeft, x, by);
    "bitwise_right_shift.Tensor_out" | "bitwise_right_shift.Tensor_Scalar_out"
        | "__rshift__.Tensor_out" | "__rshift__.Scalar_out" (x: Term, by: Term) =>
        c.math(Math::ShiftRight, x, by);

    // Comparisons, selection and casts.
    "eq.Tensor_out" | "eq.Scalar_out" (x: Term, y: Term) => c.combine(Op::Compare(Compare::Eq), x, y);
    "ne.Tensor_out" | "ne.Scalar_out" (x: Term, y: Term) => c.combine(Op::Compare(Compare::Ne), x, y);
    "lt.Tensor_out" | "lt.Scalar_out" (x: Term, y: Term) => c.combine(Op::Compare(Compare::Lt), x, y);
    "le.Tensor_out" | "le.Scalar_out" (x: Term, y: Term) => c.combine(Op::Compare(Compare::Le), x, y);
    "gt.Tensor_out" | "gt.Scalar_out" (x: Term, y: Term) => c.combine(Op::Compare(Compare::Gt), x, y);
    "ge.Tensor_out" | "ge.Scalar_out" (x: Term, y: Term) => c.combine(Op::Compare(Compare::Ge), x, y);
    "isnan.out" (x: Term) => c.combine(Op::Compare(Compare::Ne), x, x);
    "where.self_out" (condition: Tensor, x: Term, y: Term) => c.select(condition, x, y);
    "masked_fill.Scalar_out" (x: Term, mask: Tensor, fill: Term) => c.select(mask, fill, x);
    "full_like.out" | "fill.Scalar_out" (like: Tensor, fill: Scalar) => c.add(Op::Fill(fill, c.planned()?.dtype), &[like]);
    "_to_copy.out" | "dim_order_ops::_to_dim_order_copy.out" (x: Tensor) => c.graph.cast(x, c.planned()?.dtype).ok();

    // Movement.
    "clone.out" | "alias_copy.out" | "detach_copy.out" | "lift_fresh_copy.out" | "dim_order_ops::_clone_dim_order.out"
        (x: Tensor) => Some(x);
    "copy_" (state: Updated, contents: Tensor) => c.graph.write_state(state.0, contents);
    "view_copy.out" | "executorch_prim::et_view.default" (x: Tensor, sizes: Vec<Size>) => c.view(x, &sizes);
    "expand_copy.out" (x: Tensor, sizes: Vec<Size>) => c.expand(x, &sizes);
    "unsqueeze_copy.out" (x: Tensor, axis: i64) => c.unsqueeze(x, axis);
    "squeeze_copy.dim_out" (x: Tensor, axis: i64) => c.squeeze(x, &[axis]);
    "squeeze_copy.dims_out" (x: Tensor, axes: &[i64]) => c.squeeze(x, axes);
    "permute_copy.out" (x: Tensor, axes: &[i64]) => c.permute(x, axes);
    "transpose_copy.int_out" (x: Tensor, first: i64, second: i64) => c.transpose(x, first, second);
    "t_copy.out" (x: Tensor) => c.transpose(x, 0, -1).filter(|_| c.graph[x].rank() <= 2);
    "slice_copy.Tensor_out" (x: Tensor, axis: i64, start: Option<i64>, end: Option<i64>, step: i64) =>
        c.slice(x, axis, start.unwrap_or(0)..end.unwrap_or(i64::MAX), step);
    "select_copy.int_out" (x: Tensor, axis: i64, index: i64) => c.pick(x, axis, index);
    "split_with_sizes_copy.out" (x: Tensor, sizes: &[i64], axis: i64) => c.split(x, sizes, axis);
    "cat.out" (parts: Vec<Tensor>, axis: i64) => c.add(Op::Concat(c.axis(*parts.first()?, axis)?), &parts);
    "constant_pad_nd.out" (x: Tensor, sizes: &[i64], fill: Scalar) => c.pad(x, sizes, fill);
    "embedding.out" (rows: Tensor, indices: Tensor) => c.embedding(rows, indices);
    "index_select.out" (x: Tensor, axis: i64, indices: Tensor) => c.index_select(x, axis, indices);
    "gather.out" (x: Tensor, axis: i64, indices: Tensor) => c.add(Op::Gather(c.axis(x, axis)?), &[x, indices]);
    "scatter.src_out" | "scatter.value_out" (x: Tensor, axis: i64, indices: Tensor, source: Term) =>
        c.scatter(x, axis, indices, source, false);
    "scatter_add.out" (x: Tensor, axis: i64, indices: Tensor, source: Term) => c.scatter(x, axis, indices, source, true);

    // Reductions. A `dtype` that differs from the operand's shows in the plan.
    "sum.IntList_out" (x: Tensor, axes: Option<&[i64]>, keep: bool) => c.reduce(Reduction::Sum, x, axes, keep);
    "mean.out" (x: Tensor, axes: Option<&[i64]>, keep: bool) => c.reduce(Reduction::Mean, x, axes, keep);
    "amax.out" (x: Tensor, axes: &[i64], keep: bool) => c.reduce(Reduction::Max, x, Some(axes), keep);
    "amin.out" (x: Tensor, axes: &[i64], keep: bool) => c.reduce(Reduction::Min, x, Some(axes), keep);
    "prod.int_out" (x: Tensor, axis: i64, keep: bool) => c.reduce(Reduction::Product, x, Some(&[axis]), keep);
    "any.out" (x: Tensor, axis: i64, keep: bool) => c.reduce(Reduction::Any, x, Some(&[axis]), keep);
    "argmax.out" (x: Tensor, axis: i64, keep: bool) => c.reduce(Reduction::ArgMax, x, Some(&[axis]), keep);
    "argmin.out" (x: Tensor, axis: i64, keep: bool) => c.reduce(Reduction::ArgMin, x, Some(&[axis]), keep);

    // Layers.
    "mm.out" (a: Tensor, b: Tensor) => c.linear(&[a, b]);
    "bmm.out" (a: Tensor, b: Tensor) => c.product(a, b, 3);
    "addmm.out" (bias: Tensor, a: Tensor, b: Tensor, _beta: One, _alpha: One) => c.linear(&[a, b, bias]);
    "convolution.out" (
        x: Tensor, filter: Tensor, bias: Option<Tensor>, stride: &[i64], padding: &[i64], dilation: &[i64],
        is_transposed: bool, extra: &[i64], groups: i64
    ) => c.convolve(x, filter, bias, Convolution { stride, padding, dilation, is_transposed, extra, groups });
    "max_pool2d_with_indices.out" (
        x: Tensor, kernel: &[i64], stride: &[i64], padding: &[i64], dilation: &[i64], rounds_up: bool
    ) => c.pool(Pool::Max, x, Pooling { kernel, stride, padding, dilation, rounds_up });
    "avg_pool2d.out" (
        x: Tensor, kernel: &[i64], stride: &[i64], padding: &[i64], rounds_up: bool, counts_padding: bool, _divisor: Absent
    ) => c.pool(average(counts_padding), x, Pooling { kernel, stride, padding, dilation: &[1], rounds_up });
    "max_pool3d_with_indices.out" (
        x: Tensor, kernel: &[i64], stride: &[i64], padding: &[i64], dilation: &[i64], rounds_up: bool
    ) => c.pool_volumes(Pool::Max, x, Pooling { kernel, stride, padding, dilation, rounds_up });
    "avg_pool3d.out" (
        x: Tensor, kernel: &[i64], stride: &[i64], padding: &[i64], rounds_up: bool, counts_padding: bool, _divisor: Absent
    ) => c.pool_volumes(average(counts_padding), x, Pooling { kernel, stride, padding, dilation: &[1], rounds_up });
    "upsample_nearest2d.vec_out" (x: Tensor, size: Option<&[i64]>, factors: Option<&[f64]>) =>
        c.repeat_pixels(x, size, factors);
    "upsample_bilinear2d.vec_out" (x: Tensor, size: Option<&[i64]>, aligns_corners: bool, factors: Option<&[f64]>) =>
        c.resize(x, size, aligns_corners, factors);
    "_softmax.out" (x: Tensor, axis: i64) => c.softmax(x, axis);
    "native_layer_norm.out" (x: Tensor, shape: &[i64], gamma: Option<Tensor>, beta: Option<Tensor>, epsilon: f64) =>
        c.layer_norm(x, shape, [gamma, beta], epsilon);
    "_native_batch_norm_legit_no_training.out" (
        x: Tensor, gamma: Option<Tensor>, beta: Option<Tensor>, mean: Tensor, variance: Tensor, _momentum: Unused,
        epsilon: f64
    ) => c.batch_norm(x, [gamma, beta], [mean, variance], epsilon);

    // Quantisation.
    "quantized_decomposed::quantize_per_tensor.out" (x: Tensor, scale: f64, offset: i64, min: i64, max: i64) =>
        c.convert_whole(Op::Quantize(c.planned()?.dtype, min..=max), x, scale, offset);
    "quantized_decomposed::dequantize_per_tensor.out" (x: Tensor, scale: f64, offset: i64) =>
        c.convert_whole(Op::Dequantize, x, scale, offset);
    "quantized_decomposed::quantize_per_channel.out" (
        x: Tensor, scales: Tensor, offsets: Tensor, axis: i64, min: i64, max: i64
    ) => c.convert_channels(Op::Quantize(c.planned()?.dtype, min..=max), x, scales, Some(offsets), axis);
    "quantized_decomposed::dequantize_per_channel.out" (x: Tensor, scales: Tensor, offsets: Option<Tensor>, axis: i64) =>
        c.convert_channels(Op::Dequantize, x, scales, offsets, axis);
}
