//! The operators in small programs, against plain arithmetic.

use std::sync::Arc;

use pteron_builder::{DType, MethodBuilder, Spec, Var, args};
use pteron_runtime::{Options, Program, Registry, Result};

/// Runs a method without inputs.
fn run<'m>(m: &'m MethodBuilder, outputs: &[Var<'m>]) -> Result<Vec<Vec<f32>>> {
    let mut registry = Registry::new();
    registry.add_kernels(pteron_llm::kernels());
    let program = Program::new(m.build(outputs.iter().copied())?)?;
    let mut method = program.method("forward", &Options::new(Arc::new(registry)))?;
    method.run(&[])?.iter().map(|output| output.as_slice::<f32>().map(<[f32]>::to_vec)).collect()
}

fn wave(len: usize, step: f32) -> Vec<f32> {
    (0..len).map(|index| (index as f32 * step).sin()).collect()
}

#[track_caller]
fn assert_close(got: &[f32], expected: &[f32]) {
    assert_eq!(got.len(), expected.len());
    assert!(got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{got:?} is not {expected:?}");
}

const BATCH: usize = 2;
const HEADS: usize = 6;
const KV_HEADS: usize = 2;
const LENGTH: usize = 150;

/// Attention with `term(query, key)` added to each score.
fn attention(
    [q, k, v]: [&[f32]; 3],
    depth: usize,
    heads_first: bool,
    term: impl Fn(usize, usize) -> f32,
) -> Vec<f32> {
    let (tokens, mut result) = (q.len() / (BATCH * HEADS * depth), vec![0.0; q.len()]);
    let place = |[batch, head, token]: [usize; 3], heads: usize, tokens: usize| {
        depth
            * if heads_first {
                (batch * heads + head) * tokens + token
            } else {
                (batch * tokens + token) * heads + head
            }
    };
    for index in 0..BATCH * HEADS * tokens {
        let at @ [batch, head, token] = [index / tokens / HEADS, index / tokens % HEADS, index % tokens];
        let (own, row) = (place(at, HEADS, tokens), |key| {
            place([batch, head / (HEADS / KV_HEADS), key], KV_HEADS, LENGTH)
        });
        let score =
            |key| (0..depth).map(|d| q[own + d] * k[row(key) + d]).sum::<f32>() / (depth as f32).sqrt();
        let weights: Vec<f32> = (0..LENGTH).map(|key| (score(key) + term(token, key)).exp()).collect();
        let sum = weights.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        for (key, weight) in weights.iter().enumerate() {
            (0..depth).for_each(|d| result[own + d] += weight / sum * v[row(key) + d]);
        }
    }
    result
}

fn only(seen: bool) -> f32 {
    if seen { 0.0 } else { f32::NEG_INFINITY }
}

#[test]
fn attention_sees_the_filled_part_or_what_the_mask_allows() {
    for (tokens, depth, start) in [(1, 16, 0), (1, 20, 140), (1, 96, 149), (3, 5, 70), (9, 32, 4)] {
        let (shape, cache) = ([BATCH, tokens, HEADS, depth], [BATCH, LENGTH, KV_HEADS, depth]);
        let [q, k, v] = [(shape, 0.7), (cache, 1.3), (cache, 2.1)]
            .map(|(shape, step)| wave(shape.iter().product(), step));
        // The second query sees nothing at all.
        let term =
            |query: usize, key: usize| only(query != 1 && key % 3 < 2 && key <= start) + key as f32 / 100.0;
        let mask: Vec<f32> = (0..tokens * LENGTH).map(|at| term(at / LENGTH, at % LENGTH)).collect();

        let m = MethodBuilder::new("forward");
        let (query, keys, values) = (m.constant(&q, shape), m.constant(&k, cache), m.constant(&v, cache));
        let call = |mask: Option<_>, causal: bool| {
            m.call(
                "llama::custom_sdpa.out",
                args![query, keys, values, start as i64, mask, 0.0, causal, ()],
                query.spec(),
            )
        };
        let masked = call(Some(m.constant(&mask, [tokens, LENGTH])), false);
        let got = run(&m, &[call(None, true), call(None, false), masked]).unwrap();
        assert_close(
            &got[0],
            &attention([&q, &k, &v], depth, false, |query, key| only(key <= start + query)),
        );
        assert_close(&got[1], &attention([&q, &k, &v], depth, false, |_, key| only(key < start + tokens)));
        assert_close(&got[2], &attention([&q, &k, &v], depth, false, term));
    }
}

#[test]
fn quantised_attention_in_both_layouts() {
    for (tokens, depth, heads_first) in [(1, 32, false), (1, 7, true), (5, 16, false), (5, 16, true)] {
        let m = MethodBuilder::new("forward");
        let operand = |heads: usize, tokens: usize, step: f32| {
            let [second, third] = if heads_first { [heads, tokens] } else { [tokens, heads] };
            let (rows, shape) = (BATCH * heads * tokens, [BATCH, second, third, 1]);
            let bytes = |len, size: f32| wave(len, step).iter().map(|x| (x * size) as i8).collect::<Vec<_>>();
            let (data, zeros) = (bytes(rows * depth, 128.0), bytes(rows, 20.0));
            let scales: Vec<f32> = wave(rows, 0.4).iter().map(|x| 0.008 + x / 500.0).collect();
            let real = |at: usize| (f32::from(data[at]) - f32::from(zeros[at / depth])) * scales[at / depth];
            let stored = [
                m.constant(&data, [BATCH, second, third, depth]),
                m.constant(&zeros, shape),
                m.constant(&scales, shape),
            ];
            (stored, (0..rows * depth).map(real).collect::<Vec<_>>())
        };
        let ((q, query), (k, keys), (v, values)) =
            (operand(HEADS, tokens, 0.7), operand(KV_HEADS, LENGTH, 1.3), operand(KV_HEADS, LENGTH, 2.1));
        let args =
            args![q[0], k[0], v[0], 100, (), 0.0, true, (), q[1], q[2], k[1], k[2], v[1], v[2], heads_first];
        let out = m.call("llama::custom_quantized_sdpa.out", args, q[0].spec().with_dtype(DType::F32));
        let expected =
            attention([&query, &keys, &values], depth, heads_first, |query, key| only(key <= 100 + query));
        assert_close(&run(&m, &[out]).unwrap()[0], &expected);
    }
}

fn update(start: i64, indices: Option<[i64; 4]>) -> Result<Vec<f32>> {
    let m = MethodBuilder::new("forward");
    let (value, cache) =
        (m.constant(&[1.0f32, 2.0, 3.0, 4.0], [2, 2, 1, 1]), m.state(&[9.0f32; 6], [2, 3, 1, 1]));
    match indices.map(|indices| m.constant(&indices, [2, 2])) {
        Some(rows) => {
            m.call("llama::update_cache_with_indices.out", args![value, cache, start, rows], Spec::f32([1]))
        }
        None => m.call("llama::update_cache.out", args![value, cache, start], Spec::f32([1])),
    };
    Ok(run(&m, &[cache])?.remove(0))
}

#[test]
fn caches_are_updated_in_place() {
    assert_eq!(update(1, None).unwrap(), [9.0, 1.0, 2.0, 9.0, 3.0, 4.0]);
    assert_eq!(update(77, Some([2, 0, 0, 1])).unwrap(), [2.0, 9.0, 1.0, 3.0, 4.0, 9.0]);
}

#[test]
fn positions_outside_the_cache_are_explained() {
    for (start, indices, message) in [
        (2, None, "2 tokens from position 2 on do not fit the cache of 3"),
        (i64::MAX, None, "do not fit the cache of 3"),
        (-1, None, "position -1 is negative"),
        (0, Some([0, 1, 3, 0]), "index 3 is out of range for a cache of 3"),
        (0, Some([0, -1, 1, 0]), "index -1 is out of range"),
    ] {
        let error = update(start, indices).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn the_delta_rule_with_either_kind_of_decay() {
    for (decay, shape, results, state) in [
        (&[0.5f32, 1.0][..], &[1, 1, 2][..], [2.0, 2.0, 2.0, 3.0], [2.0, 3.0]),
        (&[0.5, 0.25, 1.0, 1.0], &[1, 1, 2, 2], [2.0, 2.0, 1.0, 2.5], [2.0, 2.5]),
    ] {
        let m = MethodBuilder::new("forward");
        // Each of two query heads reads one row of the state, and each token writes one.
        let query = m.constant(&[1.0f32, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 1.0], [1, 2, 2, 2]);
        let (key, value) =
            (m.constant(&[1.0f32, 0.0, 0.0, 1.0], [1, 1, 2, 2]), m.constant(&[3.0f32, 4.0], [1, 1, 2, 1]));
        let (beta, initial) = (m.constant(&[0.5f32; 2], [1, 1, 2]), m.constant(&[2.0f32, 4.0], [1, 1, 2, 1]));
        let args = args![query, key, value, m.constant(decay, shape), beta, initial];
        let outputs =
            m.call_multi("llama::gated_delta_rule.out", args, [Spec::f32([1, 2, 2, 1]), initial.spec()]);
        assert_eq!(run(&m, &outputs).unwrap(), [&results[..], &state]);
    }
}

fn hadamard(x: &[f32], len: usize) -> Result<Vec<f32>> {
    let (m, shape) = (MethodBuilder::new("forward"), [x.len() / len, len]);
    let y = m.call("llama::fast_hadamard_transform.out", args![m.constant(x, shape)], Spec::f32(shape));
    Ok(run(&m, &[y])?.remove(0))
}

#[test]
fn the_hadamard_transform_takes_powers_of_two_and_28_times_those() {
    // Rows 0, 9, 16 and 27 of ExecuTorch's matrix, of which the others are rotations.
    let signs =
        |text: &str| text.bytes().map(|sign| if sign == b'+' { 1.0 } else { -1.0 }).collect::<Vec<f32>>();
    let known = [
        (0, signs("+------++----++-+--+-+--++--")),
        (9, signs("+---+++--+----++-++--+-+-+--")),
        (16, signs("-+-+-++--+--++--+----+---+++")),
        (27, signs("++--++-+-++-+-+----++------+")),
    ];
    for run in [1, 2, 8, 64] {
        let walsh = |x: &[f32], at: usize| {
            let term =
                |(index, x): (usize, &f32)| if (index & at).count_ones().is_multiple_of(2) { *x } else { -x };
            x.iter().enumerate().map(term).sum::<f32>() / (run as f32).sqrt()
        };
        let x = wave(2 * 28 * run, 0.37);
        let runs: Vec<f32> = (0..x.len()).map(|at| walsh(&x[at / run * run..][..run], at % run)).collect();
        assert_close(&hadamard(&x, run).unwrap(), &runs);

        let mixed = hadamard(&x, 28 * run).unwrap();
        for (row, signs) in &known {
            let sum =
                |at| signs.iter().enumerate().map(|(index, sign)| sign * runs[(28 + index) * run + at]).sum();
            assert_close(&mixed[(28 + row) * run..][..run], &(0..run).map(sum).collect::<Vec<f32>>());
        }
        let energy = |x: &[f32]| x.iter().map(|x| x * x).sum::<f32>();
        assert_close(&[energy(&mixed) / energy(&x) / 28.0], &[1.0]);
    }
    assert!(hadamard(&[0.0; 12], 12).unwrap_err().to_string().contains("2^k or 28 × 2^k"));
}
