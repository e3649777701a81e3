//! Two vectors as one, for long functions. Each step of one then fills the wait for the same step of the other, which
//! a processor would otherwise have to find beyond the end of the loop.

use core::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

use super::Vector;

/// It may have more than [`MAX_LANES`](super::MAX_LANES), so it serves only functions that treat all lanes alike.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Pair<V>(V, V);

macro_rules! on_both {
    ($(fn $name:ident($($operand:ident),* $(; $count:ident)?);)+) => {$(
        #[inline(always)]
        fn $name(self $(, $operand: Self)* $(, $count: u32)?) -> Self {
            Self(self.0.$name($($operand.0),* $($count)?), self.1.$name($($operand.1),* $($count)?))
        }
    )+};
    ($($operator:ident $name:ident),+) => {$(
        impl<V: Vector> $operator for Pair<V> {
            type Output = Self;

            on_both! { fn $name(other); }
        }
    )+};
}

on_both!(Add add, Sub sub, Mul mul, Div div, BitAnd bitand, BitOr bitor, BitXor bitxor);

impl<V: Vector> Vector for Pair<V> {
    const LANES: usize = 2 * V::LANES;
    const MANY_REGISTERS: bool = V::MANY_REGISTERS;
    const SQUARE: usize = 1;

    on_both! {
        fn mul_add(factor, addend);
        fn at_least(bound);
        fn at_most(bound);
        fn sqrt();
        fn floor();
        fn shift_left(; count);
        fn shift_right(; count);
        fn top_bits(; count);
        fn if_less(other, yes, no);
        fn if_equal(other, yes, no);
        fn exp2_of_negative();
    }

    #[inline(always)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        V::enter(kernel)
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self(V::splat(value), V::splat(value))
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        (self.0 + self.1).sum()
    }

    #[inline(always)]
    fn largest(self) -> f32 {
        self.0.at_least(self.1).largest()
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller's contract.
        unsafe {
            match count.checked_sub(V::LANES) {
                Some(rest @ 1..) => Self(V::load(from), V::load_first(from.add(V::LANES), rest)),
                _ => Self(V::load_first(from, count), V::zero()),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's contract.
        unsafe {
            self.0.store_first(to, count.min(V::LANES));
            if count > V::LANES {
                self.1.store_first(to.add(V::LANES), count - V::LANES);
            }
        }
    }
}
