//! One row times compressed weights, which are widened in registers.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use super::decode::{Palettes, by_way, per_word};
use super::{Layout, Stored};
use crate::gemm::Product;
use crate::simd::{Vector, dispatch, outline, prefetch, unroll};

/// The most vectors of outputs that are summed side by side: enough to hide the latency of a multiply-add.
const MOST_STREAMS: usize = 8;
/// How many words each is fetched ahead.
const AHEAD: usize = 384;

/// Some vectors of outputs, from panels of one width.
struct Streams {
    starts: [*const f32; MOST_STREAMS],
    columns: [usize; MOST_STREAMS],
    count: usize,
    width: usize,
}

#[inline(always)]
const fn streams<V: Vector>() -> usize {
    if V::MANY_REGISTERS { MOST_STREAMS } else { MOST_STREAMS / 2 }
}

/// # Safety
/// As [`Product::spread`], for a single row of the weights' whole depth.
pub(super) unsafe fn single_row(product: &Product, stored: &Stored, panels: Range<usize>) {
    let isa = product.panels.isa;
    let most = if isa.has_many_registers() { MOST_STREAMS } else { MOST_STREAMS / 2 };
    let panels = panels.map(|index| product.panels.get(index));
    let mut vectors = panels
        .clone()
        .flat_map(|panel| (0..panel.width).step_by(isa.lanes()).map(move |column| (panel, column)))
        .peekable();
    while let Some(&(panel, column)) = vectors.peek() {
        // Streams that are not needed repeat the first.
        let first = stored.panel(panel).wrapping_add(column);
        let mut all = Streams { starts: [first; _], columns: [0; _], count: 0, width: panel.width };
        while let Some((panel, column)) =
            vectors.next_if(|next| next.0.width == all.width && all.count < most)
        {
            all.starts[all.count] = stored.panel(panel).wrapping_add(column);
            all.columns[all.count] = panel.first + column;
            all.count += 1;
        }
        dispatch!(isa, V => by_way!(stored.layout, WAY => {
            // SAFETY: the caller's contract.
            outline!(V, unsafe { all.multiply::<V, WAY>(product, stored) })
        }));
    }
    for panel in panels {
        // SAFETY: the panel has just been stored.
        unsafe { product.target.at(0, panel.first).activate_late(isa, 1, panel.columns) }
    }
}

impl Streams {
    #[inline(always)]
    unsafe fn multiply<V: Vector, const WAY: u8>(&self, product: &Product, stored: &Stored) {
        let Layout { group, depth, header, has_terms, .. } = stored.layout;
        let (starts, width, fields) = (self.starts, self.width, per_word(WAY));
        let (mut totals, mut offset) = ([V::zero(); MOST_STREAMS], 0);
        // SAFETY: the caller vouches for the product; a bias is padded like a panel.
        unsafe {
            // Only a group that is the whole depth can end inside a word. Its spare codes meet zeros.
            let (input, mut tail) = (core::slice::from_raw_parts(product.rows.start, depth), [0.0; 8]);
            tail[..depth % fields].copy_from_slice(&input[depth - depth % fields..]);
            for input in input.chunks(group) {
                let (head, mut sums, mut palettes) =
                    (offset, [V::zero(); MOST_STREAMS], [Palettes::none(); MOST_STREAMS]);
                offset += header * width;
                for stream in 0..streams::<V>() {
                    palettes[stream] = Palettes::of::<WAY>(stored, starts[stream].add(offset), width);
                    prefetch(starts[stream].wrapping_add(head + AHEAD));
                }
                for k in (0..input.len()).step_by(fields) {
                    let x = if k + fields <= input.len() { input.as_ptr().add(k) } else { tail.as_ptr() };
                    let mut words = [V::zero(); MOST_STREAMS];
                    for stream in 0..streams::<V>() {
                        prefetch(starts[stream].wrapping_add(offset + AHEAD));
                        words[stream] = V::load(starts[stream].add(offset));
                    }
                    unroll!(field < fields => {
                        let x = V::splat(*x.add(field));
                        for stream in 0..streams::<V>() {
                            let number = palettes[stream].number::<WAY>(starts[stream].add(offset), words[stream], field);
                            sums[stream] = number.mul_add(x, sums[stream]).settled();
                        }
                    });
                    offset += width;
                }
                for stream in 0..streams::<V>() {
                    totals[stream] = sums[stream].mul_add(V::load(starts[stream].add(head)), totals[stream]);
                }
                if has_terms {
                    let mut sum = V::zero();
                    for part in input.chunks(V::LANES) {
                        sum = sum + V::read(part);
                    }
                    let sum = V::splat(sum.sum());
                    for stream in 0..streams::<V>() {
                        totals[stream] =
                            V::load(starts[stream].add(head + width)).mul_add(sum, totals[stream]);
                    }
                }
            }
            for (&column, &total) in self.columns[..self.count].iter().zip(&core::hint::black_box(totals)) {
                let lanes = V::LANES.min(product.panels.columns - column);
                product.target.store(column, [total + V::load(product.bias.add(column))], lanes);
            }
        }
    }
}
