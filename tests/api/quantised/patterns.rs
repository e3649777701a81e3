//! Undelegated dequantise, operate, quantise. The interpreter, which computes in floats, is the oracle.

use pteron::{DType, Options};
use pteron_builder::{ConvOptions, MethodBuilder, Spec, Var, args};

use super::{assert_rounds_alike, numbers, trace};

const STEP: f32 = 0.0173;
const IMAGE: [usize; 4] = [2, 4, 7, 6];

/// Quantises and dequantises.
fn rounded(x: Var<'_>, scale: f64, zero: i64, dtype: DType) -> Var<'_> {
    let (m, min) = (x.builder(), if dtype == DType::I8 { -128 } else { 0 });
    let quantize = args![x, scale, zero + min, min, min + 255, dtype];
    let bytes = m.call("quantized_decomposed::quantize_per_tensor.out", quantize, x.spec().with_dtype(dtype));
    let dequantize = args![bytes, scale, zero + min, min, min + 255, dtype, ()];
    m.call("quantized_decomposed::dequantize_per_tensor.out", dequantize, x.spec())
}

/// Dequantised weights, with a scale for each index of `axis` or else one for all.
fn weights<'m>(m: &'m MethodBuilder, shape: &[usize], axis: Option<usize>, zero: i64) -> Var<'m> {
    let bytes: Vec<i8> = numbers(1, shape.iter().product()).iter().map(|x| (x * 127.0) as i8).collect();
    let (bytes, spec) = (m.constant(&bytes, shape), Spec::f32(shape));
    let Some(axis) = axis else {
        let args = args![bytes, 0.003, zero, -127, 127, DType::I8, ()];
        return m.call("quantized_decomposed::dequantize_per_tensor.out", args, spec);
    };
    let scales: Vec<f32> = numbers(2, shape[axis]).iter().map(|x| 0.003 + x / 1000.0).collect();
    let (scales, zeros) =
        (m.constant(&scales, [shape[axis]]), m.constant(&vec![zero; shape[axis]], [shape[axis]]));
    let args = args![bytes, scales, zeros, axis as i64, -127, 127, DType::I8, ()];
    m.call("quantized_decomposed::dequantize_per_channel.out", args, spec)
}

fn bias(m: &MethodBuilder, len: usize) -> Option<Var<'_>> {
    Some(m.constant(&numbers(3, len), [len]))
}

/// `between` are the steps that must run between the first conversion and the last.
#[track_caller]
fn check(shape: &[usize], between: &[&str], body: impl Fn(Var) -> Var) {
    for dtype in [DType::I8, DType::U8] {
        let m = MethodBuilder::new("forward");
        let x = rounded(m.input(Spec::f32(shape)), 0.0079, 120, dtype);
        let file = m.build([rounded(body(x), STEP.into(), 90, dtype)]).unwrap();
        let (got, steps) = trace(&file, shape, &Options::new());
        assert_rounds_alike(&got, &trace(&file, shape, &Options::new().optimize(false)).0, STEP);
        assert_eq!(steps, [&["quantize"], between, &["dequantize"]].concat());
    }
}

#[test]
fn linear_layers() {
    for axis in [None, Some(0)] {
        check(&[5, 19], &["int8_linear"], |x| {
            x.linear(weights(x.builder(), &[21, 19], axis, 0), bias(x.builder(), 21)).relu()
        });
    }
    check(&[5, 19], &["int8_linear"], |x| x.matmul(weights(x.builder(), &[19, 21], Some(1), 0)));
}

#[test]
fn convolutions() {
    for (groups, name) in [(1, "int8_conv"), (2, "int8_conv"), (4, "int8_depthwise_conv")] {
        let options = ConvOptions { stride: 2, padding: 1, groups, ..Default::default() };
        check(&IMAGE, &[name], |x| {
            let filter = weights(x.builder(), &[4, 4 / groups, 3, 3], Some(0), 0);
            x.conv(filter, bias(x.builder(), 4), options).hardtanh(-0.5, 1.5)
        });
    }
    check(&[2, 4, 9], &["int8_conv"], |x| {
        x.conv(weights(x.builder(), &[5, 4, 3], None, 0), None, Default::default())
    });
    check(&IMAGE, &["int8_transposed_conv"], |x| {
        let (m, filter) = (x.builder(), weights(x.builder(), &[4, 3, 3, 3], Some(1), 0));
        let args = args![x, filter, bias(m, 6), [2i64, 2], [1i64, 1], [1i64, 1], true, [1i64, 0], 2];
        m.call("aten::convolution.out", args, Spec::f32([2, 6, 14, 11])).relu()
    });
}

#[test]
fn weights_that_the_kernels_cannot_take_stay_in_floats() {
    for (axis, zero) in [(Some(0), 3), (None, 3), (Some(1), 0)] {
        check(&[5, 19], &["dequantize", "linear", "quantize"], |x| {
            x.linear(weights(x.builder(), &[21, 19], axis, zero), None)
        });
    }
}

#[test]
fn arithmetic_and_concatenation() {
    fn other(x: Var) -> Var {
        rounded(x.sigmoid(), 0.0041, 3, DType::I8)
    }
    check(&IMAGE, &["int8_table", "int8_add"], |x| (x + other(x)).relu());
    check(&IMAGE, &["int8_table", "int8_multiply"], |x| x * other(x.slice(2, 3, 4)));
    check(&IMAGE, &["int8_table", "int8_table", "concat"], |x| x.builder().cat(&[x, other(x)], 1));
}

#[test]
fn activations_and_pools() {
    check(&IMAGE, &["int8_table"], |x| x * (x + 3.0).hardtanh(0.0, 6.0) / 6.0);
    check(&IMAGE, &["int8_table"], |x| x.builder().call("aten::leaky_relu.out", args![x, 0.2], x.spec()));
    check(&IMAGE, &["int8_max_pool", "int8_table"], |x| x.max_pool2d(3, 2, 1));
    check(&IMAGE, &["int8_average_pool"], |x| x.avg_pool2d(2, 2, 0));
    check(&IMAGE, &["int8_mean"], |x| x.mean(&[2, 3], true));
}

#[test]
fn norms_stay_in_floats() {
    check(&IMAGE, &["dequantize", "layer_norm", "quantize"], |x| x.layer_norm(None, None, 1e-5));
}

#[test]
fn a_layer_whose_sums_could_outgrow_32_bits_is_computed_in_floats() {
    const DEPTH: usize = 1 << 17;
    for (weight, layer) in [(127i8, "linear"), (60, "int8_linear")] {
        let m = MethodBuilder::new("forward");
        // Every input becomes the largest byte.
        let x = rounded(m.input(Spec::f32([1, DEPTH])) + 3.0, 1.0 / 255.0, 0, DType::I8);
        let args = args![
            m.constant(&vec![weight; DEPTH], [1, DEPTH]),
            1.0 / DEPTH as f64,
            0,
            -127,
            127,
            DType::I8,
            ()
        ];
        let filter = m.call("quantized_decomposed::dequantize_per_tensor.out", args, Spec::f32([1, DEPTH]));
        let file = m.build([rounded(x.linear(filter, None), 1.0, 128, DType::I8)]).unwrap();
        let (got, steps) = trace(&file, &[1, DEPTH], &Options::new());
        assert_eq!(got, [f32::from(weight)]);
        assert!(steps.iter().any(|step| step == layer), "{steps:?}");
    }
}
