//! Text for people to read.

use std::io::Write;

/// Makes text from a file safe to print: control characters are shown and not obeyed.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{FFFD}")
}

/// The start of some text, in quotes.
pub fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(32);
    format!("\"{}{}\"", text[..end].replace(['\n', '\t'], " "), if end < text.len() { "..." } else { "" })
}

/// Tells the user, on stderr, of something that was done for them.
pub fn note(message: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "note: {}", printable(&message.to_string()));
}

/// JSON on a line of its own.
pub fn json_line(json: impl std::fmt::Display) -> String {
    json_text(json) + "\n"
}

/// JSON in which the control characters that it allows in strings are escaped too.
pub fn json_text(json: impl std::fmt::Display) -> String {
    let mut text = String::new();
    for c in json.to_string().chars() {
        match c {
            '\u{7F}'..='\u{9F}' => text += &format!("\\u{:04x}", u32::from(c)),
            _ => text.push(c),
        }
    }
    text
}

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

/// "1 step", "2 steps".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lines up rows in columns. The first `numeric` columns are aligned to the right.
pub fn table<const N: usize>(numeric: usize, rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    // One very long cell should not push every other row aside.
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if column < numeric { format!("  {cell:>width$}") } else { format!("  {cell:<width$}") }
        });
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
