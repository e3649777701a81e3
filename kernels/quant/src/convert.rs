//! Conversion between floats and bytes.

use pteron_compute::Isa;
use pteron_compute::tasks::{ELEMENT_WORK, for_rows};
use pteron_parallel::Parallel;

use crate::simd::{Register, dispatch, unroll};
use crate::{Affine, Clamped, Sign};

/// Evaluates `body` for each run of `V::BYTES` in `0..len`. The whole runs get code of their own, without masks.
macro_rules! each_run {
    ($register:ident, $len:expr, $range:ident => $body:expr) => {{
        let (len, step) = ($len, <$register as Register>::BYTES);
        for start in (0..len / step).map(|index| index * step) {
            let $range = || start..start + step;
            $body;
        }
        if len % step > 0 {
            let $range = || len - len % step..len;
            $body;
        }
    }};
}
pub(crate) use each_run;

/// Turns floats into bytes as `round(x × factor) + zero`.
#[derive(Clone, Copy)]
pub(crate) struct Encoder<V> {
    factor: V,
    zero: V,
    low: V,
    high: V,
}

impl<V: Register> Encoder<V> {
    #[inline(always)]
    pub(crate) fn new(factor: f32, Clamped { affine, min, max }: Clamped) -> Self {
        let (low, high) = (f32::from(min) - f32::from(affine.zero), f32::from(max) - f32::from(affine.zero));
        Self {
            factor: V::float(factor),
            zero: V::splat(affine.zero.into()),
            low: V::float(low),
            high: V::float(high),
        }
    }

    #[inline(always)]
    fn integers(&self, floats: V) -> V {
        // Clamping first keeps the conversion in range. The zero point comes after rounding, since an odd one would
        // turn ties the other way.
        floats.mul(self.factor).at_least(self.low).at_most(self.high).round().add(self.zero)
    }

    #[inline(always)]
    pub(crate) fn encode(&self, input: &[f32], sign: Sign, output: &mut [u8]) {
        each_run!(V, input.len(), run => {
            let (input, mut parts) = (&input[run()], [self.zero; 4]);
            unroll!(part < 4 => { parts[part] = self.integers(V::read(input.get(part * V::LANES..).unwrap_or(&[]))) });
            V::narrow(parts).xor(V::bytes(sign.flip())).write(&mut output[run()]);
        });
    }
}

/// Rounds each float to the nearest byte, with ties to even. NaN becomes the lowest.
///
/// # Panics
/// If the lengths differ.
pub fn quantize(isa: Isa, input: &[f32], to: Clamped, sign: Sign, output: &mut [u8], threads: &dyn Parallel) {
    assert_eq!(input.len(), output.len(), "the lengths differ");
    for_rows(threads, output, 1, ELEMENT_WORK, &|start, output| {
        let input = &input[start..][..output.len()];
        dispatch!(no_products isa, V => Encoder::<V>::new(1.0 / to.affine.scale, to).encode(input, sign, output));
    });
}

/// Writes what each byte means.
///
/// # Panics
/// If the lengths differ.
pub fn dequantize(
    isa: Isa,
    input: &[u8],
    from: Affine,
    sign: Sign,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    assert_eq!(input.len(), output.len(), "the lengths differ");
    for_rows(threads, output, 1, ELEMENT_WORK, &|start, output| {
        let input = &input[start..][..output.len()];
        dispatch!(no_products isa, V => each_run!(V, input.len(), run => {
            let (parts, output) = (V::read(&input[run()]).xor(V::bytes(sign.flip())).floats(), &mut output[run()]);
            unroll!(part < 4 => {
                let steps = parts[part].mul_add(V::float(1.0), V::float(-f32::from(from.zero)));
                steps.mul(V::float(from.scale)).write(output.get_mut(part * V::LANES..).unwrap_or(&mut []));
            });
        }));
    });
}
