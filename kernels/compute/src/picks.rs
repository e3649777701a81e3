//! Copies blocks from a table of offsets, with neighbours in one piece: pads, rolls and flips are mostly that.

use crate::Isa;
use crate::simd::dispatch;

/// Single elements are worth a copy of their own from this many on.
const SHORT_RUN: usize = 8;

/// Where each block of a row comes from.
#[derive(Clone, Copy, Debug)]
pub struct Picks<'a> {
    offsets: &'a [usize],
    /// The elements of a block.
    block: usize,
    /// Each is where a piece ends, and how its blocks lie.
    pieces: &'a [[usize; 2]],
}

const SCATTERED: usize = 0;
const FORWARDS: usize = 1;
const BACKWARDS: usize = 2;

impl<'a> Picks<'a> {
    /// The entries that [`cut`](Self::cut) needs for this many offsets.
    pub fn room(offsets: usize) -> usize {
        offsets / SHORT_RUN * 2 + 1
    }

    /// Finds the runs among offsets of blocks of `block` elements, and returns how many entries of `pieces` it used.
    pub fn cut(offsets: &[usize], block: usize, pieces: &mut [[usize; 2]]) -> usize {
        let (mut start, mut count) = (0, 0usize);
        while start < offsets.len() {
            let run = |step: usize| {
                offsets[start..].windows(2).take_while(|pair| pair[1] == pair[0].wrapping_add(step)).count()
                    + 1
            };
            let (len, kind) = match (run(block), if block == 1 { run(usize::MAX) } else { 1 }) {
                (len @ SHORT_RUN.., _) => (len, FORWARDS),
                (_, len @ SHORT_RUN..) => (len, BACKWARDS),
                (forwards, backwards) => (forwards.max(backwards), SCATTERED),
            };
            start += len;
            let goes_on =
                kind == SCATTERED && pieces[..count].last().is_some_and(|last| last[1] == SCATTERED);
            count += usize::from(!goes_on);
            pieces[count - 1] = [start, kind];
        }
        count
    }

    /// Offsets, with the pieces that [`cut`](Self::cut) has found in them.
    pub fn new(offsets: &'a [usize], block: usize, pieces: &'a [[usize; 2]]) -> Self {
        Self { offsets, block, pieces }
    }

    /// Fills `target` with the blocks of `source`, whose elements have `width` bytes.
    ///
    /// # Panics
    /// If `width` is not 1, 2, 4, 8 or 16, a block lies outside the source, or the target is too short.
    pub fn copy(&self, isa: Isa, width: usize, source: &[u8], target: &mut [u8]) {
        match width {
            1 => self.copy_items::<1>(isa, source, target),
            2 => self.copy_items::<2>(isa, source, target),
            4 => self.copy_items::<4>(isa, source, target),
            8 => self.copy_items::<8>(isa, source, target),
            16 => self.copy_items::<16>(isa, source, target),
            _ => panic!("unsupported element width"),
        }
    }

    fn copy_items<const N: usize>(&self, isa: Isa, source: &[u8], target: &mut [u8]) {
        let (source, target, mut start) = (source.as_chunks::<N>().0, target.as_chunks_mut::<N>().0, 0);
        for &[end, kind] in self.pieces {
            let (offsets, target) =
                (&self.offsets[start..end], &mut target[start * self.block..end * self.block]);
            match kind {
                FORWARDS => target.copy_from_slice(&source[offsets[0]..][..target.len()]),
                BACKWARDS => {
                    let run = &source[offsets[offsets.len() - 1]..][..target.len()];
                    let words =
                        bytemuck::try_cast_slice::<_, u32>(run.as_flattened()).ok().filter(|_| N == 4);
                    match (words, bytemuck::try_cast_slice_mut(target.as_flattened_mut())) {
                        (Some(run), Ok(target)) => dispatch!(isa, V => reverse(run, target)),
                        _ => reverse(run, target),
                    }
                }
                _ if self.block == 1 => {
                    target.iter_mut().zip(offsets).for_each(|(to, &offset)| *to = source[offset])
                }
                _ => {
                    let blocks = target.chunks_exact_mut(self.block).zip(offsets);
                    blocks.for_each(|(to, &offset)| to.copy_from_slice(&source[offset..][..self.block]));
                }
            }
            start = end;
        }
    }
}

#[inline(always)]
fn reverse<T: Copy>(run: &[T], target: &mut [T]) {
    target.iter_mut().zip(run.iter().rev()).for_each(|(to, from)| *to = *from);
}
