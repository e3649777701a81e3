//! Python's arithmetic, subscripts and slices.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::budget::{self, weigh, weighed};
use super::value::{Kind, elements, escape, float, integer, integer_or, kind, like, text};
use super::{Result, format, invalid};

pub(super) fn apply(left: &Value, operator: &str, right: &Value) -> Result {
    let (size, _) = (weigh(left)?, weigh(right)?);
    let is_sequence = |value: &Value| matches!(value.kind(), ValueKind::String | ValueKind::Seq);
    match (left.kind(), operator, right.kind()) {
        (_, "~", _) => Ok([text(left), text(right)].concat().into()),
        (ValueKind::String, "+", ValueKind::String) if left.is_safe() || right.is_safe() => {
            weighed(Ok(Value::from_safe_string([text(&escape(left)), text(&escape(right))].concat())))
        }
        (ValueKind::String, "+", ValueKind::String) => Ok([text(left), text(right)].concat().into()),
        (ValueKind::Seq, "+", ValueKind::Seq) => Ok(like(left, [elements(left)?, elements(right)?].concat())),
        (ValueKind::String, "%", _) if kind(right) == Some(Kind::Tuple) => {
            weighed(format::percent(&text(left), &elements(right)?))
        }
        (ValueKind::String, "%", _) => weighed(format::percent(&text(left), std::slice::from_ref(right))),
        (ValueKind::String, "*", _) => budget::repeat(&text(left), integer_or(right, 0)?).map(Value::from),
        (ValueKind::Seq, "*", _) => {
            let (count, once) = (usize::try_from(integer_or(right, 0)?).unwrap_or(0), elements(left)?);
            budget::spend(count, size)?;
            Ok(like(left, once.iter().cycle().take(count * once.len()).cloned().collect()))
        }
        (_, "*", _) if is_sequence(right) => apply(right, operator, left),
        (a, _, b) => match (integer(left).zip(integer(right)), float(left).zip(float(right))) {
            (_, Some((_, 0.0))) if matches!(operator, "/" | "//" | "%") => Err(invalid("division by zero")),
            (Some((a, b)), _) if operator != "/" && (operator != "**" || b >= 0) => {
                integers(a, operator, b).map(Value::from).ok_or_else(|| invalid("an integer outgrew 64 bits"))
            }
            (_, Some((a, b))) => Ok(floats(a, operator, b).into()),
            _ => Err(invalid(format!("`{operator}` cannot combine {a} and {b}"))),
        },
    }
}

/// Division rounds down, so a remainder has the divisor's sign.
fn integers(a: i64, operator: &str, b: i64) -> Option<i64> {
    let rounds_up = || a.checked_rem(b).is_some_and(|rest| rest != 0 && (rest < 0) != (b < 0));
    match operator {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => Some(a.checked_div(b)? - i64::from(rounds_up())),
        "%" => Some(a.checked_rem(b)? + if rounds_up() { b } else { 0 }),
        _ => a.checked_pow(b.try_into().ok()?),
    }
}

fn floats(a: f64, operator: &str, b: f64) -> f64 {
    let rest = || a.rem_euclid(b) + if b < 0.0 && a % b != 0.0 { b } else { 0.0 };
    match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        "//" => ((a - rest()) / b).round(),
        "%" => rest(),
        _ => a.powf(b),
    }
}

/// `value[key]` and `value.key`.
pub(super) fn item(value: &Value, key: &Value) -> Result {
    // Finding a character takes a scan.
    budget::spend(1, weigh(key)? + value.as_str().map_or(0, str::len))?;
    if value.is_undefined() {
        return Err(invalid(format!("`{}` is looked up in a value that is undefined", text(key))));
    }
    value.get_item(key)
}

pub(super) fn slice(value: &Value, start: &Value, stop: &Value, step: &Value) -> Result {
    let indices = |len: usize| {
        let (len, step) = (len as i64, integer_or(step, 1)?);
        let (first, last) = if step < 0 { (-1, len - 1) } else { (0, len) };
        let place = |index: i64| if index < 0 { index + len } else { index }.clamp(first, last);
        let (from, to) = if step < 0 { (i64::MAX, i64::MIN) } else { (0, i64::MAX) };
        let indices = steps(place(integer_or(start, from)?), place(integer_or(stop, to)?), step)?;
        Result::Ok(indices.map(|index| index as usize))
    };
    match (value.as_str(), value.kind()) {
        (Some(text), _) => {
            budget::spend(text.len(), size_of::<char>())?;
            let chars: Vec<char> = text.chars().collect();
            Ok(indices(chars.len())?.map(|index| chars[index]).collect::<String>().into())
        }
        (_, ValueKind::Seq) => {
            let all = elements(value)?;
            Ok(like(value, indices(all.len())?.map(|index| all[index].clone()).collect()))
        }
        (_, kind) => Err(invalid(format!("a {kind} value cannot be sliced"))),
    }
}

/// The numbers of Python's `range`.
pub(super) fn steps(start: i64, stop: i64, step: i64) -> Result<impl Iterator<Item = i64> + use<>> {
    if step == 0 {
        return Err(invalid("a step is zero"));
    }
    let numbers = std::iter::successors(Some(start), move |number| number.checked_add(step));
    Ok(numbers.take_while(move |&number| if step < 0 { number > stop } else { number < stop }))
}
