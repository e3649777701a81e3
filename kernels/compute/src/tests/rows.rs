use super::*;
use crate::{Norm, best, layer_norm, log_softmax, mean, rms_norm, softmax, sum};

const SHAPES: [[usize; 2]; 9] =
    [[0, 4], [3, 0], [2, 1], [3, 7], [4, 16], [3, 67], [2, 128], [90, 385], [2, 20_000]];

fn by_row(input: &[f32], columns: usize, function: impl Fn(Vec<f64>) -> Vec<f64>) -> Vec<f64> {
    input.chunks(columns.max(1)).flat_map(|row| function(row.iter().map(|&x| x.into()).collect())).collect()
}

#[test]
fn softmax_survives_large_and_special_values() {
    for shape @ [rows, columns] in SHAPES.into_iter().chain([[9000, 2], [701, 3], [33, 8]]) {
        let mut input: Vec<f32> = Random(4).floats(rows * columns).iter().map(|x| x * 20.0 - 500.0).collect();
        if rows > 2 && columns > 0 {
            (input[0], input[columns]) = (f32::NEG_INFINITY, f32::NAN);
        }
        let logs = by_row(&input, columns, |row| {
            let log_sum = row.iter().map(|x| x.exp()).sum::<f64>().ln();
            row.iter().map(|x| x - log_sum).collect()
        });
        check(&shape, &logs, 5e-7, &|isa, output, threads| {
            log_softmax(isa, &input, columns, output, threads)
        });
        let expected: Vec<f64> = logs.iter().map(|x| x.exp()).collect();
        check(&shape, &expected, 3e-7, &|isa, output, threads| {
            softmax(isa, &input, columns, output, threads)
        });
    }
}

#[test]
fn norms_match_their_formulas() {
    let random = &mut Random(5);
    for (shape @ [rows, columns], variant) in
        SHAPES.into_iter().flat_map(|shape| (0..8).map(move |v| (shape, v)))
    {
        let input: Vec<f32> = random.floats(rows * columns).iter().map(|x| x + 3.0).collect();
        let [gamma, beta] = [1, 2].map(|bit| (variant & bit > 0).then(|| random.floats(columns)));
        let (centre, norm) =
            (variant < 4, Norm { columns, epsilon: 1e-3, gamma: gamma.as_deref(), beta: beta.as_deref() });
        let expected = by_row(&input, columns, |row| {
            let mean = if centre { row.iter().sum::<f64>() / columns as f64 } else { 0.0 };
            let deviation =
                (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / columns as f64 + 1e-3).sqrt();
            let at =
                |row: Option<&[f32]>, column: usize, absent| row.map_or(absent, |row| f64::from(row[column]));
            (0..columns)
                .map(|c| (row[c] - mean) / deviation * at(norm.gamma, c, 1.0) + at(norm.beta, c, 0.0))
                .collect()
        });
        let kernel = if centre { layer_norm } else { rms_norm };
        check(&(shape, variant), &expected, 3e-6, &|isa, output, threads| {
            kernel(isa, norm, &input, output, threads)
        });
    }
}

#[test]
fn sums_and_means_take_the_middle_axis() {
    let shapes =
        [[2, 0, 3], [0, 2, 3], [2, 3, 0], [1, 1, 1], [7, 67, 1], [3, 70_000, 1], [3, 49, 37], [5, 200, 131]];
    for shape @ [outer, axis, inner] in shapes {
        let input = Random(6).floats(outer * axis * inner);
        let total =
            |[o, i]: [usize; 2]| (0..axis).map(|a| f64::from(input[(o * axis + a) * inner + i])).sum();
        let sums: Vec<f64> = indices([outer, inner]).map(total).collect();
        check(&shape, &sums, 1e-6, &|isa, output, threads| sum(isa, &input, shape, output, threads));
        let means: Vec<f64> = sums.iter().map(|sum| sum / axis as f64).collect();
        check(&shape, &means, 1e-7, &|isa, output, threads| mean(isa, &input, shape, output, threads));
    }
}

#[test]
fn results_that_are_tiny_are_not_zero() {
    let is_near = |got: f32, log: f64| (f64::from(got) - log.exp()).abs() <= 1e-5 * log.exp() + 1e-45;
    for isa in isas() {
        let (logits, mut odds) = ([0.0, -87.9, -90.0, -100.0, -103.0, -105.0, f32::NEG_INFINITY], [0.0; 7]);
        softmax(isa, &logits, 7, &mut odds, &Serial);
        assert!(odds.iter().zip(logits).all(|(&got, log)| is_near(got, log.into())), "{isa:?}: {odds:?}");
        // PyTorch's sigmoid is zero from where e^-x overflows.
        crate::unary(isa, Unary::Sigmoid, &[-87.9, -88.5, -88.7, -88.8], &mut odds[..4], &Serial);
        assert!(
            is_near(odds[0], -87.9) && is_near(odds[1], -88.5) && is_near(odds[2], -88.7),
            "{isa:?}: {odds:?}"
        );
        assert_eq!(odds[3], 0.0);
    }
}

#[test]
fn the_best_element_is_the_first_nan_or_the_first_of_its_equals() {
    let random = &mut Random(31);
    for (isa, len) in isas().flat_map(|isa| [1, 15, 33, 256, 257, 1000].map(|len| (isa, len))) {
        for special in [1.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
            let mut row = Vec::from_iter(random.floats(len).iter().map(|x| (x * 100.0).round()));
            (0..2).for_each(|_| row[random.below(len)] = special);
            for largest in [true, false] {
                let beats =
                    |x: f32, y: f32| !y.is_nan() && (x.is_nan() || if largest { x > y } else { x < y });
                let expected =
                    (0..len).fold(0, |at, index| if beats(row[index], row[at]) { index } else { at });
                assert_eq!(best(isa, &row, largest), expected, "{isa:?} {len} {special}");
                assert_eq!(best(isa, &vec![special; len], largest), 0);
            }
        }
    }
}
