//! Changes the rate of mono samples as they come.

use pteron::{Result, error};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler as _, SincInterpolationParameters, WindowFunction};

const CHUNK: usize = 1024;

pub(super) struct Resampler {
    target: u32,
    active: Option<Active>,
}

/// A run of samples at one rate.
struct Active {
    rate: u32,
    filter: Async<f32>,
    waiting: Vec<f32>,
    /// How many samples have come in, and how many have gone out.
    counts: (u64, u64),
    /// How much of the filter's delay is still to be dropped.
    delay: usize,
}

fn failed(why: impl std::fmt::Display) -> pteron::Error {
    error!("the audio cannot be resampled: {why}")
}

impl Resampler {
    pub fn new(target: u32) -> Self {
        Self { target, active: None }
    }

    /// The rate may change from one call to the next, as in files that were joined.
    pub fn add(&mut self, samples: impl Iterator<Item = f32>, rate: u32, out: &mut Vec<f32>) -> Result<()> {
        if self.active.as_ref().is_some_and(|active| active.rate != rate) {
            self.flush(out)?;
        }
        if rate == self.target {
            out.extend(samples);
            return Ok(());
        }
        let active = match &mut self.active {
            Some(active) => active,
            idle => idle.insert(Active::new(rate, self.target)?),
        };
        let before = active.waiting.len();
        active.waiting.extend(samples);
        active.counts.0 += (active.waiting.len() - before) as u64;
        active.convert(out)
    }

    pub fn flush(&mut self, out: &mut Vec<f32>) -> Result<()> {
        let Some(mut active) = self.active.take() else { return Ok(()) };
        let (total, start) = (active.counts.0 * u64::from(self.target) / u64::from(active.rate), out.len());
        let missing = total.saturating_sub(active.counts.1) as usize;
        while active.counts.1 < total {
            active.waiting.resize(CHUNK, 0.0);
            active.convert(out)?;
        }
        out.truncate(start + missing);
        Ok(())
    }
}

impl Active {
    fn new(rate: u32, target: u32) -> Result<Self> {
        // The filter spans the same time at any rate, so that its edge is as sharp.
        let taps = (96 * rate.div_ceil(target) as usize).clamp(96, 2048);
        let parameters = SincInterpolationParameters::new(taps, WindowFunction::BlackmanHarris2)
            .interpolation(rubato::SincInterpolationType::Linear);
        let ratio = f64::from(target) / f64::from(rate);
        let filter = Async::new_sinc(ratio, 1.0, &parameters, CHUNK, 1, FixedAsync::Input).map_err(failed)?;
        Ok(Self { rate, delay: filter.output_delay(), filter, waiting: Vec::new(), counts: (0, 0) })
    }

    fn convert(&mut self, out: &mut Vec<f32>) -> Result<()> {
        for chunk in self.waiting.chunks_exact(CHUNK) {
            let input = InterleavedSlice::new(chunk, 1, CHUNK).map_err(failed)?;
            let converted = self.filter.process(&input, None).map_err(failed)?.take_data();
            let dropped = self.delay.min(converted.len());
            out.extend_from_slice(&converted[dropped..]);
            self.delay -= dropped;
            self.counts.1 += (converted.len() - dropped) as u64;
        }
        self.waiting.drain(..self.waiting.len() - self.waiting.len() % CHUNK);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tone(hertz: f64, rate: u32) -> impl Iterator<Item = f32> {
        (0..rate / 4)
            .map(move |at| (std::f64::consts::TAU * hertz * f64::from(at) / f64::from(rate)).sin() as f32)
    }

    fn resampled(hertz: f64, rate: u32) -> Vec<f32> {
        let (mut resampler, mut out) = (Resampler::new(16_000), Vec::new());
        for part in tone(hertz, rate).collect::<Vec<_>>().chunks(777) {
            resampler.add(part.iter().copied(), rate, &mut out).unwrap();
        }
        resampler.flush(&mut out).unwrap();
        out
    }

    #[test]
    fn a_tone_keeps_its_length_level_and_place() {
        for rate in [8_000, 16_000, 44_100, 96_000] {
            let out = resampled(100.0, rate);
            assert_eq!(out.len(), 4000);
            let error = out.iter().zip(tone(100.0, 16_000)).take(3800).skip(200).map(|(a, b)| (a - b).abs());
            // Two samples' shift at this pitch.
            assert!(error.fold(0.0, f32::max) < 0.08, "{rate}");
        }
    }

    #[test]
    fn a_tone_above_the_new_range_is_not_folded_into_it() {
        assert!(resampled(9_000.0, 44_100)[200..3800].iter().all(|sample| sample.abs() < 1e-3));
    }
}
