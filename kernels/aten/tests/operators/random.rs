//! The random operators.

use pteron_builder::{MethodBuilder, Spec, args};
use pteron_runtime::DType::*;
use pteron_runtime::Program;

use crate::array::Array;
use crate::harness::options;

const COUNT: usize = 20_000;

fn mean_and_variance(x: &Array) -> (f64, f64) {
    let mean = x.values.iter().sum::<f64>() / COUNT as f64;
    (mean, x.values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / COUNT as f64)
}

#[test]
fn the_seed_decides_the_sequence() {
    let m = MethodBuilder::new("forward");
    let program =
        Program::new(m.build([m.call("aten::rand.out", args![[8]], Spec::f32([8]))]).unwrap()).unwrap();
    let two_runs = |seed| {
        let mut options = options();
        options.seed = seed;
        let mut method = program.method("forward", &options).unwrap();
        [(); 2].map(|()| method.run(&[]).unwrap()[0].as_slice::<f32>().unwrap().to_vec())
    };
    assert_eq!(two_runs(1), two_runs(1));
    assert_ne!(two_runs(1), two_runs(2));
    assert_ne!(two_runs(1)[0], two_runs(1)[1]);
}

#[test]
fn the_distributions_have_their_moments() {
    for dtype in [BF16, F32] {
        let [x] = call!("aten::rand.out"(vec![COUNT]) -> Spec::new(dtype, [COUNT])).unwrap();
        let (mean, variance) = mean_and_variance(&x);
        assert!(x.values.iter().all(|x| (0.0..1.0).contains(x)));
        assert!((mean - 0.5).abs() < 0.01 && (variance - 1.0 / 12.0).abs() < 0.003, "{mean} {variance}");
    }
    let [x] = call!("aten::randn.out"(vec![COUNT]) -> Spec::f32([COUNT])).unwrap();
    let (mean, variance) = mean_and_variance(&x);
    assert!(mean.abs() < 0.03 && (variance - 1.0).abs() < 0.05, "{mean} {variance}");
}

#[test]
fn a_permutation_has_each_number_once() {
    let [mut x] = call!("aten::randperm.out"(50) -> Spec::new(I64, [50])).unwrap();
    assert!(!x.values.is_sorted());
    x.values.sort_by(f64::total_cmp);
    assert_eq!(x.values, Vec::from_iter((0..50).map(f64::from)));
}

#[test]
fn dropout_scales_what_it_keeps() {
    let x = Array::f32([COUNT], vec![3; COUNT]);
    let [y, mask] =
        call!("aten::native_dropout.out"(x, 0.25, true) -> x.spec, Spec::new(Bool, [COUNT])).unwrap();
    y.assert_close(&Array::from_fn(F32, &[COUNT], |i| 4.0 * mask.at(i)), "dropout");
    assert!((mean_and_variance(&mask).0 - 0.75).abs() < 0.015);
}
