//! Looks at a dense array through strides, so that a chain of rearrangements is one copy or none.

/// The elements at `offset + index · strides`, for each index of `shape`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl View {
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides = vec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1);
        }
        Self { offset: 0, shape: shape.into(), strides }
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// One past the last element that it reaches.
    pub fn end(&self) -> usize {
        let spans = self
            .shape
            .iter()
            .zip(&self.strides)
            .map(|(size, stride)| (size.max(&1) - 1).saturating_mul(*stride));
        if self.shape.contains(&0) { 0 } else { spans.fold(self.offset + 1, usize::saturating_add) }
    }

    /// Whether the elements are neighbours, in order.
    pub fn is_contiguous(&self) -> bool {
        let mut axes = self.shape.iter().zip(&self.strides).rev();
        axes.try_fold(1, |dense, (&size, &stride)| {
            (size == 1 || stride == dense).then(|| dense * size.max(1))
        })
        .is_some()
    }

    pub fn permute(&self, axes: &[usize]) -> Self {
        let pick = |items: &[usize]| axes.iter().map(|&axis| items[axis]).collect();
        Self { offset: self.offset, shape: pick(&self.shape), strides: pick(&self.strides) }
    }

    /// `len` indices of an axis, `step` apart.
    pub fn slice(&self, axis: usize, start: usize, len: usize, step: usize) -> Self {
        let mut view = self.clone();
        view.offset += if len == 0 { 0 } else { start * self.strides[axis] };
        view.shape[axis] = len;
        view.strides[axis] *= if len > 1 { step } else { 1 };
        view
    }

    /// The view broadcast to `shape`, if it can be.
    pub fn expand(&self, shape: &[usize]) -> Option<Self> {
        let mut strides = vec![0; shape.len()];
        pteron_terms::broadcast::strides((&self.shape, &self.strides), shape, &mut strides)?;
        Some(Self { offset: self.offset, shape: shape.into(), strides })
    }

    /// The fewest (size, stride) pairs that visit the elements in order.
    pub fn runs(&self) -> Vec<(usize, usize)> {
        let mut runs: Vec<(usize, usize)> = Vec::new();
        for (&size, &stride) in self.shape.iter().zip(&self.strides).filter(|(size, _)| **size != 1) {
            match runs.last_mut() {
                Some(run) if run.1 == size * stride => *run = (run.0 * size, stride),
                _ => runs.push((size, stride)),
            }
        }
        runs
    }

    /// Calls `visit` with the first offset, the length and the stride of each innermost run, in order.
    pub fn for_each_run(&self, visit: &mut dyn FnMut(usize, usize, usize)) {
        fn walk(offset: usize, runs: &[(usize, usize)], visit: &mut dyn FnMut(usize, usize, usize)) {
            match *runs {
                [] => visit(offset, 1, 1),
                [(len, stride)] => visit(offset, len, stride),
                [(len, stride), ref inner @ ..] => {
                    (0..len).for_each(|at| walk(offset + at * stride, inner, visit))
                }
            }
        }
        if self.count() > 0 {
            walk(self.offset, &self.runs(), visit);
        }
    }

    /// The same elements in the same order under another shape, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Self> {
        if shape.iter().product::<usize>() != self.count() {
            return None;
        }
        if self.count() == 0 {
            return Some(Self::dense(shape));
        }
        // Any axes of the same product can replace a run.
        let mut runs = self.runs();
        let (mut strides, mut left, mut stride) = (vec![1; shape.len()], 1, 1);
        for (axis, &size) in shape.iter().enumerate().rev() {
            if size != 1 && left == 1 {
                (left, stride) = runs.pop()?;
            }
            left = Some(left / size).filter(|_| left.is_multiple_of(size))?;
            strides[axis] = stride;
            stride *= size;
        }
        Some(Self { offset: self.offset, shape: shape.into(), strides })
    }

    /// What this permutation of a dense array shows, if that array is a copy of `inner`. It may have more axes.
    pub fn through(&self, inner: &Self) -> Option<Self> {
        self.as_permutation().filter(|_| self.count() == inner.count() && self.count() > 0)?;
        let (runs, mut axes) = (inner.runs(), Vec::new());
        for (mut size, mut step) in self.runs().into_iter().rev() {
            // The elements of the copy under one index of the run in hand.
            let mut below = 1;
            for &(len, stride) in runs.iter().rev() {
                if size > 1 && step < below * len {
                    let (room, skipped) = (below * len / step, step / below);
                    let taken = size.min(room);
                    if skipped * below != step || room * skipped != len || room % taken + size % taken > 0 {
                        return None;
                    }
                    axes.push((taken, skipped * stride));
                    (size, step) = (size / taken, step * taken);
                }
                below *= len;
            }
        }
        let (shape, strides) = axes.into_iter().rev().unzip();
        Some(Self { offset: inner.offset, shape, strides })
    }

    /// If the view shows each element of a dense array once: that array's shape, and the permutation of it.
    pub fn as_permutation(&self) -> Option<(Vec<usize>, Vec<usize>)> {
        // An axis of size 1 can go anywhere. It stays beside the axis before it.
        let mut key = usize::MAX;
        let mut keys = Vec::new();
        for (&size, &stride) in self.shape.iter().zip(&self.strides) {
            key = if size == 1 { key } else { stride };
            keys.push(std::cmp::Reverse(key));
        }
        let mut order: Vec<usize> = (0..self.shape.len()).collect();
        pteron_runtime::sort(&mut order, |&a, &b| (keys[a], a) < (keys[b], b));
        let sorted = self.permute(&order);
        (self.offset == 0 && sorted.is_contiguous()).then(|| (sorted.shape, crate::inverse(&order)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reshape_may_split_and_merge_only_dense_runs() {
        let heads = View::dense(&[2, 5, 3, 4]).permute(&[0, 2, 1, 3]);
        assert_eq!(heads.reshape(&[2, 3, 5, 2, 2]).unwrap().strides, [60, 4, 12, 2, 1]);
        assert_eq!(heads.reshape(&[6, 5, 4]), None);
        let planar = View::dense(&[1, 4, 5, 3]).permute(&[0, 3, 1, 2]).reshape(&[1, 3, 20]).unwrap();
        assert_eq!(planar.as_permutation(), Some((vec![1, 20, 3], vec![0, 2, 1])));
    }

    #[test]
    fn slices_and_broadcasts_know_their_reach() {
        let view = View::dense(&[4, 6]).slice(1, 1, 3, 2);
        assert_eq!((view.offset, view.end(), view.is_contiguous()), (1, 24, false));
        assert!(View::dense(&[4, 6]).slice(0, 2, 2, 1).is_contiguous());
        assert_eq!(View::dense(&[3, 1]).expand(&[2, 3, 4]).unwrap().strides, [0, 1, 0]);
        assert_eq!(View::dense(&[3, 2]).expand(&[3, 4]), None);
    }
}
