//! Conversations.

use pteron::{Result, ensure, error};
use serde_json::{Value, json};

/// For tokenizers that come without a template: the special token that ends a turn, and the format.
pub(super) const KNOWN_FORMATS: [(&str, &str); 2] = [
    (
        "<|eot_id|>",
        "<|begin_of_text|>{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n\
         {{ m.content }}<|eot_id|>{% endfor %}<|start_header_id|>assistant<|end_header_id|>{{ '\n\n' }}",
    ),
    (
        "<|im_end|>",
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}\
         <|im_start|>assistant{{ '\n' }}",
    ),
];

/// One turn of a conversation: what the chat template sees as an item of `messages`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(pub(super) Value);

impl Message {
    /// A turn of any role that the model's template knows.
    pub fn new(role: &str, content: impl Into<String>) -> Self {
        Self(json!({ "role": role, "content": content.into() }))
    }

    /// Instructions that come before the conversation.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    /// What the person says.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    /// What the model said.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }

    /// What a tool answered.
    pub fn tool(content: impl Into<String>) -> Self {
        Self::new("tool", content)
    }

    /// This turn with another field, such as `tool_calls`, `tool_call_id` or `name`.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0[field] = value.into();
        self
    }

    /// Reads a JSON list of turns as Transformers takes them: each has a `role`, and a `content` of text or of parts.
    pub fn list_from_json(text: &str) -> Result<Vec<Self>> {
        const SHAPE: &str = r#"write them as [{"role": "user", "content": "..."}]"#;
        let turns: Vec<Value> = serde_json::from_str(text)
            .map_err(|why| error!(InvalidInput, "the messages are not a JSON list ({why}); {SHAPE}"))?;
        for (index, turn) in turns.iter().enumerate() {
            let has_content =
                turn["content"].is_string() || turn["content"].is_array() || turn["tool_calls"].is_array();
            ensure!(
                turn["role"].is_string() && has_content,
                InvalidInput,
                "message {index} lacks a role or a content; {SHAPE}"
            );
        }
        Ok(turns.into_iter().map(Self).collect())
    }

    /// Its content's typed parts, if it is not plain text.
    pub(super) fn parts(&self) -> &[Value] {
        self.0["content"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The same turn, with its text as a typed part.
    pub(super) fn in_parts(mut self) -> Self {
        if self.0["content"].is_string() {
            self.0["content"] = json!([{ "type": "text", "text": self.0["content"].take() }]);
        }
        self
    }

    /// The same turn in plain text, with `marker` for each part that is not text.
    pub(super) fn in_text(mut self, marker: &str) -> Self {
        if self.0["content"].is_array() {
            self.0["content"] = self
                .parts()
                .iter()
                .map(|part| part["text"].as_str().unwrap_or(marker))
                .collect::<String>()
                .into();
        }
        self
    }
}
