use std::vec;
use std::vec::Vec;

use pteron_parallel::Parallel;

use super::{Random, assert_nearest, everywhere};
use crate::{Affine, Arithmetic, Sign};

const LENGTHS: [usize; 8] = [0, 1, 15, 16, 33, 64, 131, 40_001];

/// The `len` elements that `kernel` writes.
fn written<T: Clone + Default>(len: usize, kernel: impl FnOnce(&mut [T])) -> Vec<T> {
    let mut output = vec![T::default(); len];
    kernel(&mut output);
    output
}

#[test]
fn conversions_are_exact() {
    let random = &mut Random(1);
    for (len, sign) in LENGTHS.into_iter().flat_map(|len| [(len, Sign::Signed), (len, Sign::Unsigned)]) {
        let (mut to, mut floats) = (random.clamped(0.01), random.floats(len, -4.0, 4.0));
        to.affine.scale = 1.0 / 64.0;
        let edges = [0.5 / 64.0, 1.5 / 64.0, -2.5 / 64.0, 1e30, -1e30, f32::INFINITY, f32::NAN];
        floats.iter_mut().zip(edges).for_each(|(float, edge)| *float = edge);
        let bytes: Vec<u8> = floats.iter().map(|&float| to.byte(float) ^ sign.flip()).collect();
        everywhere(
            |isa, threads| written(len, |output| crate::quantize(isa, &floats, to, sign, output, threads)),
            |isa, got| assert_eq!(got, bytes, "{isa:?}"),
        );
        let reals: Vec<f32> = bytes.iter().map(|&byte| to.affine.real(byte ^ sign.flip())).collect();
        everywhere(
            |isa, threads| {
                written(len, |output| crate::dequantize(isa, &bytes, to.affine, sign, output, threads))
            },
            |isa, got| assert_eq!(got, reals, "{isa:?}"),
        );
    }
}

#[test]
fn tables() {
    let random = &mut Random(3);
    for len in LENGTHS {
        let (table, input) = (random.bytes(256).try_into().unwrap(), random.bytes(len));
        everywhere(
            |isa, threads| written(len, |output| crate::lookup(isa, &table, &input, output, threads)),
            |isa, got| {
                assert!(got.iter().copied().eq(input.iter().map(|&at| table[usize::from(at)])), "{isa:?}")
            },
        );
    }
}

#[test]
fn arithmetic_with_repeated_operands() {
    let random = &mut Random(4);
    for lens in [[1, 1], [70, 70], [70, 1], [1, 70], [70, 35], [7, 70], [40_000, 40_000], [40_000, 100]] {
        for function in [Arithmetic::Add, Arithmetic::Sub, Arithmetic::Mul] {
            let [(a, a_affine), (b, b_affine)] = lens.map(|len| (random.bytes(len), random.affine(0.01)));
            let (len, to) = (lens[0].max(lens[1]), random.clamped(0.02));
            let real =
                |bytes: &[u8], affine: Affine, at: usize| f64::from(affine.real(bytes[at % bytes.len()]));
            let result = |at| match (function, real(&a, a_affine, at), real(&b, b_affine, at)) {
                (Arithmetic::Add, a, b) => a + b,
                (Arithmetic::Sub, a, b) => a - b,
                (Arithmetic::Mul, a, b) => a * b,
            };
            let expected: Vec<f64> = (0..len).map(result).collect();
            let run = |isa, threads: &dyn Parallel| {
                written(len, |output| {
                    crate::binary(isa, function, (&a, a_affine), (&b, b_affine), to, output, threads)
                })
            };
            everywhere(run, |isa, got| assert_nearest(got, &expected, to, (isa, function, lens)));
        }
    }
}

#[test]
fn pools() {
    let random = &mut Random(5);
    for case in 0..80 {
        let window = super::conv::window(random, 3);
        let shape @ [batch, height, width, channels] =
            [2, 9, 9, if case < 60 { 80 } else { 1 }].map(|most| random.pick(1..=most));
        let Some([rows, columns]) = window.output_size([height, width]) else { continue };
        let (input, from, to) =
            (random.bytes(shape.iter().product()), random.affine(0.01), random.clamped(0.01));
        let patch = |index: usize| -> Vec<u8> {
            let (pixel, taps) = (index / channels, 0..window.kernel[0] * window.kernel[1]);
            let at = |axis: usize, output: usize, tap: usize| {
                let padded = output * window.stride[axis] + tap * window.dilation[axis];
                padded.checked_sub(window.pad_before[axis]).filter(|&at| at < shape[axis + 1])
            };
            let tap = |tap| {
                at(0, pixel / columns % rows, tap / window.kernel[1]).zip(at(
                    1,
                    pixel % columns,
                    tap % window.kernel[1],
                ))
            };
            let byte = |(y, x)| {
                input[((pixel / columns / rows * height + y) * width + x) * channels + index % channels]
            };
            taps.filter_map(tap).map(byte).collect()
        };
        let len = batch * rows * columns * channels;
        let largest: Vec<u8> = (0..len).map(|at| patch(at).into_iter().max().unwrap_or(0)).collect();
        everywhere(
            |isa, threads| {
                written(len, |output| crate::max_pool(isa, &window, (&input, shape), output, threads))
            },
            |isa, got| assert_eq!(got, largest, "{isa:?} {window:?}"),
        );
        let mean =
            |bytes: Vec<u8>| bytes.iter().map(|&byte| f64::from(from.real(byte)) / bytes.len() as f64).sum();
        let means: Vec<f64> = (0..len).map(patch).map(mean).collect();
        let run = |isa, threads: &dyn Parallel| {
            written(len, |output| {
                crate::average_pool(isa, &window, (&input, shape), (from, to), output, threads)
            })
        };
        everywhere(run, |isa, got| assert_nearest(got, &means, to, (isa, window)));
    }
}
