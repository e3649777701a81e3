//! How text is generated.

use pteron::{Result, ensure};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// How text is generated. Start from [`Settings::new`], or change the fields of the default.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The most tokens to generate. By default only the model, or the end of its context, stops the text.
    pub max_tokens: Option<usize>,
    /// 0 always takes the likeliest token, and 1 keeps the model's own odds. 0.6 by default.
    pub temperature: f32,
    /// Choose only among this many of the likeliest tokens. 0, the default, means all.
    pub top_k: usize,
    /// Of those, choose only among the likeliest that together have this share of the odds. 0.9 by default.
    pub top_p: f32,
    /// Of those, leave out the tokens with less than this share of the likeliest one's odds. 0 by default.
    pub min_p: f32,
    /// Above 1, the default, it makes the tokens that the sequence already has less likely, as in Transformers.
    pub repetition_penalty: f32,
    /// The same seed gives the same text. By default it is the model's seed, plus one for each earlier request without one.
    pub seed: Option<u64>,
    /// The text ends before the first of these.
    #[serde(deserialize_with = "one_or_several")]
    pub stop: Vec<String>,
    /// A JSON Schema that the text must meet.
    #[serde(deserialize_with = "json_text")]
    pub json_schema: Option<String>,
    /// A regular expression that the whole text must match.
    pub regex: Option<String>,
    /// A grammar, in llguidance's form of Lark, that the text must follow.
    pub grammar: Option<String>,
    /// Whether a text to continue gets the tokens that the tokenizer puts around one, such as a start. True by default.
    pub add_special_tokens: bool,
    /// Whether a plain prompt is a user's turn for the chat template, and not a text to continue.
    pub chat: bool,
    /// Instructions that come before the conversation. It implies `chat`.
    pub system: Option<String>,
    /// The descriptions of tools, for the chat template. They imply `chat`.
    pub tools: Vec<Value>,
    /// More variables for the chat template, such as `enable_thinking`. They imply `chat`.
    pub variables: Map<String, Value>,
}

fn one_or_several<'a, D: Deserializer<'a>>(given: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(given)? {
        Value::String(one) => Ok(vec![one]),
        several => Vec::deserialize(several).map_err(serde::de::Error::custom),
    }
}

/// No schema is a string, so a string is a schema's text.
fn json_text<'a, D: Deserializer<'a>>(given: D) -> Result<Option<String>, D::Error> {
    Value::deserialize(given)
        .map(|value| Some(value.as_str().map_or_else(|| value.to_string(), String::from)))
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_tokens: None,
            temperature: 0.6,
            top_k: 0,
            top_p: 0.9,
            min_p: 0.0,
            repetition_penalty: 1.0,
            seed: None,
            stop: Vec::new(),
            json_schema: None,
            regex: None,
            grammar: None,
            add_special_tokens: true,
            chat: false,
            system: None,
            tools: Vec::new(),
            variables: Map::new(),
        }
    }
}

macro_rules! setters {
    ($($field:ident: $type:ty => $value:expr),+ $(,)?) => {$(
        #[doc = concat!("These settings, with another `", stringify!($field), "`.")]
        pub fn $field(self, $field: $type) -> Self {
            Self { $field: $value, ..self }
        }
    )+};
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

    setters!(
        max_tokens: usize => Some(max_tokens),
        temperature: f32 => temperature,
        top_k: usize => top_k,
        top_p: f32 => top_p,
        min_p: f32 => min_p,
        repetition_penalty: f32 => repetition_penalty,
        seed: u64 => Some(seed),
        json_schema: impl ToString => Some(json_schema.to_string()),
        regex: &str => Some(regex.into()),
        grammar: &str => Some(grammar.into()),
        add_special_tokens: bool => add_special_tokens,
        chat: bool => chat,
        system: &str => Some(system.into()),
    );

    /// Adds a text before which to stop.
    pub fn stop(mut self, text: &str) -> Self {
        self.stop.push(text.into());
        self
    }

    /// Adds a tool's description.
    pub fn tool(mut self, description: Value) -> Self {
        self.tools.push(description);
        self
    }

    /// Sets a variable of the chat template.
    pub fn variable(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub(super) fn implies_chat(&self) -> bool {
        self.chat || self.system.is_some() || !self.tools.is_empty() || !self.variables.is_empty()
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { temperature, top_p, min_p, repetition_penalty: penalty, .. } = self;
        ensure!(
            (0.0..=f32::MAX).contains(temperature),
            InvalidInput,
            "the temperature is {temperature}, not 0 or more"
        );
        ensure!((0.0..=1.0).contains(top_p), InvalidInput, "top-p is {top_p}, not from 0 to 1");
        ensure!((0.0..=1.0).contains(min_p), InvalidInput, "min-p is {min_p}, not from 0 to 1");
        ensure!(
            (0.01..=100.0).contains(penalty),
            InvalidInput,
            "the repetition penalty is {penalty}, not from 0.01 to 100"
        );
        ensure!(
            self.stop.len() <= 256 && self.stop.iter().all(|text| (1..=1024).contains(&text.len())),
            InvalidInput,
            "give at most 256 stop strings, each of 1 to 1,024 bytes"
        );
        Ok(())
    }
}
