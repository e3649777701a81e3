//! The four 8-bit float formats, which can be cast and copied.

use pteron_runtime::DType;

#[derive(Clone, Copy)]
pub struct Float8 {
    mantissa_bits: i32,
    bias: i32,
    /// The code of the largest finite value.
    largest: u8,
    /// What larger values become.
    overflow: u8,
    nan: u8,
}

/// The code that is NaN in the formats without a negative zero.
const SIGN: u8 = 0x80;

impl Float8 {
    pub fn of(dtype: DType) -> Option<Self> {
        let (mantissa_bits, bias, largest, overflow, nan) = match dtype {
            DType::F8E5M2 => (2, 15, 0x7b, 0x7c, 0x7f),
            DType::F8E4M3Fn => (3, 7, 0x7e, 0x7e, 0x7f),
            DType::F8E5M2Fnuz => (2, 16, 0x7f, SIGN, SIGN),
            DType::F8E4M3Fnuz => (3, 8, 0x7f, SIGN, SIGN),
            _ => return None,
        };
        Some(Self { mantissa_bits, bias, largest, overflow, nan })
    }

    pub fn decode(self, code: u8) -> f32 {
        let magnitude = code & !SIGN;
        let value = if code == self.nan || magnitude > self.largest {
            if magnitude == self.overflow && code != self.nan { f32::INFINITY } else { f32::NAN }
        } else {
            let exponent = (i32::from(magnitude) >> self.mantissa_bits).max(1);
            let mantissa = i32::from(magnitude) - ((exponent - 1) << self.mantissa_bits);
            libm::ldexpf(mantissa as f32, exponent - self.bias - self.mantissa_bits)
        };
        if code & SIGN == 0 { value } else { -value }
    }

    /// Rounds to nearest, ties to even.
    pub fn encode(self, value: f32) -> u8 {
        if value.is_nan() {
            return self.nan;
        }
        let exponent = ((value.abs().to_bits() >> 23) as i32 - 127 + self.bias).max(1);
        let mantissa = libm::rintf(libm::ldexpf(value.abs(), self.bias + self.mantissa_bits - exponent));
        let code = ((exponent - 1) << self.mantissa_bits).saturating_add(mantissa as i32);
        let code = if code > i32::from(self.largest) { self.overflow } else { code as u8 };
        let signed = value.is_sign_negative() && !(code == 0 && self.nan == SIGN);
        if signed { code | SIGN } else { code }
    }
}
