//! Shows outputs to a person.

use pteron::{Result, Value};

use crate::array::Array;
use crate::text::printable;

pub fn summary(value: &Value) -> Result<String> {
    let Value::Tensor(tensor) = value else { return Ok(printable(&value.to_string())) };
    let array = Array::from_tensor(tensor)?;
    let first: Vec<String> = array.numbers().take(8).map(|number| number.to_string()).collect();
    let more = if tensor.numel() > first.len() { ", ..." } else { "" };
    Ok(format!("{} {:?}\n  [{}{more}]", array.dtype, array.shape, first.join(", ")))
}
