//! Checks a method's indices, tensors and memory plan.

use pteron::{DimOrder, MAX_RANK};
use pteron_runtime::plan::Place;

use crate::model::{Data, Dynamism, Instruction, Method, Tensor, Value};

pub struct Fault {
    pub instruction: Option<usize>,
    pub rule: &'static str,
    pub message: String,
}

/// Where a planned tensor lies, if it has any bytes.
pub fn place_of(tensor: &Tensor) -> Option<Place> {
    let (allocation, len) = (tensor.allocation?, tensor.byte_len().filter(|&len| len > 0)?);
    let offset =
        usize::try_from(allocation.offset).ok().filter(|offset| offset.checked_add(len).is_some())?;
    Some(Place { region: allocation.arena as usize, offset, len })
}

pub fn faults(method: &Method) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut add = |instruction, rule, message| faults.push(Fault { instruction, rule, message });
    for (index, value) in method.values.iter().enumerate() {
        if let Some((rule, why)) = value_fault(method, value) {
            add(None, rule, format!("value {index} {why}"));
        }
    }
    let is_missing = |value: &usize| *value >= method.values.len();
    for (side, values) in [("input", &method.inputs), ("output", &method.outputs)] {
        for (position, &value) in values.iter().enumerate().filter(|(_, value)| is_missing(value)) {
            add(
                None,
                "signature",
                format!("{side} {position} is value {}, which does not exist", value as isize),
            );
        }
    }
    for (at, instruction) in method.instructions.iter().enumerate() {
        for value in instruction.operands().filter(is_missing) {
            add(Some(at), "index", format!("there is no value {}", value as isize));
        }
        match *instruction {
            Instruction::JumpFalse { destination, .. } if destination > method.instructions.len() => {
                add(Some(at), "index", format!("it jumps to {}, outside the method", destination as isize));
            }
            Instruction::Delegate { delegate, .. } if delegate >= method.delegates.len() => {
                add(Some(at), "index", format!("there is no delegate {}", delegate as isize));
            }
            _ => {}
        }
    }
    faults
}

fn value_fault(method: &Method, value: &Value) -> Option<(&'static str, String)> {
    let fits = |&item: &usize| match (value, method.values.get(item)) {
        (Value::IntList(_), found) => {
            matches!(found, Some(Value::Int(_) | Value::Bool(_) | Value::Double(_) | Value::None))
        }
        (_, Some(Value::Tensor(_) | Value::None)) => true,
        _ => item == Value::ABSENT,
    };
    match (value, value.items().iter().find(|item| !fits(item))) {
        (Value::Tensor(tensor), _) => tensor_fault(method, tensor),
        (_, Some(&item)) => {
            Some(("index", format!("lists value {}, which is missing or of another kind", item as isize)))
        }
        _ => None,
    }
}

fn tensor_fault(method: &Method, tensor: &Tensor) -> Option<(&'static str, String)> {
    let fault = |why: &str| Some(("tensor", why.into()));
    let rank = tensor.shape.len();
    let sizes_fit = rank <= MAX_RANK && tensor.shape.iter().all(|&size| size <= i32::MAX as usize);
    let Some(len) = tensor.byte_len().filter(|&len| sizes_fit && len <= isize::MAX as usize) else {
        return fault("has a negative size, too many axes or too many elements");
    };
    let order = DimOrder::new(tensor.dim_order.iter().map(|&axis| axis.into()));
    // Up to ExecuTorch 0.5, the tensor that stands for None has no dim order.
    if order.is_none() || (tensor.dim_order.len() != rank && !(len == 0 && tensor.dim_order.is_empty())) {
        return fault("has a dim order that does not list each axis once");
    } else if tensor.storage_offset != 0 {
        return fault("has a storage offset");
    } else if tensor.dynamism == Dynamism::Unbounded {
        return fault("has an unbounded shape");
    } else if matches!(&tensor.data, Data::Stored(bytes) if bytes.len() < len) {
        return fault("has fewer stored bytes than its shape needs");
    }
    let place = tensor.allocation.filter(|_| len > 0)?;
    let (arena, offset) = (place.arena as usize, place.offset);
    let size = method.arena_sizes.get(arena).copied().filter(|&size| arena > 0 && size <= i64::MAX as u64);
    let size = size.unwrap_or(0);
    (offset.saturating_add(len as u64) > size).then(|| {
        (
            "memory-plan",
            format!("has {len} bytes at offset {offset}, which do not fit in arena {arena} of {size}"),
        )
    })
}
