//! The files that Hugging Face keeps beside a tokenizer, read as Transformers reads them.

use std::collections::{BTreeMap, HashMap};

use pteron::Result;
use serde_json::{Value, json};

use super::description::{Description, added, around};
use crate::Files;

pub(super) struct Config {
    /// `tokenizer_config.json`, completed from the files that older versions wrote.
    pub settings: Value,
    /// `config.json`.
    pub model: Value,
    pub template: Option<String>,
    pub stop_tokens: Vec<u32>,
    /// `added_tokens.json`.
    old_tokens: Value,
}

impl Config {
    pub fn read(files: &Files) -> Result<Self> {
        let json = |name: &str| files.object(name);
        let (mut settings, mut old_tokens) = (json("tokenizer_config.json")?, Value::Null);
        if settings["added_tokens_decoder"].is_null() {
            old_tokens = json("added_tokens.json")?;
            for (name, token) in entries(&json("special_tokens_map.json")?) {
                settings[name] = token.clone();
            }
        }

        // A processor's template, which knows pictures, had a file of its own before Transformers 5.
        let processors = json("chat_template.json")?;
        let stated = processors.get("chat_template").unwrap_or(&settings["chat_template"]);
        let template = match (files.text("chat_template.jinja")?, stated) {
            (Some(file), _) => Some(file),
            (_, Value::Array(named)) => named
                .iter()
                .find(|one| one["name"] == "default")
                .and_then(|one| Some(one["template"].as_str()?.into())),
            (_, template) => template.as_str().or(template["default"].as_str()).map(String::from),
        };

        let (generation, model) = (json("generation_config.json")?, json("config.json")?);
        let ids = [&generation, &model, &model["text_config"]].map(|file| &file["eos_token_id"]);
        let ids = ids.into_iter().find(|ids| !ids.is_null()).unwrap_or(&Value::Null);
        let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
        let stop_tokens = ids.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect();
        Ok(Self { settings, model, template, stop_tokens, old_tokens })
    }

    /// The class that Transformers builds the tokenizer with.
    pub fn class(&self) -> Option<&str> {
        let class = self.settings["tokenizer_class"].as_str().or(self.model["tokenizer_class"].as_str())?;
        Some(class.trim_end_matches("Fast"))
    }

    /// The tokens that `added_tokens_decoder` or `added_tokens.json` list, by their ids.
    pub fn numbered_tokens(&self) -> BTreeMap<usize, Value> {
        let new = entries(&self.settings["added_tokens_decoder"]).filter_map(|(id, token)| {
            Some((id.parse().ok()?, added_token(token, token["special"] == true)?))
        });
        let old = entries(&self.old_tokens)
            .filter_map(|(text, id)| Some((id.as_u64()? as usize, added(text, false))));
        new.chain(old).collect()
    }

    /// Gives the description the tokens that these files name or add.
    pub fn apply(&self, description: &mut Description) {
        let mut specials = Vec::new();
        let named = entries(&self.settings).filter(|(name, _)| name.ends_with("_token"));
        for (name, token) in named.chain(entries(&self.settings["extra_special_tokens"])) {
            description.names.remove(name);
            if let Some(token) = added_token(token, true) {
                description.names.insert(name.clone(), content(&token).into());
                specials.push(token);
            }
        }
        specials.extend(description.names.values().map(|text| added(text, true)));
        let lists =
            ["extra_special_tokens", "additional_special_tokens"].map(|key| self.settings[key].as_array());
        specials.extend(lists.into_iter().flatten().flatten().filter_map(|token| added_token(token, true)));

        // The library numbers new tokens in the order of this list.
        let mut tokens = description.json["added_tokens"].as_array().cloned().unwrap_or_default();
        tokens.retain(Value::is_object);
        let mut places: HashMap<String, usize> =
            tokens.iter().map(|it| content(it).into()).zip(0..).collect();
        let replaces = self.old_tokens.is_null();
        let numbered = self.numbered_tokens().into_values().map(|token| (token, replaces, false));
        for (token, replaces, is_special) in numbered.chain(specials.into_iter().map(|it| (it, false, true)))
        {
            match places.get(content(&token)) {
                Some(&place) if replaces => tokens[place] = token,
                Some(&place) if is_special => tokens[place]["special"] = true.into(),
                Some(_) => {}
                None => {
                    places.insert(content(&token).into(), tokens.len());
                    tokens.push(token);
                }
            }
        }
        description.json["added_tokens"] = tokens.into();
    }

    /// What goes around a whole text, for the kinds of file that do not say. Only a named class adds no start.
    pub fn post_processor(
        &self,
        names: &BTreeMap<String, String>,
        id: impl Fn(&str) -> Option<u32>,
    ) -> Value {
        let token = |name: &str, default: bool| {
            let is_added = self.settings[format!("add_{name}")].as_bool().unwrap_or(default);
            id(names.get(name).filter(|_| is_added)?)
        };
        around(token("bos_token", self.class().is_none()), token("eos_token", false))
    }
}

/// In the order of their names, on which the numbers of new tokens depend.
fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    BTreeMap::from_iter(object.as_object().into_iter().flatten()).into_iter()
}

fn content(token: &Value) -> &str {
    token["content"].as_str().unwrap_or_default()
}

/// A token that is given as its text, or as an object with its text and how it is matched.
fn added_token(token: &Value, is_special: bool) -> Option<Value> {
    let mut whole = added(token.as_str().or(token["content"].as_str())?, is_special);
    whole["normalized"] = json!(!is_special);
    for flag in ["single_word", "lstrip", "rstrip", "normalized"] {
        if token[flag].is_boolean() {
            whole[flag] = token[flag].clone();
        }
    }
    Some(whole)
}
