//! Makes a run's inputs, and keeps and compares its outputs.

use pteron::{
    DType, DimOrder, Method, Result, Scalar, Tensor, TensorInfo, Value, ValueInfo, bf16, ensure, f16,
};

/// Which inputs to make.
#[derive(Clone, Copy)]
pub(super) struct Inputs {
    pub seed: u64,
    /// The axes of dynamic tensors that have this bound get half of it.
    pub halved: Option<usize>,
}

pub(super) const FIRST: Inputs = Inputs { seed: 1, halved: None };
pub(super) const SECOND: Inputs = Inputs { seed: 2, halved: None };

impl Inputs {
    /// Floats lie between -1 and 1. Integers are 0 or 1, which suits indices and masks.
    fn tensor(self, index: usize, info: &TensorInfo) -> Result<(Vec<usize>, Vec<u8>)> {
        let size =
            |&bound: &usize| if info.is_dynamic() && self.halved == Some(bound) { bound / 2 } else { bound };
        let (shape, dtype) = (Vec::from_iter(info.shape().iter().map(size)), info.dtype());
        let (count, mut bytes) = (shape.iter().product::<usize>(), Vec::new());
        bytes.try_reserve_exact(count * dtype.size())?;
        let mut random = fastrand::Rng::with_seed(self.seed << 32 | index as u64);
        for _ in 0..count {
            let x = random.f64() * 2.0 - 1.0;
            match dtype {
                DType::F16 => bytes.extend(f16::from_f64(x).to_le_bytes()),
                DType::BF16 => bytes.extend(bf16::from_f64(x).to_le_bytes()),
                DType::F32 => bytes.extend((x as f32).to_le_bytes()),
                DType::F64 => bytes.extend(x.to_le_bytes()),
                _ => bytes.extend(&u128::from(x > 0.0).to_le_bytes()[..dtype.size()]),
            }
        }
        Ok((shape, bytes))
    }

    pub fn run(self, method: &mut Method) -> Result<Outputs> {
        for (index, info) in method.meta().inputs().to_vec().iter().enumerate() {
            match info {
                ValueInfo::Tensor(info) => {
                    let (shape, bytes) = self.tensor(index, info)?;
                    method.set_input(index, Tensor::from_bytes(&bytes, info.dtype(), &shape)?.into())?;
                }
                ValueInfo::Scalar(scalar) => method.set_input(index, (*scalar).into())?,
                ValueInfo::Text(text) => method.set_input(index, text.as_str().into())?,
                _ => method.set_input(index, Value::None)?,
            }
        }
        method.execute()?.iter().map(Output::new).collect::<Result<_>>().map(Outputs)
    }
}

#[derive(PartialEq)]
struct Output {
    dtype: DType,
    shape: Vec<usize>,
    /// Row-major.
    bytes: Vec<u8>,
}

impl Output {
    fn new(value: &Value) -> Result<Self> {
        let number = |dtype, bytes: [u8; 8]| Self { dtype, shape: Vec::new(), bytes: bytes.into() };
        Ok(match value {
            Value::Tensor(tensor) => {
                let mut bytes = vec![0; tensor.bytes().len()];
                tensor.copy_to(&mut bytes, DimOrder::CONTIGUOUS)?;
                Self { dtype: tensor.dtype(), shape: tensor.shape().into(), bytes }
            }
            Value::Scalar(Scalar::Double(value)) => number(DType::F64, value.to_le_bytes()),
            Value::Scalar(whole) => number(DType::I64, whole.to_i64().to_le_bytes()),
            other => Self { dtype: DType::U8, shape: Vec::new(), bytes: other.to_string().into() },
        })
    }

    /// The elements, if they are floats or complex.
    fn floats(&self) -> Option<Vec<f64>> {
        fn all<const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> f64) -> Option<Vec<f64>> {
            Some(bytes.as_chunks().0.iter().copied().map(read).collect())
        }
        match self.dtype {
            DType::F16 | DType::Complex32 => all(&self.bytes, |bytes| f16::from_le_bytes(bytes).into()),
            DType::BF16 => all(&self.bytes, |bytes| bf16::from_le_bytes(bytes).into()),
            DType::F32 | DType::Complex64 => all(&self.bytes, |bytes| f32::from_le_bytes(bytes).into()),
            DType::F64 | DType::Complex128 => all(&self.bytes, f64::from_le_bytes),
            _ => None,
        }
    }
}

/// Two are equal if their bits are.
#[derive(PartialEq)]
pub(super) struct Outputs(Vec<Output>);

impl Outputs {
    pub fn agree_with(&self, expected: &Self, tolerance: f64) -> Result<()> {
        ensure!(
            self.0.len() == expected.0.len(),
            "there are {} outputs, not {}",
            self.0.len(),
            expected.0.len()
        );
        for (index, (found, expected)) in self.0.iter().zip(&expected.0).enumerate() {
            let [is, should] = [found, expected].map(|output| format!("{} {:?}", output.dtype, output.shape));
            ensure!(is == should, "output {index} is {is}, but should be {should}");
            let (Some(found), Some(expected)) = (found.floats(), expected.floats()) else {
                ensure!(found == expected, "output {index} has other values than it should");
                continue;
            };
            let largest =
                expected.iter().filter(|x| x.is_finite()).fold(0.0f64, |largest, x| largest.max(x.abs()));
            for (at, (x, y)) in found.iter().zip(&expected).enumerate() {
                let is_close = x == y || (x.is_nan() && y.is_nan()) || (x - y).abs() <= tolerance * largest;
                ensure!(is_close, "element {at} of output {index} is {x}, but should be {y}");
            }
        }
        Ok(())
    }
}
