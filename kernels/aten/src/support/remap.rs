//! Copies in which each axis has its own map from positions to positions: flips, rolls, pads and resizes.

use pteron_compute::Picks;

use super::prelude::*;

/// Sets `out[i, j, ..] = x[source(0, i), source(1, j), ..]`. Both have the same rank, and `out` its final shape.
pub fn remap(
    cx: &Context,
    x: &Tensor,
    out: &mut TensorMut,
    source: &dyn Fn(usize, usize) -> usize,
) -> Result<()> {
    if out.bytes_mut().is_empty() {
        return Ok(());
    }
    ensure!(x.numel() > 0, "an input of shape {:?} cannot fill a result of {:?}", x.shape(), out.shape());
    let order = out.dim_order().axes(x.rank());
    let (from, target) = (view(x).permute(order.clone()), view_mut(out).permute(order.clone()));
    let sizes = target.shape;
    let mut tables = cx.scratch::<usize>(sizes.iter().sum())?;
    let (mut start, mut rank, mut used) = (0, 0, 0);
    for (place, axis) in order.enumerate() {
        let table = &mut tables[start..][..sizes[place]];
        table.iter_mut().enumerate().for_each(|(i, offset)| *offset = source(axis, i) * from.strides[place]);
        start += table.len();
        if table.iter().enumerate().any(|(i, &offset)| offset != i * from.strides[place]) {
            (rank, used) = (place + 1, start);
        }
    }
    // The axes after the last one that is really remapped make up a block.
    let inner = Walk::new(&sizes[rank..], &from.strides[rank..]);
    let (outer, last) =
        if rank == 0 { (&[][..], &[0][..]) } else { tables[..used].split_at(used - sizes[rank - 1]) };
    let (width, bytes) = (from.dtype.size(), from.bytes);
    let block = inner.count() * width;
    let mut pieces = cx.scratch(Picks::room(last.len()))?;
    let count = Picks::cut(last, inner.count(), &mut pieces);
    let (picks, isa) = (Picks::new(last, inner.count(), &pieces[..count]), Isa::current());
    target.write_as(cx, from.dtype, &mut |target| {
        for_rows(cx.threads(), target, last.len() * block, last.len() * inner.count(), &|first, rows| {
            for (index, row) in rows.chunks_exact_mut(last.len() * block).enumerate() {
                let (mut rest, mut end, mut base) = (first + index, outer.len(), 0);
                for &size in sizes[..rank.saturating_sub(1)].iter().rev() {
                    end -= size;
                    (base, rest) = (base + outer[end + rest % size], rest / size);
                }
                if inner.is_dense() {
                    picks.copy(isa, width, bytes, &[base], row);
                    continue;
                }
                for (block, offset) in row.chunks_exact_mut(block).zip(last) {
                    inner.gather(width, &bytes[(base + offset) * width..], 0, block);
                }
            }
        });
        Ok(())
    })
}
