//! Tells what a program does from its signatures.

use pteron::{MethodMeta, Program, Result, bail, ensure};
use serde_json::Value;

use crate::Files;
use crate::classify::Classifier;
use crate::embed::Embedder;
use crate::generate::{Encoder, LanguageModel};
use crate::methods::{constant, has, signature, tensors};

/// What a model does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// It writes text.
    Generate,
    /// It turns speech into text.
    Transcribe,
    /// It turns texts into vectors.
    Embed,
    /// It names what a picture shows.
    Classify,
}

const ON_TENSORS: &str = "run it on tensors, with `pteron run` (in code, a `Program`)";

impl Task {
    /// The name of its command, and of its method in each language.
    pub fn name(self) -> &'static str {
        match self {
            Self::Generate => "generate",
            Self::Transcribe => "transcribe",
            Self::Embed => "embed",
            Self::Classify => "classify",
        }
    }

    /// Fails, saying what fits the model, unless this is the task that is wanted.
    pub fn expect(self, wanted: Self) -> Result<()> {
        if self == wanted { Ok(()) } else { Err(self.mismatch(wanted)) }
    }

    pub(super) fn mismatch(self, wanted: Self) -> pteron::Error {
        let does = match self {
            Self::Generate => "generates text",
            Self::Transcribe => "transcribes speech",
            Self::Embed => "embeds texts",
            Self::Classify => "classifies pictures",
        };
        let (name, wanted) = (self.name(), wanted.name());
        pteron::error!(
            InvalidInput,
            "this model {does}, and cannot {wanted}; use `pteron {name}` (in code, `{name}`)"
        )
    }

    /// The task of a program, or of one of its methods. It loads nothing.
    #[doc(hidden)]
    pub fn of(program: &Program, method: Option<&str>, files: &Files) -> Result<Self> {
        if method.is_none() && !has(program, "forward") {
            if let Some((encoder, _)) = Encoder::find(program)? {
                let hears = !encoder.is_inserted && encoder.input.dtype().is_float();
                return Ok(if hears { Self::Transcribe } else { Self::Generate });
            }
            ensure!(
                !has(program, "joint"),
                Unsupported,
                "this is a transducer, and only Whisper transcribes; {ON_TENSORS}"
            );
            if LanguageModel::is_pair(program) {
                return Ok(Self::Generate);
            }
        }
        let (meta, config) = (program.meta(main_method(program, method)?)?, files.object("config.json")?);
        let name = meta.name();
        if Classifier::classes(&meta).is_some() {
            return Ok(Self::Classify);
        }
        let vocabulary =
            constant(program, "get_vocab_size")?.map(u64::from).or(config["vocab_size"].as_u64());
        let width =
            tensors(meta.outputs()).first().and_then(|output| output.shape().last().map(|&size| size as u64));
        let is_sentences = !files.json("modules.json")?.is_null();
        // Without a cache or a mask, the two have the same signature.
        if LanguageModel::is_causal(&meta) && !(is_sentences && Embedder::fits(&meta)) {
            return Ok(Self::Generate);
        }
        match other_kind(&meta, &config, program) {
            Some(kind) if !is_sentences => {
                bail!(Unsupported, "this model {kind}, which is none of the four tasks; {ON_TENSORS}")
            }
            _ if !Embedder::fits(&meta) => {
                bail!(
                    Unsupported,
                    "`{name}` {}, which fits none of the four tasks; {ON_TENSORS}",
                    signature(&meta)
                )
            }
            _ if width == vocabulary && !is_sentences => {
                bail!(
                    Unsupported,
                    "this model fills in masked tokens, which is none of the four tasks; {ON_TENSORS}"
                )
            }
            _ => Ok(Self::Embed),
        }
    }
}

/// What a model does whose signature could be mistaken for a task's.
fn other_kind(meta: &MethodMeta, config: &Value, program: &Program) -> Option<&'static str> {
    let class = config["architectures"][0].as_str().unwrap_or_default();
    if has(program, "get_label_names") || class.ends_with("ForObjectDetection") {
        Some("detects objects")
    } else if class.ends_with("ForQuestionAnswering") {
        Some("finds answers in a text")
    } else {
        (class.ends_with("Classification") && Embedder::fits(meta)).then_some("classifies text")
    }
}

/// The method that was named, `forward`, or the only one that takes inputs.
pub(super) fn main_method<'a>(program: &'a Program, named: Option<&'a str>) -> Result<&'a str> {
    if let Some(name) = named.or(has(program, "forward").then_some("forward")) {
        return Ok(name);
    }
    let takes_inputs = |name: &&str| program.meta(name).is_ok_and(|meta| !meta.inputs().is_empty());
    match program.method_names().filter(takes_inputs).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        ref names => {
            bail!(
                NotFound,
                "the program has no `forward`, and its methods ({}) fit no task; {ON_TENSORS}",
                names.join(", ")
            )
        }
    }
}
