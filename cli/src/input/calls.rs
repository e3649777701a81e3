//! The inputs of one call, and files that list several calls.

use std::collections::BTreeMap;
use std::path::Path;

use pteron::{MethodMeta, Result, Value, ValueInfo, bail, ensure, error};

use crate::array::Array;
use crate::{files, formats};

/// Inputs by position. A scalar is a 0-d array; None and text have no entry.
#[derive(Default)]
pub struct Call(BTreeMap<usize, Array>);

impl Call {
    pub fn insert(&mut self, position: usize, array: Array) {
        self.0.insert(position, array);
    }

    /// The values to pass to the method, which checks their types and shapes.
    pub fn values<'a>(&'a self, meta: &'a MethodMeta) -> Result<Vec<Value<'a>>> {
        let (name, count) = (meta.name(), meta.inputs().len());
        if let Some((extra, _)) = self.0.range(count..).next() {
            bail!(InvalidInput, "`{name}` has no input {extra}: it takes {count}");
        }
        let values = meta.inputs().iter().enumerate().map(|(index, info)| match (self.0.get(&index), info) {
            (Some(array), ValueInfo::Tensor(_)) => array.tensor().map(Value::from),
            (Some(array), _) => array.scalar().map(Value::from).or_else(|_| array.tensor().map(Value::from)),
            (None, ValueInfo::None) => Ok(Value::None),
            (None, ValueInfo::Text(text)) => Ok(Value::Text(text)),
            (None, _) => {
                bail!(InvalidInput, "input {index} of `{name}` ({info}) is missing; it takes {count}")
            }
        });
        values.collect()
    }
}

/// Reads the `in.C.P` tensors of a safetensors file. With none, there is one call without inputs.
pub fn read(path: &Path) -> Result<Vec<Call>> {
    let file = files::read(path)?;
    let calls = formats::safetensors::read(&file).and_then(group);
    calls.map_err(|error| error.within(format_args!("{}", path.display())))
}

fn group(arrays: Vec<(String, Array)>) -> Result<Vec<Call>> {
    let mut calls = BTreeMap::<usize, Call>::new();
    for (name, array) in arrays {
        let Some(indices) = name.strip_prefix("in.") else { continue };
        let parsed = indices.split_once('.').and_then(|(c, p)| Some((c.parse().ok()?, p.parse().ok()?)));
        let (call, position) =
            parsed.ok_or_else(|| error!(InvalidInput, "\"{name}\" is not of the form in.CALL.POSITION"))?;
        calls.entry(call).or_default().insert(position, array);
    }
    for (expected, &found) in calls.keys().enumerate() {
        ensure!(
            found == expected,
            InvalidInput,
            "it has inputs for call {found}, but none for call {expected}"
        );
    }
    calls.entry(0).or_default();
    Ok(calls.into_values().collect())
}
