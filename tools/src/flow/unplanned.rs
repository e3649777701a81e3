//! Unplanned buffers with a first value, which a file stores as named constants that are changed in place.

use std::collections::HashMap;

use super::access::{Access, accesses};
use crate::model::{Allocation, Method, Tensor, Value};

/// Plans such buffers at the end of the first arena, so that they are state like any other.
pub fn plan_buffers(method: &mut Method) {
    // A static view of one has its name and size.
    let key = |tensor: &Tensor| {
        let name = tensor.name.clone().filter(|name| tensor.is_constant() && !name.is_empty())?;
        Some((name, tensor.byte_len()? as u64))
    };
    let (mut offsets, mut end) = (HashMap::new(), method.arena_sizes.get(1).copied().unwrap_or(0));
    for instruction in &method.instructions {
        let is_change = |(_, access): &(usize, Access)| matches!(access, Access::Update | Access::Fill);
        let changed = accesses(method, instruction, &[]).into_iter().filter(is_change);
        for (name, len) in changed.filter_map(|(value, _)| key(method.tensor(value)?)) {
            offsets.entry((name, len)).or_insert_with(|| {
                let offset = end.checked_next_multiple_of(16).unwrap_or(end);
                end = offset.saturating_add(len);
                offset
            });
        }
    }
    if offsets.is_empty() {
        return;
    }
    method.arena_sizes.resize(method.arena_sizes.len().max(2), 0);
    method.arena_sizes[1] = end;
    for value in &mut method.values {
        if let Value::Tensor(tensor) = value
            && let Some(&offset) = key(tensor).and_then(|key| offsets.get(&key))
        {
            tensor.allocation = Some(Allocation { arena: 1, offset });
        }
    }
}
