//! Text for people to read.

/// Makes text from a file safe to print: control characters are shown and not obeyed.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{FFFD}")
}

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}
