//! Python's types among minijinja's values, how Python prints them, and how it passes arguments.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};

use super::{Result, budget, invalid};

/// The sequences other than lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Tuple,
    /// A tuple whose elements are also called `grouper` and `list`.
    Group,
    /// What filters such as `select` give. It is true even when it is empty.
    Generator,
    /// A dictionary's `keys`, `values` or `items`.
    View(&'static str),
}

#[derive(Debug)]
struct Sequence(Kind, Vec<Value>);

impl Object for Sequence {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index = match (self.0, key.as_str()) {
            (Kind::Group, Some("grouper")) => 0,
            (Kind::Group, Some("list")) => 1,
            _ => key.as_usize()?,
        };
        self.1.get(index).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.1.len())
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.0 == Kind::Generator || !self.1.is_empty()
    }
}

pub(super) fn sequence(kind: Kind, elements: Vec<Value>) -> Value {
    Value::from_object(Sequence(kind, elements))
}

pub(super) fn tuple(elements: Vec<Value>) -> Value {
    sequence(Kind::Tuple, elements)
}

pub(super) fn kind(value: &Value) -> Option<Kind> {
    value.downcast_object_ref::<Sequence>().map(|sequence| sequence.0)
}

/// A list of these elements, or a tuple if `model` is one.
pub(super) fn like(model: &Value, elements: Vec<Value>) -> Value {
    if kind(model) == Some(Kind::Tuple) { tuple(elements) } else { elements.into() }
}

/// To minijinja, namespaces, loops and macros are maps as well.
pub(super) fn is_dict(value: &Value) -> bool {
    value.is_kwargs() || value.downcast_object_ref::<IndexMap<Value, Value>>().is_some()
}

/// Whether an optional argument was given.
pub(super) fn is_given(value: &Value) -> bool {
    !value.is_undefined() && !value.is_none()
}

pub(super) fn elements(value: &Value) -> Result<Vec<Value>> {
    budget::collect(value.try_iter()?)
}

pub(super) fn pairs(dict: &Value) -> Vec<(Value, Value)> {
    dict.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten().collect()
}

pub(super) fn items(dict: &Value) -> Vec<Value> {
    pairs(dict).into_iter().map(|(key, value)| tuple(vec![key, value])).collect()
}

pub(super) fn integer(value: &Value) -> Option<i64> {
    value.as_i64().filter(|_| value.is_integer() || value.kind() == ValueKind::Bool)
}

pub(super) fn float(value: &Value) -> Option<f64> {
    integer(value).map(|integer| integer as f64).or_else(|| value.clone().try_into().ok())
}

pub(super) fn integer_or(value: &Value, default: i64) -> Result<i64> {
    if !is_given(value) {
        return Ok(default);
    }
    integer(value).ok_or_else(|| invalid(format!("an integer was expected, not a {}", value.kind())))
}

pub(super) fn string(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| invalid(format!("a string was expected, not {}", value.kind())))
}

/// The positional arguments of a call, and those with keywords.
pub(super) fn split_keywords(args: &[Value]) -> (&[Value], Value) {
    match args {
        [positional @ .., last] if last.is_kwargs() => (positional, last.clone()),
        _ => (args, Value::UNDEFINED),
    }
}

/// The value of each parameter. One that was not given is undefined.
pub(super) fn bind<const N: usize>(args: &[Value], names: [&str; N]) -> Result<[Value; N]> {
    let (positional, keywords) = split_keywords(args);
    if positional.len() > N {
        return Err(invalid("a call has too many arguments"));
    }
    let mut bound = std::array::from_fn(|index| positional.get(index).cloned().unwrap_or_default());
    for (key, value) in pairs(&keywords) {
        let index = names.iter().position(|name| key.as_str() == Some(name));
        bound[index.ok_or_else(|| invalid(format!("a call has the unknown argument `{key}`")))?] = value;
    }
    Ok(bound)
}

/// Python's `str`, of a value that has been weighed.
pub(super) fn text(value: &Value) -> Cow<'_, str> {
    match value.as_str() {
        Some(text) => text.into(),
        None if value.is_undefined() => "".into(),
        None => repr(value).into(),
    }
}

/// Python's `repr`, of a value that has been weighed.
pub(super) fn repr(value: &Value) -> String {
    match value.kind() {
        ValueKind::Undefined => "Undefined".into(),
        ValueKind::String => quoted(value.as_str().unwrap_or_default()),
        ValueKind::Number if !value.is_integer() => decimal(float(value).unwrap_or_default()),
        ValueKind::Map => {
            let pairs = pairs(value).into_iter().map(|(key, value)| repr(&key) + ": " + &repr(&value));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        ValueKind::Seq => {
            let all: Vec<String> = value.try_iter().into_iter().flatten().map(|one| repr(&one)).collect();
            match (kind(value), all.join(", ")) {
                (Some(Kind::Tuple), one) if all.len() == 1 => format!("({one},)"),
                (Some(Kind::Tuple | Kind::Group), all) => format!("({all})"),
                (Some(Kind::View(name)), all) => format!("dict_{name}([{all}])"),
                (_, all) => format!("[{all}]"),
            }
        }
        _ => value.to_string(),
    }
}

/// Rust chooses the same digits and notation as Python, but writes an exponent differently.
fn decimal(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    let parts = text.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
    parts.map_or_else(|| text.clone(), |(digits, power)| format!("{digits}e{power:+03}"))
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    // After a text's first character, Rust escapes just those that Python calls unprintable.
    let is_printable =
        |c: char| c == ' ' || c.is_ascii_graphic() || format!(" {c}").escape_debug().count() == 2;
    let mut quoted = String::from(quote);
    for c in text.chars() {
        match (c, u32::from(c)) {
            ('\\' | '\n' | '\r' | '\t', _) => quoted.extend(c.escape_default()),
            _ if c == quote => quoted.extend(['\\', c]),
            _ if is_printable(c) => quoted.push(c),
            (_, code @ ..0x100) => quoted += &format!("\\x{code:02x}"),
            (_, code @ ..0x1_0000) => quoted += &format!("\\u{code:04x}"),
            (_, code) => quoted += &format!("\\U{code:08x}"),
        }
    }
    quoted.push(quote);
    quoted
}

/// The value as HTML, marked so that it is not escaped again.
pub(super) fn escape(value: &Value) -> Value {
    if value.is_safe() {
        return value.clone();
    }
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&#34;")];
    let escaped =
        entities.iter().fold(text(value).into_owned(), |text, (c, entity)| text.replace(*c, entity));
    Value::from_safe_string(escaped)
}
