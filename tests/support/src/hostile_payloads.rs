//! XNNPACK payloads that are well formed, and whose sizes, axes, types and ids are right only most of the time.

use pteron::{DType, Limits, Options, Program, Tensor};
use pteron_builder::xnnpack::{self, ABSENT, Datatype, Payload, Quantization, Value, xnn};
use pteron_builder::{MethodBuilder, Spec, args};

use crate::choices::Choices;

const EXTREMES: [u32; 8] = [0, 0, 7, 1 << 16, 1 << 30, i32::MAX as u32, 1 << 31, u32::MAX];

struct Generator<'a> {
    c: &'a mut Choices,
    payload: Payload,
    ids: Vec<u32>,
    /// The channels that the latest value is likely to have.
    channels: u32,
    /// 0 for floats, 1 for static int8, 2 for dynamic int8 with narrow weights.
    mode: usize,
}

impl Generator<'_> {
    /// `usual`, but now and then anything.
    fn size(&mut self, usual: u32) -> u32 {
        if self.c.one_in(40) { self.c.pick(&EXTREMES) } else { usual }
    }

    fn small(&mut self, from: usize) -> u32 {
        let usual = self.c.usize(from..4) as u32;
        self.size(usual)
    }

    fn scale(&mut self) -> f32 {
        if self.c.one_in(20) { self.c.pick(&[0.0, -1.0, 1e-40, 1e30, f32::INFINITY, f32::NAN]) } else { 0.05 }
    }

    fn operand(&mut self) -> u32 {
        let usual = if self.c.one_in(4) { self.c.pick(&self.ids) } else { self.ids[self.ids.len() - 1] };
        self.size(usual)
    }

    fn activation(&mut self, quantised: bool) -> Value {
        if quantised == self.c.one_in(20) {
            return Value::new(if self.c.one_in(20) { Datatype::F16 } else { Datatype::F32 }, [1; 4]);
        }
        let params = Quantization::PerTensor { scale: self.scale(), zero_point: self.small(0) as i32 };
        Value::new(Datatype::QInt8, [1; 4]).quantized(params)
    }

    fn constant(&mut self, dims: &[u32], channel_axis: usize, is_bias: bool) -> u32 {
        let dims: Vec<usize> = dims.iter().map(|&size| self.size(size) as usize).collect();
        let count = dims.iter().fold(1usize, |count, &size| count.saturating_mul(size)).min(1 << 14);
        let (scales, axis) = (vec![self.scale(); dims[channel_axis].min(256)], channel_axis as i32);
        let value = match (if self.c.one_in(20) { self.c.usize(0..3) } else { self.mode }, is_bias) {
            (0, _) | (2, true) => Value::f32(&dims),
            (_, true) => Value::new(Datatype::PerChannelInt32, &dims)
                .quantized(Quantization::PerChannel { scales, axis }),
            (2, _) if self.c.one_in(2) => {
                let params = Quantization::PerGroup { scales, group_size: self.size(32) as i32 };
                Value::new(Datatype::PerGroupInt4, &dims).quantized(params)
            }
            (mode, _) => {
                let datatype = self.c.pick(&[Datatype::PerChannelInt8, Datatype::PerChannelInt4][..mode]);
                Value::new(datatype, &dims).quantized(Quantization::PerChannel { scales, axis })
            }
        };
        self.payload.value(value.floats(&self.c.floats(count, 1.0)))
    }

    /// A layer's input, filter and bias.
    fn layer(&mut self, filter: &[u32], channel_axis: usize) -> [u32; 3] {
        let mut input = self.operand();
        if self.mode == 2 {
            let params = Quantization::PerToken { token_dims: self.size(filter.len() as u32 - 1) as i32 };
            let output = self.payload.value(Value::new(Datatype::DynamicInt8, [1; 4]).quantized(params));
            self.payload.node(xnn::Op::Convert, xnn::UnaryArgs { input, output, flags: 0 });
            input = output;
        }
        self.channels = filter[channel_axis];
        let bias = if self.c.one_in(3) { ABSENT } else { self.constant(&[self.channels], 0, true) };
        [input, self.constant(filter, channel_axis, false), bias]
    }

    fn convolution(&mut self, output: u32) {
        use xnn::Op;
        let op = self.c.pick(&[Op::Conv, Op::DepthwiseConv, Op::TransposedConv]);
        let groups = if op == Op::DepthwiseConv || self.c.one_in(4) { self.channels.max(1) } else { 1 };
        let [group_outputs, kernel_h, kernel_w, stride_h, stride_w, dilation_h, dilation_w] =
            [1; 7].map(|n| self.small(n));
        let [pad_top, pad_right, pad_bottom, pad_left, extra_h, extra_w] = [0; 6].map(|n| self.small(n));
        let (group_inputs, outputs) = (self.channels / groups, group_outputs.wrapping_mul(groups));
        let [input, filter, bias] = match op {
            Op::DepthwiseConv => self.layer(&[1, kernel_h, kernel_w, outputs], 3),
            _ => self.layer(&[outputs, kernel_h, kernel_w, group_inputs], 0),
        };
        let groups = self.size(groups);
        #[rustfmt::skip]
        self.payload.node(op, xnn::ConvolutionArgs {
            pad_top, pad_right, pad_bottom, pad_left, kernel_h, kernel_w, stride_h, stride_w, dilation_h, dilation_w,
            group_inputs, group_outputs, groups, extra_h, extra_w, input, filter, bias, output, flags: 0,
        });
    }

    fn node(&mut self, output: u32) {
        use xnn::Op;
        let (input, other, flags) = (self.operand(), self.operand(), self.c.pick(&[0, 0, 0, 1, 8, u32::MAX]));
        let [a, b, c, d] = [1; 4].map(|n| self.small(n));
        let [pad_top, pad_right, pad_bottom, pad_left] = [0; 4].map(|n| self.small(n) / 2);
        let pads = [pad_top, pad_right, pad_bottom, pad_left];
        match self.c.usize(0..15) {
            0..3 => self.convolution(output),
            3 | 4 => {
                let outputs = self.c.pick(&[a, 32]);
                let [input, filter, bias] = self.layer(&[outputs, self.channels], 0);
                self.payload
                    .node(Op::FullyConnected, xnn::FullyConnectedArgs { input, filter, bias, output, flags });
            }
            5 => {
                let op =
                    self.c.pick(&[Op::Softmax, Op::Convert, Op::GlobalAveragePool, Op::Hardswish, Op::Clamp]);
                let (min, max) = (self.scale(), self.scale());
                self.payload.clamped(op, xnn::UnaryArgs { input, output, flags }, -min, max);
            }
            6 => {
                let op = self.c.pick(&[Op::Add, Op::Multiply, Op::Prelu, Op::BatchMatMul]);
                let right = if self.c.one_in(2) { other } else { self.constant(&[self.channels], 0, true) };
                self.payload.node(op, xnn::BinaryArgs { left: input, right, output, flags });
            }
            7 => {
                let (op, dilation_h, dilation_w) =
                    (self.c.pick(&[Op::MaxPool, Op::AveragePool]), self.size(1), self.size(1));
                #[rustfmt::skip]
                self.payload.node(op, xnn::PoolArgs {
                    pad_top, pad_right, pad_bottom, pad_left, kernel_h: a, kernel_w: b, stride_h: c, stride_w: d,
                    dilation_h, dilation_w, input, output, flags,
                });
            }
            8 => {
                let indices = self.payload.value(Value::f32([1; 4]));
                #[rustfmt::skip]
                self.payload.node(Op::ArgMaxPool, xnn::ArgMaxPoolArgs {
                    pad_top, pad_right, pad_bottom, pad_left, kernel_h: a, kernel_w: b, input, values: output, indices,
                });
            }
            9 => self.payload.node(
                Op::ResizeBilinear,
                xnn::ResizeBilinearArgs { height: a, width: b, input, output, flags },
            ),
            10 => {
                let axes = self.c.pick(&[[0, 2, 1, 3], [2, 1, 0, 3], [0, 3, 1, 2], [a, b, c, d]]);
                self.payload.node(Op::Transpose, xnnpack::Transpose { axes: &axes, input, output });
            }
            11 => {
                let sizes = &[1, a, 0, self.channels][self.c.pick(&[0, 0, 0, 1, 2, 4])..];
                self.payload.node(Op::Reshape, xnnpack::Reshape { sizes, input, output });
            }
            12 if self.c.one_in(2) => {
                let sizes = &[1, a, b, self.channels];
                self.payload.node(
                    Op::Slice,
                    xnnpack::Slice { starts: &[0, pad_top, pad_left, 0], sizes, input, output },
                );
            }
            12 => {
                let (before, after) = (&[pad_top, a, b, 0], &pads[..self.c.pick(&[4, 4, 3])]);
                self.payload.node(Op::Pad, xnnpack::Pad { before, after, fill: 0.0, input, output });
            }
            13 => {
                let (op, axis) = (self.c.pick(&[Op::Concat2, Op::Concat5]), self.small(0));
                let (first, second, third, fourth, fifth) = (input, other, input, input, input);
                self.payload.node(op, xnn::ConcatArgs { axis, first, second, third, fourth, fifth, output });
            }
            _ => {
                let (scale, mask) = (self.constant(&[self.channels], 0, true), self.c.pick(&[ABSENT, other]));
                self.payload.node(
                    Op::Attention,
                    xnn::AttentionArgs { query: input, key: other, value: other, scale, mask, output },
                );
            }
        }
    }
}

/// Loads a random payload on both paths, and runs it at three shapes. Returns how many runs succeeded.
pub fn exercise(c: &mut Choices) -> usize {
    exercise_with(c, &[false, true].map(|optimize| Options::new().optimize(optimize)))
}

/// The same, with each of these options.
pub fn exercise_with(c: &mut Choices, ways: &[Options]) -> usize {
    let shape = [c.usize(1..3), c.usize(1..9), c.usize(1..9), c.pick(&[1, 3, 8, 32])];
    let (mode, dynamic) = (c.usize(0..4) % 3, c.one_in(2));
    let mut g = Generator { c, payload: Payload::new(), ids: Vec::new(), channels: shape[3] as u32, mode };
    let input = g.payload.value(Value::f32(shape).input(0));
    let first = g.activation(mode == 1);
    g.ids.push(g.payload.value(first));
    g.payload.node(xnn::Op::Convert, xnn::UnaryArgs { input, output: g.ids[0], flags: 0 });
    for _ in 0..g.c.usize(1..4) {
        let result = g.activation(mode == 1);
        let output = g.payload.value(result);
        g.node(output);
        g.ids.push(output);
    }
    // Flat and dynamic, so that most shapes fit what is planned.
    let [wide, output] = [Value::f32([1]), Value::f32([1]).output(1)].map(|value| g.payload.value(value));
    g.payload
        .node(xnn::Op::Convert, xnn::UnaryArgs { input: g.ids[g.ids.len() - 1], output: wide, flags: 0 });
    g.payload.node(xnn::Op::Reshape, xnnpack::Reshape { sizes: &[0], input: wide, output });

    let (m, spec) = (MethodBuilder::new("forward"), Spec::f32(shape));
    let x = m.input(if dynamic { spec.dynamic() } else { spec });
    let results =
        m.delegate(g.payload.into_delegate(), args![x], [Spec::new(DType::F32, [1 << 16]).dynamic()]);
    let program = Program::from_bytes(m.build(results).unwrap()).unwrap();
    let mut limits = Limits::default();
    limits.max_memory = 8 << 20;
    let options = Vec::from_iter(ways.iter().map(|options| options.clone().threads(1).limits(limits)));
    let shapes = [
        shape,
        [shape[0], c.usize(0..shape[1] + 1), c.usize(0..shape[2] + 1), shape[3]],
        shape.map(|n| c.usize(0..n + 1)),
    ];
    let mut successes = 0;
    for mut method in options.iter().filter_map(|options| program.method_with("forward", options).ok()) {
        for shape in shapes {
            let data = c.floats(shape.iter().product(), 2.0);
            successes += usize::from(method.run(&[Tensor::new(&data, shape).unwrap().into()]).is_ok());
        }
    }
    successes
}
