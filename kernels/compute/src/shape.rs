//! Sizes and strides that cannot overflow, and walks over strided axes.

/// The most axes of a shape.
pub const MAX_RANK: usize = 16;

/// The product of `sizes`. It saturates, and so never equals the length of a slice by accident.
pub(crate) fn volume(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |volume, &size| volume.saturating_mul(size))
}

/// The length of the shortest slice that holds a strided array; saturates.
pub(crate) fn extent(sizes: &[usize], strides: &[usize]) -> usize {
    if sizes.contains(&0) {
        return 0;
    }
    let reach = sizes.iter().zip(strides).map(|(size, &stride)| (size - 1).saturating_mul(stride));
    reach.fold(1, usize::saturating_add)
}

/// An axis of two arrays at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub size: usize,
    pub strides: [usize; 2],
}

impl Axis {
    const UNIT: Self = Self { size: 1, strides: [0; 2] };
}

/// The axes of two arrays, innermost first, without those of size 1 and with neighbours merged where possible.
#[derive(Clone, Copy)]
pub(crate) struct Axes {
    axes: [Axis; MAX_RANK],
    rank: usize,
}

impl Axes {
    pub(crate) fn new() -> Self {
        Self { axes: [Axis::UNIT; MAX_RANK], rank: 0 }
    }

    /// The axes of the dense shapes `a` and `b` broadcast together, with a stride of 0 where one repeats.
    #[track_caller]
    pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Self {
        let (mut axes, mut dense) = (Self::new(), [1usize; 2]);
        for back in 1..=a.len().max(b.len()) {
            let sizes = [a, b].map(|shape| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]));
            let size = pteron_terms::broadcast::size(sizes[0], sizes[1]).expect("shapes do not broadcast");
            axes.push(size, [0, 1].map(|side| if sizes[side] == 1 { 0 } else { dense[side] }));
            dense = [0, 1].map(|side| dense[side].saturating_mul(sizes[side]));
        }
        axes
    }

    /// Adds an axis outside the others.
    pub(crate) fn push(&mut self, size: usize, strides: [usize; 2]) {
        match self.axes[..self.rank].last_mut() {
            _ if size == 1 => {}
            Some(inner) if inner.strides.map(|stride| stride.saturating_mul(inner.size)) == strides => {
                inner.size = inner.size.saturating_mul(size);
            }
            _ => {
                self.axes[self.rank] = Axis { size, strides };
                self.rank += 1;
            }
        }
    }

    pub(crate) fn as_slice(&self) -> &[Axis] {
        &self.axes[..self.rank]
    }

    /// Removes the axis at `index`; one of size 1 if there is none.
    pub(crate) fn take(&mut self, index: usize) -> Axis {
        if index >= self.rank {
            return Axis::UNIT;
        }
        let axis = self.axes[index];
        self.axes.copy_within(index + 1..self.rank, index);
        self.rank -= 1;
        axis
    }

    pub(crate) fn volume(&self) -> usize {
        self.as_slice().iter().fold(1, |volume, axis| volume.saturating_mul(axis.size))
    }

    /// Where element `index`, counted in row-major order, lies in the two arrays.
    pub(crate) fn offsets(&self, mut index: usize) -> [usize; 2] {
        let mut offsets = [0; 2];
        for axis in self.as_slice() {
            offsets = [0, 1].map(|side| offsets[side] + index % axis.size * axis.strides[side]);
            index /= axis.size;
        }
        offsets
    }
}

/// An array of `N` axes that lies in a slice with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a, const N: usize> {
    /// Starts at the first element, and reaches at least to the last.
    pub data: &'a [f32],
    /// The distance between neighbours along each axis, in floats. 0 repeats an element.
    pub strides: [usize; N],
}

impl<'a, const N: usize> Strided<'a, N> {
    /// A dense row-major array.
    pub fn dense(data: &'a [f32], shape: [usize; N]) -> Self {
        Self { data, strides: core::array::from_fn(|axis| volume(&shape[axis + 1..])) }
    }

    #[track_caller]
    pub(crate) fn check(&self, shape: [usize; N]) {
        assert!(extent(&shape, &self.strides) <= self.data.len(), "a strided array reaches beyond its slice");
    }
}
