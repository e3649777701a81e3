//! Tensors as the naive references see them: row-major f64s.

use pteron_builder::{MethodBuilder, Spec, Var};
use pteron_runtime::{DType, DimOrder, Tensor, bf16, f16};
use pteron_testing::rng::Rng;

/// The dtype and dim order say how it is put in a program. A complex element is two values.
#[derive(Clone, Debug)]
pub struct Array {
    pub spec: Spec,
    pub values: Vec<f64>,
}

/// Every index of a shape, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let shape = shape.to_vec();
    (0..shape.iter().product()).map(move |mut rest: usize| {
        let mut index = shape.clone();
        index.iter_mut().rev().for_each(|size| (*size, rest) = (rest % *size, rest / *size));
        index
    })
}

macro_rules! codecs {
    ($($($dtype:ident)|+: $rust:ty, $encode:expr, $decode:expr;)*) => {
        fn encode(dtype: DType, value: f64) -> Vec<u8> {
            match dtype {
                $($(DType::$dtype)|+ => <$rust>::to_le_bytes($encode(value)).to_vec(),)*
                _ => panic!("the references do not know {dtype}"),
            }
        }

        fn decode(dtype: DType, bytes: &[u8]) -> Vec<f64> {
            match dtype {
                $($(DType::$dtype)|+ => bytes.as_chunks().0.iter().map(|&b| $decode(<$rust>::from_le_bytes(b))).collect(),)*
                _ => panic!("the references do not know {dtype}"),
            }
        }
    };
}

codecs! {
    Bool: u8, |x| u8::from(x != 0.0), f64::from;
    U8: u8, |x| x as i64 as u8, f64::from;
    I8: i8, |x| x as i64 as i8, f64::from;
    I16: i16, |x| x as i64 as i16, f64::from;
    I32: i32, |x| x as i64 as i32, f64::from;
    I64: i64, |x| x as i64, |x| x as f64;
    U64: u64, |x| x as u64, |x| x as f64;
    F16: f16, f16::from_f64, f64::from;
    BF16: bf16, bf16::from_f64, f64::from;
    F32 | Complex64: f32, |x| x as f32, f64::from;
    F64 | Complex128: f64, |x| x, |x| x;
}

impl Array {
    /// The values are rounded to `dtype`.
    pub fn new(
        dtype: DType,
        shape: impl AsRef<[usize]>,
        values: impl IntoIterator<Item = impl Into<f64>>,
    ) -> Self {
        let bytes: Vec<u8> = values.into_iter().flat_map(|value| encode(dtype, value.into())).collect();
        Self { spec: Spec::new(dtype, shape), values: decode(dtype, &bytes) }
    }

    pub fn f32(shape: impl AsRef<[usize]>, values: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        Self::new(DType::F32, shape, values)
    }

    pub fn from_fn(dtype: DType, shape: &[usize], mut element: impl FnMut(&[usize]) -> f64) -> Self {
        Self::new(dtype, shape, indices(shape).map(|index| element(&index)))
    }

    /// Small values, in a random dim order.
    pub fn random(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Self {
        let count = shape.iter().product::<usize>() << usize::from(dtype.is_complex());
        let values: Vec<f64> = (0..count).map(|_| rng.unit() * 8.0 - 4.0).collect();
        let values = values.into_iter().map(|x| match dtype {
            DType::Bool => x.max(0.0),
            DType::U8 => x.abs(),
            _ => x,
        });
        Self::new(dtype, shape, values).shuffled(rng)
    }

    pub fn of(tensor: &Tensor) -> Self {
        let mut bytes = vec![0; tensor.bytes().len()];
        tensor.copy_to(&mut bytes, DimOrder::CONTIGUOUS).unwrap();
        Self { spec: Spec::new(tensor.dtype(), tensor.shape()), values: decode(tensor.dtype(), &bytes) }
    }

    pub fn in_order(self, order: DimOrder) -> Self {
        Self { spec: self.spec.with_dim_order(order), ..self }
    }

    pub fn shuffled(self, rng: &mut Rng) -> Self {
        let order = rng.dim_order(self.shape().len());
        self.in_order(order)
    }

    pub fn shape(&self) -> &[usize] {
        &self.spec.shape
    }

    pub fn dtype(&self) -> DType {
        self.spec.dtype
    }

    /// The position of an index, which may be one of a shape that this one broadcasts to.
    pub fn position(&self, index: &[usize]) -> usize {
        let own = &index[index.len() - self.shape().len()..];
        own.iter()
            .zip(self.shape())
            .fold(0, |position, (&i, &size)| position * size + if size == 1 { 0 } else { i })
    }

    pub fn at(&self, index: &[usize]) -> f64 {
        self.values[self.position(index)]
    }

    pub fn constant<'m>(&self, m: &'m MethodBuilder) -> Var<'m> {
        let dense: Vec<u8> = self.values.iter().flat_map(|&value| encode(self.dtype(), value)).collect();
        let mut bytes = dense.clone();
        Tensor::from_bytes(&dense, self.dtype(), self.shape())
            .unwrap()
            .copy_to(&mut bytes, self.spec.dim_order)
            .unwrap();
        m.constant_bytes(self.spec.clone(), bytes)
    }

    /// Compares within the rounding of the dtype, relative to the largest value.
    #[track_caller]
    pub fn assert_close(&self, expected: &Self, what: impl std::fmt::Debug) {
        assert_eq!((self.dtype(), self.shape()), (expected.dtype(), expected.shape()), "{what:?}");
        let precision = match self.dtype() {
            DType::BF16 => 8e-3,
            DType::F16 => 1e-3,
            DType::F32 | DType::Complex64 => 1e-5,
            DType::F64 | DType::Complex128 => 1e-11,
            _ => 0.0,
        };
        let largest =
            expected.values.iter().filter(|x| x.is_finite()).fold(1.0, |largest, x| x.abs().max(largest));
        for (position, (&got, &wanted)) in self.values.iter().zip(&expected.values).enumerate() {
            let close = got == wanted
                || (got - wanted).abs() <= precision * largest
                || got.is_nan() && wanted.is_nan();
            assert!(close, "value {position} of {:?} is {got}, not {wanted}, in {what:?}", self.spec);
        }
    }
}
