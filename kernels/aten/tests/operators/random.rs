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

#[test]
fn samples_follow_their_odds() {
    let share = |x: &Array, step: usize, category: f64| {
        x.values.iter().step_by(step).filter(|&&drawn| drawn == category).count() as f64 / COUNT as f64
    };
    let (odds, many) = (Array::f32([4], [1, 0, 3, 4]), Array::f32([COUNT, 4], [1, 0, 3, 4].repeat(COUNT)));
    let [free] = call!("aten::multinomial.out"(odds, COUNT, true, ()) -> Spec::new(I64, [COUNT])).unwrap();
    let [once] = call!("aten::multinomial.out"(many, 3, false, ()) -> Spec::new(I64, [COUNT, 3])).unwrap();
    for (category, odds) in odds.values.iter().enumerate() {
        for share in [share(&free, 1, category as f64), share(&once, 3, category as f64)] {
            assert!((share - odds / 8.0).abs() <= 0.01 * odds.min(1.0), "{category} has {share}");
        }
    }
    assert!(
        once.values.chunks(3).all(|drawn| [0.0, 2.0, 3.0].iter().all(|category| drawn.contains(category)))
    );
    for odds in [[0.0, 0.0], [1.0, -1.0], [1.0, f64::NAN]].map(|odds| Array::f32([2], odds)) {
        let error = call!("aten::multinomial.out"(odds, 1, false, ()) -> Spec::new(I64, [1])).unwrap_err();
        assert!(error.to_string().contains("must be finite and not negative"), "{error}");
    }
}
