//! Templates and conversations.

use pteron_models::generate::{Generator, Message, Tokenizer};

use crate::toys::*;

fn with_template(template: &str) -> Tokenizer {
    let config =
        serde_json::json!({ "chat_template": template, "eos_token": { "content": "<|end_of_text|>" } });
    open(&[("tokenizer.model", &tiktoken(&[])), ("tokenizer_config.json", config.to_string().as_bytes())])
        .unwrap()
}

#[test]
fn a_conversation_keeps_its_cache_until_it_is_changed() {
    let tokenizer = with_template("{% for m in messages %}{{ m.role[0] }}:{{ m.content }};{% endfor %}a:");
    let mut generator = Generator::new(checksum("start"), tokenizer, 0).unwrap();
    let mut turn = |messages: &[Message], prompt: &str| {
        let reply = generator.chat(messages, &greedy(3), ignore).unwrap();
        assert_eq!(reply.text, checksum_text(prompt.bytes().map(u32::from), 3));
        reply
    };
    let mut messages = vec![Message::system("be"), Message::user("hi")];
    let first = turn(&messages, "s:be;u:hi;a:").text;
    messages.extend([Message::assistant(&first), Message::user("ho")]);
    // The reply's last token was chosen, but not yet computed.
    assert_eq!(turn(&messages, &format!("s:be;u:hi;a:{first};u:ho;a:")).prompt_tokens, 1 + ";u:ho;a:".len());
    assert_eq!(turn(&messages[1..2], "u:hi;a:").prompt_tokens, 7);
}

#[test]
fn templates_are_rendered_as_transformers_renders_them() {
    let template = "{% for m in messages %}\n  {% generation %}\n{{ m['content'].strip().upper() + eos_token }}\n  \
                    {%- endgeneration %}\n{% endfor %}\n{% if tools is none and add_generation_prompt %}>{% endif %}";
    assert_eq!(
        with_template(template).chat_prompt(&[Message::user(" <b> ")]).unwrap(),
        "<B><|end_of_text|>>"
    );
}

#[test]
fn a_template_may_be_a_file_of_its_own_or_known_from_the_tokens() {
    let (messages, model) = ([Message::user("hi")], tiktoken(&[]));
    let tokenizer =
        open(&[("tokenizer.model", &model), ("chat_template.jinja", b"[{{ messages[0].content }}]")]);
    assert_eq!(tokenizer.unwrap().chat_prompt(&messages).unwrap(), "[hi]");
    assert_eq!(
        bytes().chat_prompt(&messages).unwrap(),
        "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nhi<|eot_id|>\
         <|start_header_id|>assistant<|end_header_id|>\n\n"
    );
}

#[test]
fn a_template_that_objects_or_never_ends_is_an_error() {
    assert_fails(with_template("{{ raise_exception('no system role') }}").chat_prompt(&[]), "no system role");
    let endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    assert_fails(with_template(endless).chat_prompt(&[]), "fuel");
}
