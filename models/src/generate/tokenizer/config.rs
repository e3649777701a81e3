//! The files that Hugging Face keeps beside a tokenizer.

use std::path::Path;

use pteron::{Result, error};
use serde_json::Value;

pub(super) struct Config {
    pub template: Option<String>,
    /// Empty if it is not known, like `eos_token`.
    pub bos_token: String,
    pub eos_token: String,
    pub stop_tokens: Vec<u32>,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let optional = |path: &Path| path.exists().then(|| super::read(path)).transpose();
        let json = |name: &str| {
            let path = folder.join(name);
            let parsed = optional(&path)?.map_or(Ok(Value::Null), |file| serde_json::from_slice(&file));
            parsed.map_err(|why| error!(InvalidInput, "{} is not valid JSON: {why}", path.display()))
        };
        let (tokenizer, generation) = (json("tokenizer_config.json")?, json("generation_config.json")?);

        let template = match (optional(&folder.join("chat_template.jinja"))?, &tokenizer["chat_template"]) {
            (Some(file), _) => Some(String::from_utf8_lossy(&file).replace("\r\n", "\n")),
            (_, Value::Array(named)) => named
                .iter()
                .find(|one| one["name"] == "default")
                .and_then(|one| Some(one["template"].as_str()?.into())),
            (_, template) => template.as_str().map(String::from),
        };
        let token =
            |key: &str| tokenizer[key].as_str().or(tokenizer[key]["content"].as_str()).unwrap_or("").into();
        let ids = &generation["eos_token_id"];
        let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
        let stop_tokens = ids.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect();
        Ok(Self { template, bos_token: token("bos_token"), eos_token: token("eos_token"), stop_tokens })
    }
}
