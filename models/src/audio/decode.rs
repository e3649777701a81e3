//! Decodes an audio file, a packet at a time.

use opus_decoder::OpusDecoder;
use pteron::{Result, ensure, error};
use symphonia::core::codecs::audio::AudioDecoder;
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatReader, TrackType};
pub(super) use symphonia::core::io::MediaSource;
use symphonia::core::io::MediaSourceStream;
use symphonia::core::packet::Packet;

use super::Format;
use crate::guard::contain;

const OPUS_RATE: u32 = 48_000;
/// So many packets in a row that give no sound mean that the rest is not audio.
const MAX_BAD_PACKETS: usize = 1000;

enum Codec {
    Symphonia(Box<dyn AudioDecoder>),
    /// With its channels.
    Opus(Box<OpusDecoder>, usize),
}

pub(super) struct Decoder {
    name: String,
    container: Box<dyn FormatReader>,
    track: u32,
    codec: Codec,
    /// The length that the file states.
    pub seconds: Option<f64>,
    decoded_seconds: f64,
    damaged_packets: usize,
}

fn unreadable(name: &str, why: impl std::fmt::Display) -> pteron::Error {
    error!(InvalidInput, "{name} cannot be read as audio ({why}); convert it to WAV, FLAC, MP3, Ogg or M4A")
}

/// Runs a part of the library, which may panic on a damaged file.
fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    contain(work).unwrap_or(Err(Error::Unsupported("it is damaged")))
}

/// The first sound track, its decoder, and its length in seconds.
fn choose(container: &dyn FormatReader) -> Result<(u32, Codec, Option<f64>), Error> {
    let track = container.default_track(TrackType::Audio);
    let found = track.and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?)));
    let (track, parameters) = found.ok_or(Error::Unsupported("it has no sound track"))?;
    let codec = if parameters.codec == CODEC_ID_OPUS {
        let channels = parameters.channels.as_ref().map_or(2, |channels| channels.count());
        let decoder = OpusDecoder::new(OPUS_RATE, channels);
        Codec::Opus(
            Box::new(decoder.map_err(|_| Error::Unsupported("Opus with over two channels"))?),
            channels,
        )
    } else {
        Codec::Symphonia(
            symphonia::default::get_codecs().make_audio_decoder(parameters, &Default::default())?,
        )
    };
    let seconds =
        track.num_frames.zip(parameters.sample_rate).map(|(frames, rate)| frames as f64 / f64::from(rate));
    Ok((track.id, codec, seconds.filter(|seconds| seconds.is_normal())))
}

impl Decoder {
    pub fn new(file: Box<dyn MediaSource>, name: &str) -> Result<Self> {
        ensure!(
            file.byte_len() != Some(0) || !file.is_seekable(),
            InvalidInput,
            "{name} is empty; check that it was recorded"
        );
        let opened = guarded(|| {
            let (stream, probe) =
                (MediaSourceStream::new(file, Default::default()), symphonia::default::get_probe());
            let container =
                probe.probe(&Default::default(), stream, Default::default(), Default::default())?;
            Ok((choose(&*container)?, container))
        });
        let ((track, codec, seconds), container) = opened.map_err(|why| match why {
            Error::IoError(why) if why.kind() == std::io::ErrorKind::UnexpectedEof => {
                unreadable(name, "it ends too soon")
            }
            Error::Unsupported(why) if why.contains("no suitable format") => {
                unreadable(name, "its format is unknown")
            }
            Error::Unsupported(why) | Error::DecodeError(why) => unreadable(name, why),
            why => unreadable(name, why),
        })?;
        Ok(Self {
            name: name.into(),
            container,
            track,
            codec,
            seconds,
            decoded_seconds: 0.0,
            damaged_packets: 0,
        })
    }

    /// Replaces `samples` by the next interleaved ones. None is the end.
    pub fn next(&mut self, samples: &mut Vec<f32>) -> Result<Option<Format>> {
        let mut last_fault = None;
        let mut faults = 0;
        while faults < MAX_BAD_PACKETS {
            let decoded = match guarded(|| self.container.next_packet()) {
                Ok(Some(packet)) if packet.track_id != self.track => continue,
                Ok(Some(packet)) => guarded(|| self.codec.decode(&packet, samples)),
                Ok(None) => return self.end(last_fault, false),
                // Recorders that were stopped, or that wrote to a pipe, leave a wrong length in the header.
                Err(Error::IoError(why)) if why.kind() == std::io::ErrorKind::UnexpectedEof => {
                    return self.end(last_fault, true);
                }
                Err(Error::IoError(why)) => return Err(error!(Io, "cannot read {}: {why}", self.name)),
                // Another Ogg stream follows.
                Err(Error::ResetRequired) => {
                    let chosen = guarded(|| choose(&*self.container));
                    (self.track, self.codec, _) = chosen.map_err(|why| unreadable(&self.name, why))?;
                    continue;
                }
                Err(why) => Err(why),
            };
            match decoded {
                Ok((rate, channels)) => {
                    let format = Format::new(rate, channels)
                        .map_err(|why| why.within(format_args!("{}", self.name)))?;
                    self.decoded_seconds += (samples.len() / channels) as f64 / f64::from(rate);
                    return Ok(Some(format));
                }
                Err(why) => {
                    (last_fault, faults, self.damaged_packets) =
                        (Some(why), faults + 1, self.damaged_packets + 1)
                }
            }
        }
        Err(unreadable(&self.name, format_args!("it is damaged after {:.1} seconds", self.decoded_seconds)))
    }

    fn end(&self, fault: Option<Error>, is_abrupt: bool) -> Result<Option<Format>> {
        let (name, heard) = (&self.name, self.decoded_seconds);
        if let Some(why) = fault.filter(|_| heard == 0.0) {
            return Err(unreadable(name, why));
        } else if heard > 0.0 && self.damaged_packets > 0 {
            log::warn!(target: "pteron::audio", "{name} has {} damaged packets, which are left out", self.damaged_packets);
        } else if heard > 0.0 && is_abrupt && self.seconds.is_some_and(|stated| stated > heard + 0.5) {
            log::warn!(target: "pteron::audio", "{name} ends after {heard:.1} seconds, sooner than its header says");
        }
        Ok(None)
    }
}

impl Codec {
    /// Gives the rate and the channels.
    fn decode(&mut self, packet: &Packet, samples: &mut Vec<f32>) -> Result<(u32, usize), Error> {
        match self {
            Self::Symphonia(decoder) => {
                let decoded = decoder.decode(packet)?;
                decoded.copy_to_vec_interleaved(samples);
                Ok((decoded.spec().rate(), decoded.spec().channels().count()))
            }
            Self::Opus(decoder, channels) => {
                samples.resize(OpusDecoder::MAX_FRAME_SIZE_48K * *channels, 0.0);
                let frames = decoder.decode_float(&packet.data, samples, false);
                samples.truncate(
                    frames.map_err(|_| Error::DecodeError("an Opus packet is damaged"))? * *channels,
                );
                Ok((OPUS_RATE, *channels))
            }
        }
    }
}
