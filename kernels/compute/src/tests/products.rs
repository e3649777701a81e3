use bytemuck::cast_slice;

use super::*;
use crate::{Element, Linear, MatMul, Strided};

#[test]
fn linear_covers_every_tile_and_block() {
    let random = &mut Random(7);
    let tiles = indices([20, 14])
        .map(|[m, n]| [m, m % 7 * 3, [0, 1, 4, 8, 9, 12, 16, 23, 24, 32, 40, 50, 64, 83][n]]);
    for shape @ [m, k, n] in
        tiles.chain([[1, 1100, 301], [5, 513, 200], [301, 600, 20], [70, 64, 150], [1000, 5, 24]])
    {
        let (input, data) = (random.floats(m * k), random.floats(2 * n * k));
        let weights = Strided { data: &data, strides: random.pick(&[[k, 1], [1, n], [2 * k, 2]]) };
        let (bias, ending) = ((random.below(3) > 0).then(|| random.floats(n)), Ending::random(random, m * n));
        let value = |[row, column]: [usize; 2]| {
            let term =
                |i| f64::from(input[row * k + i]) * f64::from(data[offset([column, i], weights.strides)]);
            (0..k).map(term).sum::<f64>() + bias.as_ref().map_or(0.0, |bias| f64::from(bias[column]))
        };
        check(&shape, &ending.apply(indices([m, n]).map(value).collect()), 2e-5, &|isa, output, threads| {
            let linear = Linear::new(isa, weights, [n, k], bias.as_deref(), threads).unwrap();
            let scratch = &mut dirty(linear.scratch_len(m, threads.threads()));
            linear.run(&input, m, ending.epilogue(), output, scratch, threads);
        });
    }
}

#[test]
fn a_matrix_times_a_vector_in_place() {
    let random = &mut Random(18);
    for [n, k] in indices([6, 5]).map(|[n, k]| [[0, 1, 7, 9, 50, 301][n], [0, 3, 16, 45, 704][k]]) {
        // Weights that every type holds.
        let (input, weights) = (
            random.floats(k),
            Vec::from_iter(random.floats(n * k).iter().map(|x| (x * 99.0).round() / 128.0)),
        );
        let halves = Vec::from_iter(weights.iter().map(|&x| half::f16::from_f32(x)));
        let brains = Vec::from_iter(weights.iter().map(|&x| half::bf16::from_f32(x)));
        let (bias, ending) = ((random.below(3) > 0).then(|| random.floats(n)), Ending::random(random, n));
        let value = |row: usize| {
            let sum: f64 = (0..k).map(|i| f64::from(input[i]) * f64::from(weights[row * k + i])).sum();
            sum + bias.as_ref().map_or(0.0, |bias| f64::from(bias[row]))
        };
        let expected = ending.apply((0..n).map(value).collect());
        for weights in [
            (cast_slice(&weights), Element::F32),
            (cast_slice(&halves), Element::F16),
            (cast_slice(&brains), Element::BF16),
        ] {
            if weights.1 != Element::F32 && k % 16 > 0 {
                continue;
            }
            check(&(n, k, weights.1), &expected, 2e-5, &|isa, output, threads| {
                crate::matrix_vector(
                    isa,
                    weights,
                    bias.as_deref(),
                    &input,
                    ending.epilogue(),
                    output,
                    threads,
                );
            });
        }
    }
}

#[test]
fn a_fused_clamp_lets_nan_through() {
    check(&(), &[f64::NAN, 0.0], 0.0, &|isa, output, threads| {
        let linear = Linear::new(isa, Strided::dense(&[1.0], [1, 1]), [1, 1], None, threads).unwrap();
        linear.run(
            &[f32::NAN, -1.0],
            2,
            Epilogue { residual: None, activation: Some(Unary::RELU) },
            output,
            &mut [],
            threads,
        );
    });
}

#[test]
fn weights_beyond_memory_are_an_error() {
    let weights = Strided { data: &[1.0], strides: [0, 0] };
    assert!(Linear::new(Isa::detect(), weights, [usize::MAX / 2, 1 << 20], None, &Serial).is_err());
}

#[test]
#[should_panic(expected = "reaches beyond its slice")]
fn short_weights_are_refused() {
    _ = Linear::new(Isa::detect(), Strided::dense(&[1.0; 5], [2, 3]), [2, 3], None, &Serial);
}

#[test]
fn matmul_takes_any_strides() {
    let random = &mut Random(8);
    for case in 0..150 {
        let [m, k, n] = match case {
            0..6 => [101, 400, 21],
            6..12 => [9, 30, 401],
            _ => [0; 3].map(|_| random.pick(&[0, 1, 1, 1, 2, 7, 9, 16, 33, 70])),
        };
        let batch = [random.pick(&[1, 2]), random.pick(&[1, 3])];
        let [(a, a_strides), (b, b_strides)] = [[m, k], [k, n]].map(|[rows, columns]| {
            let [row, column] = random.pick(&[[columns, 1], [columns, 1], [1, rows], [2 * columns, 2]]);
            let len = rows * columns * if column == 2 { 2 } else { 1 };
            (random.floats(6 * len), [random.pick(&[0, 3 * len]), random.pick(&[0, len]), row, column])
        });
        let value = |[x, y, row, column]: [usize; 4]| {
            let term = |i| {
                f64::from(a[offset([x, y, row, i], a_strides)])
                    * f64::from(b[offset([x, y, i, column], b_strides)])
            };
            (0..k).map(term).sum()
        };
        let sums: Vec<f64> = indices([batch[0], batch[1], m, n]).map(value).collect();
        let (ending, shape) = (Ending::random(random, sums.len()), MatMul { batch: &batch, m, k, n });
        check(&(shape, a_strides, b_strides), &ending.apply(sums), 2e-5, &|isa, output, threads| {
            let scratch = &mut dirty(shape.scratch_len(threads.threads()));
            shape.run(isa, (&a, &a_strides), (&b, &b_strides), ending.epilogue(), output, scratch, threads);
        });
    }
}

#[test]
fn doubles_are_summed_in_order() {
    let random = &mut Random(31);
    for (isa, [rows, depth, columns]) in
        isas().flat_map(|isa| [[1, 1, 1], [4, 0, 8], [7, 300, 19], [9, 5, 8]].map(|sizes| (isa, sizes)))
    {
        let [a, b] = [rows, columns]
            .map(|len| Vec::from_iter(random.floats(len * depth).into_iter().map(|x| f64::from(x) / 3.0)));
        for [left, right] in [[[depth, 1], [columns, 1]], [[1, rows], [1, depth]]] {
            let mut output = vec![f64::NAN; rows * columns];
            crate::product_f64(isa, (&a, left), (&b, right), [depth, columns], &mut output);
            let sum = |[row, column]: [usize; 2]| {
                (0..depth).fold(0.0, |sum, k| sum + a[offset([row, k], left)] * b[offset([k, column], right)])
            };
            assert_eq!(output, Vec::from_iter(indices([rows, columns]).map(sum)), "{isa:?}");
        }
    }
}
