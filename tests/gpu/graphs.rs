//! Builds a graph twice from one seed, and compares what the GPU and the CPU make of it.

use pteron::{Bytes, DType, Scalar, Tensor, Value, bf16, f16, standard_registry};
use pteron_cpu::Cpu;
use pteron_gpu::GpuTarget;
use pteron_graph::{Constant, Graph, Loading, Op, Target, ValueId, standalone};
use pteron_runtime::plan::Plan;
use pteron_testing::choices::Choices;

pub const SPECIAL: [f64; 16] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    3.0,
    90.0,
    -90.0,
    1e-20,
    12345.678,
    -3e9,
    1e30,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// Numbers as elements of a type, rounded or wrapped.
pub fn elements(numbers: impl IntoIterator<Item = Scalar>, dtype: DType) -> Vec<u8> {
    let bytes = |number: Scalar| match dtype {
        DType::F32 => (number.to_f64() as f32).to_le_bytes().to_vec(),
        DType::F16 => f16::from_f64(number.to_f64()).to_le_bytes().into(),
        DType::BF16 => bf16::from_f64(number.to_f64()).to_le_bytes().into(),
        DType::Bool => vec![number.to_i64() as u8 & 1],
        _ => number.to_i64().to_le_bytes()[..dtype.size()].into(),
    };
    numbers.into_iter().flat_map(bytes).collect()
}

pub fn constant(numbers: impl IntoIterator<Item = Scalar>, dtype: DType, shape: &[usize]) -> Constant {
    let bytes = pteron_runtime::Buffer::copy_of(&elements(numbers, dtype)).unwrap();
    Constant::new(Bytes::new(bytes), dtype, shape).unwrap()
}

pub struct Case {
    pub graph: Graph,
    pub rng: Choices,
    inputs: Vec<Constant>,
}

impl Case {
    /// Mostly odd, and sometimes past a workgroup or a tile.
    pub fn size(&mut self) -> usize {
        self.rng.pick(&[1, 2, 3, 5, 7, 8, 13, 33, 67])
    }

    /// Floats of about 1, or integers of every size.
    pub fn random(&mut self, dtype: DType, shape: &[usize]) -> Constant {
        let number = |x: f32| match x.to_bits() % 3 {
            _ if dtype.is_float() => Scalar::Double(x.into()),
            0 => Scalar::Int(i64::from(x.to_bits()).wrapping_mul(0x1e37_79b9_7f4a_7c15)),
            _ => Scalar::Int((x * 5.0) as i64),
        };
        constant(self.rng.floats(shape.iter().product(), 2.0).into_iter().map(number), dtype, shape)
    }

    /// An input with these contents.
    pub fn given(&mut self, contents: Constant) -> ValueId {
        let input = self.graph.input(contents.dtype(), contents.shape(), false).unwrap();
        self.inputs.push(contents);
        input
    }

    pub fn input(&mut self, dtype: DType, shape: &[usize]) -> ValueId {
        let contents = self.random(dtype, shape);
        self.given(contents)
    }

    pub fn floats(&mut self, shape: &[usize]) -> ValueId {
        self.input(DType::F32, shape)
    }

    /// An input whose first axis is shorter than its bound.
    pub fn varying(&mut self, shape: &[usize], bound: usize) -> ValueId {
        let contents = self.random(DType::F32, shape);
        self.inputs.push(contents);
        self.graph.input(DType::F32, &[&[bound], &shape[1..]].concat(), true).unwrap()
    }

    pub fn indices(&mut self, size: usize, shape: &[usize]) -> ValueId {
        let dtype = self.rng.pick(&[DType::I32, DType::I64]);
        let numbers =
            Vec::from_iter((0..shape.iter().product()).map(|_| Scalar::Int(self.rng.usize(0..size) as i64)));
        self.given(constant(numbers, dtype, shape))
    }

    pub fn add(&mut self, op: Op, inputs: &[ValueId]) -> ValueId {
        self.graph.add(op, inputs).unwrap()
    }

    /// Adds a node whose result is compared.
    pub fn show(&mut self, op: Op, inputs: &[ValueId]) {
        let result = self.add(op, inputs);
        self.graph.output(result);
    }
}

fn run(target: &dyn Target, seed: u64, build: &dyn Fn(&mut Case)) -> pteron::Result<Vec<Constant>> {
    let mut case = Case { graph: Graph::default(), rng: Choices::new(&[], seed), inputs: Vec::new() };
    build(&mut case);
    let options = pteron_runtime::Options::new(standard_registry());
    let mut method = standalone(case.graph, &Loading::new(&Plan::default(), &options, target))?;
    let tensors =
        case.inputs.iter().map(|own| Tensor::from_bytes(own.storage(), own.dtype(), own.shape()).unwrap());
    Ok(method.run(&Vec::from_iter(tensors.map(Value::from)))?.iter().map(copy).collect())
}

pub fn copy(value: &Value) -> Constant {
    let tensor = value.as_tensor().unwrap();
    Constant::new(tensor.bytes().to_vec().into(), tensor.dtype(), tensor.shape()).unwrap()
}

/// Integers must be equal. A float may differ by `precision` of its own size or of 1, or by one step of a 16-bit type.
pub fn assert_alike(found: &[Constant], expected: &[Constant], precision: f64, label: &str) {
    assert!(found.len() == expected.len() && !found.is_empty(), "{label}: it has {} results", found.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(
            (found.dtype(), found.shape()),
            (expected.dtype(), expected.shape()),
            "{label}: result {index}"
        );
        let step = match found.dtype() {
            DType::F16 => 1.0 / 1024.0,
            DType::BF16 => 1.0 / 128.0,
            _ => 0.0,
        };
        let is_alike = |pair: &(Scalar, Scalar)| match *pair {
            (Scalar::Double(a), Scalar::Double(b)) => {
                let allowed = (precision * b.abs().max(1.0)).max(step * b.abs());
                a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= allowed)
            }
            (a, b) => a == b,
        };
        let mut pairs = found.numbers().unwrap().into_iter().zip(expected.numbers().unwrap()).enumerate();
        let wrong = pairs.find(|(_, pair)| !is_alike(pair));
        assert_eq!(wrong, None, "{label}: result {index}, of shape {:?}", found.shape());
    }
}

pub fn check_on(target: &GpuTarget, seed: u64, precision: f64, label: &str, build: &dyn Fn(&mut Case)) {
    let label = format!("{label}, seed {seed}");
    let [expected, found] = [&Cpu as &dyn Target, target].map(|target| {
        run(target, seed, build).unwrap_or_else(|error| panic!("{label}, on the {}: {error}", target.name()))
    });
    assert_alike(&found, &expected, precision, &label);
}

/// For this many seeds, unless more are asked for.
pub fn check(seeds: u64, precision: f64, label: &str, build: impl Fn(&mut Case)) {
    crate::seeds(seeds).for_each(|seed| check_on(&crate::target(seed), seed, precision, label, &build));
}
