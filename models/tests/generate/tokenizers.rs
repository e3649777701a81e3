//! The kinds of tokenizer file, and the files beside them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pteron_models::generate::{Generator, Message};
use serde_json::json;

use crate::toys::*;

#[test]
fn sentencepiece_merges_by_score_or_finds_the_likeliest_split() {
    let e_acute = [3 + 0xC3, 3 + 0xA9];
    for (algorithm, expected) in [(BPE, &[1, 259, 263, 264][..]), (UNIGRAM, &[1, 259, 263, 259, 261])] {
        let tokenizer = open(&[("tokenizer.model", &sentencepiece(algorithm, &[], KEEPS_SPACES))]).unwrap();
        let tokens = tokenizer.encode("ab bé").unwrap();
        assert_eq!(tokens, [expected, &e_acute].concat());
        assert_eq!(tokenizer.decode(&tokens).unwrap(), "ab bé");
        assert_fails(tokenizer.chat_prompt(&[Message::user("hi")]), "no chat template");
    }
}

#[test]
fn a_user_defined_piece_is_part_of_the_text_around_it() {
    let encode = |rules: &[u8], text| {
        open(&[("tokenizer.model", &sentencepiece(BPE, &["<x>", "▁▁"], rules))])
            .unwrap()
            .encode(text)
            .unwrap()
    };
    assert_eq!(encode(KEEPS_SPACES, "<x>a"), [1, 259, 265, 260]);
    assert_eq!(encode(KEEPS_SPACES, "a<x>a  b"), [1, 262, 265, 260, 266, 261]);
    assert_eq!(encode(KEEPS_SPACES, "a</s>a"), [1, 262, 2, 262]);
    assert_eq!(encode(&[], "  a <x>   b "), [1, 262, 259, 265, 264]);

    // A character map whose one rule turns `x` into `b`.
    let mut trie = [0u32; 256];
    (trie[0], trie[1 ^ 0x78], trie[2]) = (1 << 10, ((1 ^ 0x78 ^ 2) << 10) | 0x100 | 0x78, 1 << 31);
    let map = [&1024u32.to_le_bytes()[..], &trie.map(u32::to_le_bytes).concat(), b"b\0"].concat();
    assert_eq!(encode(&field(2, &map), "x<x>x"), [1, 264, 265, 261]);
}

#[test]
fn the_settings_add_tokens_and_say_where_spaces_go() {
    let file = sentencepiece(BPE, &[], KEEPS_SPACES);
    let added =
        json!({ "265": { "content": "<a>", "special": true }, "266": { "content": "<b>", "rstrip": true } });
    for (mut config, expected) in [
        (json!({}), &[1, 262, 265, 262, 266, 264][..]),
        (json!({ "tokenizer_class": "LlamaTokenizer" }), &[262, 265, 260, 266, 261]),
        (json!({ "tokenizer_class": "LlamaTokenizerFast", "legacy": true }), &[262, 265, 262, 266, 264]),
        (
            json!({ "tokenizer_class": "LlamaTokenizer", "add_prefix_space": false }),
            &[260, 265, 260, 266, 261],
        ),
        (
            json!({ "legacy": false, "add_bos_token": false, "add_eos_token": true }),
            &[262, 265, 260, 266, 261, 2],
        ),
    ] {
        config["added_tokens_decoder"] = added.clone();
        let tokenizer =
            open_with_json(("tokenizer.model", &file), &[("tokenizer_config.json", config.clone())]);
        assert_eq!(tokenizer.unwrap().encode("a<a>a<b> b").unwrap(), expected, "{config}");
    }

    let older = [
        ("added_tokens.json", json!({ "<a>": 266, "<b>": 265 })),
        ("special_tokens_map.json", json!({ "additional_special_tokens": ["<a>"] })),
    ];
    let tokenizer = open_with_json(("tokenizer.model", &file), &older).unwrap();
    assert_eq!(tokenizer.encode("<a><b>").unwrap(), [1, 266, 265]);
    assert_eq!(tokenizer.decode(&[266, 265]).unwrap(), "<b>");
}

#[test]
fn a_continuation_keeps_its_leading_space() {
    let tokenizer = open(&[("tokenizer.model", &sentencepiece(BPE, &[], KEEPS_SPACES))]).unwrap();
    let mut generator =
        Generator::new(reciter(&[262, 264, 3 + 0xC3, 3 + 0xA9, 2], 265), tokenizer, 0).unwrap();
    assert_eq!(generator.complete("a", &greedy(9), ignore).unwrap().text, " bé");
}

#[test]
fn both_forms_of_tokenizer_bin_are_read() {
    for (header, start) in [(&[265, 1, 2, 6][..], "<s>"), (&[6], "\n<s>\n")] {
        let mut file: Vec<u8> = header.iter().flat_map(|&number| i32::to_le_bytes(number)).collect();
        let first = ["<unk>", start, "</s>"].map(String::from).into_iter();
        let first = first.chain((0..256).map(|byte| format!("<0x{byte:02X}>"))).map(|text| (text, 0.0));
        for (text, score) in first.chain(PIECES.map(|(text, score)| (text.replace('▁', " "), score))) {
            file.extend([&score.to_le_bytes(), &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat());
        }
        let tokenizer = open(&[("tokenizer.bin", &file)]).unwrap();
        let tokens = tokenizer.encode("ab  b!").unwrap();
        assert_eq!(tokens, [1, 259, 263, 259, 264, 3 + 33]);
        assert_eq!(tokenizer.decode(&tokens).unwrap(), "ab  b!");
        assert_fails(open(&[("tokenizer.bin", &file[..file.len() - 1])]), "a whole tokenizer.bin");
    }
}

#[test]
fn llama_3s_file_merges_by_rank_within_words() {
    let mut tokens: Vec<Vec<u8>> = (0..=255).map(|byte| vec![byte]).collect();
    tokens.extend(["bc", "ab", " a", "é", "123", "1234"].map(Vec::from));
    tokens.extend((262..128_000u32).map(|rank| (rank | 0xF8_0000).to_be_bytes()[1..].into()));
    (tokens[279], tokens[1917], tokens[9906]) = (" the".into(), " world".into(), "Hello".into());
    let lines =
        tokens.iter().zip(0..).map(|(token, rank)| format!("{} {rank}\n", BASE64_STANDARD.encode(token)));
    let tokenizer = open(&[("tokenizer.model", lines.collect::<String>().as_bytes())]).unwrap();
    let tokens = tokenizer.encode("abc aé 1234<|eot_id|>").unwrap();
    assert_eq!(tokens, [128_000, 97, 256, 258, 259, 32, 260, 52, 128_009]);
    assert_eq!(tokenizer.decode(&tokens).unwrap(), "abc aé 1234");
    assert_eq!(
        tokenizer.chat_prompt(&[Message::user("hi")]).unwrap(),
        "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nhi<|eot_id|>\
         <|start_header_id|>assistant<|end_header_id|>\n\n"
    );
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
