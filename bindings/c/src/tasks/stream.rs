//! A request's work in progress.

use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, PoisonError};

use pteron::Result;
use pteron_models::{Job, Model, Step};
use pteron_plugin::pointers::{c_string, slice, text};
use pteron_plugin::status::pteron_status;

use crate::errors::guard;
use crate::handles::{exclusive, free, write};

/// The work on one request. It keeps its model alive.
pub struct pteron_stream {
    model: Arc<Mutex<Model>>,
    job: Job,
    /// What the last call's result points to.
    text: CString,
    vector: Vec<f32>,
}

/// One of the `PTERON_PIECE_` codes.
pub type pteron_piece_kind = i32;

/// There is no more.
pub const PTERON_PIECE_DONE: pteron_piece_kind = 0;
/// More generated `text`.
pub const PTERON_PIECE_TEXT: pteron_piece_kind = 1;
/// The `text` that was said from `start` to `end`, in seconds.
pub const PTERON_PIECE_SEGMENT: pteron_piece_kind = 2;
/// The next text's embedding: `count` numbers at `values`.
pub const PTERON_PIECE_VECTOR: pteron_piece_kind = 3;
/// The class `index`, with its label in `text` and its `probability`.
pub const PTERON_PIECE_CLASS: pteron_piece_kind = 4;
/// Live audio waits for pteron_stream_feed or pteron_stream_end_audio.
pub const PTERON_PIECE_NEEDS_SAMPLES: pteron_piece_kind = 5;
/// The next token's `count` logits at `values`, which you may change, after the `tokens` so far.
pub const PTERON_PIECE_LOGITS: pteron_piece_kind = 6;

/// What a stream gives. Its pointers last until the next call on the stream. `text` is UTF-8, and never NULL.
#[repr(C)]
pub struct pteron_piece {
    pub kind: pteron_piece_kind,
    pub text: *const c_char,
    pub start: f64,
    pub end: f64,
    pub index: usize,
    pub probability: f32,
    pub values: *mut f32,
    pub count: usize,
    pub tokens: *const u32,
    pub token_count: usize,
}

impl pteron_piece {
    fn of(kind: pteron_piece_kind) -> Self {
        let (start, end, index, probability, count, token_count) = Default::default();
        Self {
            kind,
            text: c"".as_ptr(),
            start,
            end,
            index,
            probability,
            values: null_mut(),
            count,
            tokens: null(),
            token_count,
        }
    }
}

impl pteron_stream {
    pub(super) fn new(model: Arc<Mutex<Model>>, job: Job) -> Self {
        Self { model, job, text: CString::default(), vector: Vec::new() }
    }

    fn keep(&mut self, text: &str) -> *const c_char {
        self.text = c_string(text);
        self.text.as_ptr()
    }

    fn next(&mut self) -> Result<pteron_piece> {
        let step = self.model.lock().unwrap_or_else(PoisonError::into_inner).next(&mut self.job)?;
        let of = pteron_piece::of;
        Ok(match step {
            Step::Text(piece) => pteron_piece { text: self.keep(&piece.text), ..of(PTERON_PIECE_TEXT) },
            Step::Segment(said) => pteron_piece {
                text: self.keep(&said.text),
                start: said.start,
                end: said.end,
                ..of(PTERON_PIECE_SEGMENT)
            },
            Step::Vector(vector) => {
                self.vector = vector;
                pteron_piece {
                    values: self.vector.as_mut_ptr(),
                    count: self.vector.len(),
                    ..of(PTERON_PIECE_VECTOR)
                }
            }
            Step::Class(class) => {
                let (text, index, probability) = (self.keep(&class.label), class.index, class.probability);
                pteron_piece { text, index, probability, ..of(PTERON_PIECE_CLASS) }
            }
            Step::Logits => {
                let (tokens, logits) = self.job.logits();
                let (values, count, token_count) = (logits.as_mut_ptr(), logits.len(), tokens.len());
                pteron_piece {
                    values,
                    count,
                    tokens: tokens.as_ptr(),
                    token_count,
                    ..of(PTERON_PIECE_LOGITS)
                }
            }
            Step::NeedsSamples => of(PTERON_PIECE_NEEDS_SAMPLES),
            Step::Pending | Step::Done => of(PTERON_PIECE_DONE),
        })
    }
}

/// # Safety
/// The library's contract.
unsafe fn edit(
    stream: *mut pteron_stream,
    edit: impl FnOnce(&mut pteron_stream) -> Result<()>,
) -> pteron_status {
    // SAFETY: the caller's promise.
    guard(|| edit(unsafe { exclusive(stream, "stream") }?))
}

/// Works until there is a piece. After a failure it is PTERON_PIECE_DONE, and the stream cannot go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_stream_next(
    stream: *mut pteron_stream,
    out: *mut pteron_piece,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe {
        write(out, pteron_piece::of(PTERON_PIECE_DONE))?;
        write(out, exclusive(stream, "stream")?.next()?)
    })
}

/// Makes a generation give PTERON_PIECE_LOGITS before it chooses each token.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_stream_pause_at_logits(stream: *mut pteron_stream) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe { exclusive(stream, "stream") }.map(|stream| stream.job.pause_at_logits()))
}

/// Adds interleaved samples to live audio.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_stream_feed(
    stream: *mut pteron_stream,
    samples: *const f32,
    count: usize,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { edit(stream, |stream| stream.job.feed(slice(samples, count, "samples")?)) }
}

/// Says that no more samples will come.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_stream_end_audio(stream: *mut pteron_stream) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { edit(stream, |stream| stream.job.end_audio()) }
}

/// The share of the work that is done, from 0 to 1, or -1 if the whole is unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_stream_progress(stream: *const pteron_stream) -> f32 {
    // SAFETY: the library's contract.
    unsafe { stream.as_ref() }.and_then(|stream| stream.job.progress()).unwrap_or(-1.0)
}

/// The reply or the transcript so far, as "text" or "json", or the transcript as "srt" or "vtt". `*out` lasts until the
/// next call on the stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_stream_format(
    stream: *mut pteron_stream,
    format: *const c_char,
    out: *mut *const c_char,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        edit(stream, |stream| {
            let made = stream.job.format(text(format, "format")?)?;
            write(out, stream.keep(&made))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_stream_free(stream: *mut pteron_stream) {
    // SAFETY: the library's contract.
    unsafe { free(stream) }
}
