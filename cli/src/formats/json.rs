//! JSON.

use serde_json::{Value, json};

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
