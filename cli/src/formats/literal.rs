//! Nested lists of numbers, as JSON, Python and NumPy's `print` write them.

use pteron::{MAX_RANK, Result, ensure, error};

use crate::number::Number;
use crate::text::excerpt;

/// Numbers that have a shape, but no dtype yet.
#[derive(Debug, PartialEq)]
pub struct Numbers {
    pub shape: Vec<usize>,
    /// Checked, and read again once the dtype is known: that takes far less memory than a list of [`Number`]s.
    text: String,
}

impl Numbers {
    pub fn values(&self) -> impl Iterator<Item = Number> {
        self.text.split(ends_word).filter(|word| !word.is_empty()).filter_map(number)
    }
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || matches!(c, '[' | ']' | ',')
}

/// Both quotes must be there, or "1,5" would be two numbers.
fn number(word: &str) -> Option<Number> {
    Number::parse(word.strip_prefix('"').and_then(|word| word.strip_suffix('"')).unwrap_or(word))
}

pub fn parse(text: &str) -> Result<Numbers> {
    let mut rest = text.trim();
    let shape = item(&mut rest, 0)?;
    ensure!(rest.is_empty(), InvalidInput, "{} follows the end of the list", excerpt(rest));
    Ok(Numbers { shape, text: text.into() })
}

/// Reads one number or list, and the spaces after it. Returns its shape.
fn item(rest: &mut &str, depth: usize) -> Result<Vec<usize>> {
    if !skip(rest, '[') {
        let (word, after) = rest.split_at(rest.find(ends_word).unwrap_or(rest.len()));
        ensure!(number(word).is_some(), InvalidInput, "expected a number at {}", excerpt(rest));
        *rest = after.trim_start();
        return Ok(Vec::new());
    }
    ensure!(depth < MAX_RANK, InvalidInput, "lists are nested more than {MAX_RANK} deep");
    let (mut count, mut inner, mut has_commas) = (0, None, None);
    while !skip(rest, ']') {
        ensure!(!rest.is_empty(), InvalidInput, "a closing ] is missing; in a shell, put the list in quotes");
        let shape = item(rest, depth + 1)?;
        let first = inner.get_or_insert_with(|| shape.clone());
        ensure!(
            *first == shape,
            InvalidInput,
            "the list is ragged: items have shapes {first:?} and {shape:?}"
        );
        let comma = skip(rest, ',');
        // `[1,5 2,5]` may have decimal commas.
        if !rest.is_empty() && !rest.starts_with(']') && *has_commas.get_or_insert(comma) != comma {
            return Err(error!(
                InvalidInput,
                "commas and spaces both separate items before {}",
                excerpt(rest)
            ));
        }
        count += 1;
    }
    Ok([vec![count], inner.unwrap_or_default()].concat())
}

fn skip(rest: &mut &str, mark: char) -> bool {
    rest.strip_prefix(mark).map(|after| *rest = after.trim_start()).is_some()
}
