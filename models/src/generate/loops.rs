//! Finds where generated JSON has begun to repeat itself for ever, and how to end that part.
//!
//! A small model often does so in a list or a string that its schema leaves unbounded. The text would then fill the
//! context, and never meet the schema.

/// A loop is the same tokens at least this often in a row, and at least this many tokens in all.
const REPEATS: usize = 4;
const LEAST_TOKENS: usize = 48;
const LONGEST_PERIOD: usize = 96;

/// The strings, lists and objects that are open at some place in a JSON text.
#[derive(Clone, Default)]
struct Nesting {
    /// The byte that closes each.
    closers: Vec<u8>,
    is_escaped: bool,
}

impl Nesting {
    fn push(&mut self, byte: u8) {
        let top = self.closers.last().copied();
        match byte {
            _ if std::mem::take(&mut self.is_escaped) => {}
            _ if Some(byte) == top => _ = self.closers.pop(),
            _ if top == Some(b'"') => self.is_escaped = byte == b'\\',
            b'"' => self.closers.push(b'"'),
            b'[' => self.closers.push(b']'),
            b'{' => self.closers.push(b'}'),
            _ => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Loops {
    nesting: Nesting,
    /// Each token, with the least depth within it.
    recent: Vec<(u32, usize)>,
    /// The depth of the part that is in a loop.
    stuck: Option<usize>,
    /// How many of the last tokens are only digits.
    digits: usize,
}

impl Loops {
    pub fn push(&mut self, token: u32, bytes: &[u8]) {
        let depths = bytes.iter().map(|&byte| {
            self.nesting.push(byte);
            self.nesting.closers.len()
        });
        let least = depths.min().unwrap_or(usize::MAX);
        self.recent.push((token, least));
        self.digits = if bytes.iter().all(u8::is_ascii_digit) { self.digits + 1 } else { 0 };
        let tail = |period: usize| {
            let tail = &self.recent[self.recent.len().checked_sub((REPEATS * period).max(LEAST_TOKENS))?..];
            (tail[period..] == tail[..tail.len() - period]).then_some(tail)
        };
        self.stuck =
            (1..=LONGEST_PERIOD).find_map(tail).and_then(|tail| tail.iter().map(|(_, depth)| *depth).min());
    }

    /// In a loop, the texts that would end it in place of a token with these bytes, the best first.
    pub fn exits(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let Some(depth) = self.stuck else { return Vec::new() };
        let (mut nesting, mut exits) = (self.nesting.clone(), Vec::new());
        let is_number = self.digits >= LEAST_TOKENS;
        for (at, &byte) in bytes.iter().enumerate() {
            // An item of a list is never cut, unless it is the loop itself.
            let can_end =
                |closer: &&u8| byte == b',' || is_number || (**closer == b'"' && !nesting.is_escaped);
            let closer = nesting.closers.last().filter(can_end).filter(|_| nesting.closers.len() == depth);
            exits.extend(closer.map(|&closer| [&bytes[..at], &[closer]].concat()));
            nesting.push(byte);
        }
        // An endless number may be in an object that cannot close yet.
        exits.extend(is_number.then(|| b",".into()));
        exits
    }
}
