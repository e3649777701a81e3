//! Quantised XNNPACK payloads, against plain arithmetic.

use pteron::{ErrorKind, Options, Program};
use pteron_builder::xnnpack::{ABSENT, Datatype, Pad, Payload, Quantization, Value, xnn};
use pteron_builder::{MethodBuilder, Spec, args};

use super::{assert_rounds_alike, numbers, trace};
use crate::common::{assert_fails, both_paths};

/// The shape of the input, and of the output.
pub const SHAPE: [usize; 2] = [5, WIDTH];
const WIDTH: usize = 64;

pub const FILTERS: [Datatype; 4] =
    [Datatype::QInt8, Datatype::PerChannelInt8, Datatype::PerChannelInt4, Datatype::PerGroupInt4];

/// A square filter, and the real numbers that it stands for.
fn filter(datatype: Datatype, seed: u64) -> (Value, Vec<f32>) {
    let is_narrow = matches!(datatype, Datatype::PerChannelInt4 | Datatype::PerGroupInt4);
    let (size, unit) = if is_narrow { (8.0, 1.0 / 128.0) } else { (128.0, 1.0 / 2048.0) };
    let weights: Vec<i8> = numbers(seed, WIDTH * WIDTH).iter().map(|x| (x * size).floor() as i8).collect();
    let scales = |count: usize| (0..count).map(|index| (2 + index % 3) as f32 * unit).collect::<Vec<_>>();
    let (quantization, scales) = match datatype {
        Datatype::QInt8 => (Quantization::PerTensor { scale: 2.0 * unit, zero_point: 0 }, scales(1)),
        Datatype::PerGroupInt4 => {
            (Quantization::PerGroup { scales: scales(2 * WIDTH), group_size: 32 }, scales(2 * WIDTH))
        }
        _ => (Quantization::PerChannel { scales: scales(WIDTH), axis: 0 }, scales(WIDTH)),
    };
    let bytes: Vec<u8> = match is_narrow {
        true => weights.chunks(2).map(|pair| (pair[0] + 8) as u8 | ((pair[1] + 8) as u8) << 4).collect(),
        false => weights.iter().map(|&weight| weight as u8).collect(),
    };
    let real = |(at, &weight): (usize, &i8)| f32::from(weight) * scales[at * scales.len() / weights.len()];
    (
        Value::new(datatype, [WIDTH; 2]).bytes(bytes).quantized(quantization),
        weights.iter().enumerate().map(real).collect(),
    )
}

fn product(rows: &[f32], filter: &[f32]) -> Vec<f32> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    rows.chunks(WIDTH).flat_map(|row| filter.chunks(WIDTH).map(move |weights| dot(row, weights))).collect()
}

fn unary(graph: &mut Payload, op: xnn::Op, input: u32, output: Value) -> u32 {
    let output = graph.value(output);
    graph.node(op, xnn::UnaryArgs { input, output, flags: 0 });
    output
}

fn linear(graph: &mut Payload, input: u32, filter: Value, bias: u32, output: Value) -> u32 {
    let (filter, output) = (graph.value(filter), graph.value(output));
    graph.node(xnn::Op::FullyConnected, xnn::FullyConnectedArgs { input, filter, bias, output, flags: 0 });
    output
}

fn program(graph: Payload) -> Vec<u8> {
    let m = MethodBuilder::new("forward");
    m.build(m.delegate(graph.into_delegate(), args![m.input(Spec::f32(SHAPE))], [Spec::f32(SHAPE)])).unwrap()
}

/// A linear layer with a bias, and then a clamp, on bytes whose input has this scale and zero point.
pub fn static_layer(datatype: Datatype, scale: f32, zero_point: i32) -> Vec<u8> {
    let bytes = |scale, zero_point| {
        Value::new(Datatype::QInt8, SHAPE).quantized(Quantization::PerTensor { scale, zero_point })
    };
    let mut graph = Payload::new();
    let x = graph.value(Value::f32(SHAPE).input(0));
    let x = unary(&mut graph, xnn::Op::Convert, x, bytes(scale, zero_point));
    let bias = Value::new(Datatype::QInt32, [WIDTH])
        .bytes((0..WIDTH as i32).flat_map(i32::to_le_bytes).collect::<Vec<_>>());
    let bias = graph.value(bias.quantized(Quantization::PerTensor { scale: 0.01, zero_point: 0 }));
    let (input, output) =
        (linear(&mut graph, x, filter(datatype, 1).0, bias, bytes(0.02, -20)), graph.value(bytes(0.02, -20)));
    graph.clamped(xnn::Op::Clamp, xnn::UnaryArgs { input, output, flags: 0 }, 0.0, 1.0);
    unary(&mut graph, xnn::Op::Convert, output, Value::f32(SHAPE).output(1));
    program(graph)
}

#[test]
fn static_layers_compute_on_bytes() {
    for datatype in FILTERS.into_iter().take(3) {
        let rows: Vec<f32> =
            numbers(0, 5 * WIDTH).iter().map(|x| (x * 64.0).round_ties_even() / 64.0).collect();
        let result = |(at, sum): (usize, f32)| {
            ((sum + (at % WIDTH) as f32 * 0.01).clamp(0.0, 1.0) / 0.02).round() * 0.02
        };
        let expected: Vec<f32> =
            product(&rows, &filter(datatype, 1).1).into_iter().enumerate().map(result).collect();
        for (options, clamp) in both_paths().iter().zip([&[][..], &["int8_table"]]) {
            let (got, steps) = trace(&static_layer(datatype, 1.0 / 64.0, 9), &SHAPE, options);
            assert_rounds_alike(&got, &expected, 0.02);
            assert_eq!(steps, [&["quantize", "int8_linear"], clamp, &["dequantize"]].concat());
        }
    }
}

#[test]
fn unusable_scales_and_zero_points_are_refused() {
    for (scale, zero) in [(0.0, 0), (-1.0, 0), (f32::NAN, 0), (f32::INFINITY, 0), (0.1, 128)] {
        let program = Program::from_bytes(static_layer(Datatype::QInt8, scale, zero)).unwrap();
        assert_fails(
            program.method("forward"),
            ErrorKind::InvalidFile,
            &format!("scale {scale} and zero point {zero}"),
        );
    }
}

/// Two dynamically quantised layers on one input: `silu(a) × b` if they are gated, and otherwise `a - b`.
pub fn dynamic_layers(datatype: Datatype, gated: bool, seed: u64) -> Vec<u8> {
    let mut graph = Payload::new();
    let x = graph.value(Value::f32(SHAPE).input(0));
    let [mut left, right] = [seed, seed + 1].map(|seed| {
        let rows =
            Value::new(Datatype::DynamicInt8, SHAPE).quantized(Quantization::PerToken { token_dims: 1 });
        let rows = unary(&mut graph, xnn::Op::Convert, x, rows);
        linear(&mut graph, rows, filter(datatype, seed).0, ABSENT, Value::f32(SHAPE))
    });
    if gated {
        let (right, output) =
            (unary(&mut graph, xnn::Op::Sigmoid, left, Value::f32(SHAPE)), graph.value(Value::f32(SHAPE)));
        graph.node(xnn::Op::Multiply, xnn::BinaryArgs { left, right, output, flags: 0 });
        left = output;
    }
    let (op, output) =
        (if gated { xnn::Op::Multiply } else { xnn::Op::Subtract }, graph.value(Value::f32(SHAPE).output(1)));
    graph.node(op, xnn::BinaryArgs { left, right, output, flags: 0 });
    program(graph)
}

#[test]
fn a_dynamic_convolution_takes_in_its_padding_its_residual_and_its_activation() {
    const IMAGES: [usize; 4] = [2, 3, 3, 8];
    for groups in [1, 2, 8] {
        let (mut graph, depth) = (Payload::new(), 8 / groups);
        let (x, padded) = (graph.value(Value::f32(IMAGES).input(0)), graph.value(Value::f32([2, 5, 5, 8])));
        graph.node(
            xnn::Op::Pad,
            Pad { before: &[0, 1, 1, 0], after: &[0, 1, 1, 0], fill: 0.0, input: x, output: padded },
        );
        let levels = Value::new(Datatype::DynamicInt8, [2, 5, 5, 8])
            .quantized(Quantization::PerToken { token_dims: 3 });
        let input = unary(&mut graph, xnn::Op::Convert, padded, levels);
        let bytes = Vec::from_iter(numbers(1, 72 * depth).iter().map(|x| (x * 127.0) as i8 as u8));
        let filter = Value::new(Datatype::PerChannelInt8, [8, 3, 3, depth]).bytes(bytes);
        let filter =
            graph.value(filter.quantized(Quantization::PerChannel { scales: vec![0.002; 8], axis: 0 }));
        let [output, sum] = [(); 2].map(|()| graph.value(Value::f32(IMAGES)));
        let (groups, group_inputs, group_outputs) = (groups as u32, depth as u32, depth as u32);
        let window = xnn::ConvolutionArgs {
            kernel_h: 3,
            kernel_w: 3,
            stride_h: 1,
            stride_w: 1,
            dilation_h: 1,
            dilation_w: 1,
            ..Default::default()
        };
        graph.node(
            xnn::Op::Conv,
            xnn::ConvolutionArgs {
                groups,
                group_inputs,
                group_outputs,
                input,
                filter,
                bias: ABSENT,
                output,
                ..window
            },
        );
        graph.node(xnn::Op::Add, xnn::BinaryArgs { left: output, right: x, output: sum, flags: 0 });
        unary(&mut graph, xnn::Op::Tanh, sum, Value::f32(IMAGES).output(1));
        let m = MethodBuilder::new("forward");
        let file = m
            .build(m.delegate(graph.into_delegate(), args![m.input(Spec::f32(IMAGES))], [Spec::f32(IMAGES)]))
            .unwrap();
        let [(fused, steps), (plain, apart)] = both_paths().map(|options| trace(&file, &IMAGES, &options));
        assert_eq!(
            (steps.join(" "), apart.join(" ")),
            ("dynamic_int8_conv".into(), "pad dynamic_int8_conv add tanh".into())
        );
        assert!(fused.iter().zip(&plain).all(|(a, b)| (a - b).abs() < 1e-5), "{fused:?} is not {plain:?}");
        assert_eq!(trace(&file, &IMAGES, &pteron::Options::new().reference()).0, plain);
    }
}

#[test]
fn dynamic_layers_on_one_input_become_one() {
    for (datatype, gated) in FILTERS.into_iter().flat_map(|datatype| [(datatype, false), (datatype, true)]) {
        let [a, b] = [1, 2].map(|seed| product(&numbers(0, 5 * WIDTH), &filter(datatype, seed).1));
        let expected = a.iter().zip(b).map(|(a, b)| if gated { a / (1.0 + (-a).exp()) * b } else { a - b });
        let file = dynamic_layers(datatype, gated, 1);
        let [(fused, steps), (plain, _)] = both_paths().map(|options| trace(&file, &SHAPE, &options));
        for ((fused, plain), expected) in fused.iter().zip(plain).zip(expected) {
            assert!(
                (fused - plain).abs() < 1e-5 && (fused - expected).abs() < 0.015,
                "{fused}, {plain}, {expected}"
            );
        }
        let layer =
            if FILTERS[..2].contains(&datatype) { "dynamic_int8_linear" } else { "dynamic_int4_linear" };
        assert_eq!(steps, [layer, if gated { "gate" } else { "subtract" }]);
        assert_eq!(trace(&file, &SHAPE, &Options::new().threads(3)).0, fused);
    }
}

/// A dynamically quantised layer on one row of ones, whose result is declared as `datatype`.
fn on_ones(filter: Value, [outputs, inputs]: [usize; 2], datatype: Datatype) -> pteron::Result<Vec<f32>> {
    let mut graph = Payload::new();
    let x = graph.value(Value::f32([1, inputs]).input(0));
    let row =
        Value::new(Datatype::DynamicInt8, [1, inputs]).quantized(Quantization::PerToken { token_dims: 1 });
    let row = unary(&mut graph, xnn::Op::Convert, x, row);
    let y = linear(&mut graph, row, filter, ABSENT, Value::new(datatype, [1, outputs]));
    unary(&mut graph, xnn::Op::Convert, y, Value::f32([1, outputs]).output(1));
    let m = MethodBuilder::new("forward");
    let ones = m.constant(&vec![1.0f32; inputs], [1, inputs]);
    let file = m.build(m.delegate(graph.into_delegate(), args![ones], [Spec::f32([1, outputs])]))?;
    Program::from_bytes(file)?.method("forward")?.run(&[])?[0].as_tensor()?.to_vec()
}

#[test]
fn stored_scales_may_have_16_bits() {
    let attempt = |datatype, scales: &[u8]| {
        let scales = Quantization::StoredPerChannel { scales: scales.into(), axis: 0 };
        on_ones(
            Value::new(Datatype::PerChannelInt8, [2, 4]).bytes([3; 8]).quantized(scales),
            [2, 4],
            datatype,
        )
    };
    // A quarter and an eighth.
    let (f32s, f16s, bf16s) = ([0, 0, 0x80, 0x3e, 0, 0, 0, 0x3e], [0, 0x34, 0, 0x30], [0x80, 0x3e, 0, 0x3e]);
    let cases: [(_, &[u8]); 6] = [
        (Datatype::F32, &f32s),
        (Datatype::F16, &f32s),
        (Datatype::F16, &f16s),
        (Datatype::F32, &f16s),
        (Datatype::BF16, &bf16s),
        (Datatype::F32, &bf16s),
    ];
    for (datatype, scales) in cases {
        let sums = attempt(datatype, scales).unwrap();
        assert!((sums[0] - 3.0).abs() < 1e-5 && (sums[1] - 1.5).abs() < 1e-5, "{datatype:?}: {sums:?}");
    }
    assert_fails(attempt(Datatype::F16, &bf16s), ErrorKind::Unsupported, "could be f16 or bf16");
}

#[test]
fn a_dynamic_sum_may_outgrow_32_bits() {
    let shape = [1, 1 << 17];
    let filter = Value::new(Datatype::QInt8, shape).bytes(vec![128; shape[1]]);
    let filter = filter.quantized(Quantization::PerTensor { scale: 0.5, zero_point: 0 });
    assert_eq!(on_ones(filter, shape, Datatype::F32).unwrap(), [-64.0 * shape[1] as f32]);
}
