//! Continuing a text.

use std::ops::ControlFlow;

use pteron::{Options, Program};
use pteron_models::generate::{Generator, LanguageModel, Settings, Stop};

use serde_json::json;

use crate::toys::*;

fn expected(prompt: &str, count: usize) -> String {
    checksum_text([START].into_iter().chain(prompt.bytes().map(u32::from)), count)
}

#[test]
fn every_calling_convention_gives_the_same_text() {
    for convention in ["start", "listed", "single", "uncached"] {
        let mut generator = generator(checksum(convention));
        // The chunks hold 7 tokens: these prompts end short of one, at one, and one token into the next.
        for prompt in ["a long prompt that takes several chunks", "", "short", "sixsix", "seven.."] {
            let reply = generator.complete(prompt, &greedy(12), ignore).unwrap();
            assert_eq!(reply.text, expected(prompt, 12), "{convention}: {prompt}");
            assert_eq!(reply.stop, if reply.text.len() == 12 { Stop::MaxTokens } else { Stop::Finished });
        }
    }
}

#[test]
fn pieces_hold_whole_characters() {
    let tokens: Vec<u32> = ">é€😀!".bytes().map(u32::from).chain([END]).collect();
    let (mut generator, mut pieces) = (generator(reciter(&tokens, 260)), Vec::new());
    let reply = generator.complete(">", &greedy(20), |piece| {
        pieces.push(piece.to_owned());
        ControlFlow::Continue(())
    });
    assert_eq!(pieces, ["é", "€", "😀", "!"]);
    assert_eq!(reply.unwrap().stop, Stop::Finished);
    assert_eq!(generator.complete(">", &greedy(4), ignore).unwrap().text, "é");
}

#[test]
fn the_callback_can_stop_the_text() {
    let reply = generator(checksum("start")).complete("go", &greedy(9), |_| ControlFlow::Break(())).unwrap();
    assert_eq!((reply.text, reply.stop), (expected("go", 1), Stop::Cancelled));
}

#[test]
fn the_context_is_used_to_its_end_and_no_further() {
    for convention in ["start", "uncached"] {
        let (mut generator, prompt) = (generator(checksum(convention)), "y".repeat(61));
        assert_fails(
            generator.complete(&"y".repeat(64), &greedy(9), ignore),
            "65 tokens, and the model's context holds 64",
        );
        let reply = generator.complete(&prompt, &greedy(9), ignore).unwrap();
        assert_eq!((reply.text, reply.stop), (expected(&prompt, 3), Stop::ContextFull));
    }
}

#[test]
fn a_long_prompt_is_refused_before_it_is_all_read() {
    let mut generator = generator(checksum("start"));
    assert_fails(generator.complete(&"y".repeat(67_000), &greedy(1), ignore), "far more than 64 tokens");
    assert_fails(generator.complete(&"y".repeat(70_000), &greedy(1), ignore), "over 69632 bytes");
}

#[test]
fn only_the_stated_tokens_end_a_text_if_there_are_any() {
    let ids = |ids| json!({ "eos_token_id": ids });
    for (files, expected) in [
        (vec![], "a"),
        (vec![("tokenizer_config.json", json!({ "eos_token": "</s>" }))], "abc"),
        (vec![("special_tokens_map.json", json!({ "eos_token": { "content": "<|im_end|>" } }))], "ab"),
        (vec![("config.json", ids(json!([259, 260])))], "ab"),
        (vec![("config.json", json!({ "text_config": ids(json!(257)) }))], "abc"),
        (vec![("config.json", ids(json!(258))), ("generation_config.json", ids(json!(260)))], "abcd"),
    ] {
        let model = reciter(&[62, 97, 258, 98, 259, 99, 257, 100, 260], 261);
        let mut generator = Generator::new(model, bytes_with(&files).unwrap(), 0).unwrap();
        assert_eq!(generator.complete(">", &greedy(9), ignore).unwrap().text, expected, "{files:?}");
    }
}

#[test]
fn the_seed_decides_the_sampled_text() {
    let mut settings = Settings::default();
    (settings.temperature, settings.max_tokens) = (2.0, Some(20));
    let text = |seed| {
        Generator::new(checksum("start"), bytes(), seed)
            .unwrap()
            .complete("x", &settings, ignore)
            .unwrap()
            .text
    };
    assert_eq!(text(1), text(1));
    assert_ne!(text(1), text(2));
}

#[test]
fn a_tokenizer_or_model_of_the_wrong_kind_is_refused() {
    for vocabulary in [100, 1000] {
        assert_fails(
            Generator::new(reciter(&[], vocabulary), bytes(), 0),
            "the tokenizer does not fit the model",
        );
    }
    assert_fails(
        generator(checksum("start")).complete("<far>", &greedy(1), ignore),
        "token 260, of only 260",
    );
    let digits = Program::open(concat!(env!("CARGO_MANIFEST_DIR"), "/digits/digits.pte")).unwrap();
    assert_fails(LanguageModel::load(&digits, "forward", &Options::new()), "is not a language model");
}
