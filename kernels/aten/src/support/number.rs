//! The few types that arithmetic is done in, called lanes. Every dtype is widened to one of them.

use bytemuck::Pod;
use pteron_runtime::{DType, Error, Scalar, error};

/// The lane of all complex dtypes.
pub type Complex = num_complex::Complex<f64>;
/// The lane of `bool`. Any byte but 0 is true.
pub type Flag = u8;

/// The classes of dtypes, in the order in which PyTorch promotes them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Integer,
    Float,
    Complex,
}

impl Kind {
    #[inline]
    pub fn of(dtype: DType) -> Self {
        match lane_of(dtype) {
            DType::Bool => Self::Bool,
            DType::I64 => Self::Integer,
            DType::Complex128 => Self::Complex,
            _ => Self::Float,
        }
    }
}

/// The lane that holds every element of `dtype`.
#[inline]
pub fn lane_of(dtype: DType) -> DType {
    use DType::*;
    match dtype {
        F32 | F16 | BF16 | F8E5M2 | F8E4M3Fn | F8E5M2Fnuz | F8E4M3Fnuz => F32,
        F64 | Bool => dtype,
        Complex32 | Complex64 | Complex128 => Complex128,
        _ => I64,
    }
}

/// The lane of `dtype`, or the next wider one if an operator is not written for it.
///
/// An `i64` has all the bits of a `u64`, so only operators to which order or sign matters list that as a lane.
#[inline(always)]
pub fn lane_among(dtype: DType, lanes: &[DType]) -> DType {
    match lane_of(dtype) {
        DType::I64 if dtype == DType::U64 && lanes.contains(&dtype) => dtype,
        DType::F32 if !lanes.contains(&DType::F32) => DType::F64,
        DType::Bool if !lanes.contains(&DType::Bool) => DType::I64,
        lane => lane,
    }
}

#[cold]
pub fn unsupported(dtype: DType) -> Error {
    error!("the operator is not defined for {dtype}; cast the tensor first")
}

/// A lane. Integer arithmetic wraps.
pub trait Number: Pod + PartialEq + Send + Sync {
    const DTYPE: DType;
    const ZERO: Self;
    const ONE: Self;

    fn from_i64(value: i64) -> Self;
    fn from_f64(value: f64) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Divides by a count that is not zero if the type is an integer, which rounds down.
    fn over(self, count: usize) -> Self;

    #[inline]
    fn of(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Double(value) => Self::from_f64(value),
            whole => Self::from_i64(whole.to_i64()),
        }
    }
}

/// A lane that is ordered.
pub trait Real: Number + PartialOrd {
    const LOWEST: Self;

    fn as_f64(self) -> f64;
    fn as_i64(self) -> i64;

    #[inline]
    fn is_unordered(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// The larger; NaN if either is. Of two zeros it is `self`, so a clamp keeps a negative one, as PyTorch's does.
    #[inline]
    fn larger(self, other: Self) -> Self {
        if self >= other || self.is_unordered() { self } else { other }
    }

    /// The smaller; NaN if either is.
    #[inline]
    fn smaller(self, other: Self) -> Self {
        if self <= other || self.is_unordered() { self } else { other }
    }
}

macro_rules! number {
    ($lane:ty, $dtype:ident, $zero:expr, $one:expr, |$value:ident| $from:expr,
     |$a:ident, $b:ident| $plus:expr, $times:expr, $over:expr) => {
        #[allow(clippy::unnecessary_cast)]
        impl Number for $lane {
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = $zero;
            const ONE: Self = $one;

            #[inline]
            fn from_i64($value: i64) -> Self {
                $from
            }

            #[inline]
            fn from_f64($value: f64) -> Self {
                $from
            }

            #[inline]
            fn plus(self, $b: Self) -> Self {
                let $a = self;
                $plus
            }

            #[inline]
            fn times(self, $b: Self) -> Self {
                let $a = self;
                $times
            }

            #[inline]
            fn over(self, $b: usize) -> Self {
                let $a = self;
                $over
            }
        }
    };
}

number!(f32, F32, 0.0, 1.0, |x| x as f32, |a, b| a + b, a * b, a / b as f32);
number!(f64, F64, 0.0, 1.0, |x| x as f64, |a, b| a + b, a * b, a / b as f64);
number!(
    i64,
    I64,
    0,
    1,
    |x| x as i64,
    |a, b| a.wrapping_add(b),
    a.wrapping_mul(b),
    a.div_euclid(b.max(1) as i64)
);
number!(u64, U64, 0, 1, |x| x as u64, |a, b| a.wrapping_add(b), a.wrapping_mul(b), a / b.max(1) as u64);
number!(
    Flag,
    Bool,
    0,
    1,
    |x| u8::from(x as f64 != 0.0),
    |a, b| a | b,
    u8::from(a.min(b) != 0),
    a.min(b.min(1) as u8)
);
number! {
    Complex, Complex128, Complex::new(0.0, 0.0), Complex::new(1.0, 0.0), |x| Complex::new(x as f64, 0.0),
    |a, b| a + b, a * b, a / b as f64
}

macro_rules! real {
    ($($lane:ty, $lowest:expr;)*) => {$(
        #[allow(clippy::unnecessary_cast)]
        impl Real for $lane {
            const LOWEST: Self = $lowest;

            #[inline]
            fn as_f64(self) -> f64 {
                self as f64
            }

            #[inline]
            fn as_i64(self) -> i64 {
                self as i64
            }
        }
    )*};
}

real!(f32, f32::NEG_INFINITY; f64, f64::NEG_INFINITY; i64, i64::MIN; u64, 0;);
