//! `%` and `str.format`. minijinja does the formatting, once its result is known to be affordable.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{FormatStyle, Value, format_filter};

use super::value::{pairs, repr, split_keywords};
use super::{Result, budget};

pub(super) fn percent(format: &str, args: &[Value]) -> Result {
    let fields = format.split('%').skip(1).map(|field| {
        let field =
            field.strip_prefix('(').map_or(field, |named| named.split_once(')').unwrap_or(("", named)).1);
        field.split(char::is_alphabetic).next().unwrap_or_default()
    });
    afford(fields, args)?;
    let is_plain = format.split('%').skip(1).all(|field| field.starts_with('s'));
    let printable = |value: &Value| printable(value, is_plain);
    let args: Vec<Value> = match args {
        [named] if named.kind() == ValueKind::Map && format.contains("%(") => {
            vec![pairs(named).into_iter().map(|(key, value)| (key, printable(&value))).collect()]
        }
        _ => args.iter().map(printable).collect(),
    };
    format_filter(FormatStyle::Printf, format, &args).map(Value::from)
}

pub(super) fn braces(format: &str, args: &[Value]) -> Result {
    // A brace before an alignment is what the field is filled with.
    let is_end = |field: &str, at: usize| !field[at + 1..].starts_with(['<', '>', '^', '=']);
    let end = |field: &str| field.match_indices('}').map(|(at, _)| at).find(|&at| is_end(field, at));
    afford(format.split('{').skip(1).map(|field| &field[..end(field).unwrap_or(field.len())]), args)?;
    // A field such as `{0[role]}` looks inside its argument.
    let is_path = |field: &str| field.split(['}', ':']).next().is_some_and(|name| name.contains(['[', '.']));
    let (has_paths, is_plain) = (format.split('{').skip(1).any(is_path), !format.contains(':'));
    let convert = |value: &Value| if has_paths { value.clone() } else { printable(value, is_plain) };
    let (positional, keywords) = split_keywords(args);
    let keywords = pairs(&keywords).into_iter().map(|(key, value)| (key.to_string(), convert(&value)));
    let args: Vec<Value> =
        positional.iter().map(convert).chain([Kwargs::from_iter(keywords).into()]).collect();
    format_filter(FormatStyle::StrFormat, format, &args).map(Value::from)
}

/// Any field may print any argument, and any number in it may be a width.
fn afford<'a>(fields: impl Iterator<Item = &'a str>, args: &[Value]) -> Result<()> {
    let size = budget::weigh_all(args)?;
    for field in fields {
        budget::spend(1, size)?;
        for digits in field.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()) {
            budget::spend(digits.parse().unwrap_or(usize::MAX), char::MAX.len_utf8())?;
        }
    }
    Ok(())
}

/// A value as Python's text where minijinja's would differ. A number stays one if a field may ask for digits.
fn printable(value: &Value, is_plain: bool) -> Value {
    match value.kind() {
        ValueKind::Number if is_plain => repr(value).into(),
        ValueKind::Seq | ValueKind::Map | ValueKind::None => repr(value).into(),
        _ => value.clone(),
    }
}
