//! Pictures or recordings among the text of a multimodal model.

use std::sync::{Arc, OnceLock};

use pteron::{Result, TensorInfo, bail, ensure};
use serde_json::json;

use super::{Encoder, Message, Prompt, Sequence, Tokenizer};
use crate::array::Array;
use crate::audio::{Features, Reader};
use crate::classify::PictureInput;
use crate::{Audio, Files};

/// What a family's processor makes of a picture's place, by `model_type`: the text that it finds, and its replacement.
const WRAPPINGS: [(&str, &str, &str); 3] = [
    ("gemma3", "<start_of_image>", "\n\n<start_of_image><image_soft_token><end_of_image>\n\n"),
    ("idefics3", "<image>", "<fake_token_around_image><global-img><image><fake_token_around_image>"),
    ("smolvlm", "<image>", "<fake_token_around_image><global-img><image><fake_token_around_image>"),
];

pub(super) struct Media {
    files: Files,
    input: TensorInfo,
    /// Each is read when it is first needed, so that text alone needs no configuration.
    picture_input: OnceLock<Result<PictureInput>>,
    features: OnceLock<Result<Features>>,
    /// `image` or `audio`.
    kind: &'static str,
    /// The token whose embedding is replaced, if the model has one.
    placeholder: Option<u32>,
    /// What stands for one picture or recording in a text that is ready for the tokenizer.
    spelling: String,
    wrapping: Option<(&'static str, &'static str)>,
}

fn once<T>(cell: &OnceLock<Result<T>>, read: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(read).as_ref().map_err(Clone::clone)
}

impl Media {
    pub fn new(encoder: &Encoder, tokenizer: &Tokenizer, files: &Files) -> Result<Self> {
        let (config, kind) =
            (files.object("config.json")?, if encoder.method == "audio_encoder" { "audio" } else { "image" });
        let stated =
            ["id", "index"].iter().find_map(|ending| config[format!("{kind}_token_{ending}")].as_u64());
        let placeholder = encoder.token.or(stated.and_then(|id| id.try_into().ok()));
        let (placeholder, spelling) = placeholder.and_then(|id| Some((id, tokenizer.spelling(id)?))).unzip();
        let wrapping = WRAPPINGS
            .into_iter()
            .find(|known| config["model_type"] == known.0)
            .map(|known| (known.1, known.2));
        let spelling = spelling.unwrap_or_else(|| format!("<{kind}>"));
        let (files, input, (picture_input, features)) =
            (files.clone(), encoder.input.clone(), Default::default());
        Ok(Self { files, input, picture_input, features, kind, placeholder, spelling, wrapping })
    }

    /// The encoder's inputs.
    pub fn prepare(&self, prompt: &Prompt) -> Result<Vec<Array>> {
        let (pictures, recordings) = (&prompt.pictures, &prompt.recordings);
        if self.kind == "audio" {
            ensure!(
                pictures.is_empty(),
                InvalidInput,
                "this model hears audio, and cannot see a picture; leave it out"
            );
            return recordings.iter().map(|audio| self.features(audio)).collect();
        }
        ensure!(
            recordings.is_empty(),
            InvalidInput,
            "this model sees pictures, and cannot hear audio; leave it out"
        );
        let input = || once(&self.picture_input, || PictureInput::new(&self.input, &self.files));
        pictures.iter().map(|picture| input()?.prepare(picture)).collect()
    }

    fn features(&self, audio: &Audio) -> Result<Array> {
        let &[most, bands, frames] = self.input.shape() else {
            bail!(
                Unsupported,
                "`audio_encoder` takes {}, where features [pieces, bands, frames] were expected",
                self.input
            )
        };
        let features = once(&self.features, || Features::read(&self.files, Some((bands, frames))))?;
        let (mut reader, longest) = (Reader::new(audio, features.rate)?, most.saturating_mul(features.span));
        ensure!(!reader.is_live(), InvalidInput, "a prompt cannot hold live audio; give the whole recording");
        reader.fill(longest.saturating_add(1))?;
        ensure!(
            reader.samples.len() <= longest,
            Limit,
            "{audio:?} is too long: the model hears at most {} seconds; cut it",
            longest / features.rate as usize
        );
        let pieces =
            if self.input.is_dynamic() { reader.samples.len().div_ceil(features.span).max(1) } else { most };
        Array::floats(
            self.input.dtype(),
            &[pieces, bands, frames],
            &features.compute(&reader.samples, pieces),
        )
    }

    fn marker(&self) -> String {
        format!("<{}>", self.kind)
    }

    /// Whether a text says where the pictures or recordings go.
    pub fn is_placed_in(&self, text: &str) -> bool {
        let own = self.wrapping.map_or(&*self.spelling, |(found, _)| found);
        text.contains(own) || text.contains(&self.marker())
    }

    /// The messages as the template takes them, with a place for each of `count` pictures or recordings.
    pub fn place(&self, mut messages: Vec<Message>, count: usize, takes_parts: bool) -> Vec<Message> {
        messages = messages.into_iter().map(Message::in_parts).collect();
        let is_place =
            |part: &serde_json::Value| part["text"].as_str().is_none_or(|text| self.is_placed_in(text));
        if !messages.iter().flat_map(Message::parts).any(is_place)
            && let Some(last) = messages.iter_mut().rfind(|message| message.0["role"] == "user")
        {
            last.0["content"] = [&vec![json!({ "type": self.kind }); count], last.parts()].concat().into();
        }
        messages.into_iter().map(|it| if takes_parts { it } else { it.in_text(&self.marker()) }).collect()
    }

    /// The tokens of a text, with one placeholder for each of its places, and where those are.
    pub fn encode(
        &self,
        text: &str,
        count: usize,
        is_whole_text: bool,
        encode: impl Fn(&str, bool) -> Result<Vec<u32>>,
    ) -> Result<(Vec<u32>, Vec<usize>)> {
        let (marker, (own, wrapped)) =
            (self.marker(), self.wrapping.unwrap_or((&self.spelling, &self.spelling)));
        let text = if self.is_placed_in(text) { text.into() } else { marker.repeat(count) + text };
        let text = text.replace(&marker, own).replace(own, wrapped);
        if let Some(placeholder) = self.placeholder {
            let tokens = encode(&text, is_whole_text)?;
            let places = (0..tokens.len()).filter(|&at| tokens[at] == placeholder).collect();
            return Ok((tokens, places));
        }
        let (mut tokens, mut places) = (Vec::new(), Vec::new());
        for (index, part) in text.split(&marker).enumerate() {
            if index > 0 {
                places.push(tokens.len());
                tokens.push(0);
            }
            tokens.extend(encode(part, is_whole_text && index == 0)?);
        }
        Ok((tokens, places))
    }

    pub fn check_places(&self, places: usize, count: usize) -> Result<()> {
        let (marker, noun) = (self.marker(), if self.kind == "audio" { "recordings" } else { "pictures" });
        ensure!(
            places == count,
            InvalidInput,
            "the prompt has places for {places} {noun}, but {count} were given; write {marker} once for each"
        );
        Ok(())
    }
}

/// Gives each encoder's output as many tokens as it has rows, in place of the one at its place.
pub(super) fn insert(sequence: &mut Sequence, places: &[usize], outputs: Vec<Arc<Array>>, vocabulary: usize) {
    let mut grown = 0;
    for (place, rows) in places.iter().zip(outputs) {
        let at = place + grown - sequence.inserts.len();
        // A placeholder need not have an embedding of its own.
        let token = Some(sequence.tokens[at]).filter(|&token| (token as usize) < vocabulary).unwrap_or(0);
        sequence.tokens.splice(at..=at, std::iter::repeat_n(token, rows.rows()));
        grown += rows.rows();
        sequence.inserts.push((at, rows));
    }
}
