//! uint64 from 2⁶³ on, which an `i64` would take for negative.

use pteron_runtime::DType::*;

use crate::array::Array;

const HALF: f64 = (1u64 << 63) as f64;

fn u64s<const N: usize>(values: [f64; N]) -> Array {
    Array::new(U64, [N], values)
}

#[test]
fn large_values_are_ordered_after_small_ones() {
    let (a, b) = (u64s([HALF, 3.0, 1.5 * HALF]), u64s([1.0, 1.25 * HALF, HALF]));
    let indices = |values: [i32; 3]| Array::new(I64, [3], values);
    check!("aten::lt.Tensor_out"(a, b) == Array::new(Bool, [3], [0, 1, 0]));
    check!("aten::ge.Scalar_out"(a, 4) == Array::new(Bool, [3], [1, 0, 1]));
    check!("aten::maximum.out"(a, b) == u64s([HALF, 1.25 * HALF, 1.5 * HALF]));
    check!("aten::clamp.out"(a, 5, ()) == u64s([HALF, 5.0, 1.5 * HALF]));
    check!("aten::clamp.Tensor_out"(a, (), b) == u64s([1.0, 3.0, HALF]));
    check!("aten::amin.out"(a, [0], true) == u64s([3.0]));
    check!("aten::argmax.out"(a, 0, true) == Array::new(I64, [1], [2]));
    check!("aten::sort.values"(a, 0, false) == u64s([3.0, HALF, 1.5 * HALF]), indices([1, 0, 2]));
    check!("aten::cummax.out"(a, 0) == u64s([HALF, HALF, 1.5 * HALF]), indices([0, 0, 2]));
    check!("aten::bucketize.Tensor_out"(a, u64s([4.0, 1.25 * HALF]), false, false) == indices([1, 0, 2]));
}

#[test]
fn large_values_are_positive() {
    let a = u64s([HALF, 7.0]);
    check!("aten::abs.out"(u64s([1.5 * HALF])) == u64s([1.5 * HALF]));
    check!("aten::relu.out"(a) == a);
    check!("aten::sign.out"(a) == u64s([1.0, 1.0]));
    check!("aten::floor_divide.out"(a, u64s([4.0, HALF])) == u64s([HALF / 4.0, 0.0]));
    check!("aten::remainder.Scalar_out"(a, 3) == u64s([2.0, 1.0]));
    check!("aten::bitwise_right_shift.Tensor_Scalar_out"(a, 1) == u64s([HALF / 2.0, 3.0]));
}
