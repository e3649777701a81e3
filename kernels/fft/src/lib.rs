//! Plans for Fourier transforms. It serves pteron's own crates and changes with them.
//!
//! rustfft is generic, so its algorithms are compiled in whichever crate names a planner. Here that happens once,
//! beside the other crates, and not again whenever an operator or the runtime changes.
#![forbid(unsafe_code)]

#[cfg(any(test, target_arch = "x86_64"))]
mod plain;
mod real;

use std::sync::Arc;

use bytemuck::Pod;
pub use num_complex::Complex;
pub use real::RealFft;
pub use rustfft::Fft;
use rustfft::{FftDirection, FftNum};

/// The floats that transforms are computed in. Planning aborts if memory runs out.
pub trait Planned: FftNum + Pod {
    /// A transform of `len` complex numbers, which does not normalise.
    fn complex(len: usize, forward: bool) -> Arc<dyn Fft<Self>>;
}

macro_rules! planned {
    ($($float:ty),+) => {$(
        impl Planned for $float {
            #[inline(never)]
            fn complex(len: usize, forward: bool) -> Arc<dyn Fft<Self>> {
                plan(len, if forward { FftDirection::Forward } else { FftDirection::Inverse })
            }
        }
    )+};
}

planned!(f32, f64);

/// `FftPlanner` would also link rustfft's scalar planner, 0.4 MB that only CPUs without AVX and FMA run.
#[cfg(target_arch = "x86_64")]
fn plan<T: FftNum>(len: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
    // Models seldom transform f64, so the compact C library does without 0.3 MB of code for it.
    if const { cfg!(pteron_compact) && size_of::<T>() == 8 } {
        return plain::plan::<T, false>(len, direction);
    }
    match rustfft::FftPlannerAvx::new() {
        Ok(mut planner) => planner.plan_fft(len, direction),
        Err(()) => plain::plan::<T, true>(len, direction),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn plan<T: FftNum>(len: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
    rustfft::FftPlanner::new().plan_fft(len, direction)
}
