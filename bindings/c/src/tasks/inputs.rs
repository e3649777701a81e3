//! What a request is given.

use std::ffi::{c_char, c_void};

use pteron::{Result, bail};
use pteron_models::generate::{Message, Prompt};
use pteron_models::{Audio, Picture};
use pteron_plugin::pointers::{slice, text};

use crate::handles;

/// One of a model's files, in memory.
#[repr(C)]
pub struct pteron_file {
    /// Its path in the model's folder, such as "model.pte" or "1_Pooling/config.json".
    pub name: *const c_char,
    pub data: *const c_void,
    pub size: usize,
}

/// A picture: a file at `path`, a file's `size` bytes at `data`, or with `width` and `height` rows of pixels there,
/// each of 1, 3 or 4 bytes: grey, RGB or RGBA.
#[repr(C)]
pub struct pteron_picture {
    pub path: *const c_char,
    pub data: *const c_void,
    pub size: usize,
    pub width: usize,
    pub height: usize,
}

/// A recording: a file at `path`, a file's `size` bytes at `data`, or `count` interleaved `samples` from -1 to 1.
/// With only a `rate`, the samples are fed to the stream as they arrive.
#[repr(C)]
pub struct pteron_audio {
    pub path: *const c_char,
    pub data: *const c_void,
    pub size: usize,
    pub samples: *const f32,
    pub count: usize,
    pub rate: u32,
    /// 0 counts as 1.
    pub channels: u32,
}

/// A `text` to continue, or `messages` as a JSON list of {"role", "content"}, with any pictures or recordings.
#[repr(C)]
pub struct pteron_prompt {
    pub text: *const c_char,
    pub messages: *const c_char,
    pub images: *const pteron_picture,
    pub image_count: usize,
    pub audio: *const pteron_audio,
    pub audio_count: usize,
}

impl pteron_file {
    /// # Safety
    /// The library's contract holds for its pointers.
    pub(super) unsafe fn read(&self) -> Result<(&str, Vec<u8>)> {
        // SAFETY: the caller's promise.
        unsafe { Ok((text(self.name, "name")?, slice(self.data.cast(), self.size, "data")?.to_vec())) }
    }
}

impl pteron_picture {
    /// # Safety
    /// The library's contract holds for its pointers.
    pub(super) unsafe fn read(&self) -> Result<Picture> {
        // SAFETY: the caller's promise.
        unsafe {
            match (self.path.is_null(), self.width, self.height) {
                (false, ..) => Picture::open(handles::path(self.path)?),
                (_, 0, 0) => Picture::from_bytes(slice(self.data.cast(), self.size, "data")?),
                (_, width, height) => {
                    Picture::from_pixels(slice(self.data.cast(), self.size, "data")?, width, height)
                }
            }
        }
    }
}

impl pteron_audio {
    /// # Safety
    /// The library's contract holds for its pointers.
    pub(super) unsafe fn read(&self) -> Result<Audio> {
        let channels = self.channels.max(1) as usize;
        // SAFETY: the caller's promise.
        unsafe {
            match (self.path.is_null(), self.data.is_null(), self.samples.is_null() && self.count == 0) {
                (false, ..) => Audio::open(handles::path(self.path)?),
                (_, false, _) => {
                    Ok(Audio::from_bytes(slice::<u8>(self.data.cast(), self.size, "data")?.to_vec()))
                }
                (.., false) => {
                    Audio::from_samples(slice(self.samples, self.count, "samples")?, self.rate, channels)
                }
                _ if self.rate > 0 => Audio::live(self.rate, channels),
                _ => bail!(InvalidInput, "the audio is empty; set its `path`, `data`, `samples` or `rate`"),
            }
        }
    }
}

impl pteron_prompt {
    /// # Safety
    /// The library's contract holds for its pointers.
    pub(super) unsafe fn read(&self) -> Result<Prompt> {
        // SAFETY: the caller's promise.
        unsafe {
            let mut prompt = match (self.text.is_null(), self.messages.is_null()) {
                (false, true) => Prompt::from(text(self.text, "text")?),
                (true, false) => Prompt::from(Message::list_from_json(text(self.messages, "messages")?)?),
                _ => bail!(InvalidInput, "a prompt has either `text` or `messages`; set one of them"),
            };
            for picture in slice(self.images, self.image_count, "images")? {
                prompt = prompt.image(picture.read()?);
            }
            for recording in slice(self.audio, self.audio_count, "audio")? {
                prompt = prompt.audio(recording.read()?);
            }
            Ok(prompt)
        }
    }
}
