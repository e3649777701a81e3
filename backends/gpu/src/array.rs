//! Where a tensor's elements lie in its buffer in one run. Rearranging one moves nothing, and allocates nothing.

use pteron_runtime::{Result, ensure};

/// The most axes of a tensor on the device.
pub(crate) const MAX_AXES: usize = 8;

/// The elements at `offset + index · strides`. The sums wrap, since an empty array's sizes can be anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Array {
    pub offset: i64,
    rank: usize,
    sizes: [usize; MAX_AXES],
    steps: [i64; MAX_AXES],
}

impl Array {
    pub fn dense(shape: &[usize]) -> Result<Self> {
        ensure!(shape.len() <= MAX_AXES, Unsupported, "a tensor has more than {MAX_AXES} axes");
        Ok(Self::of_axes(0, shape.iter().map(|&size| (size, 0))).packed())
    }

    /// From each axis's size and stride. The caller knows that they are not too many.
    pub fn of_axes(offset: i64, axes: impl IntoIterator<Item = (usize, i64)>) -> Self {
        let mut array = Self { offset, ..Self::default() };
        for (size, step) in axes.into_iter().take(MAX_AXES) {
            (array.sizes[array.rank], array.steps[array.rank]) = (size, step);
            array.rank += 1;
        }
        array
    }

    /// A dense array of its shape.
    pub fn packed(mut self) -> Self {
        let mut step = 1i64;
        for axis in (0..self.rank).rev() {
            self.steps[axis] = step;
            step = step.wrapping_mul(self.sizes[axis].max(1) as i64);
        }
        Self { offset: 0, ..self }
    }

    pub fn shape(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }

    pub fn strides(&self) -> &[i64] {
        &self.steps[..self.rank]
    }

    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, i64)> + Clone + '_ {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn count(&self) -> usize {
        volume(self.shape())
    }

    pub fn is_contiguous(&self) -> bool {
        let dense = self.packed();
        self.count() == 0
            || self.axes().zip(dense.strides()).all(|((size, own), &step)| size == 1 || own == step)
    }

    pub fn permute(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        Self::of_axes(self.offset, axes.into_iter().map(|axis| (self.sizes[axis], self.steps[axis])))
    }

    /// `len` indices of an axis, `step` apart.
    pub fn slice(mut self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        self.offset = self.offset.wrapping_add((start as i64).wrapping_mul(self.steps[axis]));
        self.steps[axis] = self.steps[axis].wrapping_mul(if len > 1 { step as i64 } else { 1 });
        self.sizes[axis] = len;
        self
    }

    /// With other axes in place of `count` from `axis` on.
    pub fn splice(&self, axis: usize, count: usize, new: impl IntoIterator<Item = (usize, i64)>) -> Self {
        Self::of_axes(self.offset, self.axes().take(axis).chain(new).chain(self.axes().skip(axis + count)))
    }

    /// Its first elements along each axis.
    pub fn cropped(&self, shape: &[usize]) -> Self {
        Self::of_axes(self.offset, shape.iter().copied().zip(self.strides().iter().copied()))
    }

    /// Its shape, in which the element at `offset` repeats.
    pub fn still_at(&self, offset: i64) -> Self {
        Self { offset, steps: [0; MAX_AXES], ..*self }
    }

    /// Read in a shape that it is known to broadcast to.
    pub fn repeated(&self, shape: &[usize]) -> Self {
        let missing = std::iter::repeat_n(0, shape.len().saturating_sub(self.rank));
        let own = self.axes().map(|(size, step)| if size == 1 { 0 } else { step });
        Self::of_axes(self.offset, shape.iter().copied().zip(missing.chain(own)))
    }

    /// The same, if it does broadcast to that.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let mut pairs = self.shape().iter().rev().zip(shape.iter().rev());
        let fits =
            (self.rank..=MAX_AXES).contains(&shape.len()) && pairs.all(|(&own, &new)| own == 1 || own == new);
        ensure!(fits, "shape {:?} does not broadcast to {shape:?}", self.shape());
        Ok(self.repeated(shape))
    }

    /// The same elements under a shape of the same count, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        let mut new = Self { offset: self.offset, ..Self::dense(shape).ok()? };
        if self.is_contiguous() {
            return Some(new);
        }
        let mut old = self.axes().rev().filter(|&(size, _)| size != 1);
        // What is left of the old axes in hand, and the stride of that.
        let (mut left, mut step) = (1, 1);
        for axis in (0..shape.len()).rev() {
            while !usize::is_multiple_of(left, shape[axis]) {
                let (size, own) = old.next()?;
                (left == 1 || own == step * left as i64).then_some(())?;
                (step, left) = (if left == 1 { own } else { step }, left * size);
            }
            new.steps[axis] = step;
            (left, step) = (left / shape[axis], step * shape[axis] as i64);
        }
        Some(new)
    }
}

/// The product of some sizes. It saturates.
pub(crate) fn volume(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reshape_may_split_any_axis_but_merges_only_neighbours_in_memory() {
        let heads = Array::dense(&[2, 5, 3, 4]).unwrap().permute([0, 2, 1, 3]);
        assert_eq!(heads.reshape(&[2, 3, 5, 2, 2]).unwrap().strides(), [60, 4, 12, 2, 1]);
        assert_eq!(heads.reshape(&[6, 5, 4]), None);
        let columns = Array::dense(&[2, 3, 10]).unwrap().slice(2, 4, 6, 1).reshape(&[6, 1, 2, 3]).unwrap();
        assert_eq!((columns.offset, columns.strides()), (4, &[10, 6, 3, 1][..]));
    }

    #[test]
    fn only_axes_of_one_repeat() {
        let column = Array::dense(&[3, 1]).unwrap();
        assert_eq!(column.broadcast(&[2, 3, 4]).unwrap().strides(), [0, 1, 0]);
        assert!(column.broadcast(&[2, 4]).is_err() && column.broadcast(&[3]).is_err());
    }
}
