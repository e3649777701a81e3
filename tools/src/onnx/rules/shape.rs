//! Operators that make, copy or rearrange tensors.

use pteron::{DType, DimOrder, Result, ensure, error};

use super::{Call, Results, Table, Wire, one};
use crate::model::Dynamism;
use crate::onnx::call::position;
use crate::onnx::graph::attributes;
use crate::onnx::indexing::Size::{self, Computed, Fixed};

pub const RULES: Table = &[
    (
        "clone.out alias_copy.out detach_copy.out lift_fresh_copy.out _to_copy.out \
         dim_order_ops::_clone_dim_order.out dim_order_ops::_to_dim_order_copy.out",
        |c| one(*c.tensor(0)?),
    ),
    ("copy.out copy_", |c| one(c.tensor(1)?.binary("Expand", c.tensor(0)?.shape()))),
    ("view_copy.out executorch_prim::et_view.default", |c| one(c.tensor(0)?.reshape(&c.sizes(1)?))),
    ("permute_copy.out", permute),
    ("transpose_copy.int_out", transpose),
    ("unsqueeze_copy.out", unsqueeze),
    ("squeeze_copy.dims_out squeeze_copy.dim_out", squeeze),
    ("expand_copy.out", expand),
    ("repeat.out", repeat),
    ("cat.out", cat),
    ("slice_copy.Tensor_out", slice),
    ("split_with_sizes_copy.out", split),
    ("flip.out", flip),
    ("constant_pad_nd.out", pad),
    ("scalar_tensor.out", |c| one(c.input_as(0, c.out.dtype)?)),
    ("full.out", |c| one(c.input_as(1, c.out.dtype)?.binary("Expand", c.graph.sizes(&c.sizes(0)?)))),
    ("full_like.out fill.Scalar_out", |c| {
        one(c.input_as(1, c.out.dtype)?.binary("Expand", c.tensor(0)?.shape()))
    }),
    ("arange.start_out", arange),
    ("sym_size.int", |c| one(c.tensor(0)?.size(c.tensor(0)?.axis(c.int(1)?)?).wire(c.graph))),
    ("sym_numel", |c| one(c.tensor(0)?.sizes().into_iter().fold(Fixed(1), |a, b| a * b).wire(c.graph))),
    ("_local_scalar_dense", |c| one(c.tensor(0)?.reshape(&[Fixed(-1)]).gather(0, Fixed(0).wire(c.graph)))),
];

fn permute<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.tensor(0)?;
    let axes = c.axes(1, x)?;
    ensure!(
        axes.len() == x.rank() && DimOrder::new(axes.iter().copied()).is_some(),
        "its axes are no permutation"
    );
    one(x.transpose(&axes))
}

fn transpose<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.tensor(0)?;
    let mut axes = Vec::from_iter(0..x.rank());
    axes.swap(x.axis(c.int(1)?)?, x.axis(c.int(2)?)?);
    one(x.transpose(&axes))
}

fn unsqueeze<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.tensor(0)?;
    one(x.unsqueeze([position(c.int(1)?, x.rank() + 1)?].into_iter()))
}

fn squeeze<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.tensor(0)?;
    let mut axes = c.axes(1, x)?;
    axes.retain(|&axis| x.info.shape[axis] == 1);
    axes.sort_unstable();
    ensure!(axes.len() + c.out.shape.len() == x.rank(), "which axes it drops depends on the input");
    one(if axes.is_empty() { *x } else { x.op("Squeeze", &[], attributes![axes = axes]) })
}

fn expand<'g>(c: &Call<'g>) -> Results<'g> {
    let sizes = c.sizes(1)?.into_iter().map(|size| if size.fixed() == Some(-1) { Fixed(1) } else { size });
    one(c.tensor(0)?.binary("Expand", c.graph.sizes(&Vec::from_iter(sizes))))
}

fn repeat<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, times) = (c.tensor(0)?, c.sizes(1)?);
    let padded = x.unsqueeze(0..times.len().saturating_sub(x.rank()));
    one(if times.is_empty() { padded } else { padded.binary("Tile", c.graph.sizes(&times)) })
}

fn cat<'g>(c: &Call<'g>) -> Results<'g> {
    let parts = Vec::from_iter(c.tensors(0).into_iter().flatten().map(|part| part.cast(c.out.dtype)));
    let axis = position(c.int(1)?, c.out.shape.len())?;
    ensure!(!parts.is_empty(), "it joins nothing");
    Ok(c.graph.node("Concat", &parts, attributes![axis = axis], [c.out.dtype]).into())
}

fn slice<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, or) =
        (c.tensor(0)?, |index, absent| if c.is_none(index) { Ok(Fixed(absent)) } else { c.size(index) });
    one(x.slice(x.axis(c.int(1)?)?, or(2, 0)?, or(3, i64::MAX)?, c.size(4)?))
}

fn split<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, mut end) = (c.tensor(0)?, Fixed(0));
    let axis = x.axis(c.int(2)?)?;
    let piece = |size: Size<'g>| {
        let start = end;
        end = start + size;
        x.slice(axis, start, end, Fixed(1))
    };
    Ok(c.sizes(1)?.into_iter().map(piece).collect())
}

fn flip<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.tensor(0)?;
    one(c.axes(1, x)?.into_iter().fold(*x, |x, axis| x.slice(axis, Fixed(-1), Fixed(-i64::MAX), Fixed(-1))))
}

fn pad<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, amounts) = (c.tensor(0)?, c.ints(1)?);
    let rank = x.rank();
    ensure!(x.dtype.is_float(), "`Pad` takes only floats");
    ensure!(amounts.len() <= 2 * rank, "it pads more axes than there are");
    let mut pads = vec![0; 2 * rank];
    let sides = || (0..rank).rev().zip(amounts.as_chunks::<2>().0);
    for (axis, &[before, after]) in sides() {
        (pads[axis], pads[rank + axis]) = (before.max(0) as usize, after.max(0) as usize);
    }
    let padded =
        if rank == 0 { *x } else { x.widen().op("Pad", &[], attributes![pads = pads, value = c.float(2)?]) };
    let crops = sides().filter(|(_, [before, after])| *before < 0 || *after < 0);
    one(crops.fold(padded, |x, (axis, &[before, after])| {
        let end = if after < 0 { after } else { i64::MAX };
        x.slice(axis, Fixed(before.saturating_neg().max(0)), Fixed(end), Fixed(1))
    }))
}

fn arange<'g>(c: &Call<'g>) -> Results<'g> {
    let dtype = if c.out.dtype.is_float() { DType::F64 } else { DType::I64 };
    let number = |index, dtype| -> Result<Wire> { c.input_as(index, dtype) };
    let count = if c.out.dynamism == Dynamism::Static {
        Fixed(*c.out.shape.first().ok_or_else(|| error!("its result is not a vector"))? as i64)
    } else {
        let steps = (number(1, DType::F64)? - number(0, DType::F64)?) / number(2, DType::F64)?;
        Computed(steps.unary("Ceil").cast(DType::I64))
    };
    one(c.graph.range(count).cast(dtype) * number(2, dtype)? + number(0, dtype)?)
}
