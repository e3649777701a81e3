//! Reduces floats where they lie, so that a leading axis needs no transposition.

use crate::support::prelude::*;

/// The results that are made side by side.
pub const BLOCK: usize = 512;
/// The chains that share a dense row.
const CHAINS: usize = 16;

/// `[outer, len, inner]`, of which the middle axis is reduced.
pub struct Columns<'a> {
    pub values: Values<'a, f32>,
    pub len: usize,
    pub inner: usize,
}

impl<'a> Columns<'a> {
    /// Copies the tensor only if no place among the kept axes makes it dense.
    pub fn new(cx: &Context<'a>, x: View<'a>, axes: AxisSet) -> Result<Self> {
        let (rank, len) = (x.shape.len(), axes.volume(&x.shape));
        let kept = (0..rank).filter(|&axis| !axes.has(axis));
        let placed = |before: usize| {
            let reduced = (0..rank).filter(|&axis| axes.has(axis));
            let inner: usize = kept.clone().skip(before).map(|axis| x.shape[axis]).product();
            (x.permute(kept.clone().take(before).chain(reduced).chain(kept.clone().skip(before))), inner)
        };
        let dense = (0..=kept.clone().count()).rev().map(placed).find(|(x, _)| x.is_dense());
        let (x, inner) = dense.unwrap_or_else(|| placed(rank));
        Ok(Self { values: x.read(cx)?, len, inner })
    }

    /// Combines the `term`s of each result's elements, in an order that the sizes alone decide.
    pub fn fold<T: Real>(
        &self,
        cx: &Context,
        out: &mut [f32],
        start: T,
        term: impl Fn(f32) -> T + Sync,
        combine: impl Fn(T, T) -> T + Sync,
    ) {
        let (values, len, inner) = (&*self.values, self.len, self.inner);
        for_rows(cx.threads(), out, 1, len / 4 + 1, &|first, mut out| {
            if inner == 1 {
                for (index, y) in (first..).zip(out) {
                    let (chunks, rest) = values[index * len..][..len].as_chunks::<CHAINS>();
                    let mut total = start;
                    if !chunks.is_empty() {
                        let mut totals = [start; CHAINS];
                        for chunk in chunks {
                            totals = core::array::from_fn(|chain| combine(totals[chain], term(chunk[chain])));
                        }
                        total = totals.into_iter().fold(start, &combine);
                    }
                    *y = rest.iter().fold(total, |total, &x| combine(total, term(x))).as_f64() as f32;
                }
                return;
            }
            let (mut index, mut totals) = (first, [start; BLOCK]);
            while let Some(part @ [_, ..]) =
                out.split_off_mut(..out.len().min(inner - index % inner).min(BLOCK))
            {
                let totals = &mut totals[..part.len()];
                totals.fill(start);
                let first = index / inner * len * inner + index % inner;
                // Two rows at once halve the loads and stores of totals.
                for row in (1..len).step_by(2) {
                    let pairs =
                        values[first + (row - 1) * inner..].iter().zip(&values[first + row * inner..]);
                    for (total, (&a, &b)) in totals.iter_mut().zip(pairs) {
                        *total = combine(combine(*total, term(a)), term(b));
                    }
                }
                let last = if len % 2 == 1 { &values[first + (len - 1) * inner..] } else { &[] };
                totals.iter_mut().zip(last).for_each(|(total, &x)| *total = combine(*total, term(x)));
                part.iter_mut().zip(totals).for_each(|(y, total)| *y = total.as_f64() as f32);
                index += part.len();
            }
        });
    }
}
