//! Builds small graphs, and checks that rules keep their results. The graph's own passes are tested here too, since
//! that takes a target to run them on.

mod activations;
mod affine;
mod attention;
mod attention_views;
mod bind;
mod common;
mod epilogue;
mod fold;
mod inverted_residual;
mod layout;
mod norms;
mod qkv;
mod rotary;
mod simplify;
mod squeeze_excite;
mod stem;
mod views;

use pteron_graph::{
    Binary, Constant, Conv, ConvShape, Dim, Graph, Linear, Loading, Node, Norm, Op, Pad, Reduction, Rule,
    Slice, Unary, ValueId, View, Weights, Window, standalone,
};
use pteron_runtime::plan::Plan;
use pteron_runtime::{DType, Options, Registry, Scalar, Tensor, Value};

use crate::Cpu;

pub fn options() -> Options {
    Options::new(Registry::new())
}

/// Numbers between -1 and 1 that depend only on the seed.
fn numbers(seed: usize, count: usize) -> Vec<f32> {
    let mut state = (seed as u32 + 1).wrapping_mul(0x9E37_79B9);
    let mut next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..count).map(|_| next()).collect()
}

#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
    seed: usize,
}

impl Builder {
    pub fn input(&mut self, shape: &[usize]) -> ValueId {
        self.graph.input(DType::F32, shape, false).unwrap()
    }

    pub fn floats(&mut self, floats: &[f32], shape: &[usize]) -> ValueId {
        self.graph.constant(Constant::of_floats(floats, shape).unwrap()).unwrap()
    }

    fn random(&mut self, shape: &[usize]) -> Constant {
        self.seed += 1;
        Constant::of_floats(&numbers(100 + self.seed, shape.iter().product()), shape).unwrap()
    }

    pub fn constant(&mut self, shape: &[usize]) -> ValueId {
        let constant = self.random(shape);
        self.graph.constant(constant).unwrap()
    }

    pub fn op(&mut self, op: Op, inputs: &[ValueId]) -> ValueId {
        self.graph.add(op, inputs).unwrap()
    }

    pub fn reshape(&mut self, x: ValueId, shape: &[usize]) -> ValueId {
        self.graph.reshape(x, shape).unwrap()
    }

    pub fn unary(&mut self, function: Unary, x: ValueId) -> ValueId {
        self.op(Op::Unary(function), &[x])
    }

    pub fn binary(&mut self, function: Binary, a: ValueId, b: ValueId) -> ValueId {
        self.op(Op::Binary(function, None), &[a, b])
    }

    /// `x` combined with a number.
    pub fn with(&mut self, function: Binary, x: ValueId, number: f32) -> ValueId {
        let number = self.graph.scalar(number).unwrap();
        self.binary(function, x, number)
    }

    fn weights(&mut self, shape: &[usize]) -> Weights {
        let bias = self.random(&shape[..1]);
        Weights::new(self.random(shape), shape[0], Some(&bias)).unwrap()
    }

    pub fn linear(&mut self, x: ValueId, outputs: usize) -> ValueId {
        let weights = self.weights(&[outputs, *self.graph[x].bounds().last().unwrap()]);
        self.op(Op::Linear(Linear { weights, activation: None }), &[x])
    }

    /// A convolution that keeps the image's size.
    pub fn conv(&mut self, x: ValueId, outputs: usize, kernel: usize, groups: usize) -> ValueId {
        let window =
            Window { pad_before: [kernel / 2; 2], pad_after: [kernel / 2; 2], ..Window::new([kernel; 2]) };
        let shape = ConvShape { window, groups, inputs: self.graph[x].bounds()[3], outputs };
        let weights = self.weights(&shape.filter_shape());
        self.op(Op::Conv(Conv::new(shape, weights)), &[x])
    }
}

fn run(graph: Graph) -> Vec<f32> {
    let shapes: Vec<Vec<usize>> = graph.inputs.iter().map(|&input| graph[input].bounds()).collect();
    // Wide enough to reach both ends of every activation.
    let data = shapes.iter().enumerate().map(|(seed, shape)| numbers(seed, shape.iter().product()));
    let data: Vec<Vec<f32>> = data.map(|numbers| numbers.iter().map(|x| 4.0 * x).collect()).collect();
    let inputs: Vec<Value> =
        data.iter().zip(&shapes).map(|(x, shape)| Tensor::new(x, shape).unwrap().into()).collect();
    let options = options();
    let cx = Loading::new(&Plan::default(), &options, &Cpu);
    standalone(graph, &cx).unwrap().run(&inputs).unwrap()[0].as_slice().unwrap().to_vec()
}

/// The names of the nodes that are left after each list of rules has had a walk. The result must not change.
pub fn after_stages(stages: &[&[Rule]], build: impl Fn(&mut Builder) -> ValueId) -> Vec<&'static str> {
    let [plain, mut rewritten] = [(); 2].map(|()| {
        let mut builder = Builder::default();
        let result = build(&mut builder);
        builder.graph.output(result);
        builder.graph
    });
    stages.iter().for_each(|rules| _ = rewritten.rewrite(rules));
    let names = rewritten.nodes.iter().map(|node| node.op.name()).collect();
    let (expected, found) = (run(plain), run(rewritten));
    let tolerance = 1e-5 * expected.iter().fold(1.0f32, |largest, x| largest.max(x.abs()));
    assert_eq!(expected.len(), found.len());
    for (index, (expected, found)) in expected.iter().zip(&found).enumerate() {
        assert!(
            (expected - found).abs() <= tolerance,
            "element {index} is {found}, not {expected}, after {names:?}"
        );
    }
    names
}

pub fn after(rules: &[Rule], build: impl Fn(&mut Builder) -> ValueId) -> Vec<&'static str> {
    after_stages(&[rules], build)
}
