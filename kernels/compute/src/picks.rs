//! Copies blocks from a table of offsets, with neighbours in one piece: pads, rolls and flips are mostly that.

use crate::Isa;
use crate::simd::{dispatch, prefetch_near};

/// Single elements are worth a copy of their own from this many on.
const SHORT_RUN: usize = 8;
/// The bytes in a batch of rows.
const BATCH: usize = 4096;
/// How many bytes a reversal fetches ahead.
const AHEAD: usize = 2048;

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

    /// Fills a row of `target` for each of `starts`, with the blocks of `source` from that element on. Elements have
    /// `width` bytes.
    ///
    /// # Panics
    /// If `width` is not 1, 2, 4, 8 or 16, or a block lies outside the source.
    pub fn copy(&self, isa: Isa, width: usize, source: &[u8], starts: &[usize], target: &mut [u8]) {
        let (row_len, block) = ((self.offsets.len() * self.block * width).max(1), self.block * width);
        // Each piece is done for a batch of rows, which stays in cache and shares the cost of starting it.
        let batch = if self.pieces.len() > 1 { BATCH.div_ceil(row_len) } else { starts.len().max(1) };
        for (starts, target) in starts.chunks(batch).zip(target.chunks_mut(batch * row_len)) {
            let mut first = 0;
            for &[end, kind] in self.pieces {
                let (offsets, piece) = (&self.offsets[first..end], first * block..end * block);
                let rows = target.chunks_exact_mut(row_len).zip(starts);
                let rows = rows.map(move |(row, &start)| (&source[start * width..], &mut row[piece.clone()]));
                match (kind, width) {
                    (FORWARDS, _) => rows
                        .for_each(|(from, to)| to.copy_from_slice(&from[offsets[0] * width..][..to.len()])),
                    (BACKWARDS, 4) => dispatch!(isa, V => reverse::<4>(rows, offsets[offsets.len() - 1])),
                    (BACKWARDS, 1) => reverse::<1>(rows, offsets[offsets.len() - 1]),
                    _ if self.block > 1 => rows.for_each(|(from, to)| {
                        let blocks = to.chunks_exact_mut(block).zip(offsets);
                        blocks.for_each(|(to, &offset)| to.copy_from_slice(&from[offset * width..][..block]));
                    }),
                    (_, 1) => pick::<1>(rows, offsets),
                    (_, 2) => pick::<2>(rows, offsets),
                    (_, 4) => pick::<4>(rows, offsets),
                    (_, 8) => pick::<8>(rows, offsets),
                    (_, 16) => pick::<16>(rows, offsets),
                    _ => panic!("unsupported element width"),
                }
                first = end;
            }
        }
    }
}

/// Fills each target with the elements of its source at `offsets`.
#[inline(always)]
fn pick<'a, const N: usize>(rows: impl Iterator<Item = (&'a [u8], &'a mut [u8])>, offsets: &[usize]) {
    for (from, to) in rows {
        let (from, to) = (from.as_chunks::<N>().0, to.as_chunks_mut::<N>().0);
        to.iter_mut().zip(offsets).for_each(|(to, &offset)| *to = from[offset]);
    }
}

/// Fills each target backwards with the elements of its source from `lowest` on.
#[inline(always)]
fn reverse<'a, const N: usize>(rows: impl Iterator<Item = (&'a [u8], &'a mut [u8])>, lowest: usize) {
    for (from, to) in rows {
        let to = to.as_chunks_mut::<N>().0;
        let run = &from.as_chunks::<N>().0[lowest..][..to.len()];
        // Short rows that are read backwards defeat the processor's own prefetching.
        for line in (0..size_of_val(run).min(AHEAD)).step_by(64) {
            prefetch_near(run.as_ptr().cast::<u8>().wrapping_add(AHEAD + line).cast_mut().cast());
        }
        to.iter_mut().zip(run.iter().rev()).for_each(|(to, from)| *to = *from);
    }
}
