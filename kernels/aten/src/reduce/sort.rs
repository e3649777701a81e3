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

/// The elements that are compared with a bar at once.
const CHUNK: usize = 32;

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
        fn rank<T: Real>(
            cx: &Context,
            x: &Tensor,
            order: &Order,
            room: usize,
            pairs: &mut [[u64; 2]],
        ) -> Result<()> {
            let rows = Rows::<T>::new(cx, view(x), order.axes)?;
            let (values, len) = (rows.values(), rows.len);
            for_rows(cx.threads(), pairs, room, len.saturating_add(room * 16), &|first, pairs| {
                for (row, pairs) in values[first * len..].chunks_exact(len).zip(pairs.chunks_exact_mut(room))
                {
                    let count = order.candidates(row, pairs);
                    order.arrange(&mut pairs[..count]);
                }
            });
            Ok(())
        }
        let (len, kept) = (self.axes.volume(x.shape()), self.ranks.len());
        if x.numel() == 0 || kept == 0 {
            return Ok(());
        }
        let room = if self.prefers_nan {
            len
        } else {
            self.ranks.end.saturating_mul(2).saturating_add(CHUNK).min(len)
        };
        let mut pairs = cx.scratch::<[u64; 2]>(x.numel() / len * room)?;
        dispatch!(x.dtype(), f32 | f64 | i64 | u64, rank(cx, x, self, room, &mut pairs))?;
        let mut offsets = cx.scratch::<usize>(x.numel() / len * kept)?;
        for (row, offsets) in offsets.chunks_exact_mut(kept).enumerate() {
            let pairs = &pairs[row * room + self.ranks.start..];
            offsets.iter_mut().zip(pairs).for_each(|(offset, pair)| *offset = row * len + pair[1] as usize);
        }
        let items = view(x).move_last(self.axes).read_as(cx, x.dtype())?;
        view_mut(values).move_last(moved).write_as(cx, x.dtype(), &mut |out| {
            pick(x.dtype().size(), &items, &offsets, out);
            Ok(())
        })?;
        let Some(indices) = indices else { return Ok(()) };
        view_mut(indices).move_last(moved).write(cx, |out: &mut [i64]| {
            for (out, pairs) in out.chunks_exact_mut(kept).zip(pairs.chunks_exact(room)) {
                out.iter_mut()
                    .zip(&pairs[self.ranks.start..])
                    .for_each(|(index, pair)| *index = pair[1] as i64);
            }
            Ok(())
        })
    }

    /// Writes the key and index of each element that may have a wanted rank, and counts them. Whenever `pairs` is full, only
    /// the best stay, and the worst of those is the bar for the rest of the row.
    fn candidates<T: Real>(&self, row: &[T], pairs: &mut [[u64; 2]]) -> usize {
        let (flip, wanted) = (if self.descending { u64::MAX } else { 0 }, self.ranks.end);
        let mut count = pairs.len();
        pairs.iter_mut().zip(row).zip(0..).for_each(|((pair, &x), index)| *pair = [key(x) ^ flip, index]);
        let (mut bar, mut bar_key) = (row[0], 0);
        for (chunk, start) in row[pairs.len()..].chunks(CHUNK).zip((pairs.len() as u64..).step_by(CHUNK)) {
            if count + CHUNK > pairs.len() || count > 2 * wanted {
                place_ranks(&mut pairs[..count], wanted - 1..wanted);
                (count, bar, bar_key) = (wanted, row[pairs[wanted - 1][1] as usize], pairs[wanted - 1][0]);
            }
            let loses = |x: T| if self.descending { x <= bar } else { x >= bar };
            let all_lose = match self.descending {
                true => chunk.iter().fold(true, |all, &x| all & (x <= bar)),
                false => chunk.iter().fold(true, |all, &x| all & (x >= bar)),
            };
            if all_lose {
                continue;
            }
            for (&x, index) in chunk.iter().zip(start..).filter(|&(&x, _)| !loses(x)) {
                pairs[count] = [key(x) ^ flip, index];
                count += usize::from(pairs[count][0] < bar_key);
            }
        }
        count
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
