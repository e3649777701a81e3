//! Checks the axes, sizes and indices that arguments name.

use super::prelude::*;
use pteron_terms::broadcast;

/// The axis that `dim` names, counting from the end if negative. A 0-d tensor counts as having one axis.
#[inline(never)]
pub fn axis_of(dim: i64, rank: usize) -> Result<usize> {
    wrap(dim, rank.max(1)).ok_or_else(|| error!("dim {dim} is out of range for a tensor of {rank} axes"))
}

/// The position that `index` names on an axis of `size`, counting from the end if negative.
#[inline]
pub fn position(index: i64, axis: usize, size: usize) -> Result<usize> {
    wrap(index, size).ok_or_else(|| error!("index {index} is out of range for axis {axis}, of size {size}"))
}

#[inline]
fn wrap(index: i64, size: usize) -> Option<usize> {
    let index = if index < 0 { index + size as i64 } else { index };
    usize::try_from(index).ok().filter(|&index| index < size)
}

/// An argument that counts something.
pub fn size_of_arg(name: &str, value: i64) -> Result<usize> {
    ensure!(value >= 0, "{name} is {value}, but must not be negative");
    usize::try_from(value).map_err(|_| error!("{name} is {value}, which is too large"))
}

/// An argument that is a shape.
pub fn shape_of(sizes: &[i64]) -> Result<Shape> {
    let mut shape = Shape::default();
    for &size in sizes {
        shape.push(usize::try_from(size).map_err(|_| error!("{sizes:?} is not a valid shape"))?)?;
    }
    Ok(shape)
}

/// The product of `sizes`. It saturates, and so never fits a tensor by accident.
#[inline]
pub fn volume(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |volume, &size| volume.saturating_mul(size))
}

/// Whether two shapes are equal. For so few sizes, this is quicker than the call that `==` makes.
#[inline(always)]
pub fn same(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// The shape that both shapes broadcast to.
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Shape> {
    let (long, short) = broadcast::by_rank(a, b);
    let mut shape = Shape::new(long)?;
    let fits = broadcast::widen(&mut shape, short, broadcast::size).is_some();
    ensure!(fits, "shapes {a:?} and {b:?} do not broadcast");
    Ok(shape)
}

/// Shapes made from other shapes.
pub trait ShapeExt {
    /// With `count` axes from `axis` on replaced by `sizes`. A 0-d shape has no axis to take away.
    fn spliced(&self, axis: usize, count: usize, sizes: &[usize]) -> Result<Shape>;
    /// With one axis resized. A 0-d shape stays as it is.
    fn with(&self, axis: usize, size: usize) -> Result<Shape>;
    /// The size of an axis; 1 for that of a 0-d shape.
    fn size(&self, axis: usize) -> usize;
}

impl ShapeExt for [usize] {
    fn spliced(&self, axis: usize, count: usize, sizes: &[usize]) -> Result<Shape> {
        let mut shape = Shape::new(&self[..axis])?;
        sizes.iter().chain(self.iter().skip(axis + count)).try_for_each(|&size| shape.push(size))?;
        Ok(shape)
    }

    fn with(&self, axis: usize, size: usize) -> Result<Shape> {
        if self.is_empty() { Ok(Shape::default()) } else { self.spliced(axis, 1, &[size]) }
    }

    #[inline]
    fn size(&self, axis: usize) -> usize {
        self.get(axis).copied().unwrap_or(1)
    }
}

/// Some of a tensor's axes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct AxisSet(u32);

impl AxisSet {
    pub const ALL: Self = Self(u32::MAX);

    pub fn one(axis: usize) -> Self {
        Self(1 << axis)
    }

    /// The axes that `dims` names, each at most once.
    pub fn of(dims: &[i64], rank: usize) -> Result<Self> {
        dims.iter().try_fold(Self(0), |set, &dim| {
            let axis = axis_of(dim, rank)?;
            ensure!(!set.has(axis), "dims {dims:?} name axis {axis} twice");
            Ok(Self(set.0 | 1 << axis))
        })
    }

    /// As most reductions read their dims: none means all.
    pub fn or_all(dims: Option<&[i64]>, rank: usize) -> Result<Self> {
        match dims {
            None | Some([]) => Ok(Self::ALL),
            Some(dims) => Self::of(dims, rank),
        }
    }

    #[inline]
    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    /// What is left of `shape` when these axes are reduced.
    pub fn reduce(self, shape: &[usize], keep: bool) -> Result<Shape> {
        let mut left = Shape::default();
        for (axis, &size) in shape.iter().enumerate().filter(|(axis, _)| keep || !self.has(*axis)) {
            left.push(if self.has(axis) { 1 } else { size })?;
        }
        Ok(left)
    }

    /// How many elements are reduced to one.
    #[inline(never)]
    pub fn volume(self, shape: &[usize]) -> usize {
        shape.iter().enumerate().filter(|(axis, _)| self.has(*axis)).map(|(_, size)| size).product()
    }
}
