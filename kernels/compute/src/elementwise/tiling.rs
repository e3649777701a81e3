//! Cuts the result of a chain into tiles that stay in the first-level cache, and finds each operand's part of one.

use alloc::vec::Vec;

use super::chain::{MAX_OPERANDS, TILE};

/// Shorter runs are copied element by element.
const SHORT_RUN: usize = 8;

#[derive(Clone, Copy, Debug)]
struct Axis {
    size: usize,
    strides: [usize; MAX_OPERANDS],
}

/// The shape of a chain's result, with the strides of its operands. Setting it again allocates nothing.
///
/// A tile is some whole inner axes and part of the next. So all tiles have their elements at the same offsets.
#[derive(Debug)]
pub struct Tiling {
    /// Innermost first, without those of size 1 and with neighbours merged.
    axes: Vec<Axis>,
    pub(super) count: usize,
    /// The axis that tiles cut, how much of it each has, and the elements under one of its indices.
    cut: usize,
    part: usize,
    inner: usize,
    pub(super) tiles: usize,
    pub(super) runs: [Runs; MAX_OPERANDS],
}

/// How an operand lies in a tile.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Runs {
    /// The elements that are neighbours, or that are all one.
    pub len: usize,
    pub repeats: bool,
    /// The first axis that is not inside a run.
    axis: usize,
}

/// One tile.
pub(super) struct Tile {
    pub start: usize,
    pub len: usize,
    pub offsets: [usize; MAX_OPERANDS],
}

impl Tiling {
    /// One of no elements, with room for `rank` axes.
    pub fn new(rank: usize) -> Self {
        let (axes, runs) = (Vec::with_capacity(rank.max(1)), [Runs::default(); _]);
        Self { axes, count: 0, cut: 0, part: 1, inner: 1, tiles: 0, runs }
    }

    /// Takes a shape, whose product fits `usize`, and `stride(operand, axis)` for that many operands.
    pub fn set(&mut self, shape: &[usize], operands: usize, stride: &dyn Fn(usize, usize) -> usize) {
        self.axes.clear();
        (self.count, self.tiles) = (shape.iter().product(), 0);
        if self.count == 0 {
            return;
        }
        for (axis, &size) in shape.iter().enumerate().rev().filter(|(_, size)| **size > 1) {
            let strides =
                core::array::from_fn(|index| if index < operands { stride(index, axis) } else { 0 });
            match self.axes.last_mut() {
                Some(inner) if inner.strides.map(|stride| stride.saturating_mul(inner.size)) == strides => {
                    inner.size *= size
                }
                _ => self.axes.push(Axis { size, strides }),
            }
        }
        if self.axes.is_empty() {
            self.axes.push(Axis { size: 1, strides: [1; _] });
        }
        (self.cut, self.inner) = (0, 1);
        while self.cut + 1 < self.axes.len() && self.inner * self.axes[self.cut].size <= TILE {
            (self.cut, self.inner) = (self.cut + 1, self.inner * self.axes[self.cut].size);
        }
        let size = self.axes[self.cut].size;
        self.part = (TILE / self.inner).min(size);
        self.tiles = self.count / self.inner / size * size.div_ceil(self.part);
        (0..operands).for_each(|operand| self.runs[operand] = self.runs_of(operand));
    }

    /// The elements of a whole tile.
    pub(super) fn tile_len(&self) -> usize {
        self.inner * self.part
    }

    fn size_in_tile(&self, axis: usize) -> usize {
        if axis == self.cut { self.part } else { self.axes[axis].size }
    }

    fn runs_of(&self, operand: usize) -> Runs {
        let mut runs = Runs { len: 1, repeats: self.axes[0].strides[operand] == 0, axis: 0 };
        while runs.axis <= self.cut
            && self.axes[runs.axis].strides[operand] == if runs.repeats { 0 } else { runs.len }
        {
            (runs.len, runs.axis) = (runs.len * self.size_in_tile(runs.axis), runs.axis + 1);
        }
        if runs.len < SHORT_RUN.min(self.tile_len()) {
            Runs { len: 1, repeats: false, axis: 0 }
        } else {
            runs
        }
    }

    /// Writes where each run of an operand starts in a tile.
    pub(super) fn starts(&self, operand: usize, starts: &mut [usize]) {
        let mut known = 1;
        starts[0] = 0;
        for axis in self.runs[operand].axis..=self.cut {
            let (end, stride) = (known * self.size_in_tile(axis), self.axes[axis].strides[operand]);
            (known..end).for_each(|index| starts[index] = starts[index - known] + stride);
            known = end;
        }
    }

    pub(super) fn tile(&self, index: usize) -> Tile {
        if self.tiles == 1 {
            return Tile { start: 0, len: self.count, offsets: [0; _] };
        }
        let cut = &self.axes[self.cut];
        let pieces = cut.size.div_ceil(self.part);
        let (mut outer, first) = (index / pieces, index % pieces * self.part);
        let (start, len) =
            ((outer * cut.size + first) * self.inner, self.part.min(cut.size - first) * self.inner);
        let mut offsets = cut.strides.map(|stride| stride * first);
        for axis in &self.axes[self.cut + 1..] {
            let position = outer % axis.size;
            offsets.iter_mut().zip(axis.strides).for_each(|(offset, stride)| *offset += position * stride);
            outer /= axis.size;
        }
        Tile { start, len, offsets }
    }
}

impl Runs {
    /// Fills `target` with the runs of elements of `N` bytes that start at `starts`.
    pub(super) fn gather<const N: usize>(self, source: &[u8], starts: &[usize], target: &mut [u8]) {
        let (source, target) = (source.as_chunks::<N>().0, target.as_chunks_mut::<N>().0);
        if self.len == 1 {
            return target.iter_mut().zip(starts).for_each(|(to, &start)| *to = source[start]);
        }
        for (run, &start) in target.chunks_mut(self.len).zip(starts) {
            if self.repeats {
                run.fill(source[start])
            } else {
                run.copy_from_slice(&source[start..][..run.len()])
            }
        }
    }
}
