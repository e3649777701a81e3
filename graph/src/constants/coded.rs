//! A matrix of weights that is stored in fewer bits than it means.

use num_integer::gcd;
use pteron_runtime::{DType, Result};

use super::Constant;

/// Each weight is `(number - offset) × scale + term`, where the number is its code, or that entry of a palette.
///
/// The parameters are matrices, which cut each side into as many equal blocks as they have entries there.
#[derive(Clone, Debug)]
pub struct Coded {
    /// Floats, or integers of at most 8 bits. The first axes count the rows, and the others the columns.
    pub codes: Constant,
    pub shape: [usize; 2],
    /// With a third axis, which has an entry for every code that there can be.
    pub palettes: Option<Constant>,
    pub scales: Option<Constant>,
    pub offsets: Option<Constant>,
    pub terms: Option<Constant>,
}

/// The parameters of one weight.
pub struct Block {
    /// The palette's number, counted row by row.
    pub palette: usize,
    pub scale: f32,
    pub offset: f32,
    pub term: f32,
}

impl Coded {
    /// Numbers that mean themselves.
    pub fn plain(codes: Constant, shape: [usize; 2]) -> Self {
        Self { codes, shape, palettes: None, scales: None, offsets: None, terms: None }
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Constant> {
        [&self.palettes, &self.scales, &self.offsets, &self.terms].into_iter().flatten()
    }

    /// How many neighbours in a row share all their parameters.
    pub fn group(&self) -> usize {
        self.parameters()
            .fold(self.shape[1], |group, parameter| gcd(group, self.shape[1] / parameter.shape()[1]))
    }

    /// The row and the column of a weight's entry in a parameter.
    #[inline]
    fn cell(&self, parameter: &Constant, weight: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| match parameter.shape()[axis] {
            1 => 0,
            count if count == self.shape[axis] => weight[axis],
            count => weight[axis] / (self.shape[axis] / count),
        })
    }

    /// The parameters at a row and a column.
    #[inline]
    pub fn block(&self, weight: [usize; 2]) -> Block {
        let number = |parameter: &Option<Constant>, absent: f32| {
            parameter.as_ref().map_or(absent, |parameter| {
                let ([row, column], view) = (self.cell(parameter, weight), parameter.view());
                parameter.float_at(view.offset + row * view.strides[0] + column * view.strides[1])
            })
        };
        let palette = self.palettes.as_ref().map_or(0, |palettes| {
            let [row, column] = self.cell(palettes, weight);
            row * palettes.shape()[1] + column
        });
        Block {
            palette,
            scale: number(&self.scales, 1.0),
            offset: number(&self.offsets, 0.0),
            term: number(&self.terms, -0.0),
        }
    }

    /// Turns the codes of a row, as floats, into its weights. It allocates nothing.
    pub fn decode(&self, row: usize, codes: &mut [f32]) {
        let group = self.group();
        for (index, codes) in codes.chunks_mut(group).enumerate() {
            if let Some(palettes) = &self.palettes {
                let ([down, across], view) = (self.cell(palettes, [row, index * group]), palettes.view());
                let start = view.offset + down * view.strides[0] + across * view.strides[1];
                codes.iter_mut().for_each(|x| *x = palettes.float_at(start + *x as usize * view.strides[2]));
            }
            let Block { scale, offset, term, .. } = self.block([row, index * group]);
            codes.iter_mut().for_each(|x| *x = (*x - offset) * scale + term);
        }
    }

    /// Every weight, row by row.
    pub fn floats(&self) -> Result<Vec<f32>> {
        let mut floats = self.codes.floats()?;
        floats.chunks_exact_mut(self.shape[1]).enumerate().for_each(|(row, codes)| self.decode(row, codes));
        Ok(floats)
    }

    /// The offset that centres the codes on zero, as two's complement does.
    pub fn centre(&self) -> u8 {
        let is_unsigned = self.codes.dtype() == DType::U8 && self.palettes.is_none();
        if is_unsigned { 1 << (self.codes.bits() - 1) } else { 0 }
    }
}
