//! Every kernel against a naive reference, on each instruction set and on the emulated wide one.

mod attention;
mod chains;
mod compressed;
mod conv;
mod crossed;
mod decode;
mod elementwise;
mod images;
mod movement;
mod products;
mod rows;

use core::fmt::Debug;
use std::vec;
use std::vec::Vec;

use pteron_parallel::{Parallel, Serial, Team};

use crate::{Epilogue, Isa, Unary};

/// The threads of the team in [`check`]; scratch is sized for them.
const THREADS: usize = 3;

fn isas() -> impl Iterator<Item = Isa> {
    let distinct = |isa: &Isa| ["portable", "avx2", "avx512", "neon", "simd128"].contains(&isa.name());
    Isa::available().filter(distinct).chain([Isa::EMULATED])
}

/// A seeded generator.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Floats in `-1..1`.
    fn floats(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.below(1 << 24) as f32 / (1 << 23) as f32 - 1.0).collect()
    }

    /// The same, but every other time with three that are not finite, which must spoil only what depends on them.
    fn spoilt_floats(&mut self, len: usize) -> Vec<f32> {
        let mut floats = self.floats(len);
        if len > 0 && self.below(2) == 0 {
            [f32::NAN, f32::INFINITY, f32::NEG_INFINITY]
                .into_iter()
                .for_each(|odd| floats[self.below(len)] = odd);
        }
        floats
    }
}

/// An epilogue that owns its residual, and its reference.
struct Ending(Option<Vec<f32>>, Option<Unary>);

impl Ending {
    fn random(random: &mut Random, len: usize) -> Self {
        let clamp = Unary::Clamp { min: -0.5, max: 2.0 };
        let activation = random.pick(&[None, Some(clamp), Some(Unary::HardSwish), Some(Unary::Gelu)]);
        Self((random.below(2) == 0).then(|| random.floats(len)), activation)
    }

    fn epilogue(&self) -> Epilogue<'_> {
        Epilogue { residual: self.0.as_deref(), activation: self.1 }
    }

    fn apply(&self, mut values: Vec<f64>) -> Vec<f64> {
        for (index, value) in values.iter_mut().enumerate() {
            *value += self.0.as_ref().map_or(0.0, |residual| f64::from(residual[index]));
            *value = self.1.map_or(*value, |function| elementwise::reference(function, *value));
        }
        values
    }
}

/// Scratch whose every use before a write shows in the result.
fn dirty(len: usize) -> Vec<f32> {
    vec![f32::NAN; len]
}

fn magnitude(values: &[f64]) -> f64 {
    values.iter().filter(|value| value.is_finite()).fold(1.0, |max, value| value.abs().max(max))
}

type Kernel<'a> = &'a dyn Fn(Isa, &mut [f32], &dyn Parallel);

/// Checks that `kernel` gives `expected` within `tolerance` of its magnitude, writes nothing around its output,
/// and gives the same bits on several threads.
#[track_caller]
fn check(case: &dyn Debug, expected: &[f64], tolerance: f64, kernel: Kernel<'_>) {
    const GUARD: usize = 19;
    const UNWRITTEN: f32 = 1e30;
    std::thread_local!(static TEAM: Team = Team::new(THREADS).unwrap());
    let magnitude = magnitude(expected);
    for isa in isas() {
        let run = |threads: &dyn Parallel| {
            let mut output = vec![UNWRITTEN; expected.len() + 2 * GUARD];
            kernel(isa, &mut output[GUARD..][..expected.len()], threads);
            let around = output[..GUARD].iter().chain(&output[GUARD + expected.len()..]);
            assert!(around.into_iter().all(|&value| value == UNWRITTEN), "{isa:?} {case:?} wrote outside");
            output[GUARD..][..expected.len()].to_vec()
        };
        let (alone, together) = (run(&Serial), TEAM.with(|team| run(team)));
        for (index, (&got, &want)) in alone.iter().zip(expected).enumerate() {
            let close = (f64::from(got) - want).abs() <= tolerance * magnitude || f64::from(got) == want;
            assert!(close || got.is_nan() && want.is_nan(), "{isa:?} {case:?} [{index}]: {got} for {want}");
            let same = got.to_bits() == together[index].to_bits() || got.is_nan() && together[index].is_nan();
            assert!(same, "{isa:?} {case:?} [{index}] depends on the threads");
        }
    }
}

/// Every index of `shape`, in row-major order.
fn indices<const N: usize>(shape: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    let strides = crate::Strided::dense(&[], shape).strides;
    (0..shape.iter().product())
        .map(move |flat: usize| core::array::from_fn(|axis| flat / strides[axis] % shape[axis]))
}

fn offset<const N: usize>(index: [usize; N], strides: [usize; N]) -> usize {
    index.iter().zip(strides).map(|(index, stride)| index * stride).sum()
}

#[test]
fn a_cap_never_raises_the_level() {
    assert_eq!(Isa::capped("portable"), Some(Isa::portable()));
    assert_eq!(Isa::capped("sse9"), None);
    for isa in Isa::available() {
        assert_eq!(Isa::capped(isa.name()), Some(isa));
    }
    let tops = ["avx512vnni", "i8mm", "simd128"].map(|name| Isa::capped(name).unwrap());
    assert!(tops.contains(&Isa::detect()) && tops.contains(&Isa::portable()));
}
