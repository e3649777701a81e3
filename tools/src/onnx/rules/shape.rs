//! Operators that make, copy or rearrange tensors.

use pteron::{DType, Result, ensure};

use super::{Call, Results, Table, Wire, one};
use crate::onnx::call::position;
use crate::onnx::graph::attributes;
use crate::onnx::indexing::Size::{self, Computed, Fixed};

pub const RULES: Table = &[
    ("copy.out copy_", |c| one(c.tensor(1)?.binary("Expand", c.tensor(0)?.shape()))),
    ("view_copy.out executorch_prim::et_view.default", |c| one(c.tensor(0)?.reshape(&c.sizes(1)?))),
    ("squeeze_copy.dims_out squeeze_copy.dim_out", squeeze),
    ("expand_copy.out", |c| one(c.tensor(0)?.expand(&c.sizes(1)?))),
    ("repeat.out", repeat),
    ("cat.out", cat),
    ("slice_copy.Tensor_out", slice),
    ("split_with_sizes_copy.out", split),
    ("flip.out", flip),
    ("constant_pad_nd.out", pad),
    ("scalar_tensor.out", |c| one(c.input_as(0, c.out.dtype)?)),
    ("full.out", |c| one(c.input_as(1, c.out.dtype)?.expand(&c.sizes(0)?))),
    ("full_like.out fill.Scalar_out", |c| {
        one(c.input_as(1, c.out.dtype)?.binary("Expand", c.tensor(0)?.shape()))
    }),
    ("arange.start_out", arange),
    ("sym_size.int", |c| one(c.tensor(0)?.size(c.tensor(0)?.axis(c.int(1)?)?).wire(c.graph))),
    ("sym_numel", |c| one(c.tensor(0)?.sizes().into_iter().fold(Fixed(1), |a, b| a * b).wire(c.graph))),
    ("_local_scalar_dense", |c| one(c.tensor(0)?.reshape(&[Fixed(-1)]).gather(0, Fixed(0).wire(c.graph)))),
];

/// PyTorch lets a 0-d tensor name an axis. With any other, the importer has translated it if it can be.
fn squeeze<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.tensor(0)?;
    ensure!(x.rank() == 0, "which axes it drops depends on the input");
    one(*x)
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
    one(x.cut(x.dim(x.axis(c.int(1)?)?), or(2, 0)?, or(3, i64::MAX)?, c.size(4)?))
}

fn split<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, mut end) = (c.tensor(0)?, Fixed(0));
    let axis = x.axis(c.int(2)?)?;
    let piece = |size: Size<'g>| {
        let start = end;
        end = start + size;
        x.cut(x.dim(axis), start, end, Fixed(1))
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
    ensure!(amounts.len() <= 2 * rank, "it pads more axes than there are");
    let mut sizes = vec![[0; 2]; rank];
    let sides = || (0..rank).rev().zip(amounts.as_chunks::<2>().0);
    sides().for_each(|(axis, pair)| sizes[axis] = pair.map(|amount| amount.max(0) as usize));
    let padded = x.pad(&sizes, c.float(2)?)?;
    let crops = sides().filter(|(_, [before, after])| *before < 0 || *after < 0);
    one(crops.fold(padded, |padded, (axis, &[before, after])| {
        let end = if after < 0 { after } else { i64::MAX };
        padded.cut(x.dim(axis), Fixed(before.saturating_neg().max(0)), Fixed(end), Fixed(1))
    }))
}

fn arange<'g>(c: &Call<'g>) -> Results<'g> {
    let dtype = if c.out.dtype.is_float() { DType::F64 } else { DType::I64 };
    let number = |index, dtype| -> Result<Wire> { c.input_as(index, dtype) };
    let count = if let [count] = c.out.shape
        && count.is_fixed()
    {
        Fixed(count.bound as i64)
    } else {
        let steps = (number(1, DType::F64)? - number(0, DType::F64)?) / number(2, DType::F64)?;
        Computed(steps.unary("Ceil").cast(DType::I64))
    };
    one(c.graph.range(count).cast(dtype) * number(2, dtype)? + number(0, dtype)?)
}
