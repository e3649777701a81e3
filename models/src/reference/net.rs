//! A builder that also makes seeded weights and example inputs.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use pteron::{DType, Result, Tensor, Value};
use pteron_builder::{MethodBuilder, Spec, Var};

#[derive(Clone, Debug)]
pub enum Input {
    Floats(Vec<f32>, Vec<usize>),
    /// A 0-d tensor.
    Item([i64; 1]),
    Int(i64),
}

impl Input {
    pub fn value(&self) -> Result<Value<'_>> {
        Ok(match self {
            Self::Floats(elements, shape) => Tensor::new(elements, shape)?.into(),
            Self::Item(item) => Tensor::new(item, [0usize; 0])?.into(),
            Self::Int(int) => (*int).into(),
        })
    }
}

pub struct Net {
    pub builder: MethodBuilder,
    state: Cell<u64>,
    inputs: RefCell<Vec<Input>>,
}

impl Net {
    pub fn new(seed: u64) -> Self {
        Self { builder: MethodBuilder::new("forward"), state: Cell::new(seed), inputs: RefCell::default() }
    }

    pub fn into_inputs(self) -> Vec<Input> {
        self.inputs.into_inner()
    }

    pub fn input(&self, shape: &[usize]) -> Var<'_> {
        self.input_with(Spec::f32(shape), self.random_input(shape))
    }

    /// A vector of at most `bound` elements, whose example has `len`.
    pub fn dynamic_input(&self, len: usize, bound: usize) -> Var<'_> {
        self.input_with(Spec::f32([bound]).dynamic(), self.random_input(&[len]))
    }

    pub fn item_input(&self, example: i64) -> Var<'_> {
        self.input_with(Spec::new(DType::I64, []), Input::Item([example]))
    }

    /// An integer input that the model is specialised for.
    pub fn fixed_input(&self, value: i64) -> i64 {
        self.inputs.borrow_mut().push(Input::Int(value));
        self.builder.fixed_input(value);
        value
    }

    /// A linear layer, initialised as PyTorch does it.
    pub fn linear<'m>(&'m self, name: &str, x: Var<'m>, outputs: usize) -> Var<'m> {
        let inputs = x.shape().pop().unwrap_or(1);
        let bound = (inputs as f32).sqrt().recip();
        let weight = self.weight(&format!("{name}.weight"), &[outputs, inputs], -bound..bound);
        x.linear(weight, Some(self.weight(&format!("{name}.bias"), &[outputs], -bound..bound)))
    }

    /// A layer norm that can be applied several times. Its parameters are off 1 and 0, so that they matter.
    pub fn layer_norm<'m>(&'m self, name: &str, width: usize) -> impl Fn(Var<'m>) -> Var<'m> + use<'m> {
        let weight = self.weight(&format!("{name}.weight"), &[width], 0.5..1.5);
        let bias = self.weight(&format!("{name}.bias"), &[width], -0.5..0.5);
        move |x| x.layer_norm(Some(weight), Some(bias), 1e-5)
    }

    fn weight(&self, name: &str, shape: &[usize], range: Range<f32>) -> Var<'_> {
        self.builder.constant(&self.uniform(shape, range), shape).named(name)
    }

    fn input_with(&self, spec: Spec, example: Input) -> Var<'_> {
        self.inputs.borrow_mut().push(example);
        self.builder.input(spec)
    }

    fn random_input(&self, shape: &[usize]) -> Input {
        Input::Floats(self.uniform(shape, -2.0..2.0), shape.into())
    }

    /// SplitMix64, spelt out so that a seed gives the same file in every release.
    fn uniform(&self, shape: &[usize], range: Range<f32>) -> Vec<f32> {
        let next = |_| {
            self.state.update(|state| state.wrapping_add(0x9E37_79B9_7F4A_7C15));
            let mut bits = self.state.get();
            bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
            range.start + (range.end - range.start) * (bits >> 40) as f32 / (1 << 24) as f32
        };
        (0..shape.iter().product::<usize>()).map(next).collect()
    }
}
