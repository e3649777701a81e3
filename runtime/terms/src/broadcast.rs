//! NumPy's broadcasting: shapes are aligned at their ends, and an axis of size 1 repeats.

/// The size that two broadcast to, if they do.
#[inline]
pub fn size(a: usize, b: usize) -> Option<usize> {
    if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) }
}

/// Broadcasts `shape` in place with one of no more axes. `join` is [`size`], or its like for symbolic sizes.
#[inline]
pub fn widen<T: Copy>(shape: &mut [T], other: &[T], join: impl Fn(T, T) -> Option<T>) -> Option<()> {
    let extra = shape.len().checked_sub(other.len())?;
    for (own, &other) in shape[extra..].iter_mut().zip(other) {
        *own = join(*own, other)?;
    }
    Some(())
}

/// The longer of two shapes, which has the rank of their broadcast, and the other.
#[inline]
pub fn by_rank<'a, T>(a: &'a [T], b: &'a [T]) -> (&'a [T], &'a [T]) {
    if a.len() >= b.len() { (a, b) } else { (b, a) }
}

/// Sets the `strides` that read an array of shape `from` and strides `own` in the shape `to`: 0 where it repeats.
/// `None` if it does not broadcast to that.
#[inline]
pub fn strides((from, own): (&[usize], &[usize]), to: &[usize], strides: &mut [usize]) -> Option<()> {
    let extra = to.len().checked_sub(from.len())?;
    strides[..extra].fill(0);
    for (axis, (&size, &stride)) in from.iter().zip(own).enumerate() {
        strides[extra + axis] = if size == 1 { 0 } else { (size == to[extra + axis]).then_some(stride)? };
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ones_repeat_even_onto_an_empty_axis() {
        let mut shape = [2, 1, 0, 1];
        assert_eq!((widen(&mut shape, &[3, 1, 1], size), shape), (Some(()), [2, 3, 0, 1]));
        assert_eq!(widen(&mut shape, &[2, 1], size), None);
        let mut found = [9; 3];
        assert_eq!((strides((&[3, 1], &[5, 1]), &[2, 3, 4], &mut found), found), (Some(()), [0, 5, 0]));
        assert_eq!(strides((&[3, 2], &[2, 1]), &[2, 3, 4], &mut found), None);
    }
}
