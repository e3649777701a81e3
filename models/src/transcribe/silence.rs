//! Finds sound by its loudness alone. Whisper invents text for silence, so that must not reach it.

use std::ops::Range;

/// The power of the quietest sound that counts: 75 dB below full scale.
const FAINTEST: f32 = 3e-8;
/// How many times the background's power a sound has. Steady noise, such as hiss or hum, never varies so much.
const CONTRAST: f32 = 2.5;
const FRAMES_PER_SECOND: usize = 20;

/// From the first sample to the last that stand out, if any do.
pub(super) fn sound(samples: &[f32], rate: u32) -> Option<Range<usize>> {
    let frame = rate as usize / FRAMES_PER_SECOND;
    // The power of rumble swings widely from frame to frame, so what lies below about 200 Hz is filtered out.
    let (decay, mut last, mut filtered) = (1.0 / (1.0 + 1250.0 / rate as f32), *samples.first()?, 0.0);
    let mut square = |&sample: &f32| {
        // The offset keeps a long silence from decaying into slow subnormal numbers.
        (filtered, last) = (decay * (filtered + sample - last) + 1e-12, sample);
        filtered * filtered
    };
    let powers: Vec<f32> =
        samples.chunks(frame).map(|part| part.iter().map(&mut square).sum::<f32>() / frame as f32).collect();
    let mut sorted = powers.clone();
    sorted.sort_by(f32::total_cmp);
    // The last frame may be short, and so is never taken for the background. Too few frames show none.
    let background = if sorted.len() > 4 { sorted[(sorted.len() / 10).max(1)] } else { 0.0 };
    let stands_out = |power: &f32| *power > FAINTEST.max(CONTRAST * background);
    let (first, last) = (powers.iter().position(stands_out)?, powers.iter().rposition(stands_out)?);
    Some(first * frame..samples.len().min((last + 1) * frame))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_stands_out_is_sound() {
        let mut random = fastrand::Rng::with_seed(0);
        for (noise, offset) in [(0.0, 0.0), (0.0, 0.3), (1e-4, 0.0), (0.1, 0.2)] {
            let hum = |at: usize| noise * (at as f32 * 0.02).sin();
            let mut samples: Vec<f32> =
                (0..80_000).map(|at| offset + hum(at) + noise * (random.f32() - 0.5)).collect();
            assert_eq!(sound(&samples, 16_000), None);
            let level = (2.0 * noise).max(1e-3);
            (32_000..40_000).for_each(|at| samples[at] += level * (at as f32 * 0.3).sin());
            assert_eq!(sound(&samples, 16_000), Some(32_000..40_000));
        }
    }
}
