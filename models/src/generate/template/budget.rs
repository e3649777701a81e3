//! Bounds the memory and time that a template takes: it comes with a download, and could do anything.
//!
//! Every operation pays for the bytes that it reads and makes. One whose result can be far larger than its operands
//! pays first.

use std::cell::Cell;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::value::is_dict;
use super::{Json, Result, invalid};

/// What one element of a list costs, besides its contents.
pub(super) const ELEMENT: usize = 32;

/// Printing, comparing and dropping a value all recurse.
const MAX_DEPTH: usize = 64;

thread_local! {
    /// A rendering stays on one thread, and sets this first.
    static LEFT: Cell<usize> = const { Cell::new(0) };
}

/// Sets the bytes that a rendering may handle, and returns the steps that it may take.
///
/// Some templates search the whole conversation at each turn, so both grow with its square.
pub(super) fn start(variables: &Json, max_memory: u64) -> u64 {
    let turns = variables["messages"].as_array().map_or(0, Vec::len);
    let size = variables.to_string().len() + turns * 6 * ELEMENT;
    let bytes = size.saturating_mul(64 + 8 * turns).saturating_add(32 << 20);
    LEFT.set(bytes.min(usize::try_from(max_memory).unwrap_or(usize::MAX)));
    2_000_000 + 200 * (turns as u64).pow(2)
}

/// Pays for `count` things of this size.
pub(super) fn spend(count: usize, bytes: usize) -> Result<()> {
    let left = LEFT.get().checked_sub(count.saturating_mul(bytes));
    LEFT.set(
        left.ok_or_else(|| invalid("it handles more text than its limit, or than --max-memory, allows"))?,
    );
    Ok(())
}

/// Pays for all of a value, and returns what that cost.
///
/// Only plain data passes. A namespace or a macro that could be stored could hold itself, or a chain of others.
pub(super) fn weigh(value: &Value) -> Result<usize> {
    fn walk(value: &Value, depth: usize) -> Result<()> {
        spend(1, ELEMENT + value.as_str().map_or(0, str::len))?;
        let Some(object) = value.as_object() else { return Ok(()) };
        if depth == MAX_DEPTH {
            Err(invalid(format!("a value is nested more than {MAX_DEPTH} deep")))
        } else if is_dict(value) {
            let mut pairs = object.try_iter_pairs().into_iter().flatten();
            pairs.try_for_each(|(key, value)| walk(&key, depth + 1).and_then(|()| walk(&value, depth + 1)))
        } else if value.kind() == ValueKind::Seq {
            value.try_iter()?.try_for_each(|element| walk(&element, depth + 1))
        } else {
            Err(invalid("a namespace, loop or function is used as data"))
        }
    }
    let before = LEFT.get();
    walk(value, 0)?;
    Ok(before - LEFT.get())
}

pub(super) fn weighed(value: Result) -> Result {
    value.and_then(|value| weigh(&value).map(|_| value))
}

pub(super) fn weigh_all(values: &[Value]) -> Result<usize> {
    values.iter().map(weigh).sum()
}

/// Collects a list, paying for each element as it comes.
pub(super) fn collect<T: Into<Value>>(elements: impl IntoIterator<Item = T>) -> Result<Vec<Value>> {
    elements.into_iter().map(|element| spend(1, ELEMENT).map(|()| element.into())).collect()
}

pub(super) fn repeat(text: &str, count: i64) -> Result<String> {
    let count = usize::try_from(count).unwrap_or(0);
    spend(count, text.len())?;
    Ok(text.repeat(count))
}
