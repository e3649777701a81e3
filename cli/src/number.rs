//! One element of any dtype, read and written without losing anything.

use std::fmt;

use pteron::{DType, Result, Scalar, bail, bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(f64, f64),
}

/// The dtype of each half of a complex number.
fn part(dtype: DType) -> Option<DType> {
    match dtype {
        DType::Complex32 => Some(DType::F16),
        DType::Complex64 => Some(DType::F32),
        DType::Complex128 => Some(DType::F64),
        _ => None,
    }
}

fn is_signed(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64 | DType::QInt8 | DType::QInt32)
}

impl Number {
    /// Reads a number as programming languages write it. One too large for a float64 is not infinity, but none.
    pub fn parse(text: &str) -> Option<Self> {
        if text.contains('\u{2212}') {
            return Self::parse(&text.replace('\u{2212}', "-"));
        }
        let float = || text.parse().ok().filter(|x: &f64| x.is_finite() || !text.contains(char::is_numeric));
        let truth = || ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word));
        let number = text.parse().ok().map(Self::Int).or_else(|| float().map(Self::Float));
        number.or_else(|| truth().map(|truth| Self::Bool(truth == 1)))
    }

    /// Reads one element's little-endian bytes. Packed and 8-bit float types give their raw bits.
    pub fn read(dtype: DType, bytes: &[u8]) -> Self {
        if let Some(part) = part(dtype) {
            let (re, im) = bytes.split_at(part.size());
            return Self::Complex(Self::read(part, re).real(), Self::read(part, im).real());
        }
        let bits = bytes.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * dtype.size();
        match dtype {
            DType::Bool => Self::Bool(bits != 0),
            DType::F16 => Self::Float(f16::from_bits(bits as u16).into()),
            DType::BF16 => Self::Float(bf16::from_bits(bits as u16).into()),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
            _ if is_signed(dtype) => Self::Int((((bits << unused) as i64) >> unused).into()),
            _ => Self::Int(bits.into()),
        }
    }

    /// Appends the number as `dtype`. Floats may be rounded, but a whole number must keep its value.
    pub fn write(self, dtype: DType, bytes: &mut Vec<u8>) -> Result<()> {
        if let Some(part) = part(dtype) {
            let (re, im) = match self {
                Self::Complex(re, im) => (Self::Float(re), Self::Float(im)),
                real => (real, Self::Int(0)),
            };
            return re.write(part, bytes).and_then(|()| im.write(part, bytes));
        }
        let bits = match dtype {
            DType::F16 => f16::from_f64(self.real()).to_bits().into(),
            DType::BF16 => bf16::from_f64(self.real()).to_bits().into(),
            DType::F32 => (self.real() as f32).to_bits().into(),
            DType::F64 => self.real().to_bits(),
            _ => self.whole().unwrap_or(0) as u64,
        };
        let encoded = &bits.to_le_bytes()[..dtype.size()];
        let stored = Self::read(dtype, encoded);
        let is_kept = match self {
            Self::Complex(_, im) if im != 0.0 => false,
            Self::Float(x) | Self::Complex(x, _) if dtype.is_float() => {
                stored.real().is_finite() == x.is_finite()
            }
            _ => self.whole().is_some() && stored.whole() == self.whole(),
        };
        if !is_kept {
            let exact = if let Self::Float(x) = self { format!("{x:?}") } else { self.to_string() };
            bail!(InvalidInput, "{exact} cannot be held in {dtype}: its value would change");
        }
        bytes.extend_from_slice(encoded);
        Ok(())
    }

    /// The value, or its real part.
    pub fn real(self) -> f64 {
        match self {
            Self::Bool(value) => u8::from(value).into(),
            Self::Int(value) => value as f64,
            Self::Float(value) | Self::Complex(value, _) => value,
        }
    }

    fn whole(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            _ => (self.real().fract() == 0.0).then(|| self.real() as i128),
        }
    }
}

impl From<Scalar> for Number {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(value) => Self::Bool(value),
            Scalar::Int(value) => Self::Int(value.into()),
            Scalar::Double(value) => Self::Float(value),
        }
    }
}

impl fmt::Display for Number {
    /// Floats are shown to about six digits.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{:?}", format!("{value:.5e}").parse().unwrap_or(value)),
            Self::Complex(re, im) => {
                write!(f, "{}{}{}i", Self::Float(re), if im < 0.0 { '-' } else { '+' }, Self::Float(im.abs()))
            }
        }
    }
}
