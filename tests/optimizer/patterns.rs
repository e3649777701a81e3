//! What the exporter makes of common blocks must come out fused.

use pteron_builder::{ConvOptions, Dim, MethodBuilder, Spec, Var, args};
use pteron_testing::blocks::{Mask, attention, expanded};
use pteron_testing::choices::Choices;
use pteron_testing::compare::{compare, compare_where_plain_runs, weights};

#[test]
fn a_transformer_layer_is_six_steps_whether_or_not_its_length_varies() {
    for dynamic in [false, true] {
        let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
        let spec = |shape: &[usize]| if dynamic { Spec::f32(shape).dynamic() } else { Spec::f32(shape) };
        let (x, mask) = (m.input(spec(&[2, 9, 24])), m.input(spec(&[2, 1, 9, 9])));
        let mut layer = |x, shape: [usize; 2]| {
            Var::linear(x, weights(&m, rng, &shape), Some(weights(&m, rng, &shape[..1])))
        };
        let y = (layer(attention(&mut Choices::new(&[], 1), [x; 2], 3, Mask::Added(mask))[0], [24, 24]) + x)
            .layer_norm(None, None, 1e-5);
        let hidden = layer(y, [40, 24]).gelu();
        let z = layer(hidden, [24, 40]) + y;
        let calls = [9, if dynamic { 4 } else { 9 }].map(|n| vec![vec![2, n, 24], vec![2, 1, n, n]]);
        let mut names = compare(m.build([z]).unwrap(), &calls, "transformer");
        names.retain(|name| !name.contains("sym_") && name != "move");
        assert_eq!(
            names,
            ["linear", "attention", "linear", "layer_norm", "linear", "linear"],
            "dynamic: {dynamic}"
        );
    }
}

#[test]
fn rows_that_are_wholly_masked_give_zeros() {
    let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
    let mask: Vec<f32> =
        (0..25).map(|i| if i / 5 == 2 || i % 5 == 1 { f32::NEG_INFINITY } else { 0.0 }).collect();
    let [y, ..] =
        attention(rng, [m.input(Spec::f32([1, 5, 8])); 2], 2, Mask::Added(m.constant(&mask, [5, 5])));
    assert_eq!(compare(m.build([y]).unwrap(), &[vec![vec![1, 5, 8]]], "masked"), ["linear", "attention"]);
}

#[test]
fn a_row_masked_by_the_lowest_float_attends_evenly() {
    let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
    let mask: Vec<f32> = (0..25).map(|i| if i / 5 == 2 || i % 5 == 1 { f32::MIN } else { 0.0 }).collect();
    let [y, ..] =
        attention(rng, [m.input(Spec::f32([1, 5, 8])); 2], 2, Mask::Added(m.constant(&mask, [5, 5])));
    assert_eq!(compare(m.build([y]).unwrap(), &[vec![vec![1, 5, 8]]], "lowest"), ["linear", "attention"]);
}

#[test]
fn volumes_are_pooled_along_their_depth_and_then_by_plane() {
    let shape = [2, 3, 7, 6, 9];
    let cases: [([i64; 3], [i64; 3], [i64; 3]); _] = [
        ([2; 3], [2; 3], [0; 3]),
        ([3; 3], [2, 1, 2], [1, 1, 0]),
        ([5, 1, 1], [1; 3], [2, 0, 0]),
        ([1, 3, 2], [1, 2, 3], [0, 1, 1]),
    ];
    for ((kernel, stride, pad), kind) in cases.into_iter().flat_map(|case| [0, 1, 2].map(|kind| (case, kind)))
    {
        let (m, mut pooled) = (MethodBuilder::new("forward"), shape);
        (0..3).for_each(|i| {
            pooled[i + 2] = ((shape[i + 2] as i64 + 2 * pad[i] - kernel[i]) / stride[i] + 1) as usize
        });
        let (x, spec) = (m.input(Spec::f32(shape)), Spec::f32(pooled));
        let y = if kind == 2 {
            let outs = [spec.clone(), spec.with_dtype(pteron::DType::I64)];
            m.call_multi(
                "aten::max_pool3d_with_indices.out",
                args![x, kernel, stride, pad, [1i64], false],
                outs,
            )[0]
        } else {
            m.call("aten::avg_pool3d.out", args![x, kernel, stride, pad, false, kind == 1, ()], spec)
        };
        let names = compare(m.build([y]).unwrap(), &[vec![shape.into()]], &format!("{kernel:?} {kind}"));
        assert!(names.iter().all(|name| !name.starts_with("aten")), "{names:?}");
    }
}

#[test]
fn pools_that_round_up_and_nearest_upsampling_are_claimed() {
    for (size, pad, pooled) in [(7, 0, 3), (8, 0, 4), (8, 1, 5), (9, 1, 5)] {
        let m = MethodBuilder::new("forward");
        let (x, spec) = (m.input(Spec::f32([2, 3, size, size])), Spec::f32([2, 3, pooled, pooled]));
        let arguments = args![x, [3i64, 3], [2i64, 2], [pad as i64; 2], [1i64, 1], true];
        let outs = [spec.clone(), spec.with_dtype(pteron::DType::I64)];
        let [y, _] = m.call_multi("aten::max_pool2d_with_indices.out", arguments, outs);
        let larger = Spec::f32([2, 3, 2 * pooled, 3 * pooled]);
        let z = m.call("aten::upsample_nearest2d.vec_out", args![y, (), [2.0, 3.0]], larger);
        let names = compare(m.build([z]).unwrap(), &[vec![vec![2, 3, size, size]]], "pool");
        assert!(names.iter().all(|name| !name.starts_with("aten")), "{names:?}");
    }
}

#[test]
fn a_mobile_network_stays_in_one_layout() {
    let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
    let mut conv = |x: Var<'_>, outputs: usize, kernel: usize, groups: usize| {
        let mut options = ConvOptions::default();
        (options.padding, options.groups) = (kernel / 2, groups);
        let filter = weights(&m, rng, &[outputs, x.shape()[1] / groups, kernel, kernel]);
        let [gamma, beta, mean] = [(); 3].map(|()| weights(&m, rng, &[outputs]));
        (filter, options, [gamma, beta, mean, m.constant(&vec![0.8f32; outputs], [outputs])])
    };
    let mut layer = |x, outputs, kernel, groups| {
        let (filter, options, [gamma, beta, mean, variance]) = conv(x, outputs, kernel, groups);
        Var::conv(x, filter, None, options).batch_norm(gamma, beta, mean, variance, 1e-5)
    };
    let gate = |x| Var::hardtanh(x + 3.0, 0.0, 6.0);
    let stem = layer(m.input(Spec::f32([1, 3, 12, 10])), 8, 3, 1);
    let x = stem * gate(stem) / 6.0;
    let wide = layer(x, 32, 1, 1).relu();
    let wide = layer(wide, 32, 3, 32).relu();
    let squeezed = layer(wide.mean(&[-1, -2], true), 4, 1, 1).relu();
    let excited = gate(layer(squeezed, 32, 1, 1)) / 6.0 * wide;
    let y = (layer(excited, 8, 1, 1) + x).max_pool2d(3, 2, 1).mean(&[2, 3], false);
    let names = compare(m.build([y]).unwrap(), &[vec![vec![1, 3, 12, 10]]], "mobile");
    assert_eq!(names, ["conv", "inverted_residual", "squeeze_excite", "conv", "max_pool", "mean"]);
}

#[test]
fn attention_with_filled_scores_is_fused_at_any_length() {
    for (dynamic, fill, is_where) in
        [(false, f32::NEG_INFINITY, true), (true, f32::MIN, true), (true, -1e4, false)]
    {
        let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
        let spec = |shape: &[usize]| if dynamic { Spec::f32(shape).dynamic() } else { Spec::f32(shape) };
        let (x, hidden) = (m.input(spec(&[1, 9, 8])), m.input(spec(&[9, 9])).gt(0.0));
        let mask = if is_where { Mask::Chosen(hidden, fill) } else { Mask::Filled(hidden, fill) };
        let [y, ..] = attention(rng, [x; 2], 2, mask);
        let calls = [1, 0, 4, 9].map(|n| vec![vec![1, n, 8], vec![n, n]]);
        let names = compare_where_plain_runs(m.build([y]).unwrap(), &calls, "filled");
        assert!(names.contains(&"attention".into()) && !names.contains(&"softmax".into()), "{names:?}");
    }
}

#[test]
fn a_filled_score_is_hidden_even_if_it_is_not_finite() {
    let m = MethodBuilder::new("forward");
    let (q, k, v) = (
        m.input(Spec::f32([1, 2, 1])),
        m.constant(&[1.0, f32::NAN, f32::INFINITY], [1, 1, 3]),
        m.constant(&[5.0f32, 6.0, 7.0], [1, 3, 1]),
    );
    let logits =
        m.constant(&[false, true, true], [3]).choose(m.constant(&[f32::NEG_INFINITY], []), q.matmul(k));
    let program = pteron::Program::from_bytes(m.build([logits.softmax(-1).matmul(v)]).unwrap()).unwrap();
    let mut method = program.method("forward").unwrap();
    let outputs = method.run(&[pteron::Tensor::new(&[1.0f32, 2.0], [1, 2, 1]).unwrap().into()]).unwrap();
    assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [5.0, 5.0]);
}

#[test]
fn keys_that_grow_by_a_token_are_not_copied_for_their_expansion() {
    let m = MethodBuilder::new("forward");
    let (q, past) = (m.input(Spec::f32([1, 2, 1, 4])), m.input(Spec::f32([1, 2, 8, 4]).dynamic()));
    let (all, s) = (m.cat(&[past, q], 2), Dim::from((past.sym_size(2) + 1).at_most(9)));
    let [one, h, d] = [1, 2, 4].map(Dim::from);
    let keys = expanded(all.permute([0, 1, 3, 2]), &[one, h, d, s]).view([h, d, s]);
    let weights = q.view([2, 1, 4]).matmul(keys).view([one, h, one, s]).softmax(-1);
    let y = weights.view([h, one, s]).matmul(expanded(all, &[one, h, s, d]).view([h, s, d]));
    let calls = [0, 5].map(|n| vec![vec![1, 2, 1, 4], vec![1, 2, n, 4]]);
    let mut names = compare(m.build([y]).unwrap(), &calls, "past");
    names.retain(|name| !name.contains("sym_") && !name.contains("prim") && name != "move");
    assert_eq!(names, ["concat", "attention"]);
}

#[test]
fn numbers_that_folding_makes_count_against_the_memory_limit() {
    const WIDTH: usize = 1 << 16;
    let m = MethodBuilder::new("forward");
    let y = (0..40).fold(m.input(Spec::f32([1, WIDTH])), |x, _| x.layer_norm(None, None, 1e-5) * 2.0);
    let program = pteron::Program::from_bytes(m.build([y]).unwrap()).unwrap();
    let steps_within = |max_memory: u64| {
        let mut limits = pteron::Limits::default();
        limits.max_memory = max_memory;
        pteron_testing::compare::steps_of(&program, &pteron::Options::new().limits(limits), &[1, WIDTH]).len()
    };
    // Each factor that is folded takes 256 KiB.
    assert_eq!(steps_within(1 << 30), 40);
    assert!(steps_within(4 << 20) >= 80 - 4);
}

#[test]
fn a_mask_of_zeros_is_not_kept() {
    const LENGTH: usize = 8;
    let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
    let zeros = m.constant(&vec![0.0f32; LENGTH * LENGTH], [LENGTH; 2]);
    let [y, ..] = attention(rng, [m.input(Spec::f32([1, LENGTH, 4])); 2], 1, Mask::Added(zeros));
    let program = pteron::Program::from_bytes(m.build([y]).unwrap()).unwrap();

    struct Operands(usize);
    impl pteron::Tracer for Operands {
        fn enter(&mut self, _: usize) {}

        fn exit(&mut self, event: &pteron::Event) {
            self.0 += if event.name() == "attention" { event.inputs().count() } else { 0 };
        }
    }
    let (x, mut operands) = ([0.5f32; LENGTH * 4], Operands(0));
    let inputs = [pteron::Tensor::new(&x, [1, LENGTH, 4]).unwrap().into()];
    program.method("forward").unwrap().run_traced(&inputs, &mut operands).unwrap();
    assert_eq!(operands.0, 3);
}
