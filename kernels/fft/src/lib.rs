//! Plans for Fourier transforms. It serves pteron's own crates and changes with them.
//!
//! rustfft is generic, so its algorithms are compiled in whichever crate names a planner. Here that happens once,
//! beside the other crates, and not again whenever an operator or the runtime changes.
#![forbid(unsafe_code)]

use std::sync::Arc;

use realfft::RealFftPlanner;
pub use realfft::{ComplexToReal, RealToComplex};
pub use rustfft::Fft;
use rustfft::{FftDirection, FftNum, FftPlanner};

/// The floats that transforms are computed in. Planning aborts if memory runs out.
pub trait Planned: FftNum {
    /// A transform of `len` complex numbers, which does not normalise.
    fn complex(len: usize, forward: bool) -> Arc<dyn Fft<Self>>;
    /// From `len` real numbers to their first `len / 2 + 1` frequencies.
    fn from_real(len: usize) -> Arc<dyn RealToComplex<Self>>;
    /// The inverse of that, which does not normalise.
    fn to_real(len: usize) -> Arc<dyn ComplexToReal<Self>>;
}

macro_rules! planned {
    ($($float:ty),+) => {$(
        impl Planned for $float {
            #[inline(never)]
            fn complex(len: usize, forward: bool) -> Arc<dyn Fft<Self>> {
                FftPlanner::new().plan_fft(len, if forward { FftDirection::Forward } else { FftDirection::Inverse })
            }

            #[inline(never)]
            fn from_real(len: usize) -> Arc<dyn RealToComplex<Self>> {
                RealFftPlanner::new().plan_fft_forward(len)
            }

            #[inline(never)]
            fn to_real(len: usize) -> Arc<dyn ComplexToReal<Self>> {
                RealFftPlanner::new().plan_fft_inverse(len)
            }
        }
    )+};
}

planned!(f32, f64);
