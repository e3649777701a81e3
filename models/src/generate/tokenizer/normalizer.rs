//! SentencePiece's normalisation. The library's steps cannot express it, since a user-defined piece is left as it is
//! and yet, unlike a special token, does not start a new text.

use std::collections::HashSet;

use pteron::{Result, ensure};
use tokenizers::normalizers::NormalizerWrapper;
use tokenizers::{OffsetReferential, OffsetType};

use super::check::{longest_replacement, split_map};

const SPACE: char = '▁';

#[derive(Default)]
pub(super) struct Normalizer {
    /// A double array, as the Darts library lays it out.
    trie: Vec<u32>,
    replacements: String,
    /// How many times longer a text can become.
    pub growth: u64,
    pub user_defined: HashSet<u32>,
    pub adds_space: bool,
    /// Whether text after a special token gets that space too.
    pub is_legacy: bool,
    pub space_follows: bool,
    pub squeezes_spaces: bool,
}

impl Normalizer {
    pub fn new(map: &[u8]) -> Result<Self> {
        if map.is_empty() {
            return Ok(Self { growth: 1, ..Self::default() });
        }
        let ((trie, replacements), growth) = (split_map(map)?, longest_replacement(map)?.max(1));
        ensure!(growth <= 64, InvalidInput, "its character map is damaged");
        let trie = trie.as_chunks().0.iter().map(|&unit| u32::from_le_bytes(unit)).collect();
        Ok(Self { trie, replacements: replacements.into(), growth, ..Self::default() })
    }

    pub fn apply(&self, tokenizer: &tokenizers::Tokenizer, text: &str) -> String {
        let parts = tokenizer.get_added_vocabulary().extract_and_normalize(None::<&NormalizerWrapper>, text);
        let (mut result, mut plain) = (String::new(), String::new());
        for (part, _, tokens) in parts.get_splits(OffsetReferential::Original, OffsetType::None) {
            match tokens.iter().flatten().next() {
                Some(token) if self.user_defined.contains(&token.id) => plain += part,
                Some(_) => {
                    self.mark_spaces(&std::mem::take(&mut plain), &mut result);
                    result += part;
                }
                None => self.map(part, &mut plain),
            }
        }
        self.mark_spaces(&plain, &mut result);
        result
    }

    fn mark_spaces(&self, text: &str, result: &mut String) {
        let words = text.split(' ').filter(|word| !self.squeezes_spaces || !word.is_empty());
        let text = words.collect::<Vec<_>>().join("▁");
        let is_due = self.is_legacy || (result.is_empty() && !text.starts_with(SPACE));
        let space = if self.adds_space && is_due && !text.is_empty() { "▁" } else { "" };
        result.extend(if self.space_follows { [&text, space] } else { [space, &text] });
    }

    fn map(&self, mut text: &str, result: &mut String) {
        while let Some(first) = text.chars().next() {
            let (len, to) = self.longest_rule(text).unwrap_or((first.len_utf8(), &text[..first.len_utf8()]));
            *result += to;
            text = &text[len..];
        }
    }

    /// The length of the longest start of the text that has a replacement, and that replacement.
    fn longest_rule(&self, text: &str) -> Option<(usize, &str)> {
        let offset = |unit: u32| ((unit >> 10) << ((unit >> 6) & 8)) as usize;
        let (mut node, mut found) = (offset(*self.trie.first()?), None);
        // A damaged trie may have a cycle.
        for (byte, len) in text.bytes().zip(1..=64) {
            node ^= usize::from(byte);
            let Some(&unit) = self.trie.get(node).filter(|&unit| unit & 0x8000_00FF == u32::from(byte))
            else {
                break;
            };
            node ^= offset(unit);
            if unit & 0x100 != 0 && text.is_char_boundary(len) {
                found = Some((len, self.trie.get(node)? & 0x7FFF_FFFF));
            }
        }
        let (len, start) = found?;
        Some((len, self.replacements.get(start as usize..)?.split('\0').next()?))
    }
}
