//! What Transformers' class for a family of models adds to a tokenizer's files, or puts in place of their steps.

use serde_json::{Value, json};

use super::config::Config;
use super::description::{Description, pieces_decoder, replace};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Llama,
    Gemma,
    Qwen2,
    Gpt2,
}

impl Family {
    pub fn of(config: &Config) -> Option<Self> {
        match config.class()? {
            // Mistral, Phi-3 and others name this class too, but Transformers keeps to their files.
            "LlamaTokenizer" if config.model["model_type"].as_str().is_none_or(|kind| kind == "llama") => {
                Some(Self::Llama)
            }
            "GemmaTokenizer" => Some(Self::Gemma),
            "Qwen2Tokenizer" => Some(Self::Qwen2),
            "GPT2Tokenizer" => Some(Self::Gpt2),
            _ => None,
        }
    }

    pub fn apply(self, config: &Config, description: &mut Description) {
        const END: &str = "<|endoftext|>";
        let (json, adds_space) = (&mut description.json, config.settings["add_prefix_space"].as_bool());
        let steps = json["pre_tokenizer"].to_string();
        let has = |step: &str| steps.contains(&format!(r#""type":"{step}""#));
        let is_pieces = json["model"]["merges"].is_array() && !has("ByteLevel");
        let names: &[_] = match self {
            Self::Llama if is_pieces => {
                let scheme = match (adds_space, config.settings["legacy"].as_bool()) {
                    (Some(false), _) => "never",
                    (_, Some(true)) => "always",
                    // A file that Transformers saved has the scheme, and its settings have lost `legacy`.
                    (_, None) if steps.contains(r#""prepend_scheme":"always""#) => "always",
                    _ => "first",
                };
                json["normalizer"] = Value::Null;
                json["pre_tokenizer"] = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false });
                json["decoder"] = pieces_decoder(scheme != "never");
                (json["model"]["byte_fallback"], json["model"]["unk_token"]) = (true.into(), Value::Null);
                &[("unk", "<unk>"), ("bos", "<s>"), ("eos", "</s>")]
            }
            Self::Gemma if is_pieces => {
                (json["normalizer"], json["pre_tokenizer"]) = (replace(" ", "▁"), Value::Null);
                json["decoder"] = pieces_decoder(false);
                &[("unk", "<unk>"), ("bos", "<bos>"), ("eos", "<eos>"), ("pad", "<pad>"), ("mask", "<mask>")]
            }
            Self::Llama | Self::Gemma => &[],
            Self::Qwen2 => &[("unk", END), ("eos", END), ("pad", END)],
            Self::Gpt2 => {
                // A file with a word pattern of its own keeps it: GPT-2's would give the model unfamiliar tokens.
                if has("ByteLevel") && !has("Split") {
                    let adds_space = adds_space.unwrap_or(false);
                    json["pre_tokenizer"] =
                        json!({ "type": "ByteLevel", "add_prefix_space": adds_space, "trim_offsets": true });
                }
                &[("unk", END), ("bos", END), ("eos", END)]
            }
        };
        description
            .names
            .extend(names.iter().map(|(role, text)| (format!("{role}_token"), text.to_string())));
    }
}
