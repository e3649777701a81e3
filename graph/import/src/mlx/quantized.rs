//! The instructions on weights that are fields of 32-bit words, the first in the lowest bits.

use pteron_graph::{Binary, Constant, Op};
use pteron_runtime::{DType, Result, bail, ensure, error};

use super::layers::picked;
use super::node::Node;
use super::operators::Rule;
use crate::array::Array;

pub(super) fn find(name: &str) -> Option<Rule> {
    Some(match name {
        "QuantizedMatmul" => Rule::Tensor(3, |n| {
            let (x, weights) = (n.tensor(0)?, Packed::read(n, [1, 2, 4], [6, 7])?.unpack()?);
            match n.number(8, true)? {
                true if weights.rank() == 2 => x.linear(weights, None, false),
                true => x.matmul(weights.transposed()?),
                false => x.matmul(weights),
            }
        }),
        "GatherQmm" => Rule::Tensor(3, |n| {
            let weights = picked(Packed::read(n, [1, 2, 5], [10, 4])?.unpack()?, n.optional(7)?)?;
            picked(n.tensor(0)?, n.optional(6)?)?.matmul(if n.number(8, true)? {
                weights.transposed()?
            } else {
                weights
            })
        }),
        "Dequantize" => Rule::Tensor(2, |n| {
            let mut packed = Packed::read(n, [0, 1, 3], [5, 6])?;
            let rows = packed.take_apart();
            let whole = packed.unpack()?;
            // The factor is relative to the largest number that a code and its scale can make.
            let factor = n.optional(7)?.map(|factor| factor.times(1.0 / (448.0 * 6.0))).transpose()?;
            rows.map_or(Ok(whole), |rows| whole.take(0, rows))?.affine(factor, None)
        }),
        _ => return None,
    })
}

struct Packed<'b> {
    words: Array<'b>,
    scales: Array<'b>,
    terms: Option<Array<'b>>,
    bits: usize,
    mode: String,
}

impl<'b> Packed<'b> {
    /// From the fields with these ids. The size of a group follows from the shapes.
    fn read(n: &Node<'b, '_>, [words, scales, terms]: [usize; 3], [bits, mode]: [usize; 2]) -> Result<Self> {
        let (words, scales, terms) = (n.tensor(words)?, n.tensor(scales)?, n.optional(terms)?);
        Ok(Self { words, scales, terms, bits: n.size(bits, 0)?, mode: n.text(mode)? })
    }

    /// An embedding takes the same rows of each part, and then unpacks those. This goes back to the whole parts, and
    /// returns the indices.
    fn take_apart(&mut self) -> Option<Array<'b>> {
        let taken = |part: Array<'b>| match part.maker()? {
            // Each has counted its negative indices from the end by itself.
            (Op::Take(0), inputs) => Some((inputs[0], inputs[1], inputs[1].unwrapped())),
            _ => None,
        };
        let ((words, rows, given), scales) = (taken(self.words)?, taken(self.scales)?);
        let terms = self.terms.map_or(Some(None), |terms| taken(terms).map(Some))?;
        let is_alike = |part: &(Array<'b>, Array<'b>, Array<'b>)| {
            part.2 == given && part.0.bounds()[0] == words.bounds()[0]
        };
        (is_alike(&scales) && terms.iter().all(is_alike)).then(|| {
            (self.words, self.scales, self.terms) = (words, scales.0, terms.map(|terms| terms.0));
            rows
        })
    }

    fn unpack(&self) -> Result<Array<'b>> {
        let (b, words) = (self.words.b, self.words.weights()?);
        let mut shape = words.shape().to_vec();
        let last = shape.last_mut().ok_or_else(|| error!(InvalidFile, "its weights have no axes"))?;
        let bits = (*last as u64).saturating_mul(8 * words.dtype().size() as u64);
        ensure!(
            (1..=8).contains(&self.bits) && bits.is_multiple_of(self.bits as u64),
            InvalidFile,
            "its weights cannot have {} bits",
            self.bits
        );
        *last = usize::try_from(bits / self.bits as u64).unwrap_or(usize::MAX);
        let codes = match words.view().is_contiguous() {
            true => Constant::of_fields(
                words.storage().part(words.reach()).unwrap_or_default(),
                DType::U8,
                self.bits,
                &shape,
            )?,
            false => Constant::zeros(DType::U8, &shape)?,
        };
        if self.mode == "affine" {
            let (scales, codes) = (self.scales.weights()?, b.stored(codes)?);
            let number = |number: f64| Constant::of_floats(&[number as f32], &[]);
            return match self.terms.map(|terms| (terms, terms.maker())) {
                None => b.dequantize(codes, scales, &[]),
                // Symmetric weights have their terms made at load, as a multiple of the scales.
                Some((_, Some((Op::Binary(Binary::Mul, None), factors))))
                    if factors[0] == self.scales && factors[1].number().is_some() =>
                {
                    b.dequantize(
                        codes,
                        scales,
                        &[number(-factors[1].number().map_or(0.0, |factor| factor.to_f64()))?],
                    )
                }
                Some((terms, _)) => b.dequantize(codes, scales, &[number(0.0)?, terms.weights()?]),
            };
        }
        // The codes and their scales are both small floats.
        type Decoder = fn(u8) -> f32;
        let (code, scale): (Decoder, Decoder) = match (&*self.mode, self.bits) {
            ("nvfp4", 4) => (e2m1, e4m3),
            ("mxfp4", 4) => (e2m1, e8m0),
            ("mxfp8", 8) => (e4m3, e8m0),
            _ => bail!(Unsupported, "its mode of quantisation is unknown; update pteron"),
        };
        let decoded = |codes: Constant, meaning: fn(u8) -> f32| {
            let entries = Vec::from_iter((0..1usize << codes.bits().min(8)).map(|code| meaning(code as u8)));
            let shape = [vec![1; codes.shape().len()], vec![entries.len()]].concat();
            b.look_up(codes, Constant::of_floats(&entries, &shape)?)
        };
        let scales = self.scales.weights()?;
        let scales = Constant::new(scales.dense()?, DType::U8, scales.shape())?;
        b.dequantize(decoded(codes, code)?, decoded(scales, scale)?.evaluated()?, &[])
    }
}

/// A float with a sign, and so many bits of exponent and of fraction.
fn small_float(code: u8, exponent_bits: u8, fraction_bits: u8) -> f32 {
    let (exponent, fraction) =
        (code >> fraction_bits & ((1 << exponent_bits) - 1), code & ((1 << fraction_bits) - 1));
    let (bias, whole) = ((1 << (exponent_bits - 1)) - 1, f32::from(exponent > 0));
    let magnitude = (whole + f32::from(fraction) / f32::from(1u8 << fraction_bits))
        * 2f32.powi(i32::from(exponent.max(1)) - bias);
    if code >> (exponent_bits + fraction_bits) & 1 == 1 { -magnitude } else { magnitude }
}

fn e2m1(code: u8) -> f32 {
    small_float(code, 2, 1)
}

fn e4m3(code: u8) -> f32 {
    if code & 0x7f == 0x7f { f32::NAN } else { small_float(code, 4, 3) }
}

fn e8m0(code: u8) -> f32 {
    2f64.powi(i32::from(code) - 127) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_floats_have_their_standard_values() {
        assert_eq!([0, 1, 2, 3, 4, 5, 6, 7, 15].map(e2m1), [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -6.0]);
        assert_eq!([0x01, 0x38, 0x7e, 0xb8].map(e4m3), [1.0 / 512.0, 1.0, 448.0, -1.0]);
        assert_eq!([127, 130].map(e8m0), [1.0, 8.0]);
    }
}
