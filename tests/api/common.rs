//! The programs in `tests/fixtures`, and shorthands for running them.

use std::path::PathBuf;

use pteron::{ErrorKind, Method, Options, Program, Result, Tensor, Value};
use pteron_builder::model::Delegate;
use pteron_builder::{MethodBuilder, Spec, args};

/// The fixtures that carry an example and PyTorch's answer to it.
pub const NETWORKS: [&str; 6] =
    ["residual.portable", "residual.xnnpack", "rows.portable", "rows.xnnpack", "channels_last", "unplanned"];

pub fn path(file: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "fixtures", file].iter().collect()
}

pub fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(path(&format!("{name}.pte"))).unwrap()
}

pub fn fixture(name: &str) -> Program {
    Program::open(path(&format!("{name}.pte"))).unwrap()
}

/// The optimised path, and the plain one.
pub fn both_paths() -> [Options; 2] {
    [Options::new(), Options::new().optimize(false)]
}

pub fn vector<T: pteron::Element>(elements: &[T]) -> Value<'_> {
    Tensor::new(elements, [elements.len()]).unwrap().into()
}

/// The first output.
#[track_caller]
pub fn run(method: &mut Method, inputs: &[Value]) -> Vec<f32> {
    method.run(inputs).unwrap()[0].as_tensor().unwrap().to_vec().unwrap()
}

pub struct Example {
    pub shape: Vec<usize>,
    pub input: Vec<f32>,
    pub expected: Vec<f32>,
}

impl Example {
    pub fn of(program: &Program) -> Self {
        let mut example = program.method("example").unwrap();
        let input = example.run(&[]).unwrap()[0].as_tensor().unwrap();
        let expected = run(&mut program.method("expected").unwrap(), &[]);
        Self { shape: input.shape().into(), input: input.to_vec().unwrap(), expected }
    }

    pub fn inputs(&self) -> [Value<'_>; 1] {
        [Tensor::new(&self.input, &self.shape).unwrap().into()]
    }

    #[track_caller]
    pub fn check(&self, method: &mut Method) {
        assert_close(&run(method, &self.inputs()), &self.expected);
    }
}

#[track_caller]
pub fn assert_close(got: &[f32], expected: &[f32]) {
    let close = got.len() == expected.len() && got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(close, "{got:?} is not {expected:?}");
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, part: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(part), "{error:?}");
}

/// A program that hands its inputs, each f32 of this shape, to one delegate.
pub fn lowered(delegate: Delegate, inputs: usize, shape: &[usize]) -> Vec<u8> {
    let m = MethodBuilder::new("forward");
    let inputs: Vec<_> = (0..inputs).map(|_| m.input(Spec::f32(shape)).into()).collect();
    m.build(m.delegate(delegate, inputs, [Spec::f32(shape)])).unwrap()
}

/// A running total of f32 `[2]`, inside this many `ExecutorBackend` delegates.
pub fn nested_total(depth: usize) -> Vec<u8> {
    let m = MethodBuilder::new("forward");
    let (x, total) = (m.input(Spec::f32([2])), m.state(&[10.0f32, 20.0], [2]));
    let sum = total + x;
    total.assign(sum);
    (0..depth).fold(m.build(args![sum]).unwrap(), |inner, _| {
        lowered(Delegate::new("ExecutorBackend", inner), 1, &[2])
    })
}

/// A network large enough for its work to be shared between threads. It takes f32 `[1, 16, 24, 24]`.
pub fn large_network() -> (Program, Vec<f32>) {
    let (file, input) = large_network_file();
    (Program::from_bytes(file).unwrap(), input)
}

pub fn large_network_file() -> (Vec<u8>, Vec<f32>) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut numbers = |count: usize| (0..count).map(|_| random.f32() - 0.5).collect::<Vec<_>>();
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([1, 16, 24, 24]));
    let x = x.conv(m.constant(&numbers(64 * 16 * 9), [64, 16, 3, 3]), None, Default::default()).relu();
    let x = x.view([64, 22 * 22]).linear(m.constant(&numbers(96 * 22 * 22), [96, 22 * 22]), None);
    (m.build([x.layer_norm(None, None, 1e-5)]).unwrap(), numbers(16 * 24 * 24))
}
