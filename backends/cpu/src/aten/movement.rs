//! Operators that only rearrange elements.

use pteron_runtime::{DType, Shape};

use super::Claim;
use crate::graph::{Argument, Op, Pad, Slice, ValueId, View};

pub(super) fn claim(c: &mut Claim) -> Option<ValueId> {
    let call = c.call;
    if call.name() == "cat.out" {
        let Argument::Inputs(list) = call.args.first()? else { return None };
        let parts = list.iter().map(|index| Some(c.inputs[(*index)?])).collect::<Option<Vec<_>>>()?;
        return c.add(Op::Concat(c.axis(*parts.first()?, call.int(1)?)?), &parts);
    }
    let x = c.tensor(0)?;
    let (mut shape, is_static) = (c.graph[x].bounds(), !c.graph[x].dynamic);
    match call.name() {
        "clone.out"
        | "alias_copy.out"
        | "detach_copy.out"
        | "lift_fresh_copy.out"
        | "_to_copy.out"
        | "dim_order_ops::_to_dim_order_copy.out"
        | "dim_order_ops::_clone_dim_order.out" => {
            let dtype = c.graph[*c.outputs.first()?].dtype;
            c.graph.cast(x, dtype).ok()
        }
        "permute_copy.out" => {
            let axes = call.ints(1)?.iter().map(|&axis| c.axis(x, axis)).collect::<Option<Vec<_>>>()?;
            c.graph.permute(x, &axes).ok()
        }
        "transpose_copy.int_out" => {
            let mut axes: Vec<usize> = (0..shape.len()).collect();
            axes.swap(c.axis(x, call.int(1)?)?, c.axis(x, call.int(2)?)?);
            c.graph.permute(x, &axes).ok()
        }
        "t_copy.out" => c.graph.permute(x, &[1, 0]).ok(),
        "view_copy.out" | "executorch_prim::et_view.default" if is_static => {
            let shape = Shape::of_view(call.ints(1)?, c.graph[x].count()).ok()?;
            c.graph.reshape(x, &shape).ok()
        }
        "unsqueeze_copy.out" => {
            let rank = shape.len() as i64 + 1;
            let axis = Some(call.int(1)?).filter(|axis| (-rank..rank).contains(axis))?.rem_euclid(rank);
            let mut axes: Vec<_> = (0..shape.len()).map(Some).collect();
            axes.insert(axis as usize, None);
            c.graph.regroup(x, axes).ok()
        }
        "squeeze_copy.dim_out" | "squeeze_copy.dims_out" => {
            let axes = call.int(1).map(|axis| vec![axis]).or_else(|| call.ints(1).map(Vec::from))?;
            let axes = axes.iter().map(|&axis| c.axis(x, axis)).collect::<Option<Vec<_>>>()?;
            let kept = (0..shape.len()).filter(|axis| shape[*axis] != 1 || !axes.contains(axis));
            c.graph.regroup(x, kept.map(Some)).ok()
        }
        "slice_copy.Tensor_out" => {
            let index = |position| c.optional(position, |c, position| c.call.int(position));
            let (start, end) = (index(2)?.unwrap_or(0), index(3)?.unwrap_or(i64::MAX));
            let (axis, step) = (c.axis(x, call.int(1)?)?, usize::try_from(call.int(4)?).ok()?);
            c.add(Op::Slice(Slice { axis, start, end, step }), &[x])
        }
        "select_copy.int_out" if is_static => {
            let (axis, index) = (c.axis(x, call.int(1)?)?, call.int(2)?);
            let size = shape.remove(axis) as i64;
            let start = (-size..size).contains(&index).then(|| index.rem_euclid(size))?;
            let row = c.add(Op::Slice(Slice { axis, start, end: start + 1, step: 1 }), &[x])?;
            c.graph.reshape(row, &shape).ok()
        }
        "expand_copy.out" if is_static => {
            let sizes = call.ints(1)?;
            let extra = sizes.len().checked_sub(shape.len())?;
            let size = |(axis, &size): (usize, &i64)| match size {
                -1 => Some(shape[axis.checked_sub(extra)?]),
                _ => usize::try_from(size).ok(),
            };
            let target = sizes.iter().enumerate().map(size).collect::<Option<Vec<_>>>()?;
            if pteron_runtime::element_count(&target)? == c.graph[x].count() {
                View::dense(&shape).expand(&target)?;
                return c.graph.reshape(x, &target).ok();
            }
            c.add(Op::Gather(View::dense(&shape).expand(&target)?), &[x])
        }
        "constant_pad_nd.out" if c.graph[x].dtype == DType::F32 => {
            let (pairs, []) = call.ints(1)?.as_chunks::<2>() else { return None };
            let mut sizes = vec![[0; 2]; shape.len()];
            for (index, pair) in pairs.iter().enumerate() {
                let axis = shape.len().checked_sub(index + 1)?;
                sizes[axis] = [usize::try_from(pair[0]).ok()?, usize::try_from(pair[1]).ok()?];
            }
            c.add(Op::Pad(Pad { sizes, fill: (call.number(2)? as f32).to_le_bytes().into() }), &[x])
        }
        _ => None,
    }
}

/// A slice for each output of a split of a static tensor.
pub(super) fn split(c: &mut Claim) -> Option<Vec<ValueId>> {
    let x = c.tensor(0).filter(|&x| c.call.name() == "split_with_sizes_copy.out" && !c.graph[x].dynamic)?;
    let (sizes, axis) = (c.call.ints(1)?, c.axis(x, c.call.int(2)?)?);
    let total = sizes.iter().try_fold(0i64, |total, &size| total.checked_add(size).filter(|_| size >= 0))?;
    if sizes.len() != c.outputs.len() || total as u64 != c.graph[x].shape[axis].bound as u64 {
        return None;
    }
    let mut end = 0;
    let part = |&size: &i64| {
        end += size;
        c.add(Op::Slice(Slice { axis, start: end - size, end, step: 1 }), &[x])
    };
    sizes.iter().map(part).collect()
}
