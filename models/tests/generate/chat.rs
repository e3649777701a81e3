//! Conversations.

use std::ops::ControlFlow;

use pteron_models::generate::{Generator, Message, Stop};
use serde_json::json;

use crate::toys::*;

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
fn a_later_turn_has_the_tokens_of_the_whole_text() {
    let config = json!({ "chat_template": "{% for m in messages %}{{ m.content }}{% endfor %}" });
    let file = sentencepiece(BPE, &[], KEEPS_SPACES);
    let tokenizer = open_with_json(("tokenizer.model", &file), &[("tokenizer_config.json", config)]).unwrap();
    let mut generator = Generator::new(reciter(&[264, 260, 2], 265), tokenizer, 0).unwrap();
    let mut messages = vec![Message::user("b")];
    assert_eq!(generator.chat(&messages, &greedy(9), ignore).unwrap().text, "a");
    messages.extend([Message::assistant("a"), Message::user("b")]);
    // `▁b ab`. The new turn alone would have a space put before it, and give `▁b a ▁b`.
    assert_eq!(generator.chat(&messages, &greedy(1), ignore).unwrap().prompt_tokens, 2);
}

#[test]
fn a_conversation_goes_on_after_a_turn_that_was_cancelled_or_refused() {
    let tokenizer = with_template("{% for m in messages %}{{ m.content }};{% endfor %}");
    let mut generator = Generator::new(checksum("start"), tokenizer, 0).unwrap();
    let cut = generator.chat(&[Message::user("hi")], &greedy(9), |_| ControlFlow::Break(())).unwrap();
    assert_eq!(cut.stop, Stop::Cancelled);
    let turn = |text: &str| [Message::user("hi"), Message::assistant(&cut.text), Message::user(text)];
    assert_fails(generator.chat(&turn(&"y".repeat(64)), &greedy(3), ignore), "too long");
    let reply = generator.chat(&turn("ho"), &greedy(3), ignore).unwrap();
    assert_eq!(reply.text, checksum_text(format!("hi;{};ho;", cut.text).bytes().map(u32::from), 3));
}

#[test]
fn a_template_may_be_a_file_of_its_own_or_known_from_the_tokens() {
    let (messages, file) = ([Message::user("hi")], bytes_json(&["<s>"]).to_string());
    let tokenizer = open(&[
        ("tokenizer.json", file.as_bytes()),
        ("chat_template.jinja", b"[{{ messages[0].content }}]\r\n"),
    ]);
    assert_eq!(tokenizer.unwrap().chat_prompt(&messages).unwrap(), "[hi]");
    assert_eq!(
        bytes().chat_prompt(&messages).unwrap(),
        "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"
    );
}
