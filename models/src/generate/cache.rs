//! Finds the length of a KV cache from the instructions that write it.

use std::collections::HashSet;

use pteron::{Program, Result};
use pteron_builder::model::{self, Instruction, Method, Value};

/// The positions that every cache of the method has room for, if it has a cache.
pub(super) fn length(program: &Program, method: &str) -> Result<Option<usize>> {
    let program = model::Program::read(program.bytes().clone())?;
    let method = program.method(method)?;
    // A cache is a tensor that the run updates without having made it.
    let mut made: HashSet<usize> = method.inputs.iter().copied().collect();
    let mut lengths: Vec<usize> = Vec::new();
    for instruction in &method.instructions {
        let Instruction::Kernel { operator, args } = instruction else {
            made.extend(instruction.operands().last());
            continue;
        };
        if let Some((index, axis)) = update(method, operator, args).filter(|(index, _)| !made.contains(index))
            && let Some(cache) = method.tensor(index).filter(|tensor| tensor.allocation.is_some())
        {
            let axis = if axis < 0 { axis + cache.shape.len() as i64 } else { axis };
            lengths.extend(usize::try_from(axis).ok().and_then(|axis| cache.shape.get(axis)));
        }
        // A view of a cache is a cache.
        let is_view = matches!(&**operator, "executorch_prim::et_view.default" | "aten::view_copy.out")
            && args.first().is_some_and(|base| !made.contains(base));
        made.extend(args.last().filter(|_| !is_view));
    }
    Ok(lengths.into_iter().min())
}

/// The tensor that this call writes some positions of, and the axis that counts them.
fn update(method: &Method, operator: &str, args: &[usize]) -> Option<(usize, i64)> {
    let arg = |place: usize| method.values.get(*args.get(place)?);
    let int = |place| if let Value::Int(int) = arg(place)? { Some(*int) } else { None };
    let (place, axis) = match operator.split('.').next()?.trim_end_matches('_') {
        "llama::update_cache" | "llama::update_cache_with_indices" => (1, 1),
        "llama::sdpa_with_kv_cache" => (3, 1),
        "aten::index_put" => {
            let is_computed = |&index: &usize| method.tensor(index).is_some_and(|it| !it.is_constant());
            (0, arg(1)?.items().iter().rposition(is_computed)? as i64)
        }
        "aten::index_copy" | "aten::scatter" => (0, int(1)?),
        "aten::slice_scatter" => (0, int(2)?),
        _ => return None,
    };
    Some((*args.get(place)?, axis))
}
