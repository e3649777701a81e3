//! Each node of an XNNPACK payload must give what its ATen operator gives.

use pteron::{DType, DimOrder, Program, Tensor};
use pteron_builder::xnnpack::{self, ABSENT, Datatype, Payload, Quantization, Value, xnn};
use pteron_builder::{ConvOptions, MethodBuilder, Spec, Var, args};
use xnn::Op;

use crate::common::{assert_close, both_paths};

fn numbers(count: usize) -> Vec<f32> {
    (0..count).map(|i| ((i * 37 + 11) % 101) as f32 / 25.0 - 2.01).collect()
}

/// A payload that is being written, with the ids of its input and output.
struct Graph {
    payload: Payload,
    input: u32,
    output: u32,
}

impl Graph {
    fn value(&mut self) -> u32 {
        self.payload.value(Value::f32([1]))
    }

    /// The same numbers as a constant of the payload and of the method.
    fn constant<'m>(&mut self, m: &'m MethodBuilder, shape: &[usize]) -> (u32, Var<'m>) {
        let data = numbers(shape.iter().product());
        (self.payload.value(Value::f32(shape).floats(&data)), m.constant(&data, shape))
    }

    /// Puts `node` between a transpose to NHWC and one back.
    fn on_images(&mut self, node: impl FnOnce(&mut Self, u32, u32)) {
        let (pixels, result) = (self.value(), self.value());
        self.payload.node(
            Op::Transpose,
            xnnpack::Transpose { axes: &[0, 2, 3, 1], input: self.input, output: pixels },
        );
        node(self, pixels, result);
        self.payload.node(
            Op::Transpose,
            xnnpack::Transpose { axes: &[0, 3, 1, 2], input: result, output: self.output },
        );
    }
}

/// `build` writes the payload's nodes, and returns the same computation in ATen. Both run on each of `shapes`.
fn agree(spec: Spec, shapes: &[&[usize]], build: impl for<'m> Fn(&mut Graph, Var<'m>) -> Var<'m>) {
    let (m, mut payload) = (MethodBuilder::new("forward"), Payload::new());
    let (input, output) = (payload.value(Value::f32([1]).input(0)), payload.value(Value::f32([1]).output(1)));
    let (x, mut graph) = (m.input(spec), Graph { payload, input, output });
    let expected = build(&mut graph, x);
    let found = m.delegate(graph.payload.into_delegate(), args![x], [expected.spec()])[0];
    let program = Program::from_bytes(m.build([found, expected].map(|y| y.to(DType::F32))).unwrap()).unwrap();
    for options in both_paths() {
        let mut method = program.method_with("forward", &options).unwrap();
        for shape in shapes {
            let data = numbers(shape.iter().product());
            let outputs = method.run(&[Tensor::new(&data, shape).unwrap().into()]).unwrap();
            let [found, expected] = [0, 1].map(|index| outputs[index].as_tensor().unwrap());
            assert_eq!(found.shape(), expected.shape());
            assert_close(&found.to_vec().unwrap(), &expected.to_vec().unwrap());
        }
    }
}

fn agree_on(shape: &[usize], build: impl for<'m> Fn(&mut Graph, Var<'m>) -> Var<'m>) {
    agree(Spec::f32(shape), &[shape], build);
}

/// A window of 3×3, padded by 1.
fn convolution(
    input: u32,
    filter: u32,
    output: u32,
    [groups, group_inputs, group_outputs]: [u32; 3],
) -> xnn::ConvolutionArgs {
    #[rustfmt::skip]
    let args = xnn::ConvolutionArgs {
        pad_top: 1, pad_right: 1, pad_bottom: 1, pad_left: 1, kernel_h: 3, kernel_w: 3, stride_h: 1, stride_w: 1,
        dilation_h: 1, dilation_w: 1, groups, group_inputs, group_outputs, input, filter, bias: ABSENT, output,
        ..Default::default()
    };
    args
}

fn padded() -> ConvOptions {
    ConvOptions { padding: 1, ..ConvOptions::default() }
}

#[test]
fn functions_of_each_element() {
    type Function = for<'m> fn(Var<'m>) -> Var<'m>;
    let functions: [(Op, Function); 14] = [
        (Op::Abs, |x| x.abs()),
        (Op::Ceil, |x| x.ceil()),
        (Op::Cos, |x| x.cos()),
        (Op::Duplicate, |x| x.copy()),
        (Op::Exp, |x| x.exp()),
        (Op::Floor, |x| x.floor()),
        (Op::Gelu, |x| x.gelu()),
        (Op::Hardswish, |x| x * (x + 3.0).hardtanh(0.0, 6.0) / 6.0),
        (Op::Negate, |x| -x),
        (Op::Sigmoid, |x| x.sigmoid()),
        (Op::Sin, |x| x.sin()),
        (Op::Softmax, |x| x.softmax(-1)),
        (Op::Square, |x| x * x),
        (Op::Tanh, |x| x.tanh()),
    ];
    for (op, function) in functions {
        agree_on(&[3, 19], |g, x| {
            g.payload.node(op, xnn::UnaryArgs { input: g.input, output: g.output, flags: 0 });
            function(x)
        });
    }
}

#[test]
fn a_constant_operand_keeps_its_order_and_the_clamp_comes_last() {
    agree_on(&[5, 4, 6], |g, x| {
        let (left, constant) = g.constant(x.builder(), &[5, 1, 6]);
        g.payload.clamped(
            Op::Subtract,
            xnn::BinaryArgs { left, right: g.input, output: g.output, flags: 0 },
            -1.0,
            0.5,
        );
        (constant - x).hardtanh(-1.0, 0.5)
    });
}

#[test]
fn prelu_has_a_slope_for_each_channel() {
    agree_on(&[2, 4, 5, 3], |g, x| {
        let (right, slope) = g.constant(x.builder(), &[4]);
        g.on_images(|g, left, output| {
            g.payload.node(Op::Prelu, xnn::BinaryArgs { left, right, output, flags: 0 })
        });
        x.gt(0.0).choose(x, x * slope.view([4, 1, 1]))
    });
}

#[test]
fn a_linear_layer_follows_its_rows_as_they_shrink_and_grow() {
    for flags in [0, 1] {
        agree(Spec::f32([9, 12]).dynamic(), &[&[2, 12], &[9, 12], &[1, 12], &[0, 12]], |g, x| {
            let (filter, weight) = g.constant(x.builder(), &[[5, 12], [12, 5]][flags as usize]);
            let (bias, term) = g.constant(x.builder(), &[5]);
            g.payload.node(
                Op::FullyConnected,
                xnn::FullyConnectedArgs { input: g.input, filter, bias, output: g.output, flags },
            );
            x.linear(if flags == 0 { weight } else { weight.permute([1, 0]) }, Some(term))
        });
    }
}

#[test]
fn a_channels_last_image_is_read_and_written_without_transposes() {
    let shape = [2, 4, 9, 5];
    agree(Spec::f32(shape).with_dim_order(DimOrder::CHANNELS_LAST), &[&shape], |g, x| {
        let ((filter, weight), input) = (g.constant(x.builder(), &[6, 3, 3, 4]), g.value());
        g.payload.node(Op::Conv, convolution(g.input, filter, input, [1, 4, 6]));
        g.payload.node(Op::Sigmoid, xnn::UnaryArgs { input, output: g.output, flags: 0 });
        x.conv(weight.permute([0, 3, 1, 2]), None, padded()).sigmoid().to_dim_order(DimOrder::CHANNELS_LAST)
    });
}

#[test]
fn a_channels_last_image_of_one_channel_is_taken_as_planes() {
    let shape = [1, 1, 6, 9];
    agree(Spec::f32(shape).with_dim_order(DimOrder::CHANNELS_LAST), &[&shape], |g, x| {
        let ((filter, weight), pixels) = (g.constant(x.builder(), &[1, 3, 3, 4]), g.value());
        g.payload
            .node(Op::Transpose, xnnpack::Transpose { axes: &[0, 2, 3, 1], input: g.input, output: pixels });
        g.payload.node(Op::DepthwiseConv, convolution(pixels, filter, g.output, [1, 1, 4]));
        x.conv(weight.permute([3, 0, 1, 2]), None, padded()).to_dim_order(DimOrder::CHANNELS_LAST)
    });
}

#[test]
fn a_transposed_convolution_has_its_filter_by_output() {
    agree_on(&[1, 4, 5, 6], |g, x| {
        let (filter, weight) = g.constant(x.builder(), &[7, 3, 3, 4]);
        g.on_images(|g, input, output| {
            let args = convolution(input, filter, output, [1, 4, 7]);
            g.payload.node(
                Op::TransposedConv,
                xnn::ConvolutionArgs { stride_h: 2, stride_w: 2, extra_h: 1, ..args },
            );
        });
        let arguments =
            args![x, weight.permute([3, 0, 1, 2]), (), [2i64, 2], [1i64, 1], [1i64, 1], true, [1i64, 0], 1];
        x.builder().call("aten::convolution.out", arguments, Spec::f32([1, 7, 10, 11]))
    });
}

#[test]
fn pools() {
    for op in [Op::MaxPool, Op::AveragePool, Op::GlobalAveragePool] {
        agree_on(&[2, 3, 7, 8], |g, x| {
            g.on_images(|g, input, output| match op {
                Op::GlobalAveragePool => g.payload.node(op, xnn::UnaryArgs { input, output, flags: 0 }),
                #[rustfmt::skip]
                _ => g.payload.node(op, xnn::PoolArgs {
                    kernel_h: 3, kernel_w: 3, stride_h: 2, stride_w: 2, dilation_h: 1, dilation_w: 1, input, output,
                    ..Default::default()
                }),
            });
            match op {
                Op::MaxPool => x.max_pool2d(3, 2, 0),
                Op::AveragePool => x.avg_pool2d(3, 2, 0),
                _ => x.mean(&[2, 3], true),
            }
        });
    }
}

#[test]
fn slices_pads_joins_and_reshapes() {
    agree_on(&[4, 6], |g, x| {
        let (input, [part, wide, joined]) = (g.input, [(); 3].map(|()| g.value()));
        g.payload.node(Op::Slice, xnnpack::Slice { starts: &[1, 2], sizes: &[2, 3], input, output: part });
        g.payload.node(
            Op::Pad,
            xnnpack::Pad { before: &[0, 1], after: &[0, 2], fill: 0.5, input: part, output: wide },
        );
        g.payload.node(
            Op::Concat2,
            xnn::ConcatArgs { first: wide, second: input, output: joined, ..Default::default() },
        );
        g.payload.node(Op::Reshape, xnnpack::Reshape { sizes: &[0, 4], input: joined, output: g.output });
        let (m, part) = (x.builder(), x.slice(0, 1, 3).slice(1, 2, 5));
        let wide = m.call("aten::constant_pad_nd.out", args![part, [1i64, 2], 0.5], Spec::f32([2, 6]));
        m.cat(&[wide, x], 0).view([9, 4])
    });
}

#[test]
fn the_attention_node_of_old_releases() {
    agree_on(&[2, 5, 8], |g, x| {
        let ((scale, factors), (mask, terms)) =
            (g.constant(x.builder(), &[8]), g.constant(x.builder(), &[5, 5]));
        let (query, key, value) = (g.input, g.input, g.input);
        g.payload
            .node(Op::Attention, xnn::AttentionArgs { query, key, value, scale, mask, output: g.output });
        ((x * factors).matmul(x.transpose(1, 2)) + terms).softmax(-1).matmul(x)
    });
}

#[test]
fn a_conversion_to_half_precision_rounds() {
    for (datatype, dtype) in [(Datatype::F16, DType::F16), (Datatype::BF16, DType::BF16)] {
        agree_on(&[33], |g, x| {
            let narrow = g.payload.value(Value::new(datatype, [33]));
            g.payload.node(Op::Convert, xnn::UnaryArgs { input: g.input, output: narrow, flags: 0 });
            g.payload.node(Op::Exp, xnn::UnaryArgs { input: narrow, output: g.output, flags: 0 });
            x.to(dtype).to(DType::F32).exp()
        });
    }
}

/// An even kernel with "same" padding is exported as a pad and a convolution. Whole numbers keep it exact.
#[test]
fn a_quantised_image_is_padded_with_its_zero_point() {
    agree_on(&[1, 1, 9, 1], |g, x| {
        let taps = [1i8, -2, 3, 1, 2, 2, -1, 4];
        let per_channel = Quantization::PerChannel { scales: vec![1.0; 2], axis: 3 };
        let filter = Value::new(Datatype::PerChannelInt8, [1, 4, 1, 2]).quantized(per_channel);
        let filter = g.payload.value(filter.bytes(taps.map(|tap| tap as u8)));
        let [bytes, wide, sums] = [(); 3].map(|()| {
            g.payload.value(
                Value::new(Datatype::QInt8, [1])
                    .quantized(Quantization::PerTensor { scale: 1.0, zero_point: 40 }),
            )
        });
        g.on_images(|g, input, output| {
            let whole = g.value();
            g.payload.node(Op::Floor, xnn::UnaryArgs { input, output: whole, flags: 0 });
            g.payload.node(Op::Convert, xnn::UnaryArgs { input: whole, output: bytes, flags: 0 });
            g.payload.node(
                Op::Pad,
                xnnpack::Pad {
                    before: &[0, 1, 0, 0],
                    after: &[0, 2, 0, 0],
                    fill: 0.0,
                    input: bytes,
                    output: wide,
                },
            );
            let args = xnn::ConvolutionArgs {
                kernel_h: 4,
                kernel_w: 1,
                ..convolution(wide, filter, sums, [1, 1, 2])
            };
            g.payload.node(
                Op::DepthwiseConv,
                xnn::ConvolutionArgs { pad_top: 0, pad_right: 0, pad_bottom: 0, pad_left: 0, ..args },
            );
            g.payload.node(Op::Convert, xnn::UnaryArgs { input: sums, output, flags: 0 });
        });
        let m = x.builder();
        let wide = m.call(
            "aten::constant_pad_nd.out",
            args![x.floor(), [0i64, 0, 1, 2], 0.0],
            Spec::f32([1, 1, 12, 1]),
        );
        wide.conv(
            m.constant(&taps.map(f32::from), [1, 4, 1, 2]).permute([3, 0, 1, 2]),
            None,
            ConvOptions::default(),
        )
    });
}
