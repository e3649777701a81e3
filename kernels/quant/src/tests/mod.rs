//! Every kernel against plain arithmetic in f64, on every instruction set of this CPU and on 1 and 3 threads.

mod conv;
mod elementwise;
mod nibbles;
#[cfg(target_arch = "x86_64")]
mod portable;

use core::fmt::Debug;
use core::ops::RangeInclusive;
use std::sync::LazyLock;
use std::vec::Vec;

use pteron_compute::Isa;
use pteron_parallel::{Parallel, Serial, Team};

use crate::{Affine, Clamped};

struct Random(u64);

impl Random {
    fn pick(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        range.start() + (self.0 >> 33) as usize % (range.end() - range.start() + 1)
    }

    /// A quarter are extremes, which is where products saturate.
    fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut byte =
            || [0, 127, 128, 255].get(self.pick(0..=15)).copied().unwrap_or(self.pick(0..=255) as u8);
        (0..len).map(|_| byte()).collect()
    }

    fn floats(&mut self, len: usize, low: f32, high: f32) -> Vec<f32> {
        (0..len).map(|_| low + (high - low) * self.pick(0..=99_999) as f32 / 1e5).collect()
    }

    fn affine(&mut self, scale: f32) -> Affine {
        Affine { scale: self.floats(1, scale, 2.0 * scale)[0], zero: self.bytes(1)[0] }
    }

    fn clamped(&mut self, scale: f32) -> Clamped {
        Clamped { affine: self.affine(scale), min: self.pick(0..=20) as u8, max: self.pick(235..=255) as u8 }
    }
}

/// Checks what `run` gives on each instruction set, and that threads do not change it.
fn everywhere<T: PartialEq + Debug>(run: impl Fn(Isa, &dyn Parallel) -> Vec<T>, check: impl Fn(Isa, &[T])) {
    static TEAM: LazyLock<Team> = LazyLock::new(|| Team::new(3).unwrap());
    for isa in Isa::available() {
        let alone = run(isa, &Serial);
        check(isa, &alone);
        assert!(alone == run(isa, &*TEAM), "threads changed the result on {isa:?}");
    }
}

/// Each byte must be the nearest to its real number, but for ties that f32 cannot tell.
#[track_caller]
fn assert_nearest(got: &[u8], reals: &[f64], to: Clamped, case: impl Debug) {
    assert_eq!(got.len(), reals.len());
    for (index, (&got, real)) in got.iter().zip(reals).enumerate() {
        let exact = real / f64::from(to.affine.scale) + f64::from(to.affine.zero);
        let exact = exact.clamp(to.min.into(), to.max.into());
        assert!((f64::from(got) - exact).abs() < 0.501, "[{index}] is {got}, not {exact}, in {case:?}");
    }
}

#[track_caller]
fn assert_close(got: &[f32], reals: &[f64], case: impl Debug) {
    let tolerance = 2e-5 * reals.iter().fold(1.0, |largest, real| real.abs().max(largest));
    assert_eq!(got.len(), reals.len());
    for (index, (&got, real)) in got.iter().zip(reals).enumerate() {
        assert!((f64::from(got) - real).abs() < tolerance, "[{index}] is {got}, not {real}, in {case:?}");
    }
}

/// What dynamic quantisation leaves of each run of `len` floats.
fn rounded(input: &[f32], len: usize) -> Vec<f64> {
    let each = input.chunks(len).flat_map(|token| {
        let (low, high) = token.iter().fold((0.0f32, 0.0f32), |(low, high), &x| (low.min(x), high.max(x)));
        let (factor, zero) = crate::dynamic::parameters(low, high);
        let steps =
            move |x: f32| (x * factor).round_ties_even().clamp(-f32::from(zero), f32::from(255 - zero));
        token.iter().map(move |&x| f64::from(steps(x)) / f64::from(factor))
    });
    each.collect()
}

#[test]
fn dynamic_parameters_span_the_range() {
    assert_eq!(crate::dynamic::parameters(-1.0, 4.0), (51.0, 51));
    assert_eq!(crate::dynamic::parameters(-5.0, 0.0), (51.0, 255));
    assert_eq!(crate::dynamic::parameters(0.0, 5.0), (51.0, 0));
    assert_eq!(crate::dynamic::parameters(0.0, 0.0), (1.0, 255));
}
