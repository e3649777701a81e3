//! Turns tokens into pieces of text, which hold whole characters and nothing of a stop string.

use pteron::Result;

use super::Tokenizer;

pub(super) struct Text {
    stops: Vec<String>,
    /// The tokens whose text is not a whole character yet.
    waiting: Vec<u32>,
    /// Text that may be the start of a stop string.
    held: String,
    /// Whether the next token starts a text, and so loses the space that marks a word.
    is_first: bool,
    pub has_stopped: bool,
}

impl Text {
    pub fn new(stops: Vec<String>, is_first: bool) -> Self {
        Self { stops, waiting: Vec::new(), held: String::new(), is_first, has_stopped: false }
    }

    fn decode(&self, tokenizer: &Tokenizer) -> Result<String> {
        if self.is_first {
            tokenizer.decode(&self.waiting)
        } else {
            tokenizer.decode_continuation(&self.waiting)
        }
    }

    /// The text that can be shown now, which may be none.
    pub fn push(&mut self, token: u32, tokenizer: &Tokenizer) -> Result<String> {
        self.waiting.push(token);
        let piece = self.decode(tokenizer)?;
        // The first bytes of a character decode to a replacement mark, so they wait for the rest.
        if piece.is_empty() || piece.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.waiting.clear();
        self.is_first = false;
        Ok(self.release(&piece))
    }

    /// What is left when no token follows.
    pub fn finish(&mut self, tokenizer: &Tokenizer) -> Result<String> {
        let rest = self.decode(tokenizer)?;
        Ok(self.release(rest.trim_end_matches(char::REPLACEMENT_CHARACTER)) + &std::mem::take(&mut self.held))
    }

    fn release(&mut self, piece: &str) -> String {
        let mut text = std::mem::take(&mut self.held) + piece;
        if let Some(at) = self.stops.iter().filter_map(|stop| text.find(stop)).min() {
            self.has_stopped = true;
            text.truncate(at);
        } else if let Some((at, _)) =
            text.char_indices().find(|&(at, _)| self.stops.iter().any(|stop| stop.starts_with(&text[at..])))
        {
            self.held = text.split_off(at);
        }
        text
    }
}
