//! Operators that work along axes.

use pteron::{DType, Result};
use pteron_graph::Reduction::{self, Any, ArgMax, ArgMin, Max, Mean, Min, Product, Sum};

use super::{Call, Results, Table, Wire, one};
use crate::onnx::indexing::Size::Fixed;

pub const RULES: Table = &[
    ("sum.IntList_out", |c| one(reduce(c, c.input_as(0, c.out.dtype)?, Sum)?)),
    ("mean.out", |c| one(reduce(c, c.input(0)?, Mean)?)),
    ("prod.int_out", |c| one(reduce(c, c.input_as(0, c.out.dtype)?, Product)?)),
    ("amax.out", |c| one(reduce(c, c.input(0)?, Max)?)),
    ("amin.out", |c| one(reduce(c, c.input(0)?, Min)?)),
    ("any.out any.dims_out", any),
    ("mean.dtype_out", |c| one(c.input(0)?.reduction(Mean, &[], false))),
    ("max.unary_out", |c| one(c.input(0)?.reduction(Max, &[], false))),
    ("min.unary_out", |c| one(c.input(0)?.reduction(Min, &[], false))),
    ("any.all_out", |c| one(c.tensor(0)?.reduction(Any, &[], false))),
    ("argmax.out", |c| one(position(c, ArgMax)?)),
    ("argmin.out", |c| one(position(c, ArgMin)?)),
    ("max.dim_max", |c| Ok(vec![reduce(c, c.input(0)?, Max)?, position(c, ArgMax)?])),
    ("min.dim_min", |c| Ok(vec![reduce(c, c.input(0)?, Min)?, position(c, ArgMin)?])),
    ("var.correction_out", |c| one(variance(c)?[0])),
    ("var_mean.correction_out", |c| Ok(variance(c)?.into())),
    ("_softmax.out", |c| softmax(c, "Softmax")),
    ("_log_softmax.out", |c| softmax(c, "LogSoftmax")),
];

fn reduce<'g>(c: &Call<'g>, x: Wire<'g>, reduction: Reduction) -> Result<Wire<'g>> {
    Ok(x.reduction(reduction, &c.axes(1, c.tensor(0)?)?, c.flag(2)?))
}

fn any<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.input_as(0, DType::Bool)?;
    // Unlike the other reductions, this one takes an empty list to mean no axis.
    one(if !c.is_none(1) && c.ints(1)?.is_empty() { x } else { reduce(c, x, Any)? })
}

fn position<'g>(c: &Call<'g>, search: Reduction) -> Result<Wire<'g>> {
    let x = c.tensor(0)?;
    if c.is_none(1) || x.rank() == 0 {
        return Ok(x.reshape(&[Fixed(-1)]).reduction(search, &[0], false).unsqueeze(0..c.out.shape.len()));
    }
    Ok(x.reduction(search, &[x.axis(c.int(1)?)?], c.flag(2)?))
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

fn softmax<'g>(c: &Call<'g>, op: &str) -> Results<'g> {
    let x = c.tensor(0)?;
    one(c.input(0)?.softmax(op, x.axis(c.int(1)?)?, x.rank()))
}
