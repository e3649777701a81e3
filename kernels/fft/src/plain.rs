//! Plans any length from a few of rustfft's scalar algorithms, on x86-64, where its AVX planner cannot be used.

use std::sync::Arc;

use rustfft::algorithm::butterflies::*;
use rustfft::algorithm::{BluesteinsAlgorithm, Dft, MixedRadix, RadersAlgorithm, Radix3, Radix4};
use rustfft::{Fft, FftDirection, FftNum};

/// The largest prime that has a butterfly.
const LARGEST_BUTTERFLY: usize = 31;

/// Without `PRIMES`, the large butterflies are not linked.
pub(crate) fn plan<T: FftNum, const PRIMES: bool>(len: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
    match len {
        0 | 1 => Arc::new(Dft::new(len, direction)),
        2 => Arc::new(Butterfly2::new(direction)),
        3 => Arc::new(Butterfly3::new(direction)),
        4 => Arc::new(Butterfly4::new(direction)),
        5 => Arc::new(Butterfly5::new(direction)),
        6 => Arc::new(Butterfly6::new(direction)),
        7 => Arc::new(Butterfly7::new(direction)),
        8 => Arc::new(Butterfly8::new(direction)),
        11 => Arc::new(Butterfly11::new(direction)),
        13 => Arc::new(Butterfly13::new(direction)),
        16 => Arc::new(Butterfly16::new(direction)),
        17 if PRIMES => Arc::new(Butterfly17::new(direction)),
        19 if PRIMES => Arc::new(Butterfly19::new(direction)),
        23 if PRIMES => Arc::new(Butterfly23::new(direction)),
        29 if PRIMES => Arc::new(Butterfly29::new(direction)),
        LARGEST_BUTTERFLY if PRIMES => Arc::new(Butterfly31::new(direction)),
        _ => compose::<T, PRIMES>(len, direction),
    }
}

fn compose<T: FftNum, const PRIMES: bool>(len: usize, direction: FftDirection) -> Arc<dyn Fft<T>> {
    let plan = plan::<T, PRIMES>;
    // A power of two keeps a butterfly of 8 or 16, and any other length one of more than 1.
    if let (fours @ 1.., base) = divide(len, 4, if len.is_power_of_two() { 8 } else { 2 }) {
        return Arc::new(Radix4::new_with_base(fours, plan(base, direction)));
    }
    if let (threes @ 1.., base) = divide(len, 3, 2) {
        return Arc::new(Radix3::new_with_base(threes, plan(base, direction)));
    }
    match (2..=len.isqrt()).rfind(|&factor| len.is_multiple_of(factor)) {
        Some(factor) => Arc::new(MixedRadix::new(plan(factor, direction), plan(len / factor, direction))),
        // A prime becomes a convolution: of one less if that splits into butterflies, and else of a padded length.
        None if (2..=LARGEST_BUTTERFLY).fold(len - 1, |rest, factor| divide(rest, factor, 1).1) == 1 => {
            Arc::new(RadersAlgorithm::new(plan(len - 1, direction)))
        }
        None => {
            let power = (2 * len - 1).next_power_of_two();
            let padded = if power / 4 * 3 >= 2 * len - 1 { power / 4 * 3 } else { power };
            Arc::new(BluesteinsAlgorithm::new(len, plan(padded, direction)))
        }
    }
}

/// How often `factor` goes into `len` leaving at least `least`, and what is left.
fn divide(mut len: usize, factor: usize, least: usize) -> (u32, usize) {
    let mut count = 0;
    while len.is_multiple_of(factor) && len / factor >= least {
        (count, len) = (count + 1, len / factor);
    }
    (count, len)
}

#[cfg(test)]
mod tests {
    use rustfft::num_complex::Complex64;

    use super::*;

    #[test]
    fn every_kind_of_length_matches_the_definition() {
        for len in (1..=130).chain([256, 400, 441, 37 * 41]) {
            let planners = [plan::<f64, true>, plan::<f64, false>];
            let directions = [FftDirection::Forward, FftDirection::Inverse];
            for (plan, direction) in planners.into_iter().flat_map(|plan| directions.map(|way| (plan, way))) {
                let signal = (0..len).map(|i| Complex64::new((i * i % 17) as f64 - 8.0, (i * 7 % 5) as f64));
                let (mut ours, mut expected) = (Vec::from_iter(signal.clone()), Vec::from_iter(signal));
                plan(len, direction).process(&mut ours);
                Dft::new(len, direction).process(&mut expected);
                let is_close = ours.iter().zip(&expected).all(|(a, b)| (a - b).norm() < 1e-9);
                assert!(is_close, "{len} {direction}");
            }
        }
    }
}
