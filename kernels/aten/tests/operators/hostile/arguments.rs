//! Random arguments for any signature: tame ones that tend to fit one another, and wild ones.

use pteron_builder::{Arg, MethodBuilder, Spec, Var};
use pteron_runtime::DType::{self, *};
use pteron_runtime::{Param, ParamKind};
use pteron_testing::rng::Rng;

const WILD_INTS: [i64; 16] =
    [-1, -2, -5, 0, 3, 4, 7, 17, 64, 1 << 31, 1 << 32, 1 << 40, 1 << 59, i64::MAX, i64::MIN, i64::MIN + 1];
const WILD_DOUBLES: [f64; 9] = [0.0, -1.0, 1e-300, 1e12, 1e300, -1e300, 2.5, f64::INFINITY, f64::NAN];
const WILD_DTYPES: [DType; 18] = [
    Bool, U8, I8, I16, I32, I64, U16, U64, F16, BF16, F32, F64, Complex32, Complex64, Complex128, F8E4M3Fn,
    QInt32, Bits16,
];
const TEXTS: [&str; 7] = ["none", "tanh", "floor", "trunc", "sum", "mean", "amax"];

#[derive(Clone, Debug)]
pub enum Argument {
    None,
    Int(i64),
    Double(f64),
    Bool(bool),
    Text(&'static str),
    Ints(Vec<i64>),
    Doubles(Vec<f64>),
    Bools(Vec<bool>),
    /// With the 64-bit words that its bytes repeat.
    Input(Spec, Vec<i64>),
    Inputs(Vec<Argument>),
    Output(Spec),
    Outputs(Vec<Spec>),
}

/// What tame arguments have in common.
#[derive(Clone, Debug)]
pub struct Theme {
    rank: usize,
    size: usize,
    dtype: DType,
    other_dtypes: [DType; 4],
    /// The first 64 bits of each tensor.
    first: i64,
}

impl Theme {
    pub fn new(rng: &mut Rng, operator: &str) -> Self {
        if operator.starts_with("cortex_m::") {
            // These take nothing but what their exporter writes.
            return Self {
                rank: if operator.contains("matmul") { 3 } else { rng.pick(&[2, 4, 4]) },
                size: rng.pick(&[1, 1, 4]),
                dtype: I8,
                other_dtypes: [I32, I32, I32, F32],
                first: 0,
            };
        }
        Self {
            rank: rng.between(1, 5),
            size: rng.between(1, 2),
            dtype: rng.pick(&[F32, F32, I64, Complex64]),
            other_dtypes: [F32, I64, I8, Bool],
            // Zero is the index that always fits, but odds must be positive.
            first: operator.contains("multinomial").into(),
        }
    }

    fn spec(&self, rng: &mut Rng, wild: bool) -> Spec {
        let rank = if rng.chance(0.7) { self.rank } else { rng.between(0, 2) };
        let dtype = if rng.chance(0.7) { self.dtype } else { rng.pick(&self.other_dtypes) };
        let mut spec = Spec::new(dtype, vec![self.size; rank]);
        if wild {
            spec.shape.resize(rng.pick(&[0, 1, 3, 6, 16]), 1);
        }
        spec
    }

    pub fn argument(&self, rng: &mut Rng, param: Param, wild: bool) -> Argument {
        let int =
            |rng: &mut Rng| if wild { rng.pick(&WILD_INTS) } else { rng.pick(&[0, 1, 1, self.size as i64]) };
        let double = |rng: &mut Rng| if wild { rng.pick(&WILD_DOUBLES) } else { rng.pick(&[0.5, 1.0, 2.0]) };
        let len = rng.pick(&[0, 1, 1, 1, 2, 2, 3, 4, 6, self.rank, self.rank]);
        match param.kind {
            _ if param.optional && rng.chance(0.4) => Argument::None,
            ParamKind::Tensor | ParamKind::InPlace => {
                Argument::Input(self.spec(rng, wild), vec![self.first, int(rng)])
            }
            ParamKind::TensorList | ParamKind::OptionalTensorList => {
                let mut item = param;
                (item.kind, item.optional) = (ParamKind::Tensor, param.kind == ParamKind::OptionalTensorList);
                Argument::Inputs((0..len).map(|_| self.argument(rng, item, wild)).collect())
            }
            ParamKind::TensorMut => Argument::Output(self.spec(rng, wild)),
            ParamKind::TensorListMut => Argument::Outputs(vec![self.spec(rng, wild); len]),
            ParamKind::Scalar if rng.chance(0.5) => Argument::Double(double(rng)),
            ParamKind::Scalar | ParamKind::Int | ParamKind::DType => Argument::Int(int(rng)),
            ParamKind::Double => Argument::Double(double(rng)),
            ParamKind::Bool => Argument::Bool(rng.chance(0.5)),
            ParamKind::Text => Argument::Text(rng.pick(&TEXTS)),
            ParamKind::Ints if rng.chance(0.2) => Argument::Ints((0..len as i64).collect()),
            ParamKind::Ints => Argument::Ints(vec![int(rng); len]),
            ParamKind::Doubles => Argument::Doubles(vec![double(rng); len]),
            ParamKind::Bools => Argument::Bools((0..len).map(|_| rng.chance(0.8)).collect()),
            _ => Argument::None,
        }
    }
}

/// A size that may empty a tensor, or be huge in one that is empty.
pub fn wild_size(rng: &mut Rng, is_empty: bool) -> usize {
    if is_empty && rng.chance(0.7) {
        rng.pick(&[1 << 28, i32::MAX as usize])
    } else {
        rng.pick(&[0, 0, 1, 2, 3, 4, 6])
    }
}

fn disturb_spec(rng: &mut Rng, spec: &mut Spec) {
    let (rank, is_empty) = (spec.shape.len(), spec.shape.contains(&0));
    match rng.between(0, 4) {
        0 => spec.dtype = rng.pick(&WILD_DTYPES),
        1 => spec.dim_order = rng.dim_order(rank),
        _ if rank > 0 => spec.shape[rng.between(0, rank - 1)] = wild_size(rng, is_empty),
        _ => spec.shape.push(1),
    }
}

impl Argument {
    /// Changes one detail, and says whether there was any.
    pub fn disturb(&mut self, rng: &mut Rng) -> bool {
        match self {
            Self::Input(_, words) if rng.chance(0.2) => {
                words[rng.between(0, 1)] = if rng.chance(0.7) {
                    rng.pick(&WILD_INTS)
                } else {
                    rng.pick(&WILD_DOUBLES).to_bits() as i64
                };
            }
            Self::Input(spec, _) | Self::Output(spec) => disturb_spec(rng, spec),
            Self::Inputs(items) if !items.is_empty() => {
                let last = items.len() - 1;
                return items[rng.between(0, last)].disturb(rng);
            }
            Self::Ints(items) if !items.is_empty() => {
                let last = items.len() - 1;
                items[rng.between(0, last)] = rng.pick(&WILD_INTS);
            }
            _ => return false,
        }
        true
    }

    pub fn specs(&mut self) -> Vec<&mut Spec> {
        match self {
            Self::Input(spec, _) | Self::Output(spec) => vec![spec],
            Self::Inputs(items) => items.iter_mut().flat_map(Self::specs).collect(),
            Self::Outputs(specs) => specs.iter_mut().collect(),
            _ => Vec::new(),
        }
    }

    fn tensor<'m>(&self, m: &'m MethodBuilder) -> Option<Var<'m>> {
        let Self::Input(spec, words) = self else { return None };
        let len = pteron_runtime::element_count(&spec.shape)? * spec.dtype.size();
        Some(m.constant_bytes(
            spec.clone(),
            Vec::from_iter(words.iter().flat_map(|w| w.to_le_bytes()).cycle().take(len)),
        ))
    }

    /// Adds the tensors that the call writes to `outs`.
    pub fn arg<'m>(&self, m: &'m MethodBuilder, param: &Param, outs: &mut Vec<Var<'m>>) -> Arg<'m> {
        let mut out = |spec: &Spec| {
            outs.push(m.empty(spec.clone()));
            outs[outs.len() - 1]
        };
        match self {
            Self::None => ().into(),
            Self::Int(value) => (*value).into(),
            Self::Double(value) => (*value).into(),
            Self::Bool(value) => (*value).into(),
            Self::Text(text) => (*text).into(),
            Self::Ints(items) => items[..].into(),
            Self::Doubles(items) => items[..].into(),
            Self::Bools(items) => items[..].into(),
            Self::Input(spec, _) if param.kind == ParamKind::InPlace => m.zeroed_state(spec.clone()).into(),
            Self::Input(..) => self.tensor(m).into(),
            Self::Inputs(items) => Vec::from_iter(items.iter().map(|item| item.tensor(m))).into(),
            Self::Output(spec) => out(spec).into(),
            Self::Outputs(specs) => Vec::from_iter(specs.iter().map(out)).into(),
        }
    }
}
