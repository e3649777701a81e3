//! Sums, means and maxima over bags of embeddings.

use super::row_of;
use crate::support::prelude::*;

kernels! {
    // One bag can name a long row many times.
    #[costly] "aten::_embedding_bag.out" => embedding_bag,
    #[costly] "aten::_embedding_bag_forward_only.out" => embedding_bag,
}

const SUM: i64 = 0;
const MEAN: i64 = 1;
const MAX: i64 = 2;

struct Bags<'a> {
    indices: &'a [i64],
    offsets: &'a [i64],
    count: usize,
    padding: i64,
    mode: i64,
}

impl Bags<'_> {
    /// The positions and rows of a bag's members.
    fn members(&self, bag: usize) -> impl Iterator<Item = (usize, usize)> {
        let end = self.offsets.get(bag + 1).map_or(self.indices.len(), |&end| end as usize);
        let positions =
            (self.offsets[bag] as usize..end).filter(|&position| self.indices[position] != self.padding);
        positions.map(|position| (position, self.indices[position] as usize))
    }

    /// As in PyTorch, the last bag also counts the indices after the last offset, which are not its members.
    fn size(&self, bag: usize) -> usize {
        let end = self.offsets.get(bag + 1).filter(|_| bag + 1 == self.count);
        self.members(bag).count() + end.map_or(0, |&end| self.indices.len() - end as usize)
    }
}

fn embedding_bag(
    cx: &mut Context,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _: Ignored,
    mode: i64,
    _: Ignored,
    factors: Option<Tensor>,
    has_end: bool,
    padding: i64,
    mut out: TensorMut,
    mut bag_of: TensorMut,
    mut sizes: TensorMut,
    mut winners: TensorMut,
) -> Result<()> {
    let (&[rows, columns], &[count]) = (weight.shape(), offsets.shape()) else {
        bail!(
            "the weight has shape {:?} and the offsets {:?}, not 2 axes and 1",
            weight.shape(),
            offsets.shape()
        );
    };
    ensure!((SUM..=MAX).contains(&mode), "the mode is {mode}, not 0 (sum), 1 (mean) or 2 (max)");
    let (indices, offsets) = (read_indices(cx, &indices)?, read_indices(cx, &offsets)?);
    let mut start = 0;
    for (bag, &offset) in offsets.iter().enumerate() {
        let end = if bag == 0 { 0 } else { indices.len() as i64 };
        ensure!(
            (start..=end).contains(&offset),
            "offset {bag} is {offset}, but must be from {start} to {end}"
        );
        start = offset;
    }
    indices.iter().try_for_each(|&index| row_of(index, rows).map(drop))?;
    let count =
        count.checked_sub(has_end.into()).ok_or_else(|| error!("the offsets lack their last entry"))?;
    out.resize(&[count, columns])?;
    // The last offset should be the number of indices. If it is less, only some of PyTorch's routines stop there.
    let stops = mode != MAX && padding < 0 && weight.dtype() != DType::F64;
    let bags = Bags {
        indices: &indices,
        offsets: if stops { &offsets } else { &offsets[..count] },
        count,
        padding,
        mode,
    };

    // These serve gradients, and the shapes they are planned with depend on the mode and the exporter.
    write(cx, &mut bag_of, |out: &mut [i64]| {
        (0..).zip(out).for_each(|(position, bag)| {
            *bag = offsets.partition_point(|&start| start <= position) as i64 - 1
        });
        Ok(())
    })?;
    write(cx, &mut sizes, |out: &mut [i64]| {
        (0..).zip(out).for_each(|(bag, size)| *size = if bag < count { bags.size(bag) as i64 } else { 0 });
        Ok(())
    })?;
    dispatch!(out.dtype(), f32 | f64, combine(cx, &bags, &weight, factors.as_ref(), &mut out, &mut winners))
}

fn combine<T: Real>(
    cx: &Context,
    bags: &Bags,
    weight: &Tensor,
    factors: Option<&Tensor>,
    out: &mut TensorMut,
    winners: &mut TensorMut,
) -> Result<()> {
    let factors = read_optional::<T>(cx, "per-sample weight", factors, bags.indices.len())?;
    // Only the rows that are named are widened: the table may be large.
    let (table, columns, dtype) =
        (view(weight).read_as(cx, weight.dtype())?, weight.shape()[1], weight.dtype());
    winners.bytes_mut().fill(0);
    write(cx, out, |out: &mut [T]| {
        let (mut row, mut best) = (cx.scratch::<T>(columns)?, cx.scratch::<i64>(out.len())?);
        out.fill(T::ZERO);
        best.fill(0);
        for (bag, (out, best)) in
            out.chunks_exact_mut(columns).zip(best.chunks_exact_mut(columns)).enumerate()
        {
            let mut size = 0;
            for (position, index) in bags.members(bag) {
                let bytes = &table[index * columns * dtype.size()..][..columns * dtype.size()];
                convert(dtype, bytes, T::DTYPE, bytemuck::cast_slice_mut(&mut row));
                if bags.mode == MAX {
                    let wins = out
                        .iter_mut()
                        .zip(row.iter())
                        .zip(&mut *best)
                        .filter(|((y, x), _)| size == 0 || **x > **y);
                    wins.for_each(|((y, x), best)| (*y, *best) = (*x, index as i64));
                } else {
                    let factor = factors.as_ref().map_or(T::ONE, |factors| factors[position]);
                    out.iter_mut().zip(row.iter()).for_each(|(y, x)| *y = y.plus(x.times(factor)));
                }
                size += 1;
            }
            if bags.mode == MEAN && size > 0 {
                let size = bags.size(bag);
                out.iter_mut().for_each(|y| *y = y.over(size));
            }
        }
        if bags.mode != MAX {
            return Ok(());
        }
        view_mut(winners).update(cx, |winners: &mut [i64]| {
            winners.iter_mut().zip(best.iter()).for_each(|(winner, best)| *winner = *best);
            Ok(())
        })
    })
}
