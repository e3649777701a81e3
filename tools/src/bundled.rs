//! Bundled programs (`.bpte`): a program with inputs and expected outputs.

use pteron::{Bytes, DType, DimOrder, Method, Result, Scalar, Tensor, Value, bf16, ensure, error, f16};
use pteron_schema::{bpte, parse_bundle_file};

/// The contents of a `.bpte` file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bundle {
    /// The `.pte` file.
    pub program: Bytes,
    /// The cases, for each method that has some.
    pub suites: Vec<Suite>,
}

/// The cases of one method. They go in order to one loaded method.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suite {
    /// The method's name.
    pub method: String,
    /// The cases.
    pub cases: Vec<Case>,
}

/// Inputs, and the outputs that they should give.
#[derive(Clone, Debug)]
pub struct Case {
    inputs: Vec<Stored>,
    outputs: Vec<Stored>,
}

/// Floats agree if `|got - expected| <= atol + rtol * |expected|`. Anything else must be equal.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// The relative part.
    pub rtol: f64,
    /// The absolute part.
    pub atol: f64,
}

#[derive(Clone, Debug)]
enum Stored {
    Scalar(Scalar),
    Tensor { dtype: DType, shape: Vec<usize>, order: DimOrder, bytes: Bytes },
}

impl Bundle {
    /// Whether a file that starts with these bytes is a bundled program.
    pub fn is_bundle(start: &[u8]) -> bool {
        start.get(4..6) == Some(b"BP")
    }

    /// Reads a `.bpte` file. `name` is what errors call it.
    pub fn read(file: impl Into<Bytes>, name: &str) -> Result<Self> {
        let file = &file.into();
        let bundle = parse_bundle_file(file).map_err(|why| error!(InvalidFile, "{name} {why}"))?;
        let damaged =
            || error!(InvalidFile, "{name} is damaged: a case has an invalid value; export it again");
        let case = |case: bpte::Case| {
            let [inputs, outputs] = [case.inputs(), case.outputs()].map(|values| {
                values
                    .unwrap_or_default()
                    .iter()
                    .map(|value| Stored::read(file, value).ok_or_else(damaged))
                    .collect::<Result<_>>()
            });
            Ok(Case { inputs: inputs?, outputs: outputs? })
        };
        let suites = bundle.suites().unwrap_or_default().iter().map(|suite| {
            let cases = suite.cases().unwrap_or_default().iter().map(case).collect::<Result<_>>()?;
            Ok(Suite { method: suite.method().unwrap_or_default().into(), cases })
        });
        let program = file.part(bundle.program().unwrap_or_default().bytes()).unwrap_or_default();
        Ok(Self { program, suites: suites.collect::<Result<_>>()? })
    }
}

impl Case {
    /// The inputs.
    pub fn inputs(&self) -> Result<Vec<Value<'_>>> {
        self.inputs.iter().map(Stored::value).collect()
    }

    /// Runs the case, and returns what [`compare`](Self::compare) does.
    pub fn run(&self, method: &mut Method, tolerance: Tolerance) -> Result<f64> {
        self.compare(method.run(&self.inputs()?)?, tolerance)
    }

    /// The largest difference from the expected outputs, or an error that says where they disagree.
    pub fn compare(&self, outputs: &[Value], Tolerance { rtol, atol }: Tolerance) -> Result<f64> {
        let (given, wanted) = (outputs.len(), self.outputs.len());
        ensure!(given == wanted, "there are {given} outputs, but the case expects {wanted}");
        let mut largest = 0f64;
        for (position, (got, expected)) in outputs.iter().zip(&self.outputs).enumerate() {
            let expected = expected.value()?;
            let (ours, theirs) = (Numbers::of(got)?, Numbers::of(&expected)?);
            ensure!(ours.kind == theirs.kind, "output {position} is {got}, but should be {expected}");
            ensure!(ours.exact == theirs.exact, "output {position} differs from the expected {expected}");
            for (index, (&a, &b)) in ours.floats.iter().zip(&theirs.floats).enumerate() {
                if a != b && !(a.is_nan() && b.is_nan()) {
                    let is_close = b.is_finite() && (a - b).abs() <= atol + rtol * b.abs();
                    ensure!(is_close, "element {index} of output {position} is {a}, but should be {b}");
                    largest = largest.max((a - b).abs());
                }
            }
        }
        Ok(largest)
    }
}

impl Stored {
    fn read(file: &Bytes, value: bpte::Value) -> Option<Self> {
        let Some(tensor) = value.data_as_tensor() else {
            let int = value.data_as_int().map(|int| Scalar::Int(int.value()));
            let flag = value.data_as_bool().map(|flag| Scalar::Bool(flag.value() != 0));
            return int
                .or(flag)
                .or(value.data_as_double().map(|d| Scalar::Double(d.value())))
                .map(Self::Scalar);
        };
        let sizes = tensor.sizes().unwrap_or_default().iter().map(|size| usize::try_from(size).ok());
        let stored = Self::Tensor {
            dtype: DType::from_code(tensor.dtype().into())?,
            shape: sizes.collect::<Option<_>>()?,
            order: DimOrder::new(tensor.dim_order().unwrap_or_default().iter().map(usize::from))?,
            bytes: file.part(tensor.bytes().unwrap_or_default().bytes())?,
        };
        stored.value().is_ok().then_some(stored)
    }

    fn value(&self) -> Result<Value<'_>> {
        Ok(match self {
            Self::Scalar(scalar) => (*scalar).into(),
            Self::Tensor { dtype, shape, order, bytes } => {
                Tensor::from_bytes(bytes, *dtype, shape)?.with_dim_order(*order)?.into()
            }
        })
    }
}

/// A value in row-major order, as floats to compare closely or as bytes to compare exactly.
#[derive(Default)]
struct Numbers {
    kind: Option<(DType, Option<Vec<usize>>)>,
    floats: Vec<f64>,
    exact: Vec<u8>,
}

impl Numbers {
    fn of(value: &Value) -> Result<Self> {
        let (dtype, shape, bytes) = match value {
            Value::Scalar(Scalar::Double(double)) => (DType::F64, None, double.to_le_bytes().into()),
            Value::Scalar(whole) => (DType::I64, None, whole.to_i64().to_le_bytes().into()),
            Value::Tensor(tensor) => {
                let mut bytes = vec![0; tensor.bytes().len()];
                tensor.copy_to(&mut bytes, DimOrder::CONTIGUOUS)?;
                (tensor.dtype(), Some(tensor.shape().into()), bytes)
            }
            _ => return Ok(Self::default()),
        };
        fn decode<const N: usize, T: Into<f64>>(bytes: &[u8], read: fn([u8; N]) -> T) -> Vec<f64> {
            bytes.as_chunks().0.iter().map(|&element| read(element).into()).collect()
        }
        let kind = Some((dtype, shape));
        let floats = match dtype {
            DType::F16 | DType::Complex32 => decode(&bytes, f16::from_le_bytes),
            DType::BF16 => decode(&bytes, bf16::from_le_bytes),
            DType::F32 | DType::Complex64 => decode(&bytes, f32::from_le_bytes),
            DType::F64 | DType::Complex128 => decode(&bytes, f64::from_le_bytes),
            _ => return Ok(Self { kind, exact: bytes, ..Self::default() }),
        };
        Ok(Self { kind, floats, ..Self::default() })
    }
}
