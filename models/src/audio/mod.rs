//! Sound, from a file or as samples, and its way to mono at a model's rate.

#[cfg(feature = "tasks")]
mod decode;
mod features;
mod resample;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pteron::{Bytes, Result, bail, ensure, error};

pub(crate) use self::features::Features;
use self::resample::Resampler;

const RATES: std::ops::RangeInclusive<u32> = 1_000..=768_000;
const MAX_CHANNELS: usize = 64;
/// Samples go from -1 to 1, and overshoot a little after filtering. Far beyond that they are on another scale.
const LOUDEST: f32 = 64.0;
/// How many frames of samples in memory are converted at once.
const BLOCK: usize = 1 << 14;

/// A recording of any length. It is cheap to clone, and a file is decoded only as it is used.
#[derive(Clone)]
pub struct Audio(Origin);

#[derive(Clone)]
enum Origin {
    Path(PathBuf),
    Bytes(Bytes),
    Samples(Arc<[f32]>, Format),
    Live(Format),
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Format {
    rate: u32,
    channels: usize,
}

impl Format {
    fn new(rate: u32, channels: usize) -> Result<Self> {
        ensure!(
            RATES.contains(&rate),
            InvalidInput,
            "the sample rate is {rate} Hz, but must be from 1,000 to 768,000; give the recording's own, or resample it"
        );
        ensure!(
            (1..=MAX_CHANNELS).contains(&channels),
            InvalidInput,
            "there are {channels} channels, but must be 1 to {MAX_CHANNELS}; mix them down"
        );
        Ok(Self { rate, channels })
    }
}

impl Audio {
    /// A WAV, FLAC, MP3, Ogg (Vorbis or Opus), M4A, WebM, AIFF or CAF file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        ensure!(path.exists(), Io, "{} does not exist; check the path", path.display());
        ensure!(!path.is_dir(), Io, "{} is a folder; name a recording in it", path.display());
        Ok(Self(Origin::Path(path.into())))
    }

    /// Such a file in memory.
    pub fn from_bytes(file: impl Into<Bytes>) -> Self {
        Self(Origin::Bytes(file.into()))
    }

    /// Samples from -1 to 1, with those of several channels interleaved.
    pub fn from_samples(samples: impl Into<Arc<[f32]>>, rate: u32, channels: usize) -> Result<Self> {
        let (samples, format) = (samples.into(), Format::new(rate, channels)?);
        let len = samples.len();
        ensure!(
            len % channels == 0,
            InvalidInput,
            "{len} samples cannot be {channels} channels of one length"
        );
        Ok(Self(Origin::Samples(samples, format)))
    }

    /// Samples that are given as they arrive, through [`Job::feed`](crate::Job::feed).
    pub fn live(rate: u32, channels: usize) -> Result<Self> {
        Ok(Self(Origin::Live(Format::new(rate, channels)?)))
    }
}

impl std::fmt::Debug for Audio {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.0 {
            Origin::Path(path) => write!(f, "{}", path.display()),
            _ => f.write_str("the audio"),
        }
    }
}

enum Source {
    #[cfg(feature = "tasks")]
    File(Box<decode::Decoder>),
    /// With how many have been read.
    Samples(Arc<[f32]>, usize, Format),
    /// With the start of a frame whose other channels have not arrived.
    Live(Vec<f32>, Format),
}

/// Gives a recording as mono samples at one rate.
pub(crate) struct Reader {
    name: String,
    source: Source,
    resampler: Resampler,
    /// What is ready, and has not been taken.
    pub samples: Vec<f32>,
    pub has_ended: bool,
    /// The whole recording's length in seconds, if it is known beforehand.
    pub seconds: Option<f64>,
    is_empty: bool,
}

impl Reader {
    pub fn new(audio: &Audio, rate: u32) -> Result<Self> {
        let name = format!("{audio:?}");
        let (source, seconds) = match &audio.0 {
            Origin::Samples(samples, format) => {
                let seconds = (samples.len() / format.channels) as f64 / f64::from(format.rate);
                (Source::Samples(samples.clone(), 0, *format), Some(seconds))
            }
            Origin::Live(format) => (Source::Live(Vec::new(), *format), None),
            Origin::Path(path) => {
                let file =
                    std::fs::File::open(path).map_err(|why| error!(Io, "cannot read {name}: {why}"))?;
                open(file, &name)?
            }
            Origin::Bytes(bytes) => open(std::io::Cursor::new(Whole(bytes.clone())), &name)?,
        };
        let (resampler, samples) = (Resampler::new(rate), Vec::new());
        Ok(Self { name, source, resampler, samples, has_ended: false, seconds, is_empty: true })
    }

    pub fn is_live(&self) -> bool {
        matches!(self.source, Source::Live(..))
    }

    /// Reads until this many samples are ready, or no more are to be had for now.
    pub fn fill(&mut self, wanted: usize) -> Result<()> {
        let mut block = Vec::new();
        while self.samples.len() < wanted && !self.has_ended {
            let format = match &mut self.source {
                #[cfg(feature = "tasks")]
                Source::File(decoder) => decoder.next(&mut block)?,
                Source::Samples(samples, read, format) => {
                    block.clear();
                    block.extend(samples[*read..].iter().take(BLOCK * format.channels));
                    *read += block.len();
                    Some(*format).filter(|_| !block.is_empty())
                }
                Source::Live(..) => return Ok(()),
            };
            match format {
                Some(format) => self.add(&block, format)?,
                None => self.end()?,
            }
        }
        Ok(())
    }

    pub fn feed(&mut self, samples: &[f32]) -> Result<()> {
        let (Source::Live(waiting, format), false) = (&mut self.source, self.has_ended) else {
            bail!(InvalidInput, "samples can be fed only to live audio that has not ended")
        };
        let (mut frames, format) = ([waiting, samples].concat(), *format);
        *waiting = frames.split_off(frames.len() - frames.len() % format.channels);
        self.add(&frames, format)
    }

    pub fn end(&mut self) -> Result<()> {
        self.has_ended = true;
        ensure!(!self.is_empty, InvalidInput, "{} has no samples; check that it was recorded", self.name);
        self.resampler.flush(&mut self.samples)
    }

    fn add(&mut self, frames: &[f32], Format { rate, channels }: Format) -> Result<()> {
        if let Some(sample) = frames.iter().find(|sample| sample.is_nan() || sample.abs() > LOUDEST) {
            bail!(
                InvalidInput,
                "{} has a sample of {sample}; scale the samples to go from -1 to 1",
                self.name
            );
        }
        self.is_empty &= frames.is_empty();
        let mono = frames.chunks_exact(channels).map(|frame| frame.iter().sum::<f32>() / channels as f32);
        self.resampler.add(mono, rate, &mut self.samples)
    }
}

struct Whole(Bytes);

impl AsRef<[u8]> for Whole {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[cfg(feature = "tasks")]
fn open(file: impl decode::MediaSource + 'static, name: &str) -> Result<(Source, Option<f64>)> {
    let decoder = decode::Decoder::new(Box::new(file), name)?;
    let seconds = decoder.seconds;
    Ok((Source::File(Box::new(decoder)), seconds))
}

#[cfg(not(feature = "tasks"))]
fn open(_: impl std::io::Read, name: &str) -> Result<(Source, Option<f64>)> {
    bail!(Unsupported, "this build cannot decode {name}; turn on the `tasks` feature, or give samples")
}
