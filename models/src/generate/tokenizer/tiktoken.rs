//! Llama 3's `tokenizer.model`: each line has a token in base64, and its rank.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pteron::{Result, bail, ensure};
use serde_json::json;

use super::config::Config;
use super::description::{Description, Ties, added, byte_pairs};

/// How Llama 3 cuts text into words. The file holds neither this nor the special tokens.
const WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// What tells Llama 3's file from others in the same format: its size, and some of its tokens.
const RANKS: usize = 128_000;
const LANDMARKS: [(usize, &str); 3] = [(279, "Ġthe"), (1917, "Ġworld"), (9906, "Hello")];

/// The first of the 256 special tokens, which follow the file's. The rest are reserved.
const SPECIAL: [&str; 11] = [
    "begin_of_text",
    "end_of_text",
    "reserved_special_token_0",
    "reserved_special_token_1",
    "finetune_right_pad_id",
    "step_id",
    "start_header_id",
    "end_header_id",
    "eom_id",
    "eot_id",
    "python_tag",
];

pub(super) fn describe(file: &[u8], config: &Config, max_memory: u64) -> Result<Description> {
    let (alphabet, mut ranked) = (alphabet(), Vec::new());
    for (line, number) in
        String::from_utf8_lossy(file).lines().zip(1..).filter(|(line, _)| !line.trim().is_empty())
    {
        let parts = line.trim().split_once(' ');
        let parsed = parts.and_then(|(token, rank)| {
            Some((rank.parse::<usize>().ok()?, BASE64_STANDARD.decode(token).ok()?))
        });
        match parsed {
            Some((rank, bytes)) => {
                ranked.push((rank, bytes.iter().map(|&byte| alphabet[usize::from(byte)]).collect()))
            }
            None if ranked.is_empty() => break,
            None => {
                bail!(InvalidInput, "line {number} is not a token in base64 and its rank; download it again")
            }
        }
    }
    ensure!(
        !ranked.is_empty(),
        InvalidInput,
        "it is not a tokenizer.json, a SentencePiece or tiktoken model, or a whole tokenizer.bin"
    );
    ranked.sort_unstable();
    ensure!(
        ranked.iter().zip(0..).all(|((rank, _), index)| *rank == index),
        InvalidInput,
        "its ranks have gaps or repeats"
    );
    let mut tokens: Vec<String> = ranked.into_iter().map(|(_, token)| token).collect();
    ensure!(
        tokens.len() == RANKS && LANDMARKS.iter().all(|&(rank, token)| tokens[rank] == token),
        Unsupported,
        "it is a tiktoken file of {} tokens that is not Llama 3's, and such a file holds neither its word pattern nor \
         its special tokens; use the model's tokenizer.json",
        tokens.len()
    );

    let mut model = byte_pairs(&tokens, tokens.iter().map(String::as_str), Ties::Leftmost, max_memory)?;
    model["ignore_merges"] = true.into();
    let names =
        SPECIAL.into_iter().map(String::from).chain((2..).map(|n| format!("reserved_special_token_{n}")));
    tokens.extend(names.take(256).map(|name| format!("<|{name}|>")));
    // The versions of Llama 3 name some of them differently.
    for (id, token) in config.numbered_tokens().range(RANKS..tokens.len()) {
        tokens[*id] = token["content"].as_str().unwrap_or_default().into();
    }
    let bytes =
        json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false });
    let words =
        json!({ "type": "Split", "pattern": { "Regex": WORDS }, "behavior": "Isolated", "invert": false });
    let mut json = json!({
        "added_tokens": tokens[RANKS..].iter().map(|token| added(token, true)).collect::<Vec<_>>(),
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": [words, bytes] },
        "decoder": bytes,
    });
    json["model"] = model;
    let names =
        [("bos_token", RANKS), ("eos_token", RANKS + 1)].map(|(role, id)| (role.into(), tokens[id].clone()));
    let endings = &["<|end_of_text|>", "<|eom_id|>", "<|eot_id|>"];
    Ok(Description { json, names: names.into(), endings, normalizer: None })
}

/// The character that stands for each byte in a byte-level vocabulary: itself if it is visible, else one from 256 on.
fn alphabet() -> Vec<char> {
    let mut spare = '\u{100}'..;
    let stand_in = |byte: u8| match byte {
        b'!'..=b'~' | 0xA1..=0xAC | 0xAE.. => byte.into(),
        _ => spare.next().unwrap_or_default(),
    };
    (0..=u8::MAX).map(stand_in).collect()
}
