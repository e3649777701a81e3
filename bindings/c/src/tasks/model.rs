//! A model, and its requests.

use std::ffi::{CString, c_char};
use std::sync::{Arc, Mutex, PoisonError};

use pteron::{Options, Result};
use pteron_models::{Canceller, Files, Model, Request, generate, transcribe};
use pteron_plugin::pointers::{c_string, reference, slice, text};
use pteron_plugin::status::pteron_status;

use super::inputs::{pteron_audio, pteron_file, pteron_picture, pteron_prompt};
use super::stream::pteron_stream;
use crate::handles::{self, create, free};
use crate::options::pteron_options;

/// A program with Hugging Face's files for it, which does one task.
pub struct pteron_model {
    inner: Arc<Mutex<Model>>,
    canceller: Canceller,
    task: CString,
}

fn load(files: Files, options: Option<&pteron_options>) -> Result<pteron_model> {
    let model = Model::from_files(files, &options.map_or_else(Options::new, pteron_options::resolve))?;
    Ok(pteron_model {
        canceller: model.canceller(),
        task: c_string(model.task().name()),
        inner: Arc::new(model.into()),
    })
}

/// Opens a folder that holds a `.pte` program and its files, or a program that lies beside them. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_model_open(
    path: *const c_char,
    options: *const pteron_options,
    out: *mut *mut pteron_model,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { create(out, || load(Files::open(handles::path(path)?)?, options.as_ref())) }
}

/// The same for files in memory, which are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_model_from_files(
    files: *const pteron_file,
    count: usize,
    options: *const pteron_options,
    out: *mut *mut pteron_model,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        create(out, || {
            let files =
                slice(files, count, "files")?.iter().map(|file| file.read()).collect::<Result<Vec<_>>>()?;
            load(Files::from_bytes(files), options.as_ref())
        })
    }
}

/// "generate", "transcribe", "embed" or "classify". It lasts as long as the model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_model_task(model: *const pteron_model) -> *const c_char {
    // SAFETY: the library's contract.
    unsafe { model.as_ref() }.map_or(c"".as_ptr(), |model| model.task.as_ptr())
}

/// # Safety
/// The library's contract.
unsafe fn start(
    model: *const pteron_model,
    out: *mut *mut pteron_stream,
    request: impl FnOnce() -> Result<Request>,
) -> pteron_status {
    // SAFETY: the caller's promise.
    unsafe {
        create(out, || {
            let model = &reference(model, "model")?.inner;
            let job = model.lock().unwrap_or_else(PoisonError::into_inner).start(request()?)?;
            Ok(pteron_stream::new(model.clone(), job))
        })
    }
}

/// # Safety
/// `settings` is null, or a C string that lives for `'a`.
unsafe fn json<'a>(settings: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    if settings.is_null() { Ok("{}") } else { unsafe { text(settings, "settings") } }
}

/// Starts a stream of PTERON_PIECE_TEXT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_model_generate(
    model: *const pteron_model,
    prompt: *const pteron_prompt,
    settings: *const c_char,
    out: *mut *mut pteron_stream,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        start(model, out, || {
            let settings = generate::Settings::from_json(json(settings)?)?;
            Ok(Request::Generate(reference(prompt, "prompt")?.read()?, Box::new(settings)))
        })
    }
}

/// Starts a stream of PTERON_PIECE_SEGMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_model_transcribe(
    model: *const pteron_model,
    audio: *const pteron_audio,
    settings: *const c_char,
    out: *mut *mut pteron_stream,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        start(model, out, || {
            Ok(Request::Transcribe(
                reference(audio, "audio")?.read()?,
                transcribe::Settings::from_json(json(settings)?)?,
            ))
        })
    }
}

/// Starts a stream with a PTERON_PIECE_VECTOR for each text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_model_embed(
    model: *const pteron_model,
    texts: *const *const c_char,
    count: usize,
    out: *mut *mut pteron_stream,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        start(model, out, || {
            let texts =
                slice(texts, count, "texts")?.iter().map(|&one| text(one, "a text").map(String::from));
            texts.collect::<Result<_>>().map(Request::Embed)
        })
    }
}

/// Starts a stream with a PTERON_PIECE_CLASS for each of the `top` likeliest classes, best first. 0 means 5.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_model_classify(
    model: *const pteron_model,
    picture: *const pteron_picture,
    top: usize,
    out: *mut *mut pteron_stream,
) -> pteron_status {
    let top = if top == 0 { Request::TOP } else { top };
    // SAFETY: the library's contract.
    unsafe { start(model, out, || Ok(Request::Classify(reference(picture, "picture")?.read()?, top))) }
}

/// Makes each stream that has started fail soon with PTERON_ERROR_CANCELLED. Any thread may call it at any time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_model_cancel(model: *const pteron_model) {
    // SAFETY: the library's contract.
    if let Some(model) = unsafe { model.as_ref() } {
        model.canceller.cancel();
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_model_free(model: *mut pteron_model) {
    // SAFETY: the library's contract.
    unsafe { free(model) }
}
