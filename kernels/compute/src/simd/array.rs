//! Vectors as plain arrays, which the compiler maps to whatever the target has.

use super::Vector;

/// The vector whose lane `i` is `value`.
macro_rules! lanewise {
    ($i:ident => $value:expr) => {{
        let mut lanes = [0.0; Self::LANES];
        let mut $i = 0;
        while $i < Self::LANES {
            lanes[$i] = $value;
            $i += 1;
        }
        Self(lanes)
    }};
}

macro_rules! array_vector {
    (@operators $name:ident, $inline:meta, $from:path, $to:path: $($operator:ident $method:ident),+) => {$(
        impl core::ops::$operator for $name {
            type Output = Self;

            #[$inline]
            fn $method(self, other: Self) -> Self {
                lanewise!(i => $to($from(self.0[i]).$method($from(other.0[i]))))
            }
        }
    )+};
    (@methods $inline:meta: $(fn $method:ident($($parameters:tt)*) -> $result:ty = $body:expr;)+) => {$(
        #[$inline]
        fn $method($($parameters)*) -> $result {
            $body
        }
    )+};
    ($name:ident, $lanes:literal, $many_registers:literal, $inline:meta) => {
        #[derive(Clone, Copy)]
        #[repr(C, align(16))]
        pub(crate) struct $name([f32; $lanes]);

        array_vector!(@operators $name, $inline, f32::from, f32::from: Add add, Sub sub, Mul mul, Div div);
        array_vector!(@operators $name, $inline, f32::to_bits, f32::from_bits:
            BitAnd bitand, BitOr bitor, BitXor bitxor);

        impl Vector for $name {
            const LANES: usize = $lanes;
            const MANY_REGISTERS: bool = $many_registers;
            const SQUARE: usize = if $lanes > 8 { 8 } else { $lanes };

            #[inline(never)]
            fn enter<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }

            array_vector! { @methods $inline:
                fn splat(value: f32) -> Self = Self([value; $lanes]);
                // A fused one would be a library call on targets without the instruction.
                fn mul_add(self, factor: Self, addend: Self) -> Self = self * factor + addend;
                fn at_least(self, bound: Self) -> Self = self.if_less(bound, bound, self);
                fn at_most(self, bound: Self) -> Self = bound.if_less(self, bound, self);
                fn sqrt(self) -> Self = lanewise!(i => libm::sqrtf(self.0[i]));
                fn floor(self) -> Self = lanewise!(i => libm::floorf(self.0[i]));
                fn shift_left(self, count: u32) -> Self = lanewise!(i => f32::from_bits(self.0[i].to_bits() << count));
                fn shift_right(self, count: u32) -> Self = lanewise!(i => f32::from_bits(self.0[i].to_bits() >> count));
                fn top_bits(self, count: u32) -> Self = lanewise!(i => (self.0[i].to_bits() as i32 >> (32 - count)) as f32);
                fn if_less(self, other: Self, yes: Self, no: Self) -> Self =
                    lanewise!(i => if self.0[i] < other.0[i] { yes.0[i] } else { no.0[i] });
                fn if_equal(self, other: Self, yes: Self, no: Self) -> Self =
                    lanewise!(i => if self.0[i] == other.0[i] { yes.0[i] } else { no.0[i] });
                fn sum(self) -> f32 = self.0.iter().sum();
                fn largest(self) -> f32 = self.0.into_iter().fold(f32::NEG_INFINITY, f32::max);
            }
        }
    };
}

#[cfg(not(target_arch = "x86_64"))]
array_vector!(Portable, 4, false, inline(always));
// Inlining sixteen scalar lanes into every kernel would take minutes to compile.
#[cfg(test)]
array_vector!(Emulated, 16, true, inline(never));
