//! Operators that pick elements by index, or put them in order.

use pteron::{DType, bail, ensure};

use super::{Call, Results, Table, Wire, one};
use crate::onnx::call::Operand;
use crate::onnx::graph::attributes;
use crate::onnx::indexing::Size::{self, Fixed};

pub const RULES: Table = &[
    ("index_select.out", index_select),
    ("select_copy.int_out", select),
    ("index.Tensor_out", index),
    ("_embedding_bag.out _embedding_bag_forward_only.out", embedding_bag),
    ("topk.values", |c| sorted(c.tensor(0)?, c.int(2)?, Some(c.size(1)?), c.flag(3)?)),
    ("sort.values", |c| sorted(c.tensor(0)?, c.int(1)?, None, c.flag(2)?)),
    ("sort.values_stable", |c| sorted(c.tensor(0)?, c.int(2)?, None, c.flag(3)?)),
];

fn index_select<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.tensor(0)?;
    one(x.gather(x.axis(c.int(1)?)?, c.tensor(2)?.reshape(&[Fixed(-1)])))
}

fn select<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.tensor(0)?;
    let axis = x.axis(c.int(1)?)?;
    let position = match c.size(2)? {
        index @ Fixed(0..) => index.wire(c.graph),
        index @ Fixed(_) => (index + x.size(axis)).wire(c.graph),
        index => index.wire(c.graph).wrap(x.size(axis)),
    };
    one(x.gather(axis, position))
}

/// Merges the indexed axes into one, and gathers along it.
fn index<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, lists) = (c.tensor(0)?, c.tensors(1));
    ensure!(lists.len() <= x.rank(), "it indexes more axes than there are");
    let indexed = Vec::from_iter(lists.iter().enumerate().filter_map(|(axis, list)| Some((axis, (*list)?))));
    ensure!(
        indexed.iter().all(|(_, list)| matches!(list.dtype, DType::I32 | DType::I64)),
        "it indexes by a mask"
    );
    let [(first, list), rest @ ..] = &indexed[..] else { bail!("it has no index") };
    let (mut flat, mut merged) = (list.wrap(x.size(*first)), x.size(*first));
    if rest.is_empty() {
        return one(x.gather(*first, flat));
    }
    for &(axis, list) in rest {
        let size = x.size(axis);
        (flat, merged) = (flat * size.wire(c.graph) + list.wrap(size), merged * size);
    }
    // Adjacent indexed axes stay where they are. Otherwise they go to the front.
    let at = if indexed.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0) { *first } else { 0 };
    let mut axes = Vec::from_iter((0..x.rank()).filter(|&axis| lists.get(axis).is_none_or(Option::is_none)));
    let mut sizes = Vec::from_iter(axes.iter().map(|&axis| x.size(axis)));
    sizes.insert(at, merged);
    axes.splice(at..at, indexed.iter().map(|(axis, _)| *axis));
    one(x.transpose(&axes).reshape(&sizes).gather(at, flat))
}

/// Works on a table of which index is in which bag, so that it needs no loop.
fn embedding_bag<'g>(c: &Call<'g>) -> Results<'g> {
    let (table, indices, offsets) = (c.tensor(0)?, c.tensor(1)?, c.tensor(2)?);
    ensure!((table.rank(), indices.rank(), offsets.rank()) == (2, 1, 1), "its operands have the wrong ranks");
    let (count, numbers, mut edges) = (indices.size(0), indices.cast(DType::I64), offsets.cast(DType::I64));
    if !c.flag(7)? {
        edges = edges.op("Concat", &[c.graph.sizes(&[count])], attributes![axis = 0usize]);
    }
    let column = |start, end| edges.cut(offsets.dim(0), Fixed(start), Fixed(end), Fixed(1)).along(0, 2);
    let positions = c.graph.range(count);
    let mut is_member = column(0, -1).at_most(positions) & positions.less(column(1, i64::MAX));
    if c.int(8)? >= 0 {
        is_member = is_member & !numbers.equals(c.input_as(8, DType::I64)?);
    }
    let (rows, members) = (table.gather(0, numbers).widen(), is_member.cast(c.dtype()));
    let sizes = members.reduce("ReduceSum", &[1], true);
    one(match (c.int(4)?, c.optional(6)) {
        (0, None) => members.binary("MatMul", rows),
        (0, Some(weights)) => members.binary("MatMul", rows * weights.widen().along(0, 2)),
        (1, _) => {
            // PyTorch counts any indices after the last offset in the size of the last bag.
            let (others, last) = (column(0, -2) * 0.0, count.wire(c.graph) - column(-1, i64::MAX));
            let sizes = sizes + others.op("Concat", &[last], attributes![axis = 0usize]).cast(sizes.dtype);
            members.binary("MatMul", rows) / sizes.maximum(sizes.like(1.0))
        }
        _ => {
            let masked = is_member.unsqueeze(2..3).choose(rows, rows.like(f64::NEG_INFINITY));
            sizes.cast(DType::Bool).choose(masked.reduce("ReduceMax", &[1], false), rows.like(0.0))
        }
    })
}

/// `TopK` takes only floats, and only the largest. It keeps ties in order, so keys can be sorted one after another.
fn sorted<'g>(x: Operand<'g>, axis: i64, count: Option<Size<'g>>, descending: bool) -> Results<'g> {
    let (graph, axis, all) = (x.graph, x.axis(axis)?, x.sizes());
    let mut kept = all.clone();
    kept[axis] = count.unwrap_or(all[axis]);
    let top = |key: Wire<'g>, count: Size<'g>| {
        let key = if descending { key } else { key.unary("Neg") };
        graph.node("TopK", &[key, graph.sizes(&[count])], attributes![axis = axis], [key.dtype, DType::I64])
            [1]
    };
    let indices = match keys(*x) {
        (key, None) => top(key, kept[axis]),
        (major, Some(minor)) => {
            let first = top(minor, all[axis]);
            let second = top(major.gather_elements(axis, &all, first, &all), kept[axis]);
            first.gather_elements(axis, &all, second, &kept)
        }
    };
    Ok(vec![x.gather_elements(axis, &all, indices, &kept), indices])
}

/// One or two floats that order the elements as PyTorch does, with NaN above infinity.
fn keys(x: Wire<'_>) -> (Wire<'_>, Option<Wire<'_>>) {
    let x = x.widen();
    match x.dtype {
        DType::I32 => (x.cast(DType::F64), None),
        // An f64 does not hold every i64.
        DType::I64 => {
            let unit = x.like(f64::from(1 << 30));
            ((x / unit).cast(DType::F64), Some(x.fmod(unit).cast(DType::F64)))
        }
        dtype => {
            let largest = x.like(if dtype == DType::F32 { f32::MAX.into() } else { f64::MAX });
            (x.test("IsNaN", &[]).choose(x.like(f64::INFINITY), x.minimum(largest)), None)
        }
    }
}
