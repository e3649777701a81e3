//! The three kinds of tokenizer file.

use pteron_models::generate::{Generator, Message};

use crate::toys::*;

/// A SentencePiece model: `<unk>`, `<s>`, `</s>`, the bytes, and from id 259 these pieces with their scores.
fn sentencepiece(algorithm: u8, pieces: &[(&str, f32)]) -> Vec<u8> {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let piece = |text: &str, score: f32, kind: u8| {
        field(1, &[&field(1, text.as_bytes())[..], &[0x15], &score.to_le_bytes(), &[0x18, kind]].concat())
    };
    let mut file = [piece("<unk>", 0.0, 2), piece("<s>", 0.0, 3), piece("</s>", 0.0, 3)].concat();
    file.extend((0..=255).flat_map(|byte| piece(&format!("<0x{byte:02X}>"), 0.0, 6)));
    file.extend(pieces.iter().flat_map(|(text, score)| piece(text, *score, 1)));
    [file, field(2, &[0x18, algorithm]), field(3, &[0x20, 0])].concat()
}

const PIECES: [(&str, f32); 6] =
    [("▁", -1.0), ("a", -9.0), ("b", -1.0), ("▁a", -3.0), ("ab", -2.5), ("▁b", -9.0)];

#[test]
fn sentencepiece_merges_by_score_or_finds_the_likeliest_split() {
    let e_acute = [3 + 0xC3, 3 + 0xA9];
    for (algorithm, expected) in [(2, &[1, 259, 263, 264][..]), (1, &[1, 259, 263, 259, 261])] {
        let tokenizer = open(&[("tokenizer.model", &sentencepiece(algorithm, &PIECES))]).unwrap();
        let tokens = tokenizer.encode("ab bé").unwrap();
        assert_eq!(tokens, [expected, &e_acute].concat());
        assert_eq!(tokenizer.decode(&tokens).unwrap(), "ab bé");
        assert_fails(tokenizer.chat_prompt(&[Message::user("hi")]), "no chat template");
    }
}

#[test]
fn a_continuation_keeps_its_leading_space() {
    let tokenizer = open(&[("tokenizer.model", &sentencepiece(2, &PIECES))]).unwrap();
    let mut generator =
        Generator::new(reciter(&[262, 264, 3 + 0xC3, 3 + 0xA9, 2], 265), tokenizer, 0).unwrap();
    assert_eq!(generator.complete("a", &greedy(9), ignore).unwrap().text, " bé");
}

#[test]
fn tiktoken_merges_by_rank_within_words() {
    let tokenizer = open(&[("tokenizer.model", &tiktoken(&["bc", "ab", " a", "é", "123", "1234"]))]).unwrap();
    let (text, start, end_of_turn) = ("abc aé 1234<|eot_id|>", 262, 271);
    let tokens = tokenizer.encode(text).unwrap();
    assert_eq!(tokens, [start, 97, 256, 258, 259, 32, 260, 52, end_of_turn]);
    assert_eq!(tokenizer.decode(&tokens).unwrap(), "abc aé 1234");
}

#[test]
fn a_hugging_face_file_neither_pads_nor_truncates() {
    let file = r#"{
        "truncation": { "max_length": 1, "stride": 0, "strategy": "LongestFirst", "direction": "Right" },
        "model": { "type": "BPE", "vocab": { "a": 0, "b": 1, "ab": 2 }, "merges": ["a b"] }
    }"#;
    let tokenizer = open(&[("tokenizer.json", format!("\u{FEFF}{file}").as_bytes())]).unwrap();
    assert_eq!(tokenizer.encode("abba").unwrap(), [2, 1, 0]);
}

#[test]
fn other_files_are_refused_with_the_cause() {
    assert_fails(open(&[]), "no tokenizer.json");
    for (bytes, cause) in [
        (&b""[..], "not a tokenizer.json"),
        (b"{\"model_max_length\": 8}", "not a whole Hugging Face tokenizer.json"),
        (b"{\"decoder\": {\"type\": ", "not a whole Hugging Face tokenizer.json"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"YQ== 0\nYg==", "line 2"),
        (b"YQ== 0\nYg== 2", "gaps"),
        (&sentencepiece(2, &PIECES)[..999], "truncated"),
    ] {
        assert_fails(open(&[("tokenizer.model", bytes)]), cause);
    }
}
