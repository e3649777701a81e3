//! Looks back from a weight, through casts, dequantisation, palettes and rearrangements, to the bytes in the file.

use pteron_runtime::DType;

use crate::{Coded, Constant, Graph, Op, ValueId};

/// Longer chains of rearrangements are left to folding.
const MAX_DEPTH: usize = 8;

/// What a [`Coded`] is, with any number of axes. Each parameter has as many as the codes, and palettes one more.
pub struct Stored {
    pub codes: Constant,
    pub palettes: Option<Constant>,
    /// The scales, the offsets and the terms.
    pub affine: [Option<Constant>; 3],
}

impl Stored {
    /// `None` unless the value is floats that follow from constants in one of those ways, and is not empty.
    pub fn of(graph: &Graph, value: ValueId) -> Option<Self> {
        let found = Self::behind(graph, value, 0).filter(|_| graph[value].count() > 0)?;
        (found.codes.is_float() || found.palettes.is_some() || found.affine[0].is_some()).then_some(found)
    }

    fn behind(graph: &Graph, value: ValueId, depth: usize) -> Option<Self> {
        if let Some(constant) = graph[value].constant.as_deref() {
            let is_usable = constant.is_float() || matches!(constant.dtype(), DType::U8 | DType::I8);
            return is_usable.then(|| Self {
                codes: constant.clone(),
                palettes: None,
                affine: Default::default(),
            });
        }
        let (op, inputs) = graph.made_by(value).filter(|_| graph[value].is_settled && depth < MAX_DEPTH)?;
        let mut stored = Self::behind(graph, *inputs.first()?, depth + 1)?;
        match (op, &inputs[1..]) {
            (Op::Cast(DType::F32), _) if graph[inputs[0]].dtype.is_float() => Some(stored),
            (Op::Permute(axes), _) => stored.permuted(axes),
            (Op::Reshape(_), _) => stored.reshaped(&graph[value].bounds()),
            (Op::Lookup, &[palettes]) => {
                let is_whole =
                    |palettes: &Constant| palettes.shape().last() == Some(&(1 << stored.codes.bits()));
                stored.palettes = Some(graph[palettes].constant.as_deref().cloned().filter(is_whole)?);
                Some(stored)
            }
            (Op::Dequantize, parameters) if stored.affine[0].is_none() => {
                let ones = vec![1; stored.codes.shape().len()];
                for (own, &parameter) in stored.affine.iter_mut().zip(parameters) {
                    let found = graph[parameter].constant.as_deref()?;
                    let view = if found.shape().is_empty() {
                        found.view().reshape(&ones)?
                    } else {
                        found.view().clone()
                    };
                    *own = Some(found.with_view(view)?);
                }
                Some(stored)
            }
            _ => None,
        }
    }

    /// Changes the view of each parameter, which is told how many axes that has besides those of the codes.
    fn map(self, codes: Constant, change: &dyn Fn(&Constant, usize) -> Option<crate::View>) -> Option<Self> {
        let apply = |parameter: Option<Constant>, extra: usize| match parameter {
            Some(parameter) => parameter.with_view(change(&parameter, extra)?).map(Some),
            None => Some(None),
        };
        let [scales, offsets, terms] = self.affine.map(|parameter| apply(parameter, 0));
        Some(Self { codes, palettes: apply(self.palettes, 1)?, affine: [scales?, offsets?, terms?] })
    }

    pub fn permuted(self, axes: &[usize]) -> Option<Self> {
        let codes = self.codes.with_view(self.codes.view().permute(axes))?;
        self.map(codes, &|parameter, extra| {
            Some(parameter.view().permute(&[axes, &[axes.len()][..extra]].concat()))
        })
    }

    pub fn reshaped(self, shape: &[usize]) -> Option<Self> {
        let codes = self.codes.with_view(self.codes.view().reshape(shape)?)?;
        self.reblocked(codes, shape)
    }

    /// With the parameters that the same elements have under another shape.
    fn reblocked(self, codes: Constant, shape: &[usize]) -> Option<Self> {
        let from = self.codes.shape().to_vec();
        self.map(codes, &|parameter, _| {
            let (counts, entries) = parameter.shape().split_at_checked(from.len())?;
            parameter.view().reshape(&[&reblock(counts, &from, shape)?, entries].concat())
        })
    }

    /// As a matrix whose rows are counted by the first axes, if each parameter's blocks are blocks of that.
    pub fn matrix(self, row_axes: usize) -> Option<Coded> {
        let (rows, columns) = self.codes.shape().split_at_checked(row_axes)?;
        let (shape, codes) = ([rows, columns].map(|sizes| sizes.iter().product()), self.codes.clone());
        let Self { codes, palettes, affine: [scales, offsets, terms] } = self.reblocked(codes, &shape)?;
        Some(Coded { codes, shape, palettes, scales, offsets, terms })
    }

    /// The one offset that all codes have, if they only have scales besides.
    pub fn offset(&self) -> Option<f64> {
        match (&self.palettes, &self.affine) {
            (None, [Some(_), None, None]) => Some(0.0),
            (None, [Some(_), Some(offsets), None]) => Some(offsets.uniform_element()?.to_f64()),
            _ => None,
        }
    }
}

/// The counts of blocks along the axes of `to` that cut the elements as `counts` do along those of `from`.
fn reblock(counts: &[usize], from: &[usize], to: &[usize]) -> Option<Vec<usize>> {
    // Runs of blocks, each with the elements in a block. Neighbouring axes join where no block is cut by that.
    let mut runs: Vec<(usize, usize)> = Vec::new();
    for (&count, &size) in counts.iter().zip(from) {
        let block = size.checked_div(count)?;
        match runs.last_mut() {
            Some(last) if last.1 == 1 || count == 1 => *last = (last.0 * count, last.1 * block),
            _ => runs.push((count, block)),
        }
    }
    let (mut runs, mut run) = (runs.into_iter(), (1, 1));
    let each = to.iter().map(|&size| {
        while run == (1, 1) && size > 1 {
            run = runs.next()?;
        }
        let count = run.0.min(size);
        let block = size.checked_div(count)?;
        let fits = run.0.is_multiple_of(count) && size.is_multiple_of(count) && run.1.is_multiple_of(block);
        run = (run.0 / count, run.1 / block);
        fits.then_some(count)
    });
    each.collect()
}

#[cfg(test)]
mod tests {
    use super::reblock;

    #[test]
    fn blocks_survive_a_reshape_only_if_none_is_cut() {
        assert_eq!(reblock(&[6, 2], &[6, 64], &[6, 64, 1, 1]), Some(vec![6, 2, 1, 1]));
        assert_eq!(reblock(&[6, 1, 1, 1], &[6, 3, 3, 8], &[6, 72]), Some(vec![6, 1]));
        assert_eq!(reblock(&[4, 6, 2], &[4, 6, 64], &[24, 64]), Some(vec![24, 2]));
        assert_eq!(reblock(&[1, 4], &[6, 64], &[2, 3, 8, 8]), Some(vec![1, 1, 4, 1]));
        assert_eq!(reblock(&[1, 1], &[6, 64], &[64, 6]), Some(vec![1, 1]));
        assert_eq!(reblock(&[6, 1, 1, 2], &[6, 3, 3, 8], &[6, 72]), None);
        assert_eq!(reblock(&[6, 1], &[6, 4], &[4, 6]), None);
    }
}
