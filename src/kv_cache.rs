//! Finds the length of a KV cache from the instructions that write it.

use std::collections::HashSet;

use pteron_schema::flatbuffers::{Follow, Vector};
use pteron_schema::{ProgramFile, pte};

use crate::{Bytes, Result, error};

pub(crate) fn length(file: &Bytes, name: &str) -> Result<Option<usize>> {
    let file = ProgramFile::parse(file.clone()).map_err(|why| error!(InvalidFile, "the program {why}"))?;
    let method = file.root().methods().unwrap_or_default().iter().find(|method| method.name() == Some(name));
    let method = method.ok_or_else(|| error!(NotFound, "the program has no method `{name}`"))?;
    let operators = method.operators();
    let chains = method.chains().unwrap_or_default().iter();

    // A cache is a tensor that the run updates without having made it.
    let mut made: HashSet<i32> = method.inputs().unwrap_or_default().iter().collect();
    let mut lengths: Vec<usize> = Vec::new();
    for instruction in chains.flat_map(|chain| chain.instructions().unwrap_or_default()) {
        if let Some(call) = instruction.call_as_delegate_call() {
            made.extend(call.args().unwrap_or_default().iter().next_back());
        }
        made.extend(instruction.call_as_move_call().map(|call| call.target()));
        let Some(call) = instruction.call_as_kernel_call() else { continue };
        let operator = item(operators, call.operator_index().into());
        let operator = operator.and_then(|operator| operator.name()).unwrap_or_default();
        let args = Vec::from_iter(call.args().unwrap_or_default());
        if let Some((index, axis)) =
            update(method, operator, &args).filter(|(index, _)| !made.contains(index))
            && let Some(cache) = tensor(method, index).filter(|tensor| tensor.allocation().is_some())
        {
            let rank = cache.sizes().unwrap_or_default().len() as i64;
            let size = item(cache.sizes(), if axis < 0 { axis + rank } else { axis });
            lengths.extend(size.and_then(|size| usize::try_from(size).ok()));
        }
        // A view of a cache is a cache.
        let is_view = matches!(operator, "executorch_prim::et_view" | "aten::view_copy")
            && args.first().is_some_and(|base| !made.contains(base));
        made.extend(args.last().filter(|_| !is_view));
    }
    Ok(lengths.into_iter().min())
}

/// The tensor that this call writes some positions of, and the axis that counts them.
fn update(method: pte::Method, operator: &str, args: &[i32]) -> Option<(i32, i64)> {
    let arg = |place: usize| value(method, *args.get(place)?);
    let int = |place| Some(arg(place)?.data_as_int()?.value());
    let (place, axis) = match operator.trim_end_matches('_') {
        "llama::update_cache" | "llama::update_cache_with_indices" => (1, 1),
        "llama::sdpa_with_kv_cache" => (3, 1),
        "aten::index_put" => {
            let list = arg(1)?;
            let optional = list.data_as_optional_tensor_list().and_then(|list| list.items());
            let indices = optional.or_else(|| list.data_as_tensor_list()?.items())?;
            let is_computed = |index| tensor(method, index).is_some_and(|it| !is_constant(it));
            (0, indices.iter().rposition(is_computed)? as i64)
        }
        "aten::index_copy" | "aten::scatter" => (0, int(1)?),
        "aten::slice_scatter" => (0, int(2)?),
        _ => return None,
    };
    Some((*args.get(place)?, axis))
}

fn item<'a, T: Follow<'a> + 'a>(items: Option<Vector<'a, T>>, index: i64) -> Option<T::Inner> {
    let (items, index) = (items?, usize::try_from(index).ok()?);
    (index < items.len()).then(|| items.get(index))
}

fn value(method: pte::Method<'_>, index: i32) -> Option<pte::Value<'_>> {
    item(method.values(), index.into())
}

fn tensor(method: pte::Method<'_>, index: i32) -> Option<pte::Tensor<'_>> {
    value(method, index)?.data_as_tensor()
}

fn is_constant(tensor: pte::Tensor) -> bool {
    let is_external = tensor.extra().is_some_and(|extra| extra.location() == 1);
    tensor.allocation().is_none() && (is_external || tensor.data_index() != 0)
}
