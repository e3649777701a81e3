//! `pteron transcribe`

use std::io::{self, Read};
use std::path::PathBuf;

use clap::ValueEnum;
use pteron::{Result, error};
use pteron_models::transcribe::Settings;
use pteron_models::{Audio, Job, Request, Step, Task};

use super::progress::Progress;
use crate::model::MethodArgs;
use crate::saving::{self, OutputFile};
use crate::text::{json_line, note};
use crate::{claims, files};

#[derive(clap::Args)]
pub struct Transcribe {
    #[command(flatten)]
    model: MethodArgs,
    /// A WAV, FLAC, MP3, Ogg, M4A or WebM file; - is stdin
    audio: PathBuf,
    /// The code of the language that is spoken, such as en [default: detect it]
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Write English, whatever is spoken
    #[arg(long)]
    translate: bool,
    /// Time each phrase; srt and vtt imply it
    #[arg(long)]
    timestamps: bool,
    /// What to write [default: what --output ends in, or text]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Save it in this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Read bare 16-bit mono samples at this rate from stdin, as they arrive, such as from a microphone
    #[arg(long, value_name = "RATE")]
    live: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// A line for each segment
    #[value(alias = "txt")]
    Text,
    /// One object, with the text, the language and the segments
    Json,
    /// SubRip subtitles
    Srt,
    /// WebVTT subtitles
    Vtt,
}

impl Transcribe {
    pub fn execute(&self) -> Result<()> {
        claims::read(&self.audio)?;
        let output = self.output.as_deref().map(|path| OutputFile::claim("--output", path)).transpose()?;
        let named =
            self.output.as_deref().and_then(|path| Format::from_str(&files::extension(path), true).ok());
        let format = self.format.or(self.json.then_some(Format::Json)).or(named).unwrap_or(Format::Text);
        let audio = match (self.live, self.audio == std::path::Path::new("-")) {
            (Some(rate), true) => Audio::live(rate, 1)?,
            (Some(_), false) => {
                pteron::bail!(InvalidInput, "--live reads stdin; write - in place of the file")
            }
            (None, true) => Audio::from_bytes(files::read_stream(io::stdin(), "stdin")?),
            (None, false) => Audio::open(&self.audio)?,
        };
        let mut settings = Settings::new().translate(self.translate);
        settings.language.clone_from(&self.language);
        settings.timestamps = self.timestamps || matches!(format, Format::Srt | Format::Vtt);

        let mut model = super::open(&self.model, Task::Transcribe, None)?;
        let (mut job, mut progress) =
            (model.start(Request::Transcribe(audio, settings))?, Progress::new("transcribing"));
        let (streams, mut text) = (format == Format::Text && output.is_none(), String::new());
        loop {
            match progress.next(&mut model, &mut job)? {
                Step::Segment(segment) => {
                    let times = format!("[{:.2} - {:.2}] ", segment.start, segment.end);
                    let line =
                        format!("{}{}\n", if self.timestamps { &times } else { "" }, segment.text.trim());
                    if !streams {
                        text += &line;
                    } else if !progress.aside(|| super::print_text(&line))? {
                        return Ok(());
                    }
                }
                Step::NeedsSamples => feed(&mut job)?,
                _ => break,
            }
        }
        drop(progress);
        if job.transcript().is_some_and(|transcript| transcript.segments.is_empty()) {
            note("no speech was heard");
        }
        let text = match format {
            Format::Text => text,
            Format::Json => json_line(job.format("json")?),
            Format::Srt => job.format("srt")?,
            Format::Vtt => job.format("vtt")?,
        };
        match &output {
            Some(output) => saving::save(output, |out| out.write_all(text.as_bytes())),
            None => files::print(text),
        }
    }
}

/// Passes on the next samples of stdin, a few hundredths of a second's worth.
fn feed(job: &mut Job) -> Result<()> {
    let mut bytes = Vec::new();
    io::stdin().take(2048).read_to_end(&mut bytes).map_err(|why| error!(Io, "cannot read stdin: {why}"))?;
    let samples = bytes.as_chunks().0.iter().map(|&pair| f32::from(i16::from_le_bytes(pair)) / 32_768.0);
    if bytes.is_empty() { job.end_audio() } else { job.feed(&samples.collect::<Vec<_>>()) }
}
