//! Whisper's log-mel spectrogram.

use std::f64::consts::TAU;

use pteron::{Result, ensure};
use pteron_fft::{Complex, RealFft};

use crate::Files;

/// The log of the power that stands for silence.
const FLOOR: f32 = -10.0;
/// How far below the loudest value the others may be, in powers of ten.
const RANGE: f32 = 8.0;

pub(crate) struct Features {
    pub rate: u32,
    /// The samples from one frame to the next.
    pub hop: usize,
    /// The samples that the model takes at once.
    pub span: usize,
    window: Vec<f32>,
    transform: RealFft<f32>,
    /// Each band's first frequency, and its weights from there on.
    bands: Vec<(usize, Vec<f32>)>,
}

impl Features {
    /// `shape` is the bands and the frames that the program takes, unless it takes samples.
    pub fn read(files: &Files, shape: Option<(usize, usize)>) -> Result<Self> {
        let config = files.preprocessor("feature_extractor")?;
        if config.is_null() && shape.is_some() {
            return Err(files.lacks("preprocessor_config.json", "says how sound becomes features"));
        }
        let number = |key: &str, default: u64| config[key].as_u64().unwrap_or(default).min(1 << 20) as usize;
        let (rate, points, hop) =
            (number("sampling_rate", 16_000), number("n_fft", 400), number("hop_length", 160));
        let stated =
            (number("feature_size", 80), number("chunk_length", 30).saturating_mul(rate) / hop.max(1));
        let (bands, frames) = shape.unwrap_or(stated);
        let class = config["feature_extractor_type"].as_str().unwrap_or("WhisperFeatureExtractor");
        let path = files.path("preprocessor_config.json");
        ensure!(
            class == "WhisperFeatureExtractor",
            Unsupported,
            "{} asks for a {class}, but only Whisper's features are built; compute them yourself, and run the program",
            path.display()
        );
        let is_sane =
            (1_000..=96_000).contains(&rate) && (2..=8192).contains(&points) && (1..=points).contains(&hop);
        ensure!(
            is_sane
                && bands == stated.0
                && (1..=1024).contains(&bands)
                && (rate..1 << 24).contains(&frames.saturating_mul(hop)),
            InvalidInput,
            "{} does not fit the program, which takes {bands} bands of {frames} frames; use the model's own file",
            path.display()
        );
        let window =
            (0..points).map(|at| (0.5 - 0.5 * (TAU * at as f64 / points as f64).cos()) as f32).collect();
        let (transform, bands) = (RealFft::new(points, true), mel_bands(bands, points, rate as f64));
        Ok(Self { rate: rate as u32, hop, span: frames * hop, window, transform, bands })
    }

    /// `[pieces, bands, frames]` of the samples, which are padded with silence to that many spans.
    pub fn compute(&self, samples: &[f32], pieces: usize) -> Vec<f32> {
        let (points, frames, len) = (self.window.len(), self.span / self.hop, self.span * pieces);
        let (half, area) = (points / 2, self.bands.len() * frames);
        let mut values = vec![FLOOR; pieces * area];
        let (mut frame, mut power) = (vec![0.0; points], vec![0.0; half + 1]);
        let mut spectrum = vec![Complex::default(); half + 1];
        let mut workspace = vec![Complex::default(); self.transform.room()];
        // Frames that see only padding stay at the floor.
        for index in 0..(frames * pieces).min((samples.len() + half).div_ceil(self.hop)) {
            let start = index * self.hop;
            match start.checked_sub(half).and_then(|first| samples.get(first..first + points)) {
                Some(inside) => frame.copy_from_slice(inside),
                None => {
                    let reflected = |at: usize| (len - 1).saturating_sub(at.abs_diff(half).abs_diff(len - 1));
                    let sample = |at| samples.get(reflected(at)).copied().unwrap_or(0.0);
                    frame.iter_mut().zip(start..).for_each(|(value, at)| *value = sample(at));
                }
            }
            frame.iter_mut().zip(&self.window).for_each(|(value, weight)| *value *= weight);
            self.transform.forward(&frame, &mut spectrum, &mut workspace);
            power.iter_mut().zip(&spectrum).for_each(|(power, value)| *power = value.norm_sqr());
            let column = values[index / frames * area + index % frames..].iter_mut().step_by(frames);
            for ((first, weights), value) in self.bands.iter().zip(column) {
                let sum: f32 =
                    weights.iter().zip(&power[*first..]).map(|(weight, power)| weight * power).sum();
                *value = (sum.ln() * std::f32::consts::LOG10_E).max(FLOOR);
            }
        }
        let least = values.iter().copied().fold(FLOOR, f32::max) - RANGE;
        values.iter_mut().for_each(|value| *value = (value.max(least) + 4.0) / 4.0);
        values
    }
}

/// Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic from there to 8 kHz.
fn mel_bands(count: usize, points: usize, rate: f64) -> Vec<(usize, Vec<f32>)> {
    const KNEE: f64 = 15.0;
    let step = 6.4f64.ln() / 27.0;
    let top = KNEE + 8f64.ln() / step;
    let edge = |index: usize| match top * index as f64 / (count + 1) as f64 {
        mel if mel < KNEE => 1000.0 * mel / KNEE,
        mel => 1000.0 * (step * (mel - KNEE)).exp(),
    };
    let band = |index: usize| {
        let [low, peak, high] = [index, index + 1, index + 2].map(edge);
        let spacing = rate / 2.0 / (points / 2) as f64;
        let first = ((low / spacing) as usize).min(points / 2);
        let frequencies =
            (first..=points / 2).map(|bin| bin as f64 * spacing).take_while(|&hertz| hertz < high);
        let height = |hertz: f64| ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak)).max(0.0);
        (first, frequencies.map(|hertz| (height(hertz) * 2.0 / (high - low)) as f32).collect())
    };
    (0..count).map(band).collect()
}
