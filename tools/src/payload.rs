//! What can be learnt from the payloads of the backends that pteron knows.

use std::collections::HashMap;

use pteron::Bytes;
use pteron_import::Subgraph;
use pteron_import::xnnpack::Payload;
use pteron_schema::{XnnpackPayload, xnn};

use crate::model::{Delegate, Program};

pub const XNNPACK: &str = pteron_import::xnnpack::BACKEND;
pub const EXECUTOR: &str = "ExecutorBackend";
pub const DEMO: &str = "backend_demo";

pub const INPUT_FLAG: u32 = 1;
pub const OUTPUT_FLAG: u32 = 2;

/// Tells payloads apart. Many delegates may share one, which should be looked into once.
pub fn identity(delegate: &Delegate) -> (usize, usize) {
    delegate.processed.as_ref().map_or((0, 0), |bytes| (bytes.as_ptr().addr(), bytes.len()))
}

pub fn xnnpack(delegate: &Delegate) -> Option<XnnpackPayload<Bytes>> {
    XnnpackPayload::parse(delegate.processed.clone().filter(|_| delegate.backend == XNNPACK)?).ok()
}

/// The payload of an `XnnpackBackend` delegate.
pub fn imported(delegate: &Delegate) -> Option<pteron::Result<Payload>> {
    delegate.processed.clone().filter(|_| delegate.backend == XNNPACK).map(Payload::parse)
}

pub fn nested(delegate: &Delegate) -> Option<Program> {
    Program::read(delegate.processed.clone().filter(|_| delegate.backend == EXECUTOR)?).ok()
}

/// For each delegate, how many of its call's arguments are inputs, if that can be told.
pub fn input_counts(delegates: &[Delegate]) -> Vec<Option<usize>> {
    let mut known = HashMap::new();
    let count = |delegate: &Delegate| match &*delegate.backend {
        DEMO => Some(2),
        EXECUTOR => Some(nested(delegate)?.method("forward").ok()?.inputs.len()),
        _ => Some(imported(delegate)?.ok()?.input_count()),
    };
    delegates.iter().map(|d| *known.entry((identity(d), &d.backend)).or_insert_with(|| count(d))).collect()
}

/// An XNNPACK graph's values, each with its quantisation.
pub fn values(graph: xnn::Graph<'_>) -> impl Iterator<Item = (xnn::Dense<'_>, Option<xnn::Quantized<'_>>)> {
    graph.values().unwrap_or_default().iter().filter_map(|value| {
        let quantized = value.data_as_quantized();
        Some((value.data_as_dense().or(quantized.and_then(|quantized| quantized.dense()))?, quantized))
    })
}

/// An XNNPACK node's arguments, by the type of their table.
#[derive(Clone, Copy)]
pub enum Node<'a> {
    Unary(xnn::Unary<'a>),
    Sloped(xnn::Sloped<'a>),
    Binary(xnn::Binary<'a>),
    FullyConnected(xnn::FullyConnected<'a>),
    Attention(xnn::Attention<'a>),
    Convolution(xnn::Convolution<'a>),
    Pool(xnn::Pool<'a>),
    ArgMaxPool(xnn::ArgMaxPool<'a>),
    Resize(xnn::ResizeBilinear<'a>),
    Pad(xnn::Pad<'a>),
    Transpose(xnn::Transpose<'a>),
    Reshape(xnn::Reshape<'a>),
    Slice(xnn::Slice<'a>),
    /// With the number of inputs.
    Concat(xnn::Concat<'a>, usize),
}

impl<'a> Node<'a> {
    pub fn of(node: xnn::Node<'a>) -> Option<Self> {
        macro_rules! first_of {
            ($($kind:ident: $($accessor:ident)+;)*) => { None$($(.or_else(|| node.$accessor().map(Self::$kind)))+)* };
        }
        let concats =
            [node.op_as_concat_2(), node.op_as_concat_3(), node.op_as_concat_4(), node.op_as_concat_5()];
        let concat = concats.into_iter().zip(2..).find_map(|(args, count)| Some(Self::Concat(args?, count)));
        concat.or(first_of! {
            Unary: op_as_softmax op_as_sigmoid op_as_clamp op_as_floor op_as_convert op_as_global_average_pool
                op_as_sqrt op_as_ceil op_as_hardswish op_as_negate op_as_square op_as_abs op_as_rsqrt op_as_log
                op_as_gelu op_as_tanh op_as_exp op_as_sin op_as_duplicate op_as_cos op_as_gelu_tanh;
            Sloped: op_as_leaky_relu op_as_elu;
            Binary: op_as_add op_as_divide op_as_minimum op_as_multiply op_as_subtract op_as_maximum op_as_prelu
                op_as_batch_mat_mul;
            FullyConnected: op_as_fully_connected;
            Attention: op_as_attention;
            Convolution: op_as_conv op_as_depthwise_conv op_as_transposed_conv;
            Pool: op_as_average_pool op_as_max_pool;
            ArgMaxPool: op_as_arg_max_pool;
            Resize: op_as_resize_bilinear;
            Pad: op_as_pad;
            Transpose: op_as_transpose;
            Reshape: op_as_reshape;
            Slice: op_as_slice;
        })
    }

    /// The ids of the values that it reads, and of its main result.
    pub fn ends(self) -> (Vec<u32>, u32) {
        macro_rules! ends {
            ($args:ident: $($input:ident)+) => { (vec![$($args.$input()),+], $args.output()) };
        }
        let (mut inputs, output) = match self {
            Self::Unary(args) => ends!(args: input),
            Self::Sloped(args) => ends!(args: input),
            Self::Binary(args) => ends!(args: left right),
            Self::FullyConnected(args) => ends!(args: input filter bias),
            Self::Attention(args) => ends!(args: query key value scale mask),
            Self::Convolution(args) => ends!(args: input filter bias),
            Self::Pool(args) => ends!(args: input),
            Self::ArgMaxPool(args) => (vec![args.input()], args.values()),
            Self::Resize(args) => ends!(args: input),
            Self::Pad(args) => ends!(args: input),
            Self::Transpose(args) => ends!(args: input),
            Self::Reshape(args) => ends!(args: input),
            Self::Slice(args) => ends!(args: input),
            Self::Concat(args, _) => ends!(args: first second third fourth fifth),
        };
        match self {
            Self::Concat(_, count) => inputs.truncate(count),
            _ if inputs.len() > 2 && inputs.ends_with(&[u32::MAX]) => _ = inputs.pop(),
            _ => {}
        }
        (inputs, output)
    }
}
