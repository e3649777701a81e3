//! Splits a table's text into rows of cells, and tells what kind each row is.

use pteron::{Result, ensure, error};

use super::numerals::readings;
use crate::memory;

/// What stands for a missing value, and so is never a header.
const MISSING: [&str; 14] = [
    "na",
    "n/a",
    "n.a.",
    "k.a.",
    "<na>",
    "nat",
    "null",
    "none",
    "nil",
    "missing",
    "undefined",
    "#n/a",
    "#error",
    "#name",
];
/// What a cell takes as text, with its line, and as a number under both decimal marks.
const BYTES_PER_CELL: u64 = 160;

pub struct Row {
    pub line: usize,
    /// A blank line has none.
    pub cells: Vec<String>,
}

/// Excel's `sep=;` line.
pub fn declared_delimiter(text: &str) -> Option<char> {
    text.trim_start_matches('"').strip_prefix("sep=")?.chars().next().filter(char::is_ascii)
}

/// Every row up to the last line that is not blank. A run of blank lines is one row.
pub fn split(text: &str, delimiter: char) -> Result<Vec<Row>> {
    let cells = match delimiter {
        ' ' => text.split_ascii_whitespace().count(),
        _ => text.split([delimiter, '\n']).count(),
    };
    memory::ensure_room(cells as u64 * BYTES_PER_CELL)?;
    let mut rows = Vec::new();
    if delimiter == ' ' {
        let cells =
            |line: &str| line.split_ascii_whitespace().map(|cell| cell.trim_matches('"').into()).collect();
        rows.extend(text.lines().zip(1..).map(|(text, line)| Row { line, cells: cells(text) }));
    } else {
        let mut format = csv::ReaderBuilder::new();
        format.delimiter(delimiter as u8).has_headers(false).flexible(true);
        for record in format.from_reader(text.as_bytes()).records() {
            let record = record.map_err(|why| error!(InvalidInput, "{why}"))?;
            // The reader's position is before any blank lines.
            let (line, byte) =
                record.position().map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
            let blanks = text.as_bytes()[byte..].iter().take_while(|&&byte| byte == b'\n').count();
            let is_spaces = record.len() == 1 && !record[0].is_empty() && record[0].trim().is_empty();
            if blanks > 0 || is_spaces {
                rows.push(Row { line, cells: Vec::new() });
            }
            if !is_spaces {
                let cells = record.iter().map(|cell| cell.trim().trim_matches('"').into());
                let row = Row { line: line + blanks, cells: cells.collect() };
                let swallows_lines = row.is_comment() && record.iter().any(|cell| cell.contains('\n'));
                ensure!(
                    !swallows_lines,
                    InvalidInput,
                    "line {} opens a quote, but does not close it",
                    row.line
                );
                rows.push(row);
            }
        }
    }
    rows.drain(..usize::from(declared_delimiter(text).is_some()).min(rows.len()));
    rows.truncate(rows.iter().rposition(|row| !row.cells.is_empty()).map_or(0, |last| last + 1));
    Ok(rows)
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> + Clone {
        self.cells.iter().map(String::as_str).filter(|cell| !cell.is_empty())
    }

    pub fn is_comment(&self) -> bool {
        self.cell(0).starts_with('#') && !is_error(self.cell(0))
    }

    pub fn holds_values(&self) -> bool {
        self.filled().next().is_some() && !self.is_comment()
    }

    pub fn is_heading(&self, may_have_index: bool) -> bool {
        let is_word = |cell: &str| {
            let is_mistyped =
                cell.starts_with(|c: char| !c.is_alphabetic()) && cell.contains(char::is_numeric);
            let is_missing = MISSING.contains(&cell.to_lowercase().as_str()) || is_error(cell);
            let is_rule = cell.len() >= 4 && cell.chars().all(|c| "-=_".contains(c));
            !is_number(cell) && !is_mistyped && !is_missing && (is_rule || cell.contains(char::is_alphabetic))
        };
        // Beside words, as in "#ID,width" or "size,%", what is no number is a heading too.
        let is_sign = |cell: &str| is_error(cell) || !cell.contains(char::is_alphanumeric);
        // pandas numbers the columns that have no names, after a gap above the index.
        let is_numbered =
            || self.cells.iter().skip(1).zip(0..).all(|(cell, number)| cell.parse() == Ok(number));
        (self.filled().any(is_word) && self.filled().all(|cell| is_word(cell) || is_sign(cell)))
            || (may_have_index && self.cell(0).is_empty() && is_numbered())
    }
}

pub fn is_number(cell: &str) -> bool {
    readings(cell) != [None, None]
}

/// A spreadsheet's error in any language, such as #DIV/0!, #NV or Err:502, or the #### of a narrow column.
fn is_error(cell: &str) -> bool {
    let word = cell.split([' ', '\t', ',', ';', '|']).next().unwrap_or_default();
    let Some(rest) = word.strip_prefix('#') else {
        return word.split_once(':').is_some_and(|(_, code)| code.len() == 3 && code.starts_with('5'));
    };
    let is_hashes =
        !rest.is_empty() && !cell.contains(char::is_alphabetic) && rest.bytes().all(|byte| byte == b'#');
    let is_capitals =
        rest.contains(char::is_alphabetic) && !rest.contains(char::is_lowercase) && !is_number(rest);
    is_hashes || is_capitals || rest.ends_with(['!', '?']) || MISSING.contains(&word.to_lowercase().as_str())
}
