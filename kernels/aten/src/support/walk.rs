//! Visits strided elements in row-major order, in runs that are as long as can be.

use super::prelude::*;

/// Calls `function::<WIDTH>(arguments)` for elements of `width` bytes.
macro_rules! by_width {
    ($width:expr, $($function:ident).+ ($($arguments:tt)*)) => {
        match $width {
            1 => $($function).+::<1>($($arguments)*),
            2 => $($function).+::<2>($($arguments)*),
            4 => $($function).+::<4>($($arguments)*),
            8 => $($function).+::<8>($($arguments)*),
            _ => $($function).+::<16>($($arguments)*),
        }
    };
}
pub(crate) use by_width;

/// Axes from the innermost outwards, with neighbours merged. There is at least one.
#[derive(Clone, Copy)]
pub struct Walk {
    rank: usize,
    sizes: [usize; MAX_RANK],
    strides: [usize; MAX_RANK],
}

impl Walk {
    /// A walk over one element.
    pub const POINT: Self = Self { rank: 1, sizes: [1; MAX_RANK], strides: [1; MAX_RANK] };

    pub fn new(shape: &[usize], strides: &[usize]) -> Self {
        let mut walk = Self::POINT;
        for (&size, &stride) in shape.iter().zip(strides).rev().filter(|(size, _)| **size != 1) {
            let last = walk.rank - 1;
            if walk.sizes[last] == 1 {
                (walk.sizes[last], walk.strides[last]) = (size, stride);
            } else if walk.sizes[last].checked_mul(walk.strides[last]) == Some(stride) {
                walk.sizes[last] = walk.sizes[last].saturating_mul(size);
            } else {
                (walk.sizes[walk.rank], walk.strides[walk.rank]) = (size, stride);
                walk.rank += 1;
            }
        }
        walk
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        volume(&self.sizes[..self.rank])
    }

    pub fn is_dense(&self) -> bool {
        self.rank == 1 && self.strides[0] == 1
    }

    /// The size and stride of the outermost axis.
    pub fn outermost(&self) -> (usize, usize) {
        (self.sizes[self.rank - 1], self.strides[self.rank - 1])
    }

    /// Where element number `index` lies.
    #[inline]
    pub fn offset(&self, mut index: usize) -> usize {
        let mut offset = 0;
        for axis in 0..self.rank - 1 {
            offset += index % self.sizes[axis] * self.strides[axis];
            index /= self.sizes[axis];
        }
        offset + index * self.strides[self.rank - 1]
    }

    /// Calls `run(offset, positions)` for the runs that cover `count` elements from number `start` on.
    #[inline]
    fn runs(&self, start: usize, count: usize, mut run: impl FnMut(usize, core::ops::Range<usize>)) {
        if count == 0 {
            return;
        }
        let mut index = [0; MAX_RANK];
        let (mut base, mut done) = (if start > 0 { self.seek(start, &mut index) } else { 0 }, 0);
        loop {
            let len = (self.sizes[0] - index[0]).min(count - done);
            run(base + index[0] * self.strides[0], done..done + len);
            (index[0], done) = (0, done + len);
            if done == count {
                return;
            } else if index[1] + 1 < self.sizes[1] {
                (index[1], base) = (index[1] + 1, base + self.strides[1]);
            } else {
                base = self.carry(&mut index, base);
            }
        }
    }

    /// Sets `index` to that of element number `start`, and gives where its run begins.
    #[inline(never)]
    fn seek(&self, start: usize, index: &mut [usize; MAX_RANK]) -> usize {
        let mut rest = start;
        for (position, size) in index.iter_mut().zip(&self.sizes[..self.rank]) {
            (*position, rest) = (rest % size, rest / size);
        }
        self.offset(start - index[0])
    }

    /// Moves `index` to the next run, and gives where that begins.
    #[inline(never)]
    fn carry(&self, index: &mut [usize; MAX_RANK], mut base: usize) -> usize {
        for (axis, position) in index[..self.rank].iter_mut().enumerate().skip(1) {
            if *position + 1 < self.sizes[axis] {
                *position += 1;
                return base + self.strides[axis];
            }
            (*position, base) = (0, base - *position * self.strides[axis]);
        }
        base
    }

    /// Where the elements from number `start` on lie.
    pub fn offsets(&self, start: usize, offsets: &mut [usize]) {
        let stride = self.strides[0];
        self.runs(start, offsets.len(), |first, run| {
            offsets[run].iter_mut().enumerate().for_each(|(i, offset)| *offset = first + i * stride);
        });
    }

    /// Fills `dense` with the elements of `strided` from number `start` on.
    pub fn gather(&self, width: usize, strided: &[u8], start: usize, dense: &mut [u8]) {
        by_width!(width, self.gather_items(strided, start, dense));
    }

    fn gather_items<const N: usize>(&self, strided: &[u8], start: usize, dense: &mut [u8]) {
        let (strided, dense) = (strided.as_chunks::<N>().0, dense.as_chunks_mut::<N>().0);
        self.runs(start, dense.len(), |offset, run| match (self.strides[0], &mut dense[run]) {
            (0, run) => run.fill(strided[offset]),
            (1, run) => run.copy_from_slice(&strided[offset..][..run.len()]),
            (stride, run) => {
                run.iter_mut().enumerate().for_each(|(i, to)| *to = strided[offset + i * stride])
            }
        });
    }

    /// Writes `dense` to the first elements of `strided`.
    pub fn scatter(&self, width: usize, dense: &[u8], strided: &mut [u8]) {
        by_width!(width, self.scatter_items(dense, strided));
    }

    fn scatter_items<const N: usize>(&self, dense: &[u8], strided: &mut [u8]) {
        let (strided, dense) = (strided.as_chunks_mut::<N>().0, dense.as_chunks::<N>().0);
        self.runs(0, dense.len(), |offset, run| match (self.strides[0], &dense[run]) {
            (1, run) => strided[offset..][..run.len()].copy_from_slice(run),
            (stride, run) => {
                run.iter().enumerate().for_each(|(i, from)| strided[offset + i * stride] = *from)
            }
        });
    }
}
