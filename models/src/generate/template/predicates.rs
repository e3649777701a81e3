//! Jinja's tests, as in `content is string`.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, Value};

use super::value::{Kind, bind, float, is_dict, kind, string, text};
use super::{Result, budget, filters, operators, strings};

pub(super) fn apply(value: &Value, name: &str, args: &[Value]) -> Result<bool> {
    let is = |kind| value.kind() == kind;
    // An undefined value acts as an empty sequence.
    let is_iterable = is(ValueKind::String) || is(ValueKind::Seq) || is_dict(value) || value.is_undefined();
    Ok(match name {
        "defined" => !value.is_undefined(),
        "undefined" => value.is_undefined(),
        "none" => value.is_none(),
        "boolean" => is(ValueKind::Bool),
        "true" => is(ValueKind::Bool) && value.is_true(),
        "false" => is(ValueKind::Bool) && !value.is_true(),
        "integer" => value.is_integer(),
        "float" => value.is_number() && !value.is_integer(),
        "number" => value.is_number() || is(ValueKind::Bool),
        "string" => is(ValueKind::String),
        "mapping" => is_dict(value),
        "iterable" => is_iterable,
        "sequence" => is_iterable && !matches!(kind(value), Some(Kind::Generator | Kind::View(_))),
        "callable" => {
            let is_macro = is(ValueKind::Map) && !is_dict(value) && !value.get_attr("caller")?.is_undefined();
            is_macro || is(ValueKind::Plain) || value.is_undefined()
        }
        "escaped" => value.is_safe(),
        _ => return by_contents(value, name, args),
    })
}

fn by_contents(value: &Value, name: &str, args: &[Value]) -> Result<bool> {
    let [other] = &bind(args, ["other"])?;
    budget::weigh(value)?;
    budget::weigh(other)?;
    let remainder = |divisor: &Value| operators::apply(value, "%", divisor).map(|rest| float(&rest));
    Ok(match name {
        "eq" | "equalto" | "==" => value == other,
        "ne" | "!=" => value != other,
        "lt" | "lessthan" | "<" => value < other,
        "le" | "<=" => value <= other,
        "gt" | "greaterthan" | ">" => value > other,
        "ge" | ">=" => value >= other,
        "sameas" => minijinja::tests::is_sameas(value, other),
        "in" => match other.as_str() {
            Some(text) => text.contains(string(value)?),
            None => other.try_iter()?.any(|element| element == *value),
        },
        "odd" => remainder(&2.into())? == Some(1.0),
        "even" => remainder(&2.into())? == Some(0.0),
        "divisibleby" => remainder(other)? == Some(0.0),
        "lower" | "upper" => strings::method(&text(value), &format!("is{name}"), &[])?.is_true(),
        "filter" => is_known(filters::apply(&"".into(), string(value)?, &[])),
        "test" => is_known(apply(&"".into(), string(value)?, &[])),
        _ => return Err(Error::new(ErrorKind::UnknownTest, format!("there is no test `{name}`"))),
    })
}

fn is_known<T>(result: Result<T>) -> bool {
    !result.is_err_and(|why| matches!(why.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest))
}
