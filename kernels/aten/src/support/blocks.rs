//! Picks blocks of a tensor by a table of offsets: the data movement of every indexing operator.

use pteron_compute::Picks;

use super::prelude::*;

/// The elements at `outer + offset + inner`, in that order of nesting.
pub struct Blocks<'a> {
    pub outer: Walk,
    pub offsets: &'a [usize],
    pub inner: Walk,
}

impl<'a> Blocks<'a> {
    /// Single elements.
    pub fn elements(offsets: &'a [usize]) -> Self {
        Self { outer: Walk::POINT, offsets, inner: Walk::POINT }
    }

    /// Copies the blocks of `x` to `out`, which has as many elements.
    pub fn gather(&self, cx: &Context, x: &Tensor, out: &mut TensorMut) -> Result<()> {
        let (width, source, len) = (x.dtype().size(), x.bytes(), self.inner.count());
        // The runs in a table are worth finding if it is used often.
        let is_reused = self.outer.count() >= 16 && self.inner.is_dense() && len > 0;
        let mut pieces = cx.scratch(if is_reused { Picks::room(self.offsets.len()) } else { 0 })?;
        let count = if is_reused { Picks::cut(self.offsets, len, &mut pieces) } else { 0 };
        let picks = Picks::new(self.offsets, len, &pieces[..count]);
        view_mut(out).write_as(cx, x.dtype(), &mut |target| {
            for_rows(cx.threads(), target, len * width, len / 4 + 2, &|first, mut target| {
                let (mut outer, mut start) = (first / self.offsets.len(), first % self.offsets.len());
                while !target.is_empty() {
                    let (offsets, part) = (&self.offsets[start..], core::mem::take(&mut target));
                    let (part, rest) = part.split_at_mut(part.len().min(offsets.len() * len * width));
                    let source = &source[self.outer.offset(outer) * width..];
                    if is_reused && part.len() == self.offsets.len() * len * width {
                        picks.copy(Isa::current(), width, source, &[0], part);
                    } else {
                        self.gather_some(width, source, offsets, part);
                    }
                    (outer, start, target) = (outer + 1, 0, rest);
                }
            });
            Ok(())
        })
    }

    fn gather_some(&self, width: usize, source: &[u8], offsets: &[usize], target: &mut [u8]) {
        let len = self.inner.count() * width;
        if len == width {
            return pick(width, source, offsets, target);
        }
        for (block, offset) in target.chunks_exact_mut(len).zip(offsets) {
            if self.inner.is_dense() {
                block.copy_from_slice(&source[offset * width..][..len]);
            } else {
                self.inner.gather(width, &source[offset * width..], 0, block);
            }
        }
    }

    /// Copies `values`, which has as many elements as the blocks, into those of `out`. The last write wins.
    pub fn scatter(&self, cx: &Context, values: &View, out: &mut TensorMut) -> Result<()> {
        if values.numel() == 0 {
            return Ok(());
        }
        let (values, width) = (values.read_as(cx, out.dtype())?, out.dtype().size());
        let len = self.inner.count() * width;
        for (outer, values) in values.chunks_exact(len * self.offsets.len()).enumerate() {
            let target = &mut out.bytes_mut()[self.outer.offset(outer) * width..];
            if len == width {
                put(width, values, self.offsets, target);
                continue;
            }
            for (block, offset) in values.chunks_exact(len).zip(self.offsets) {
                self.inner.scatter(width, block, &mut target[offset * width..]);
            }
        }
        Ok(())
    }
}

/// Fills `target` with the elements of `source` at `offsets`.
pub fn pick(width: usize, source: &[u8], offsets: &[usize], target: &mut [u8]) {
    by_width!(width, pick_items(source, offsets, target));
}

fn pick_items<const N: usize>(source: &[u8], offsets: &[usize], target: &mut [u8]) {
    let source = source.as_chunks::<N>().0;
    target.as_chunks_mut::<N>().0.iter_mut().zip(offsets).for_each(|(to, &offset)| *to = source[offset]);
}

/// Copies the first of `values` to the elements of `target` at `offsets`.
fn put(width: usize, values: &[u8], offsets: &[usize], target: &mut [u8]) {
    by_width!(width, put_items(values, offsets, target));
}

fn put_items<const N: usize>(values: &[u8], offsets: &[usize], target: &mut [u8]) {
    let target = target.as_chunks_mut::<N>().0;
    values.as_chunks::<N>().0.iter().zip(offsets).for_each(|(from, &offset)| target[offset] = *from);
}
