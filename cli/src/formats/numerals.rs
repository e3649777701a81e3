//! Numbers as spreadsheets spell them: with a decimal point or comma, and perhaps in groups of three digits.

use crate::number::Number;

/// What separates thousands, besides whichever of point and comma is not the decimal mark.
const SPACERS: [char; 6] = [' ', '\u{A0}', '\u{202F}', '\u{2009}', '\'', '\u{2019}'];

/// What a cell means with a decimal point, and what with a decimal comma.
pub fn readings(cell: &str) -> [Option<Number>; 2] {
    [read(cell, '.', ','), read(cell, ',', '.')]
}

fn read(cell: &str, decimal: char, thousands: char) -> Option<Number> {
    let (whole, fraction) = cell.split_at(cell.find(decimal).unwrap_or(cell.len()));
    let is_separator = |c: char| c == thousands || SPACERS.contains(&c);
    // "1," and ",5" are two cells, of which one is empty.
    let is_lopsided = fraction == "," || (whole.is_empty() && fraction.starts_with(','));
    if is_lopsided || fraction.contains(is_separator) {
        return None;
    }
    if whole.contains(is_separator) {
        let mut groups = whole.trim_start_matches(['-', '+', '\u{2212}']).split(is_separator);
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        let first = groups.next()?;
        let starts_well = (1..=3).contains(&first.len()) && is_digits(first) && !first.starts_with('0');
        if !starts_well || !groups.all(|group| group.len() == 3 && is_digits(group)) {
            return None;
        }
    }
    Number::parse(&(whole.replace(is_separator, "") + &fraction.replace(decimal, ".")))
}
