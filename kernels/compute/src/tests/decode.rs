use std::vec;
use std::vec::Vec;

use pteron_parallel::{Parallel, Serial, Team};

use crate::{Cache, Decode, Isa, Strided};

#[test]
fn one_token_for_any_sharing_depth_and_length() {
    let team = Team::new(3).unwrap();
    let wave = |len: usize, step: f32| (0..len).map(|at| (at as f32 * step).sin()).collect::<Vec<_>>();
    for (sharing, depth, keys) in [(1, 16, 1), (2, 48, 17), (3, 64, 600), (4, 112, 130), (6, 32, 300)] {
        let shape =
            Decode { heads: 2 * sharing, kv_heads: 2, keys, depth, scale: 0.3, zero_masked_rows: true };
        let (query, k, v) =
            (wave(shape.heads * depth, 0.7), wave(keys * 2 * depth, 1.3), wave(keys * 2 * depth, 2.1));
        let result = |at: usize| {
            let row = |key: usize| (key * 2 + at / depth / sharing) * depth;
            let score = |key| {
                (0..depth).map(|d| f64::from(query[at - at % depth + d] * k[row(key) + d])).sum::<f64>()
            };
            let weights =
                (0..keys).map(|key| ((0.3 * score(key)).exp(), f64::from(v[row(key) + at % depth])));
            let (sum, total) = weights
                .fold((0.0, 0.0), |(sum, total), (weight, value)| (sum + weight * value, total + weight));
            sum / total
        };
        let expected: Vec<f64> = (0..query.len()).map(result).collect();
        let caches = [&k, &v].map(|data| Cache::Floats(Strided { data, strides: [depth, 2 * depth, 1] }));
        for isa in Isa::available() {
            let [alone, shared] = [&Serial as &dyn Parallel, &team].map(|threads| {
                let (mut output, mut scratch) =
                    (vec![f32::NAN; query.len()], vec![f32::NAN; shape.scratch_len()]);
                shape.run(isa, (&query, caches, None), &mut output, &mut scratch, threads);
                output
            });
            let is_close =
                alone.iter().zip(&expected).all(|(&got, expected)| (f64::from(got) - expected).abs() < 1e-5);
            assert!(is_close && alone == shared, "{shape:?} on {isa:?}");
        }
    }
}
