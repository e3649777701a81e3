//! Errors name the instruction, the operator and the values at fault.

use pteron_builder::Spec;
use pteron_runtime::DType::*;
use pteron_runtime::Result;

use crate::array::Array;

#[track_caller]
fn assert_says(result: Result<[Array; 1]>, message: &str) {
    assert_eq!(result.unwrap_err().to_string(), message);
}

#[test]
fn an_index_out_of_range() {
    let (table, out) = (Array::f32([3, 1], [1, 2, 3]), Spec::f32([1, 1]));
    assert_says(
        call!("aten::embedding.out"(table, Array::new(I64, [1], [50000]), -1, false, false) -> out),
        "instruction 0 (aten::embedding.out) of `forward`: index 50000 is out of range for 3 rows",
    );
    assert_says(
        call!("aten::index.Tensor_out"(table, vec![Some(Array::new(I32, [1], [-4]))]) -> out),
        "instruction 0 (aten::index.Tensor_out) of `forward`: index -4 is out of range for axis 0, of size 3",
    );
    let (row, indices) = (Array::f32([20], 0..20), Array::new(I64, [20], 1..21));
    assert_says(
        call!("aten::scatter_add.out"(row, 0, indices, row) -> Spec::f32([20])),
        "instruction 0 (aten::scatter_add.out) of `forward`: index 20 is out of range for axis 0, of size 20",
    );
}

#[test]
fn an_integer_division_by_zero() {
    let x = Array::new(I32, [3], [1, 2, 0]);
    assert_says(
        call!("aten::remainder.Tensor_out"(x, x) -> x.spec),
        "instruction 0 (aten::remainder.Tensor_out) of `forward`: integer division by zero: \
         element 2 of the divisor, of shape [3], is 0",
    );
}

#[test]
fn shapes_that_do_not_fit() {
    let (a, b) = (Array::f32([1, 2], [1, 2]), Array::f32([1, 3], [1, 2, 3]));
    assert_says(
        call!("aten::mul.out"(a, b) -> a.spec),
        "instruction 0 (aten::mul.out) of `forward`: shapes [1, 2] and [1, 3] do not broadcast",
    );
    assert_says(
        call!("aten::neg.out"(a) -> b.spec),
        "instruction 0 (aten::neg.out) of `forward`: the result has shape [1, 2], but the program planned [1, 3]",
    );
}

#[test]
fn every_operator_is_listed_once_and_may_be_optimised() {
    let mut names = std::collections::HashSet::new();
    for kernel in pteron_aten::kernels() {
        assert!(names.insert(kernel.name()) && kernel.is_standard(), "{kernel:?}");
    }
}

#[test]
#[should_panic(expected = "aten::nothing.out")]
fn selecting_an_unknown_operator_names_it() {
    pteron_aten::select(["aten::add.out", "aten::nothing.out"]);
}
