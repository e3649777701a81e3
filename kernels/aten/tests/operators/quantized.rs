//! The `quantized_decomposed` operators.

use pteron_runtime::DType::*;
use pteron_testing::rng::Rng;

use crate::array::Array;

#[test]
fn quantising_rounds_to_even_and_clamps() {
    let x = Array::f32([6], [0.25, 0.75, -1.25, 1e9, f64::NEG_INFINITY, 3.1]);
    for (dtype, zero, min, max) in [(I8, -3, -128, 127), (U8, 129, 0, 255), (I32, 70001, -100_000, 100_000)] {
        let levels = Array::new(dtype, [6], [zero, zero + 2, zero - 2, max, min, zero + 6]);
        check!("quantized_decomposed::quantize_per_tensor.out"(x, 0.5, zero, min, max, dtype) == levels);
        let back = Array::from_fn(F32, &[6], |i| (levels.at(i) - f64::from(zero)) * 0.5);
        check!(
            "quantized_decomposed::dequantize_per_tensor.out"(levels, 0.5, zero, min, max, dtype, ()) == back
        );
    }
}

#[test]
fn each_channel_has_its_own_parameters() {
    for seed in 0..12 {
        let rng = &mut Rng::new(seed);
        let (shape, axis) = (if seed == 0 { [7, 131, 149] } else { [3, 5, 18] }, seed as usize % 3);
        let scales = Array::from_fn(F64, &shape[axis..=axis], |_| 0.01 + 0.05 * rng.unit());
        let (x, zeros) = (Array::random(rng, F32, &shape), Array::random(rng, I64, scales.shape()));
        let level =
            |i: &[usize]| (x.at(i) / scales.values[i[axis]]).round_ties_even() + zeros.values[i[axis]];
        let levels = Array::from_fn(I8, &shape, |i| level(i).clamp(-127.0, 127.0)).shuffled(rng);
        check!(
            "quantized_decomposed::quantize_per_channel.out"(x, scales, zeros, axis, -127, 127, I8) == levels
        );
        let back =
            Array::from_fn(F32, &shape, |i| (levels.at(i) - zeros.values[i[axis]]) * scales.values[i[axis]]);
        check!(
            "quantized_decomposed::dequantize_per_channel.out"(
                levels,
                scales,
                zeros,
                axis,
                -127,
                127,
                I8,
                ()
            ) == back
        );
    }
}

#[test]
fn tokens_are_given_ranges_that_include_zero() {
    let x = Array::f32([2, 2], [127.5, 10.0, -55.0, 200.0]);
    let (scales, zeros) = (Array::new(F64, [2, 1], [0.5, 1.0]), Array::new(I64, [2, 1], [-128, -73]));
    check!("quantized_decomposed::choose_qparams_per_token_asymmetric.out"(x, I8) == scales, zeros);
    let levels = Array::new(I8, [2, 2], [127, -108, -128, 127]);
    check!("quantized_decomposed::quantize_per_token.out"(x, scales, zeros, -128, 127, I8) == levels);
    check!("quantized_decomposed::dequantize_per_token.out"(levels, scales, zeros, -128, 127, I8, F32) == x);
    let (scale, zero) = (Array::new(F64, [1], [1]), Array::new(I64, [1], [55]));
    check!("quantized_decomposed::choose_qparams.Tensor_out"(x, 0, 255, 1e-7, U8) == scale, zero);
}

#[test]
fn packed_embeddings_are_unpacked_in_their_own_orders() {
    let (scales, zeros) = (Array::new(F16, [2, 2], [9, 9, 1, 2]), Array::new(F16, [2, 2], [9, 9, 0, 1]));
    let (second, row) = (Array::new(I64, [1], [1]), |values: [i32; 4]| Array::new(F16, [1, 4], values));
    let table = Array::new(I8, [2, 4], [0, 0, 0, 0, -5, 6, 7, -8]);
    check!(
        "quantized_decomposed::embedding_byte.out"(table, scales, zeros, -128, 127, second)
            == row([-5, 6, 12, -18])
    );
    let table = Array::new(U8, [2, 2], [0, 0, 0x0f, 0x9a]);
    check!(
        "quantized_decomposed::embedding_4bit.out"(table, scales, (), -8, 7, second) == row([-8, 7, 2, 4])
    );
    let table = Array::new(U8, [2, 1], [0, 0b11_10_01_00]);
    check!(
        "quantized_decomposed::embedding_2bit.dtype_out"(table, scales, (), -2, 1, second, F16)
            == row([-2, -1, 0, 2])
    );
}

#[test]
fn floats_multiply_with_quantised_weights() {
    let rng = &mut Rng::new(0);
    let (x, levels) = (Array::random(rng, F32, &[3, 6]), Array::random(rng, I8, &[100, 6]));
    let scales = Array::random(rng, F32, &[100, 2]);
    let dot = |i: &[usize]| {
        (0..6).map(|k| x.at(&[i[0], k]) * levels.at(&[i[1], k]) * scales.at(&[i[1], k / 3])).sum()
    };
    check!(
        "quantized_decomposed::mixed_linear.out"(x, levels, scales, (), ())
            == Array::from_fn(F32, &[3, 100], dot)
    );
    let (levels, scales) = (Array::random(rng, I8, &[6, 5]), Array::random(rng, F32, &[6]));
    let dot = |i: &[usize]| (0..6).map(|k| x.at(&[i[0], k]) * levels.at(&[k, i[1]]) * scales.values[k]).sum();
    check!("quantized_decomposed::mixed_mm.out"(x, levels, scales, ()) == Array::from_fn(F32, &[3, 5], dot));
}

#[test]
fn quantised_tensors_add() {
    let bytes = |values: [u8; 2]| Array::new(U8, [2], values);
    check!(
        "quantized_decomposed::add.out"(
            bytes([14, 250]),
            0.5,
            10,
            0,
            255,
            bytes([4, 200]),
            2.0,
            1,
            0,
            255,
            2.0,
            5,
            0,
            255
        ) == bytes([9, 255])
    );
}
