//! Broadcasting, promotion and casts.

use pteron_builder::{Spec, args};
use pteron_runtime::DType::{self, *};
use pteron_testing::rng::Rng;

use crate::array::Array;
use crate::harness::run;

/// Each holds the small values of those before it.
const LADDER: [DType; 8] = [Bool, I8, I16, I32, I64, F16, F32, F64];

/// Up to four axes; now and then empty, or large enough for chunks and threads.
pub fn random_shape(rng: &mut Rng) -> Vec<usize> {
    if rng.chance(0.02) {
        return vec![3, rng.between(100, 120), rng.between(100, 130)];
    }
    let (least, most) = (usize::from(rng.chance(0.9)), rng.pick(&[3, 9]));
    (0..rng.between(0, 4)).map(|_| rng.between(least, most)).collect()
}

fn broadcastable(rng: &mut Rng, shape: &[usize]) -> Vec<usize> {
    let skipped = if rng.chance(0.5) { 0 } else { rng.between(0, shape.len()) };
    shape[skipped..].iter().map(|&size| if rng.chance(0.25) { 1 } else { size }).collect()
}

fn joint_shape(arrays: &[&Array]) -> Vec<usize> {
    let rank = arrays.iter().map(|x| x.shape().len()).max().unwrap();
    let size = |back| arrays.iter().filter_map(|x| x.shape().iter().rev().nth(back)).find(|&&size| size != 1);
    (0..rank).rev().map(|back| *size(back).unwrap_or(&1)).collect()
}

#[test]
fn operands_of_any_shape_dtype_and_layout_broadcast() {
    for seed in 0..200 {
        let rng = &mut Rng::new(seed);
        let (shape, top) = (random_shape(rng), rng.pick(&[1, 2, 3, 4, 5, 6, 6, 6, 6, 7]));
        let [a, b, mask] = [LADDER[top], LADDER[top - rng.pick(&[0, 0, 1])], Bool].map(|dtype| {
            let own = broadcastable(rng, &shape);
            Array::random(rng, dtype, &own)
        });
        let shape = joint_shape(&[&a, &b]);
        let rounded = Array::new(a.dtype(), b.shape(), b.values.clone());
        let mut both = |dtype, function: fn(f64, f64) -> f64| {
            Array::from_fn(dtype, &shape, |i| function(a.at(i), rounded.at(i))).shuffled(rng)
        };
        check!("aten::add.out"(a, b, 1) == both(a.dtype(), |a, b| a + b));
        check!("aten::sub.out"(b, a, 2) == both(a.dtype(), |a, b| b - 2.0 * a));
        check!("aten::mul.out"(a, b) == both(a.dtype(), |a, b| a * b));
        check!("aten::minimum.out"(a, b) == both(a.dtype(), f64::min));
        check!("aten::ge.Tensor_out"(a, b) == both(Bool, |a, b| f64::from(a >= b)));
        check!("aten::mul.Scalar_out"(a, 3) == Array::from_fn(a.dtype(), a.shape(), |i| 3.0 * a.at(i)));
        let choose = |i: &[usize]| if mask.at(i) == 0.0 { b.at(i) } else { a.at(i) };
        let chosen = Array::from_fn(a.dtype(), &joint_shape(&[&a, &b, &mask]), choose).shuffled(rng);
        check!("aten::where.self_out"(mask, a, b) == chosen);
    }
}

#[test]
fn casts_and_layout_changes_keep_the_values() {
    for seed in 0..200 {
        let rng = &mut Rng::new(seed);
        let [from, to] = [(); 2].map(|()| rng.pick(&[&LADDER[..], &[U8, BF16]].concat()));
        let shape = random_shape(rng);
        let x = Array::random(rng, from, &shape);
        let expected = Array::new(to, &shape, x.values.clone()).shuffled(rng);
        check!("dim_order_ops::_to_dim_order_copy.out"(x, false, ()) == expected);
    }
}

#[test]
fn functions_agree_with_the_standard_library() {
    type Case = (&'static str, fn(f64) -> f64);
    let cases: [Case; 13] = [
        ("aten::asinh.out", f64::asinh),
        ("aten::ceil.out", f64::ceil),
        ("aten::cos.out", f64::cos),
        ("aten::exp.out", f64::exp),
        ("aten::exp2.out", f64::exp2),
        ("aten::expm1.out", f64::exp_m1),
        ("aten::log.out", f64::ln),
        ("aten::log1p.out", f64::ln_1p),
        ("aten::round.out", f64::round_ties_even),
        ("aten::rsqrt.out", |x| 1.0 / x.sqrt()),
        ("aten::silu.out", |x| x / (1.0 + (-x).exp())),
        ("aten::tanh.out", f64::tanh),
        ("aten::trunc.out", f64::trunc),
    ];
    let rng = &mut Rng::new(0);
    for ((name, function), dtype) in
        cases.into_iter().flat_map(|case| [BF16, F32, F64].map(|dtype| (case, dtype)))
    {
        let mut x = Array::random(rng, dtype, &[5, 30]);
        x.values[..5].copy_from_slice(&[f64::NAN, f64::INFINITY, 0.0, 0.5, -2.5]);
        check!(name(x) == Array::from_fn(dtype, x.shape(), |i| function(x.at(i))).shuffled(rng));
    }
}

#[test]
fn signs_lengths_and_extremes_that_pass_over_nan() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    for dtype in [F32, F64] {
        let of = |values: [f64; 4]| Array::new(dtype, [4], values);
        let (a, b) = (of([3.0, nan, -5e30, nan]), of([-4.0, 2.0, -12e30, -inf]));
        check!("aten::fmax.out"(a, b) == of([3.0, 2.0, -5e30, -inf]));
        check!("aten::fmin.out"(a, b) == of([-4.0, 2.0, -12e30, -inf]));
        check!("aten::hypot.out"(a, b) == of([5.0, nan, 13e30, inf]));
        check!("aten::copysign.out"(b, of([1.0, -0.0, 0.0, -1.0])) == of([4.0, -2.0, 12e30, -inf]));
        check!("aten::copysign.Scalar_out"(b, 2.0) == of([4.0, 2.0, 12e30, inf]));
        check!("aten::signbit.out"(of([0.0, -0.0, -inf, 1.0])) == Array::new(Bool, [4], [0, 1, 1, 0]));
        check!("aten::erfc.out"(of([0.0, -inf, 1.0, inf])) == of([1.0, 2.0, 0.157_299_207_050_285_13, 0.0]));
    }
    let (a, b) = (Array::new(I32, [2], [-1, 7]), Array::new(I32, [2], [3, -9]));
    check!("aten::fmax.out"(a, b) == Array::new(I32, [2], [3, 7]));
    check!("aten::fmin.out"(a, b) == Array::new(I32, [2], [-1, -9]));
    check!("aten::signbit.out"(a) == Array::new(Bool, [2], [1, 0]));
}

#[test]
fn comparisons_promote_as_pytorch_does() {
    let flags = |values: [u8; 2]| Array::new(Bool, [2], values);
    // A scalar or 0-d tensor takes the dtype of a tensor of its kind, but lifts one of a lower kind.
    check!("aten::eq.Scalar_out"(Array::new(F16, [2], [0.1, 0.2]), 0.1) == flags([1, 0]));
    check!("aten::eq.Tensor_out"(Array::f32([2], [0.1, 0.2]), Array::new(F64, [], [0.1])) == flags([1, 0]));
    check!(
        "aten::eq.Tensor_out"(Array::f32([2], [0.1, 0.5]), Array::new(F64, [2], [0.1, 0.5])) == flags([0, 1])
    );
    check!("aten::lt.Scalar_out"(Array::new(I64, [2], [1, 2]), 1.5) == flags([1, 0]));
    check!(
        "aten::lt.Tensor_out"(Array::new(I8, [2], [-1, 5]), Array::new(U8, [2], [200, 4])) == flags([1, 0])
    );
}

#[test]
fn eight_bit_floats_round_to_nearest() {
    let x = Array::f32([6], [0.3, -17.0, 19.0, 448.0, 0.002, f64::NAN]);
    let cases = [
        (F8E4M3Fn, [0.3125, -16.0, 20.0, 448.0, 0.001953125, f64::NAN]),
        (F8E5M2, [0.3125, -16.0, 20.0, 448.0, 0.001953125, f64::NAN]),
        (F8E4M3Fnuz, [0.3125, -16.0, 20.0, f64::NAN, 0.001953125, f64::NAN]),
    ];
    for (dtype, expected) in cases {
        let results = run(|m| {
            let narrow = m.call("aten::_to_copy.out", args![x.constant(m), false, ()], Spec::new(dtype, [6]));
            vec![narrow.to(F64)]
        });
        results.unwrap()[0].assert_close(&Array::new(F64, [6], expected), dtype);
    }
}

#[test]
fn complex_numbers_multiply_and_divide() {
    let complex = |values: [f64; 4]| Array::new(Complex64, [2], values);
    let (a, b, product) =
        (complex([1.0, 2.0, 0.0, 1.0]), complex([3.0, -4.0, 0.0, 1.0]), complex([11.0, 2.0, -1.0, 0.0]));
    check!("aten::mul.out"(a, b) == product);
    check!("aten::div.out"(product, b) == a);
    check!("aten::abs.out"(b) == Array::f32([2], [5, 1]));
    check!("aten::complex.out"(Array::f32([2], [1, 0]), Array::f32([2], [2, 1])) == a);
}

#[test]
fn one_element_changes_its_dim_order() {
    let (x, y) = (Array::f32([1, 1], [4]), Array::f32([1, 1], [2]));
    check!("aten::sqrt.out"(x) == y.clone().in_order(pteron_runtime::DimOrder::new([1, 0]).unwrap()));
}

#[test]
fn complex_numbers_have_angles_and_conjugates() {
    use std::f64::consts::{FRAC_PI_2, PI};
    let (z, angles) =
        (Array::new(Complex64, [3], [0, 2, -3, 0, 0, -1]), Array::f32([3], [FRAC_PI_2, PI, -FRAC_PI_2]));
    check!("aten::polar.out"(Array::f32([3], [2, 3, 1]), angles) == z);
    check!("aten::angle.out"(z) == angles);
    check!(
        "aten::angle.out"(Array::f32([4], [-2.0, -0.0, 1.0, f64::NAN]))
            == Array::f32([4], [PI, 0.0, 0.0, f64::NAN])
    );
    check!("aten::angle.out"(Array::new(I64, [2], [-1, 1])) == Array::f32([2], [PI, 0.0]));
    for name in ["aten::_conj_copy.out", "aten::_conj_physical.out", "aten::conj_physical.out"] {
        check!(name(z) == Array::new(Complex64, [3], [0, -2, -3, 0, 0, 1]));
    }
    check!("aten::_neg_view_copy.out"(Array::f32([1], [2])) == Array::f32([1], [-2]));
}
