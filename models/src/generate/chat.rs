//! Conversations, and the Jinja templates that turn them into prompts.

use minijinja::{Environment, ErrorKind, Value, context};
use pteron::{Result, error};

/// For tokenizers that come without a template: a special token that shows the format, and the format.
pub(super) const KNOWN_FORMATS: [(&str, &str); 2] = [
    (
        "<|start_header_id|>",
        "<|begin_of_text|>{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n\
         {{ m.content }}<|eot_id|>{% endfor %}<|start_header_id|>assistant<|end_header_id|>{{ '\n\n' }}",
    ),
    (
        "<|im_start|>",
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}\
         <|im_start|>assistant{{ '\n' }}",
    ),
];

/// The steps that a template may take: it comes with a download, and could loop for ever.
const FUEL: u64 = 2_000_000;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: &'static str,
    content: String,
}

impl Message {
    /// Instructions that come before the conversation.
    pub fn system(content: impl Into<String>) -> Self {
        Self { role: "system", content: content.into() }
    }

    /// What the person says.
    pub fn user(content: impl Into<String>) -> Self {
        Self { role: "user", content: content.into() }
    }

    /// What the model said.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self { role: "assistant", content: content.into() }
    }
}

/// The prompt for the assistant's next turn, with the settings that Transformers renders it with.
pub(super) fn render(
    template: &str,
    messages: &[Message],
    bos_token: &str,
    eos_token: &str,
) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| {
        Err::<Value, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    // These tags only mark the assistant's text for training.
    let mut template = template.to_owned();
    for (tag, same) in [(" generation ", " if true "), (" endgeneration ", " endif ")] {
        for (open, close) in [("{%", "%}"), ("{%-", "%}"), ("{%", "-%}"), ("{%-", "-%}")] {
            template = template.replace(&[open, tag, close].concat(), &[open, same, close].concat());
        }
    }
    let messages: Vec<Value> =
        messages.iter().map(|m| context! { role => m.role, content => m.content }).collect();
    let variables = context! { messages, bos_token, eos_token, add_generation_prompt => true, tools => () };
    environment
        .render_str(&template, variables)
        .map_err(|why| error!(InvalidInput, "the chat template failed: {why}"))
}
