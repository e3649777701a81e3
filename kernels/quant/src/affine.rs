//! How bytes stand for real numbers.

/// The byte `q` means `(q - zero) × scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Affine {
    /// The distance between neighbouring values.
    pub scale: f32,
    /// The byte that means 0.
    pub zero: u8,
}

impl Affine {
    /// What a byte means.
    pub fn real(self, byte: u8) -> f32 {
        (f32::from(byte) - f32::from(self.zero)) * self.scale
    }

    /// The nearest byte, with ties to even.
    pub fn byte(self, real: f32) -> u8 {
        (libm::rintf(real * (1.0 / self.scale)) + f32::from(self.zero)) as u8
    }
}

/// The encoding of a result, and the bytes that it is limited to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clamped {
    /// What the bytes mean.
    pub affine: Affine,
    /// The lowest byte.
    pub min: u8,
    /// The highest byte; not below `min`.
    pub max: u8,
}

impl Clamped {
    /// The nearest byte within the limits.
    pub fn byte(self, real: f32) -> u8 {
        self.affine.byte(real).min(self.max).max(self.min)
    }

    /// The same as clamping to `min..=max` before encoding.
    pub fn after_clamp(self, min: f32, max: f32) -> Self {
        Self { min: self.byte(min.min(max)), max: self.byte(max), ..self }
    }
}

impl From<Affine> for Clamped {
    fn from(affine: Affine) -> Self {
        Self { affine, min: 0, max: u8::MAX }
    }
}

/// How bytes are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// As they are.
    Unsigned,
    /// As `i8`, less 128.
    Signed,
}

impl Sign {
    /// What to exclusive-or a byte with, to store or to load it.
    pub fn flip(self) -> u8 {
        if self == Self::Signed { 0x80 } else { 0 }
    }
}
