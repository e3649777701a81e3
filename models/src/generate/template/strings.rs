//! The methods of Python's strings. Positions count characters.

use std::collections::HashSet;

use minijinja::Value;

use super::budget::{self, collect};
use super::value::{bind, elements, integer_or, is_given, string, tuple};
use super::{Result, format, invalid, operators};

pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1C'..='\x1F').contains(&c)
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

pub(super) fn method(text: &str, name: &str, args: &[Value]) -> Result {
    let all = |test: fn(char) -> bool| Value::from(!text.is_empty() && text.chars().all(test));
    let has = |test: fn(char) -> bool| text.chars().any(test);
    let only = || bind(args, [""]).map(|[only]| only);
    Ok(match name {
        "upper" => text.to_uppercase().into(),
        "lower" | "casefold" => text.to_lowercase().into(),
        "capitalize" => capitalize(text, |_| false).into(),
        "title" => capitalize(text, |c| !is_cased(c)).into(),
        "swapcase" => {
            let swap = |c: char| {
                if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() }
            };
            text.chars().map(swap).collect::<String>().into()
        }
        "islower" => (has(char::is_lowercase) && !has(char::is_uppercase)).into(),
        "isupper" => (has(char::is_uppercase) && !has(char::is_lowercase)).into(),
        "istitle" => (has(is_cased) && capitalize(text, |c| !is_cased(c)) == text).into(),
        "isspace" => all(is_space),
        "isalpha" => all(char::is_alphabetic),
        "isalnum" => all(char::is_alphanumeric),
        "isdigit" | "isdecimal" | "isnumeric" => all(char::is_numeric),
        "isascii" => text.is_ascii().into(),
        "strip" | "lstrip" | "rstrip" => {
            let chars = only()?;
            let chars: Option<HashSet<char>> = chars.as_str().map(|chars| chars.chars().collect());
            let is_cut = |c| chars.as_ref().map_or_else(|| is_space(c), |chars| chars.contains(&c));
            let text = if name == "rstrip" { text } else { text.trim_start_matches(is_cut) };
            if name == "lstrip" { text } else { text.trim_end_matches(is_cut) }.into()
        }
        "removeprefix" => text.strip_prefix(string(&only()?)?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(string(&only()?)?).unwrap_or(text).into(),
        "split" | "rsplit" => split(text, name == "rsplit", args)?.into(),
        "splitlines" => collect(lines(text, bind(args, ["keepends"])?[0].is_true()))?.into(),
        "partition" | "rpartition" => {
            let separator = only()?;
            let separator = string(&separator)?;
            let (found, missing) = match name {
                "partition" => (text.split_once(separator), [text, "", ""]),
                _ => (text.rsplit_once(separator), ["", "", text]),
            };
            tuple(collect(found.map_or(missing, |(before, after)| [before, separator, after]))?)
        }
        "replace" => {
            let [old, new, count] = bind(args, ["old", "new", "count"])?;
            let (old, new) = (string(&old)?, string(&new)?);
            let count = usize::try_from(integer_or(&count, -1)?).unwrap_or(usize::MAX);
            budget::spend(text.matches(old).take(count).count(), new.len())?;
            text.replacen(old, new, count).into()
        }
        "join" => join(&elements(&only()?)?.iter().map(string).collect::<Result<Vec<_>>>()?, text)?.into(),
        "center" | "ljust" | "rjust" | "zfill" => pad(text, name, args)?.into(),
        "format" => format::braces(text, args)?,
        "startswith" | "endswith" | "count" | "find" | "rfind" | "index" | "rindex" => {
            search(text, name, args)?
        }
        _ => return Err(invalid(format!("a string has no method `{name}`"))),
    })
}

/// Lower case, but for the first character and each one after a break.
pub(super) fn capitalize(text: &str, is_break: impl Fn(char) -> bool) -> String {
    let mut result = String::new();
    for word in text.split_inclusive(is_break) {
        let mut chars = word.chars();
        result.extend(chars.next().into_iter().flat_map(char::to_uppercase));
        result += &chars.as_str().to_lowercase();
    }
    result
}

pub(super) fn join<T: std::borrow::Borrow<str>>(parts: &[T], separator: &str) -> Result<String> {
    budget::spend(parts.len(), separator.len())?;
    Ok(parts.join(separator))
}

pub(super) fn lines(mut text: &str, keeps_ends: bool) -> impl Iterator<Item = &str> {
    let is_end = |c| matches!(c, '\n'..='\r' | '\x1C'..='\x1E' | '\u{85}' | '\u{2028}' | '\u{2029}');
    std::iter::from_fn(move || {
        let end = text.find(is_end).unwrap_or(text.len());
        let ending = if text[end..].starts_with("\r\n") {
            2
        } else {
            text[end..].chars().next().map_or(0, char::len_utf8)
        };
        let line;
        (line, text) = text.split_at(end + ending);
        (!line.is_empty()).then(|| if keeps_ends { line } else { &line[..end] })
    })
}

fn split(text: &str, from_right: bool, args: &[Value]) -> Result<Vec<Value>> {
    let [separator, cuts] = bind(args, ["sep", "maxsplit"])?;
    let most = usize::try_from(integer_or(&cuts, -1)?).map_or(usize::MAX, |cuts| cuts.saturating_add(1));
    let mut parts = match separator.as_str() {
        Some("") => return Err(invalid("a separator is empty")),
        Some(separator) if from_right => collect(text.rsplitn(most, separator))?,
        Some(separator) => collect(text.splitn(most, separator))?,
        None => {
            let mut rest = text;
            collect((1..=most).map_while(|number| {
                rest = if from_right {
                    rest.trim_end_matches(is_space)
                } else {
                    rest.trim_start_matches(is_space)
                };
                let cut = match from_right {
                    _ if number == most => None,
                    true => rest.rsplit_once(is_space).map(|(rest, word)| (word, rest)),
                    false => rest.split_once(is_space),
                };
                let word;
                (word, rest) = cut.unwrap_or((rest, ""));
                (!word.is_empty()).then_some(word)
            }))?
        }
    };
    if from_right {
        parts.reverse();
    }
    Ok(parts)
}

fn pad(text: &str, name: &str, args: &[Value]) -> Result<String> {
    let [width, fill] = bind(args, ["width", "fillchar"])?;
    let width = integer_or(&width, 0)?.max(0);
    let spare = (width - text.chars().count() as i64).max(0);
    let (before, fill, (sign, text)) = match (name, fill.as_str().unwrap_or(" ")) {
        ("zfill", _) => (spare, "0", text.split_at(usize::from(text.starts_with(['+', '-'])))),
        ("center", fill) => (spare / 2 + (spare & width & 1), fill, ("", text)),
        ("rjust", fill) => (spare, fill, ("", text)),
        (_, fill) => (0, fill, ("", text)),
    };
    Ok([sign, &budget::repeat(fill, before)?, text, &budget::repeat(fill, spare - before)?].concat())
}

/// The methods that look for a part of the text, optionally between two positions.
fn search(whole: &str, name: &str, args: &[Value]) -> Result {
    let [part, start, end] = bind(args, ["", "", ""])?;
    let slice = |start: &Value, end: &Value| operators::slice(&whole.into(), start, end, &Value::UNDEFINED);
    let window = if args.len() > 1 { slice(&start, &end)? } else { whole.into() };
    let text = string(&window)?;
    if let "startswith" | "endswith" = name {
        let parts = if part.as_str().is_some() { vec![part] } else { elements(&part)? };
        let fits = |part| if name == "startswith" { text.starts_with(part) } else { text.ends_with(part) };
        return Ok(parts.iter().filter_map(Value::as_str).any(fits).into());
    }
    let (part, skipped) =
        (string(&part)?, if is_given(&start) { slice(&0.into(), &start)?.len() } else { None });
    let found = match name {
        "count" => return Ok(text.matches(part).count().into()),
        "find" | "index" => text.find(part),
        _ => text.rfind(part),
    };
    match found {
        Some(at) => Ok((skipped.unwrap_or(0) + text[..at].chars().count()).into()),
        None if name.ends_with("find") => Ok((-1).into()),
        None => Err(invalid(format!("`{name}` did not find its text"))),
    }
}
