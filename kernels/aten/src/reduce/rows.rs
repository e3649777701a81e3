//! Lays out a tensor so that what is reduced to one element is one dense row.

use crate::support::prelude::*;

/// Shorter rows of floats are not worth a call of the vector kernel.
const SHORT_ROW: usize = 32;

pub struct Rows<'a, T> {
    values: Values<'a, T>,
    pub len: usize,
}

impl<'a, T: Number> Rows<'a, T> {
    #[inline(never)]
    pub fn new(cx: &Context<'a>, x: View<'a>, axes: AxisSet) -> Result<Self> {
        Ok(Self { len: axes.volume(&x.shape), values: x.move_last(axes).read(cx)? })
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Computes each element of `out`, which has one for each row.
    pub fn reduce<R: Number>(
        &self,
        cx: &Context,
        out: &mut TensorMut,
        function: &(dyn Fn(&[T]) -> R + Sync),
    ) -> Result<()> {
        write(cx, out, |out: &mut [R]| {
            self.reduce_into(cx, out, function);
            Ok(())
        })
    }

    pub fn reduce_into<R: Send>(&self, cx: &Context, out: &mut [R], function: &(dyn Fn(&[T]) -> R + Sync)) {
        let (values, len) = (self.values(), self.len);
        for_rows(cx.threads(), out, 1, len + 1, &|first, out| {
            (first..).zip(out).for_each(|(row, y)| *y = function(&values[row * len..][..len]));
        });
    }
}

/// Adds up `term` of each element: in halves, to keep the error small, and in several chains, for speed.
pub fn pairwise<T: Copy, S: Number>(row: &[T], term: impl Fn(T) -> S + Copy) -> S {
    if row.len() > 512 {
        let (front, back) = row.split_at(row.len() / 32 * 16);
        return pairwise(front, term).plus(pairwise(back, term));
    }
    let (chunks, rest) = row.as_chunks::<16>();
    let mut sum = rest.iter().fold(S::ZERO, |sum, &x| sum.plus(term(x)));
    if !chunks.is_empty() {
        let mut sums = [S::ZERO; 16];
        for chunk in chunks {
            sums.iter_mut().zip(chunk).for_each(|(sum, &x)| *sum = sum.plus(term(x)));
        }
        sum = sums.into_iter().fold(sum, S::plus);
    }
    sum
}

/// The position of the first NaN, or else of the first largest or smallest element.
pub fn best<T: Real>(row: &[T], largest: bool) -> usize {
    if T::DTYPE == DType::F32 && row.len() >= SHORT_ROW {
        return compute::best(Isa::current(), bytemuck::cast_slice(row), largest);
    }
    let value = extreme(row, largest);
    row.iter().position(|&x| x == value || x.is_unordered()).unwrap_or(0)
}

/// The largest or smallest element of a row that is not empty; NaN if there is one.
pub fn extreme<T: Real>(row: &[T], largest: bool) -> T {
    #[inline(always)]
    fn fold<T: Real>(row: &[T], pick: impl Fn(T, T) -> T + Copy) -> T {
        let (chunks, rest) = row.as_chunks::<8>();
        let bests = chunks.iter().fold([row[0]; 8], |best, x| core::array::from_fn(|i| pick(best[i], x[i])));
        bests.iter().chain(rest).copied().fold(row[0], pick)
    }
    if T::DTYPE == DType::F32 && row.len() >= SHORT_ROW {
        return row[best(row, largest)];
    }
    if largest { fold(row, T::larger) } else { fold(row, T::smaller) }
}
