//! Sorting and selecting. NaN is larger than every number, and equal elements keep their order.

use core::ops::Range;

use super::rows::Rows;
use crate::support::blocks::pick;
use crate::support::prelude::*;

kernels! {
    "aten::median.dim_values" => median_along,
    "aten::median.out" => median,
    "aten::sort.values" => sort,
    "aten::sort.values_stable" => sort_stable,
    "aten::topk.values" => topk,
}

/// Which elements of each sorted row to keep.
struct Order {
    axes: AxisSet,
    descending: bool,
    ranks: Range<usize>,
    /// Whether a row with a NaN gives its first NaN instead.
    prefers_nan: bool,
}

/// A number that is ordered as `value` is.
pub(crate) fn key<T: Real>(value: T) -> u64 {
    if matches!(T::DTYPE, DType::I64 | DType::U64) {
        return value.as_i64() as u64 ^ T::LOWEST.as_i64() as u64;
    }
    // Adding zero makes both zeros positive.
    let bits = (value.as_f64() + 0.0).to_bits();
    match bits >> 63 {
        _ if value.is_unordered() => u64::MAX,
        0 => bits | 1 << 63,
        _ => !bits,
    }
}

impl Order {
    /// The outs have their shapes, and `moved` are their axes that hold the ranks.
    fn run(
        &self,
        cx: &Context,
        x: &Tensor,
        moved: AxisSet,
        values: &mut TensorMut,
        indices: Option<&mut TensorMut>,
    ) -> Result<()> {
        fn keys<T: Real>(cx: &Context, x: &Tensor, order: &Order, pairs: &mut [[u64; 2]]) -> Result<()> {
            let (rows, flip) =
                (Rows::<T>::new(cx, view(x), order.axes)?, if order.descending { u64::MAX } else { 0 });
            for ((pair, &x), index) in pairs.iter_mut().zip(rows.values()).zip((0..rows.len as u64).cycle()) {
                *pair = [key(x) ^ flip, index];
            }
            Ok(())
        }
        let (len, kept) = (self.axes.volume(x.shape()), self.ranks.len());
        if x.numel() == 0 || kept == 0 {
            return Ok(());
        }
        let mut pairs = cx.scratch::<[u64; 2]>(x.numel())?;
        dispatch!(x.dtype(), f32 | f64 | i64 | u64, keys(cx, x, self, &mut pairs))?;
        for_rows(cx.threads(), &mut pairs, len, len.saturating_mul(16), &|_, rows| {
            rows.chunks_exact_mut(len).for_each(|row| self.arrange(row));
        });
        let mut offsets = cx.scratch::<usize>(x.numel() / len * kept)?;
        for (row, offsets) in offsets.chunks_exact_mut(kept).enumerate() {
            let pairs = &pairs[row * len + self.ranks.start..];
            offsets.iter_mut().zip(pairs).for_each(|(offset, pair)| *offset = row * len + pair[1] as usize);
        }
        let items = view(x).move_last(self.axes).read_as(cx, x.dtype())?;
        view_mut(values).move_last(moved).write_as(cx, x.dtype(), &mut |out| {
            pick(x.dtype().size(), &items, &offsets, out);
            Ok(())
        })?;
        let Some(indices) = indices else { return Ok(()) };
        view_mut(indices).move_last(moved).write(cx, |out: &mut [i64]| {
            out.iter_mut().zip(offsets.iter()).for_each(|(index, offset)| *index = (offset % len) as i64);
            Ok(())
        })
    }

    /// Puts the wanted ranks of a row in their places.
    fn arrange(&self, row: &mut [[u64; 2]]) {
        if self.prefers_nan
            && let Some(nan) = row.iter().position(|pair| pair[0] == u64::MAX)
        {
            return row.swap(nan, self.ranks.start);
        }
        place_ranks(row, self.ranks.clone());
    }
}

/// Puts the pairs that belong at `ranks` of a sorted row there. The ranks start at 0, or are just one.
#[inline(never)]
pub(crate) fn place_ranks(row: &mut [[u64; 2]], ranks: Range<usize>) {
    let whole = |pair: &[u64; 2]| u128::from(pair[0]) << 64 | u128::from(pair[1]);
    if ranks.len() < row.len() {
        row.select_nth_unstable_by_key(ranks.end - 1, whole);
    }
    row[ranks].sort_unstable_by_key(whole);
}

fn sort(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    descending: bool,
    values: TensorMut,
    indices: TensorMut,
) -> Result<()> {
    let len = x.shape().size(axis_of(dim, x.rank())?);
    topk(cx, x, len as i64, dim, descending, Ignored, values, indices)
}

fn sort_stable(
    cx: &mut Context,
    x: Tensor,
    _: Ignored,
    dim: i64,
    descending: bool,
    values: TensorMut,
    indices: TensorMut,
) -> Result<()> {
    sort(cx, x, dim, descending, values, indices)
}

fn topk(
    cx: &mut Context,
    x: Tensor,
    k: i64,
    dim: i64,
    largest: bool,
    _: Ignored,
    mut values: TensorMut,
    mut indices: TensorMut,
) -> Result<()> {
    let (axis, k) = (axis_of(dim, x.rank())?, size_of_arg("k", k)?);
    ensure!(k <= x.shape().size(axis), "k is {k}, but axis {axis} of shape {:?} is shorter", x.shape());
    let (shape, axes) = (x.shape().with(axis, k)?, AxisSet::one(axis));
    values.resize(&shape)?;
    indices.resize(&shape)?;
    let ranks = 0..if x.rank() == 0 { 1 } else { k };
    Order { axes, descending: largest, ranks, prefers_nan: false }.run(
        cx,
        &x,
        axes,
        &mut values,
        Some(&mut indices),
    )
}

/// The lower of the two middle elements.
fn middle(x: &Tensor, axes: AxisSet) -> Order {
    let rank = axes.volume(x.shape()).saturating_sub(1) / 2;
    Order { axes, descending: false, ranks: rank..rank + 1, prefers_nan: Kind::of(x.dtype()) == Kind::Float }
}

fn median(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    out.resize(&[])?;
    fill(cx, Scalar::Double(f64::NAN), &mut out);
    middle(&x, AxisSet::ALL).run(cx, &x, AxisSet::default(), &mut out, None)
}

fn median_along(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    keep: bool,
    mut values: TensorMut,
    mut indices: TensorMut,
) -> Result<()> {
    let axes = AxisSet::of(&[dim], x.rank())?;
    ensure!(axes.volume(x.shape()) > 0, "shape {:?} has no elements along dim {dim}", x.shape());
    let shape = axes.reduce(x.shape(), keep)?;
    values.resize(&shape)?;
    indices.resize(&shape)?;
    middle(&x, axes).run(cx, &x, AxisSet::default(), &mut values, Some(&mut indices))
}
