//! What happens to a result while it is still in registers or cache.
#![allow(unsafe_code)]

use crate::shape::extent;
use crate::simd::{Vector, math};
use crate::tasks::Pointers;
use crate::{Isa, Unary};

/// An output of more floats than this is probably not in the second-level cache when it is written.
const FAR: usize = 128 << 10;

/// Turns a layer's result `y` into `activation(y + residual)`. The default does nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// An addend of the output's shape.
    pub residual: Option<&'a [f32]>,
    /// Applied last.
    pub activation: Option<Unary>,
}

/// An activation that is cheap enough to compile into every register tile.
#[derive(Clone, Copy)]
pub(crate) enum Finish {
    Nothing,
    AtLeast(f32),
    Clamp(f32, f32),
    HardSwish,
}

impl Finish {
    #[inline(always)]
    pub(crate) fn apply<V: Vector>(&self, values: &mut [V]) {
        match *self {
            Self::Nothing => {}
            Self::AtLeast(min) => {
                for x in values {
                    *x = x.at_least(V::splat(min));
                }
            }
            Self::Clamp(min, max) => {
                for x in values {
                    *x = x.at_least(V::splat(min)).at_most(V::splat(max));
                }
            }
            Self::HardSwish => {
                for x in values {
                    *x = *x * math::hard_sigmoid(*x);
                }
            }
        }
    }
}

/// A matrix of outputs, and their epilogue.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub output: *mut f32,
    /// The distance between rows, in the output and in the residual.
    pub stride: usize,
    /// Null for none.
    pub residual: *const f32,
    pub finish: Finish,
    /// An activation that is not a [`Finish`].
    pub late: Option<Unary>,
    /// Whether the output is too large to be in the second-level cache.
    pub far: bool,
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Target {}

impl Target {
    /// Checks that `output` and the residual are `rows` dense rows of `columns`.
    #[track_caller]
    pub(crate) fn new(output: &mut [f32], rows: usize, columns: usize, epilogue: Epilogue<'_>) -> Self {
        Self::with_stride(output, [rows, columns], columns, epilogue)
    }

    /// The same, for rows that start `stride` apart, and end with the output. With gaps they can have no residual.
    #[track_caller]
    pub(crate) fn with_stride(
        output: &mut [f32],
        sizes: [usize; 2],
        stride: usize,
        epilogue: Epilogue<'_>,
    ) -> Self {
        assert!(
            stride >= sizes[1] && output.len() == extent(&sizes, &[stride, 1]),
            "the output does not match its shape"
        );
        assert!(
            epilogue.residual.is_none_or(|r| r.len() == output.len() && stride == sizes[1]),
            "the residual does not match the output"
        );
        let residual = epilogue.residual.map_or(core::ptr::null(), <[f32]>::as_ptr);
        Self {
            residual,
            far: output.len() > FAR,
            ..Self::raw(output.as_mut_ptr(), stride, epilogue.activation)
        }
    }

    pub(crate) fn raw(output: *mut f32, stride: usize, activation: Option<Unary>) -> Self {
        let (finish, late) = match activation {
            Some(Unary::Clamp { min, max: f32::INFINITY }) => (Finish::AtLeast(min), None),
            Some(Unary::Clamp { min, max }) => (Finish::Clamp(min, max), None),
            Some(Unary::HardSwish) => (Finish::HardSwish, None),
            late => (Finish::Nothing, late),
        };
        Self { output, stride, residual: core::ptr::null(), finish, late, far: false }
    }

    /// The part from `row` and `column` on.
    #[inline(always)]
    pub(crate) fn at(&self, row: usize, column: usize) -> Self {
        let offset = row * self.stride + column;
        let residual =
            if self.residual.is_null() { self.residual } else { self.residual.wrapping_add(offset) };
        Self { output: self.output.wrapping_add(offset), residual, ..*self }
    }

    /// Adds the residual to `lanes` outputs in each of `sums`, finishes them and stores them, a row apart.
    ///
    /// # Safety
    /// Those outputs must be within the target.
    #[inline(always)]
    pub(crate) unsafe fn store<V: Vector, const N: usize>(
        &self,
        offset: usize,
        mut sums: [V; N],
        lanes: usize,
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            if !self.residual.is_null() {
                for (row, sum) in sums.iter_mut().enumerate() {
                    *sum = *sum + V::load_first(self.residual.add(offset + row * self.stride), lanes);
                }
            }
            self.finish.apply(&mut sums);
            for (row, sum) in sums.iter().enumerate() {
                sum.store_first(self.output.add(offset + row * self.stride), lanes);
            }
        }
    }

    /// Applies the late activation to a block that has just been stored.
    ///
    /// # Safety
    /// The block must be within the target.
    #[inline(always)]
    pub(crate) unsafe fn activate_late(&self, isa: Isa, rows: usize, columns: usize) {
        if let Some(function) = self.late {
            // SAFETY: the caller's contract.
            unsafe {
                crate::elementwise::unary::apply(function, isa, self.output, rows, columns, self.stride)
            }
        }
    }
}
