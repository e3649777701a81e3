//! Windows that slide over one, two or three axes of images whose channels are last, and the pools that use them.

use pteron_graph::{Op, Pool, Window};
use pteron_runtime::{DType, Result, Scalar, ensure};

use super::{Array, Edge, Int};

/// Each field has an entry for each axis.
#[derive(Clone)]
pub(crate) struct Windows {
    pub kernel: Vec<usize>,
    pub stride: Vec<usize>,
    pub dilation: Vec<usize>,
    pub before: Vec<usize>,
    pub after: Vec<usize>,
}

impl Windows {
    /// Dense ones that are not padded.
    pub fn new(kernel: Vec<usize>, stride: Vec<usize>) -> Self {
        let count = stride.len();
        Self { kernel, stride, dilation: vec![1; count], before: vec![0; count], after: vec![0; count] }
    }

    /// Checks that they have the axes of some images.
    pub fn check(&self, images: Array) -> Result<()> {
        let (count, all) = (
            images.rank().wrapping_sub(2),
            [&self.kernel, &self.stride, &self.dilation, &self.before, &self.after],
        );
        let fits = (1..=3).contains(&count) && all.iter().all(|sizes| sizes.len() == count);
        let is_valid = fits && (0..count).all(|axis| self.along(axis).is_valid());
        ensure!(is_valid, InvalidFile, "its windows do not fit {:?}", images.dims());
        Ok(())
    }

    fn of(&self, axes: [Option<usize>; 2]) -> Window {
        let pair = |sizes: &[usize], absent: usize| axes.map(|axis| axis.map_or(absent, |axis| sizes[axis]));
        Window {
            kernel: pair(&self.kernel, 1),
            stride: pair(&self.stride, 1),
            dilation: pair(&self.dilation, 1),
            pad_before: pair(&self.before, 0),
            pad_after: pair(&self.after, 0),
        }
    }

    /// One axis, as the width of an image of height 1.
    pub(super) fn along(&self, axis: usize) -> Window {
        self.of([None, Some(axis)])
    }

    pub(super) fn last_two(&self) -> Window {
        self.of([2, 1].map(|back| self.kernel.len().checked_sub(back)))
    }
}

impl Array<'_> {
    /// With `rounds_up`, a last window may reach past the padding, as with PyTorch's `ceil_mode`.
    pub fn pool(self, mut kind: Pool, mut windows: Windows, rounds_up: bool) -> Result<Self> {
        windows.check(self)?;
        let (mut x, count) = (self.cast(DType::F32)?, self.rank() - 2);
        let extra = (0..count).map(|axis| if rounds_up { self.overhang(&windows, axis) } else { Ok(0) });
        let extra = extra.collect::<Result<Vec<_>>>()?;
        // An average counts the padding that was asked for, but not the overhang.
        if kind == Pool::AverageWithPadding && extra.iter().any(|&extra| extra > 0) {
            let amounts = windows.before.iter().zip(&windows.after).flat_map(|(&a, &b)| [a, b]).chain([0, 0]);
            x = x.pad(&Vec::from_iter(amounts.map(Int::from)), Edge::Fill(Scalar::Int(0)))?;
            (kind, windows.before, windows.after) = (Pool::Average, vec![0; count], vec![0; count]);
        }
        windows.after.iter_mut().zip(extra).for_each(|(after, extra)| *after += extra);
        let pool = |images: Self, window| images.op(Op::Pool(kind, window, None));
        let pooled = match count {
            1 => pool(x.unsqueeze(&[1])?, windows.last_two())?.squeeze(&[1])?,
            2 => pool(x, windows.last_two())?,
            // A window is a box, so its planes can be pooled first, and then its depth.
            _ => {
                let (from, rest) = (x.sizes()?, Int::from(-1i64));
                let planes = pool(
                    x.reshape(&[std::slice::from_ref(&rest), &from[2..]].concat())?,
                    windows.last_two(),
                )?;
                let plane = planes.sizes()?.split_off(1);
                let lines = planes.reshape(&[from[0].clone(), 1i64.into(), from[1].clone(), rest.clone()])?;
                pool(lines, windows.along(0))?.reshape(&[&[from[0].clone(), rest], &plane[..]].concat())?
            }
        };
        pooled.cast(self.dtype())
    }

    /// The padding that one more window needs at the end of an axis, unless it would start there.
    fn overhang(self, windows: &Windows, axis: usize) -> Result<usize> {
        let (dim, slide) = (self.dim(1 + axis as i64)?, windows.along(axis).slide(1));
        if !dim.is_fixed() {
            let is_steady = windows.after[axis] + slide.stride <= slide.span(1);
            ensure!(
                is_steady,
                Unsupported,
                "with these windows `ceil_mode` needs a fixed size; export with one"
            );
            return Ok(slide.stride - 1);
        }
        let room = (dim.bound + slide.pad + windows.after[axis]) as i64 - slide.span(1) as i64;
        let extra = (-room).rem_euclid(slide.stride as i64);
        Ok(if room + extra < (dim.bound + slide.pad) as i64 { extra as usize } else { 0 })
    }
}
