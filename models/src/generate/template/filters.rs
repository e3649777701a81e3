//! Jinja's filters for single values. Those for sequences are in `sequences`.

use minijinja::Value;
use minijinja::value::{Kwargs, ValueKind};
use minijinja_contrib::filters as contrib;

use super::budget::{self, weigh, weigh_all, weighed};
use super::value::{
    bind, escape, float, integer, integer_or, is_dict, is_given, pairs, split_keywords, string, text,
};
use super::{Result, format, invalid, json, operators, sequences, strings};

pub(super) fn apply(value: &Value, name: &str, args: &[Value]) -> Result {
    match name {
        "default" | "d" => {
            let [default, boolean] = bind(args, ["default_value", "boolean"])?;
            let is_missing = value.is_undefined() || (boolean.is_true() && !value.is_true());
            Ok(if !is_missing {
                value.clone()
            } else if args.is_empty() {
                "".into()
            } else {
                default
            })
        }
        "length" | "count" if value.is_undefined() => Ok(0.into()),
        "length" | "count" if value.kind() == ValueKind::Map && !is_dict(value) => value.get_attr("length"),
        "attr" if is_dict(value) => Ok(Value::UNDEFINED),
        "attr" => operators::item(value, &bind(args, ["name"])?[0]),
        "length" | "count" => {
            budget::spend(1, value.as_str().map_or(0, str::len))?;
            minijinja::filters::length(value).map(Value::from)
        }
        _ => {
            weigh(value)?;
            weigh_all(args)?;
            weighed(by_contents(value, name, args))
        }
    }
}

fn by_contents(value: &Value, name: &str, args: &[Value]) -> Result {
    let method = |name, args: &[Value]| {
        let result = strings::method(&text(value), name, args)?;
        Ok(if value.is_safe() { Value::from_safe_string(result.to_string()) } else { result })
    };
    Ok(match name {
        "string" if value.is_safe() => value.clone(),
        "string" => text(value).into(),
        "safe" => Value::from_safe_string(text(value).into()),
        "escape" | "e" => escape(value),
        "forceescape" => escape(&text(value).into()),
        "tojson" => json::dump(value, args)?,
        "upper" | "lower" | "capitalize" => return method(name, args),
        "trim" => return method("strip", &bind(args, ["chars"])?),
        "center" => return method(name, &[integer_or(&bind(args, ["width"])?[0], 80)?.into()]),
        "replace" => {
            let [old, new, count] = bind(args, ["old", "new", "count"])?;
            strings::method(&text(value), name, &[text(&old).into(), text(&new).into(), count])?
        }
        "title" => strings::capitalize(&text(value), |c| strings::is_space(c) || "-({[<".contains(c)).into(),
        "format" => match split_keywords(args) {
            ([], keywords) if is_given(&keywords) => format::percent(&text(value), &[keywords])?,
            (positional, _) => format::percent(&text(value), positional)?,
        },
        "indent" => indent(&text(value), args)?.into(),
        "truncate" => truncate(&text(value), args)?.into(),
        "wordcount" => {
            let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
            text(value).split(is_gap).filter(|word| !word.is_empty()).count().into()
        }
        "wordwrap" => {
            let names = ["width", "break_long_words", "wrapstring", "break_on_hyphens"];
            let options = bind(args, names)?;
            budget::spend(text(value).len(), budget::ELEMENT + text(&options[2]).len())?;
            let given = names.into_iter().zip(options).filter(|(_, option)| is_given(option));
            contrib::wordwrap(value, Kwargs::from_iter(given))?
        }
        "xmlattr" => {
            let given = pairs(value).into_iter().filter(|(_, value)| is_given(value));
            let all: String =
                given.map(|(key, value)| format!(" {}=\"{}\"", escape(&key), escape(&value))).collect();
            let [space] = bind(args, ["autospace"])?;
            if space.is_undefined() || space.is_true() { &all } else { all.trim_start() }.into()
        }
        "striptags" => contrib::striptags(text(value).into()).into(),
        "urlencode" => urlencode(value).into(),
        "filesizeformat" => {
            let is_binary = bind(args, ["binary"])?[0].is_true();
            contrib::filesizeformat(number(value).unwrap_or_default(), Some(is_binary)).into()
        }
        "abs" => minijinja::filters::abs(value.clone())?,
        "int" => {
            let [default, base] = bind(args, ["default", "base"])?;
            let base = u32::try_from(integer_or(&base, 10)?).unwrap_or(10).clamp(2, 36);
            let exact = integer(value).or_else(|| i64::from_str_radix(value.as_str()?.trim(), base).ok());
            match exact.or_else(|| number(value).filter(|x| x.is_finite()).map(|x| x as i64)) {
                Some(integer) => integer.into(),
                None if default.is_undefined() => 0.into(),
                None => default,
            }
        }
        "float" => match (number(value), bind(args, ["default"])?) {
            (None, [default]) if !default.is_undefined() => default,
            (number, _) => number.unwrap_or(0.0).into(),
        },
        "round" => round(value, args)?,
        _ => sequences::filter(value, name, args)?,
    })
}

fn number(value: &Value) -> Option<f64> {
    float(value).or_else(|| value.as_str()?.trim().parse().ok())
}

fn round(value: &Value, args: &[Value]) -> Result {
    let [digits, method] = bind(args, ["precision", "method"])?;
    let digits = integer_or(&digits, 0)?.clamp(-300, 300);
    let (x, scale) =
        (float(value).ok_or_else(|| invalid("`round` takes a number"))?, 10f64.powi(digits as i32));
    Ok(match (method.as_str(), usize::try_from(digits)) {
        (Some("ceil"), _) => ((x * scale).ceil() / scale).into(),
        (Some("floor"), _) => ((x * scale).floor() / scale).into(),
        (_, Ok(_)) if value.is_integer() => value.clone(),
        // Python rounds the exact decimal value, as printing does.
        (_, Ok(digits)) => format!("{x:.digits$}").parse().unwrap_or(x).into(),
        _ if value.is_integer() => (((x * scale).round_ties_even() / scale).round() as i64).into(),
        _ => ((x * scale).round_ties_even() / scale).into(),
    })
}

fn indent(text: &str, args: &[Value]) -> Result<String> {
    let [width, first, blank] = bind(args, ["width", "first", "blank"])?;
    let margin =
        width.as_str().map_or_else(|| budget::repeat(" ", integer_or(&width, 4)?), |text| Ok(text.into()))?;
    let mut indented = String::new();
    for (index, line) in strings::lines(&format!("{text}\n"), false).enumerate() {
        let has_margin = if index == 0 { first.is_true() } else { blank.is_true() || !line.is_empty() };
        indented.extend([
            if index == 0 { "" } else { "\n" },
            &budget::repeat(&margin, has_margin.into())?,
            line,
        ]);
    }
    Ok(indented)
}

fn truncate(text: &str, args: &[Value]) -> Result<String> {
    let [length, cuts_words, end, leeway] = bind(args, ["length", "killwords", "end", "leeway"])?;
    let (length, end) = (integer_or(&length, 255)?, if is_given(&end) { string(&end)? } else { "..." });
    if text.chars().count() as i64 <= length.saturating_add(integer_or(&leeway, 5)?) {
        return Ok(text.into());
    }
    let kept: String =
        text.chars().take((length.max(0) as usize).saturating_sub(end.chars().count())).collect();
    Ok([kept.rsplit_once(' ').filter(|_| !cuts_words.is_true()).map_or(&kept[..], |parts| parts.0), end]
        .concat())
}

fn urlencode(value: &Value) -> String {
    let quote = |value: &Value, is_query: bool| -> String {
        let escape = |byte: u8| match byte {
            b'/' if !is_query => "/".into(),
            b' ' if is_query => "+".into(),
            _ if byte.is_ascii_alphanumeric() || b"_.-~".contains(&byte) => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        text(value).bytes().map(escape).collect()
    };
    if value.as_object().is_none() {
        return quote(value, false);
    }
    let fields = pairs(value).into_iter().map(|(key, value)| quote(&key, true) + "=" + &quote(&value, true));
    fields.collect::<Vec<_>>().join("&")
}
