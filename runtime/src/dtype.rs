//! Element types.

use core::fmt;

use half::{bf16, f16};

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $name:literal, $size:literal;)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`torch.", $name, "`")] $variant = $code,)*
        }

        impl DType {
            /// The type with this number in PyTorch's `ScalarType`.
            pub fn from_code(code: i64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// PyTorch's name for the type, such as `float32`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Bytes per element.
            #[inline]
            pub fn size(self) -> usize {
                match self {
                    $(Self::$variant => $size,)*
                }
            }
        }
    };
}

dtypes! {
    U8 = 0, "uint8", 1;
    I8 = 1, "int8", 1;
    I16 = 2, "int16", 2;
    I32 = 3, "int32", 4;
    I64 = 4, "int64", 8;
    F16 = 5, "float16", 2;
    F32 = 6, "float32", 4;
    F64 = 7, "float64", 8;
    Complex32 = 8, "complex32", 4;
    Complex64 = 9, "complex64", 8;
    Complex128 = 10, "complex128", 16;
    Bool = 11, "bool", 1;
    QInt8 = 12, "qint8", 1;
    QUInt8 = 13, "quint8", 1;
    QInt32 = 14, "qint32", 4;
    BF16 = 15, "bfloat16", 2;
    QUInt4x2 = 16, "quint4x2", 1;
    QUInt2x4 = 17, "quint2x4", 1;
    Bits16 = 22, "bits16", 2;
    F8E5M2 = 23, "float8_e5m2", 1;
    F8E4M3Fn = 24, "float8_e4m3fn", 1;
    F8E5M2Fnuz = 25, "float8_e5m2fnuz", 1;
    F8E4M3Fnuz = 26, "float8_e4m3fnuz", 1;
    U16 = 27, "uint16", 2;
    U32 = 28, "uint32", 4;
    U64 = 29, "uint64", 8;
}

impl DType {
    /// Whether this is one of f16, bf16, f32 and f64.
    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether an element is a pair of floats.
    #[inline]
    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex32 | Self::Complex64 | Self::Complex128)
    }

    /// The alignment that a tensor's bytes have.
    pub fn align(self) -> usize {
        self.size().min(8)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A Rust type that a tensor can hold. A complex number is `[re, im]`.
pub trait Element: bytemuck::CheckedBitPattern + bytemuck::NoUninit + Send + Sync + sealed::Sealed {
    /// The matching dtype.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(
    u8 => U8, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u16 => U16, u32 => U32, u64 => U64, bool => Bool,
    f16 => F16, bf16 => BF16, f32 => F32, f64 => F64,
    [f16; 2] => Complex32, [f32; 2] => Complex64, [f64; 2] => Complex128
);
