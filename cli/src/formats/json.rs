//! JSON. A tensor is never held as a tree, which would take 32 bytes for each element.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pteron::{DType, Result, bail, ensure, error};
use serde_json::{Value, json};

use super::literal::{self, Numbers};
use crate::array::{Array, count};
use crate::number::Number;
use crate::text::{excerpt, json_text};

/// JSON has no infinities and no NaN, so those are strings. A complex number is `{"re": .., "im": ..}`.
pub fn number(number: Number) -> Value {
    let float = |value: f64| if value.is_finite() { json!(value) } else { json!(value.to_string()) };
    match number {
        Number::Bool(value) => value.into(),
        Number::Int(value) => json!(value),
        Number::Float(value) => float(value),
        Number::Complex(re, im) => json!({ "re": float(re), "im": float(im) }),
    }
}

pub fn write_list(items: impl Iterator<Item = Value>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "[")?;
    for (index, item) in items.enumerate() {
        write!(out, "{}{}", if index > 0 { "," } else { "" }, json_text(item))?;
    }
    write!(out, "]")
}

/// An array's `data`, `dtype` and `shape`.
pub fn write_array(array: &Array, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{{\"data\":")?;
    write_data(array, out)?;
    write!(out, ",\"dtype\":\"{}\",\"shape\":{}}}", array.dtype.name(), json!(array.shape))
}

/// The elements, as nested lists.
pub fn write_data(array: &Array, out: &mut dyn Write) -> io::Result<()> {
    fn nest(
        shape: &[usize],
        numbers: &mut impl Iterator<Item = Number>,
        is_wide: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let [size, inner @ ..] = shape else {
            return Ok(match numbers.next() {
                // The shortest digits that give the same float32, rather than those of its float64 twin.
                Some(Number::Float(x)) if x.is_finite() && !is_wide => {
                    serde_json::to_writer(out, &(x as f32))
                }
                other => serde_json::to_writer(out, &other.map(number)),
            }?);
        };
        out.write_all(b"[")?;
        for index in 0..*size {
            if index > 0 {
                out.write_all(b",")?;
            }
            nest(inner, numbers, is_wide, out)?;
        }
        out.write_all(b"]")
    }
    let shape: &[usize] = if array.bytes.is_empty() { &[0] } else { &array.shape };
    nest(shape, &mut array.numbers(), array.dtype == DType::F64, out)
}

/// Reads nested lists, an object like those of [`write_array`], or an object that names several of either.
pub fn read(text: &str) -> Result<Vec<(String, Numbers)>> {
    let text = text.trim();
    let members = if text.starts_with('{') { Some(members(text)?) } else { None };
    match members.filter(|members| !members.contains_key("data") || !members.contains_key("shape")) {
        None => Ok(vec![(String::new(), numbers(text)?)]),
        Some(members) => {
            let named = members.into_iter().map(|(name, value)| {
                let numbers = numbers(value).map_err(|why| why.within(format_args!("{name}")))?;
                Ok((name, numbers))
            });
            named.collect()
        }
    }
}

fn numbers(value: &str) -> Result<Numbers> {
    if !value.starts_with('{') {
        return literal::parse(value);
    }
    let members = members(value)?;
    let Some(data) = members.get("data") else {
        bail!(InvalidInput, "it must be a list of numbers, or an object with \"data\" and \"shape\"")
    };
    let mut numbers = literal::parse(data)?;
    if let Some(shape) = members.get("shape") {
        let sizes: Vec<usize> = serde_json::from_str(shape)
            .map_err(|_| error!(InvalidInput, "\"shape\" must be a list of sizes"))?;
        let is_flat = numbers.shape.len() <= 1 && count(&sizes) == count(&numbers.shape);
        ensure!(
            is_flat || numbers.shape == sizes,
            InvalidInput,
            "\"data\" is {:?}, not {sizes:?}",
            numbers.shape
        );
        numbers.shape = sizes;
    }
    Ok(numbers)
}

/// The text of each value of an object. A strict parser would refuse the NaN and Infinity that Python writes.
fn members(object: &str) -> Result<BTreeMap<String, &str>> {
    let expected = |what: &str, rest: &str| match rest {
        "" => error!(InvalidInput, "it is not valid JSON: it ends before its closing }}"),
        _ => error!(InvalidInput, "it is not valid JSON: expected {what} at {}", excerpt(rest)),
    };
    let (mut rest, mut members) = (object[1..].trim_start(), BTreeMap::new());
    while !rest.starts_with('}') {
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let name =
            strings.next().and_then(Result::ok).ok_or_else(|| expected("a name in double quotes", rest))?;
        rest = rest[strings.byte_offset()..].trim_start();
        rest = rest.strip_prefix(':').ok_or_else(|| expected("a colon", rest))?;
        let (value, after) = rest.split_at(value_len(rest));
        ensure!(!members.contains_key(&name), InvalidInput, "it has {} twice; keep one", excerpt(&name));
        members.insert(name, value.trim());
        rest = after.strip_prefix(',').unwrap_or(after).trim_start();
    }
    ensure!(rest == "}", InvalidInput, "{} follows the end of the object", excerpt(rest[1..].trim_start()));
    Ok(members)
}

/// Up to the comma or the bracket that ends a value.
fn value_len(text: &str) -> usize {
    let (mut depth, mut is_quoted, mut is_escaped) = (0usize, false, false);
    let end = text.bytes().position(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = is_quoted,
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b',' | b']' | b'}' if depth == 0 => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        false
    });
    end.unwrap_or(text.len())
}
