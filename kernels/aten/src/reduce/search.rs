//! Finds where values belong in sorted rows.

use crate::elementwise::prelude::*;

kernels! {
    #[blind_to_zero_signs]
    "aten::bucketize.Scalar_out" => binary!(bucketize(Scalar, Tensor, narrow: Ignored, right: bool)),
    #[blind_to_zero_signs]
    "aten::bucketize.Tensor_out" => binary!(bucketize(Tensor, Tensor, narrow: Ignored, right: bool)),
    #[blind_to_zero_signs] "aten::searchsorted.Scalar_out" =>
        binary!(search_sorted(Tensor, Scalar, narrow: Ignored, right: bool, side: Option<&str>, sorter: Option<Tensor>)),
    #[blind_to_zero_signs] "aten::searchsorted.Tensor_out" =>
        binary!(search_sorted(Tensor, Tensor, narrow: Ignored, right: bool, side: Option<&str>, sorter: Option<Tensor>)),
}

fn bucketize(
    cx: &Context,
    x: Operand,
    edges: Operand,
    _: Ignored,
    right: bool,
    out: &mut TensorMut,
) -> Result<()> {
    ensure!(edges.shape().len() == 1, "the boundaries have shape {:?}, not one axis", edges.shape());
    search_sorted(cx, edges, x, Ignored, right, None, None, out)
}

fn search_sorted(
    cx: &Context,
    edges: Operand,
    x: Operand,
    _: Ignored,
    right: bool,
    side: Option<&str>,
    sorter: Option<Tensor>,
    out: &mut TensorMut,
) -> Result<()> {
    let right = match side {
        None => right,
        Some("right") => true,
        Some("left") if !right => false,
        Some(side) => bail!("the side is \"{side}\", but must be \"right\", or \"left\" without `right`"),
    };
    let (dtype, shape) = (promote(x, edges), edges.shape());
    let (Operand::Tensor(edges), Some((&len, outer))) = (edges, shape.split_last()) else {
        bail!("the sorted sequence has no axes");
    };
    ensure!(
        outer.is_empty() || x.shape().split_last().is_some_and(|(_, own)| own == outer),
        "sorted rows of shape {shape:?} and values of shape {:?} differ before their last axes",
        x.shape()
    );
    let order = sorter.as_ref().map(|sorter| {
        ensure!(sorter.shape() == shape, "the sorter has shape {:?}, not {shape:?}", sorter.shape());
        let order = read_indices(cx, sorter)?;
        match order.iter().find(|&&index| !usize::try_from(index).is_ok_and(|index| index < len)) {
            Some(index) => bail!("the sorter's index {index} is out of range for {len} elements"),
            None => Ok(order),
        }
    });
    let (order, rounded) = (order.transpose()?, view(edges).read_as(cx, dtype)?);
    let edges = View::dense(&rounded, dtype, Shape::new(shape)?);
    let search = Search { edges, order: order.as_deref(), len, right };
    dispatch!(dtype, f64 | i64 | u64, run(cx, &search, x, out))
}

struct Search<'a> {
    /// Dense, in the dtype that both operands are compared in.
    edges: View<'a>,
    /// For each row, the positions that sort it, unless it is sorted.
    order: Option<&'a [i64]>,
    len: usize,
    right: bool,
}

fn run<T: Real>(cx: &Context, search: &Search, x: Operand, out: &mut TensorMut) -> Result<()> {
    let (&Search { order, len, right, .. }, dtype) = (search, search.edges.dtype);
    let edges = search.edges.read::<T>(cx)?;
    let edges = &*edges;
    // It probes where PyTorch does, so that a NaN among the edges has the same effect.
    let find = |row: usize, x: T| {
        let (start, mut low, mut high) = (row * len, 0, len);
        while low < high {
            let middle = low + (high - low) / 2;
            let edge = edges[start + order.map_or(middle, |order| order[start + middle] as usize)];
            (low, high) = if edge > x || !right && edge == x { (low, middle) } else { (middle + 1, high) };
        }
        low as i64
    };
    let (Operand::Tensor(x), 2..) = (x, search.edges.shape.len()) else {
        return apply(cx, &[x], dtype, out, |[x]: [T; 1]| find(0, x));
    };
    out.resize(x.shape())?;
    let rounded = view(x).read_as(cx, dtype)?;
    let values = View::dense(&rounded, dtype, Shape::new(x.shape())?).read::<T>(cx)?;
    let (values, columns) = (&*values, x.shape().size(x.rank() - 1));
    write(cx, out, |out: &mut [i64]| {
        for_rows(cx.threads(), out, 1, 16, &|first, out| {
            (first..).zip(out).for_each(|(index, y)| *y = find(index / columns, values[index]));
        });
        Ok(())
    })
}
