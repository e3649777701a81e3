//! Operators that work along axes.

use pteron::{DType, Result};

use super::{Call, Results, Table, Wire, one};
use crate::onnx::call::Operand;
use crate::onnx::graph::attributes;
use crate::onnx::indexing::Size::Fixed;

pub const RULES: Table = &[
    ("sum.IntList_out", |c| one(reduce(c, c.input_as(0, c.out.dtype)?.widen(), "ReduceSum")?)),
    ("mean.out", |c| one(reduce(c, c.input(0)?, "ReduceMean")?)),
    ("prod.int_out", |c| one(reduce(c, c.input_as(0, c.out.dtype)?.widen(), "ReduceProd")?)),
    ("amax.out", |c| one(extreme(c.input(0)?, "ReduceMax", &c.axes(1, c.tensor(0)?)?, c.flag(2)?))),
    ("amin.out", |c| one(extreme(c.input(0)?, "ReduceMin", &c.axes(1, c.tensor(0)?)?, c.flag(2)?))),
    ("any.out any.dims_out", any),
    ("mean.dtype_out", |c| one(c.input(0)?.reduce("ReduceMean", &[], false))),
    ("max.unary_out", |c| one(extreme(c.input(0)?, "ReduceMax", &[], false))),
    ("min.unary_out", |c| one(extreme(c.input(0)?, "ReduceMin", &[], false))),
    ("any.all_out", |c| one(ones(*c.tensor(0)?).reduce("ReduceMax", &[], false))),
    ("argmax.out", |c| one(position(c, "ArgMax")?)),
    ("argmin.out", |c| one(position(c, "ArgMin")?)),
    ("max.dim_max", |c| with_position(c, "ReduceMax", "ArgMax")),
    ("min.dim_min", |c| with_position(c, "ReduceMin", "ArgMin")),
    ("var.correction_out", |c| one(variance(c)?[0])),
    ("var_mean.correction_out", |c| Ok(variance(c)?.into())),
    ("_softmax.out", |c| softmax(c, "Softmax")),
    ("_log_softmax.out", |c| softmax(c, "LogSoftmax")),
];

fn reduce<'g>(c: &Call<'g>, x: Wire<'g>, op: &str) -> Result<Wire<'g>> {
    Ok(x.reduce(op, &c.axes(1, c.tensor(0)?)?, c.flag(2)?))
}

/// 1 where an element is true, and 0 elsewhere.
fn ones(x: Wire<'_>) -> Wire<'_> {
    x.cast(DType::Bool).cast(DType::I32)
}

/// Runtimes differ on whether a NaN wins, as it does in PyTorch.
fn extreme<'g>(x: Wire<'g>, op: &str, axes: &[usize], keep: bool) -> Wire<'g> {
    let plain = x.reduce(op, axes, keep);
    if !x.dtype.is_float() {
        return plain;
    }
    ones(x.test("IsNaN", &[]))
        .reduce("ReduceMax", axes, keep)
        .cast(DType::Bool)
        .choose(x.like(f64::NAN), plain)
}

fn any<'g>(c: &Call<'g>) -> Results<'g> {
    let x = ones(*c.tensor(0)?);
    // Unlike the other reductions, this one takes an empty list to mean no axis.
    one(if !c.is_none(1) && c.ints(1)?.is_empty() { x } else { reduce(c, x, "ReduceMax")? })
}

fn position<'g>(c: &Call<'g>, op: &str) -> Result<Wire<'g>> {
    let (operand, keep) = (c.tensor(0)?, c.flag(2)?);
    let whole = c.is_none(1) || operand.rank() == 0;
    let (x, axis) =
        if whole { (operand.reshape(&[Fixed(-1)]), 0) } else { (*operand, operand.axis(c.int(1)?)?) };
    let find =
        |x, op| c.graph.node(op, &[x], attributes![axis = axis, keepdims = keep && !whole], [DType::I64])[0];
    let mut found = find(x.widen(), op);
    if x.dtype.is_float() {
        let nans = ones(x.widen().test("IsNaN", &[]));
        found = nans
            .reduce("ReduceMax", &[axis], keep && !whole)
            .cast(DType::Bool)
            .choose(find(nans, "ArgMax"), found);
    }
    Ok(if whole { found.unsqueeze(0..c.out.shape.len()) } else { found })
}

fn with_position<'g>(c: &Call<'g>, reduction: &str, search: &str) -> Results<'g> {
    Ok(vec![extreme(c.input(0)?, reduction, &c.axes(1, c.tensor(0)?)?, c.flag(2)?), position(c, search)?])
}

/// The variance and the mean.
fn variance<'g>(c: &Call<'g>) -> Result<[Wire<'g>; 2]> {
    let (operand, x, keep) = (c.tensor(0)?, c.input(0)?, c.flag(3)?);
    let axes = c.axes(1, operand)?;
    let counted = (0..operand.rank()).filter(|axis| axes.is_empty() || axes.contains(axis));
    let count = counted.fold(Fixed(1), |count, axis| count * operand.size(axis)).wire(c.graph).cast(x.dtype);
    let freedom = (count - if c.is_none(2) { 1.0 } else { c.float(2)? }).maximum(x.like(0.0));
    let centred = x - x.reduce("ReduceMean", &axes, true);
    Ok([(centred * centred).reduce("ReduceSum", &axes, keep) / freedom, x.reduce("ReduceMean", &axes, keep)])
}

/// `Softmax` flattens everything from its axis on, so it is right only for the last.
fn softmax<'g>(c: &Call<'g>, op: &str) -> Results<'g> {
    let x: Operand = c.tensor(0)?;
    let (axis, last) = (x.axis(c.int(1)?)?, x.rank() - 1);
    let mut axes = Vec::from_iter(0..x.rank());
    axes.swap(axis, last);
    one(c.input(0)?.transpose(&axes).op(op, &[], attributes![axis = last]).transpose(&axes))
}
