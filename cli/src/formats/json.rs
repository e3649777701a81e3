//! JSON.

use pteron::{DType, Result, ensure, error};
use serde_json::{Value, json};

use super::literal::{self, Numbers};
use crate::array::{Array, count};
use crate::number::Number;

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

/// An array's `dtype`, `shape` and `data`, the last as nested lists.
pub fn array(array: &Array) -> Value {
    fn nest(shape: &[usize], numbers: &mut dyn Iterator<Item = Number>) -> Value {
        match shape {
            [] => numbers.next().map_or(Value::Null, number),
            [size, inner @ ..] => (0..*size).map(|_| nest(inner, numbers)).collect(),
        }
    }
    // The shortest digits that give the same float32, rather than those of its float64 twin.
    let mut numbers = array.numbers().map(|number| match number {
        Number::Float(x) if array.dtype != DType::F64 => {
            Number::Float((x as f32).to_string().parse().unwrap_or(x))
        }
        _ => number,
    });
    let data = nest(if array.bytes.is_empty() { &[0] } else { &array.shape }, &mut numbers);
    json!({ "dtype": array.dtype.name(), "shape": array.shape, "data": data })
}

/// Reads nested lists, an object like those of [`array`], or an object that names several of either.
pub fn read(text: &str) -> Result<Vec<(String, Numbers)>> {
    if !text.trim_start().starts_with('{') {
        return Ok(vec![(String::new(), literal::parse(text)?)]);
    }
    let object: Value =
        serde_json::from_str(text).map_err(|why| error!(InvalidInput, "it is not valid JSON: {why}"))?;
    if object.get("data").is_some() && object.get("shape").is_some() {
        return Ok(vec![(String::new(), numbers(&object)?)]);
    }
    let named = object.as_object().into_iter().flatten().map(|(name, value)| {
        Ok((name.clone(), numbers(value).map_err(|why| why.within(format_args!("{name}")))?))
    });
    named.collect()
}

fn numbers(value: &Value) -> Result<Numbers> {
    let mut numbers = literal::parse(&value.get("data").unwrap_or(value).to_string())?;
    if let Some(shape) = value.get("shape") {
        let sizes: Vec<usize> = serde_json::from_value(shape.clone())
            .map_err(|_| error!(InvalidInput, "\"shape\" must be a list of sizes"))?;
        let is_flat = numbers.shape.len() <= 1 && count(&sizes) == numbers.values.len();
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
