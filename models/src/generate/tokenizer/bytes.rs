//! The bytes that each token adds to a text, which a constraint needs.

use llguidance::toktrie::TokTrie;
use pteron::Result;

use super::Tokenizer;

/// Byte-level vocabularies spell a visible Latin-1 byte as itself, and the others as U+0100 and on, in their order.
fn byte_level(spelling: &str, hidden: &[u8]) -> Option<Vec<u8>> {
    let byte = |c: char| u8::try_from(c).ok().or_else(|| hidden.get(c as usize - 0x100).copied());
    spelling.chars().map(byte).collect()
}

/// The byte in a token such as `<0x0A>`.
fn lone_byte(spelling: &str) -> Option<Vec<u8>> {
    let digits = spelling.strip_prefix("<0x")?.strip_suffix('>')?;
    Some(vec![u8::from_str_radix(digits, 16).ok()?])
}

impl Tokenizer {
    /// Those of the first `count` tokens. A special token's are its spelling after a marker, which no text matches.
    pub(in crate::generate) fn token_bytes(&self, count: usize) -> Result<Vec<Vec<u8>>> {
        let steps = serde_json::to_string(&self.inner.get_decoder()).unwrap_or_default();
        let (is_byte_level, has_lone_bytes) =
            (steps.contains("\"ByteLevel\""), steps.contains("\"ByteFallback\""));
        let hidden: Vec<u8> = (0..=b' ').chain(0x7F..=0xA0).chain([0xAD]).collect();
        let added = self.inner.get_added_tokens_decoder();
        let bytes = |token: u32| {
            let spelling = self.spelling(token).unwrap_or_default();
            let known = match added.get(&token) {
                Some(added) if added.special => {
                    Some([&[TokTrie::SPECIAL_TOKEN_MARKER], spelling.as_bytes()].concat())
                }
                None if is_byte_level => byte_level(&spelling, &hidden),
                _ => lone_byte(&spelling).filter(|_| has_lone_bytes),
            };
            known.map_or_else(|| self.decode_continuation(&[token]).map(String::into_bytes), Ok)
        };
        (0..count as u32).map(bytes).collect()
    }
}
