//! Speech to text, with Whisper.

mod silence;
mod tokens;
mod transcript;
mod transcription;
mod window;

use pteron::{Options, Program, Result, TensorInfo, bail};

use self::tokens::Tokens;
pub use self::transcript::{Segment, Transcript};
pub(crate) use self::transcription::Transcription;
use crate::Files;
use crate::array::Array;
use crate::audio::Features;
use crate::generate::{Encoder, LanguageModel, Tokenizer};

/// How speech is transcribed.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The language that is spoken, such as `en`. By default it is detected from the first speech.
    pub language: Option<String>,
    /// Whether to write English, whatever is spoken.
    pub translate: bool,
    /// Whether to have the model time each phrase. Otherwise what it hears at once may be one segment.
    pub timestamps: bool,
}

impl Settings {
    /// The defaults, for the methods below to change.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a JSON object of the fields that differ from the defaults.
    pub fn from_json(text: &str) -> Result<Self> {
        crate::model::settings_from_json(text)
    }

    /// These settings, with another `language`.
    pub fn language(self, language: &str) -> Self {
        Self { language: Some(language.into()), ..self }
    }

    /// These settings, with another `translate`.
    pub fn translate(self, translate: bool) -> Self {
        Self { translate, ..self }
    }

    /// These settings, with another `timestamps`.
    pub fn timestamps(self, timestamps: bool) -> Self {
        Self { timestamps, ..self }
    }
}

/// What a speech model's files say. It is read before the program is loaded, which takes far longer.
pub(crate) struct Hearing {
    input: TensorInfo,
    features: Features,
    tokens: Tokens,
}

impl Hearing {
    pub fn read(encoder: &Encoder, files: &Files) -> Result<Self> {
        let input = encoder.input.clone();
        let shape = match *input.shape() {
            [1, bands, frames] => Some((bands, frames)),
            [_] => None,
            _ => bail!(
                Unsupported,
                "`{}` takes {input}, where features [1, bands, frames] were expected",
                encoder.method
            ),
        };
        Ok(Self {
            features: Features::read(files, shape)?,
            tokens: Tokens::read(files, encoder.token)?,
            input,
        })
    }

    pub fn load(&self, program: &Program, options: &Options) -> Result<LanguageModel> {
        let mut model = LanguageModel::load(program, "forward", options)?;
        // An exporter may state a longer cache than the model has positions.
        model.context = model.context.min(self.tokens.positions);
        self.tokens.check_fit(model.vocabulary_len())?;
        Ok(model)
    }

    /// The encoder's input: features, or samples if the program computes those itself.
    fn prepare(&self, samples: &[f32]) -> Result<Array> {
        match *self.input.shape() {
            [len] => {
                let mut padded = samples.to_vec();
                padded.resize(len, 0.0);
                Array::floats(self.input.dtype(), &[len], &padded)
            }
            _ => Array::floats(self.input.dtype(), self.input.shape(), &self.features.compute(samples, 1)),
        }
    }

    /// The samples in so many seconds.
    fn samples(&self, seconds: f32) -> usize {
        (self.features.rate as f32 * seconds) as usize
    }
}

pub(crate) struct Transcriber {
    pub model: LanguageModel,
    pub tokenizer: Tokenizer,
    pub hearing: Hearing,
}
