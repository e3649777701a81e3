//! `searchsorted`, against counting.

use pteron_builder::Spec;
use pteron_runtime::DType::*;

use crate::array::Array;

#[test]
fn a_position_counts_the_edges_before_a_value() {
    let (sorted, x) =
        (Array::f32([2, 4], [1, 3, 3, 8, -2, 0, 4, 4]), Array::f32([2, 3], [3, 0, 9, 4, -2, 1]));
    let (shuffled, sorter) =
        (Array::f32([2, 4], [8, 3, 1, 3, 0, 4, -2, 4]), Array::new(I64, [2, 4], [2, 1, 3, 0, 2, 0, 1, 3]));
    for (right, side) in [(false, None), (true, None), (false, Some("right")), (false, Some("left"))] {
        let count = |at: &[usize]| {
            let is_before =
                |edge: &&f64| **edge < x.at(at) || **edge == x.at(at) && (right || side == Some("right"));
            sorted.values[4 * at[0]..][..4].iter().filter(is_before).count() as f64
        };
        check!(
            "aten::searchsorted.Tensor_out"(sorted, x, true, right, side, ())
                == Array::from_fn(I32, &[2, 3], count)
        );
        check!(
            "aten::searchsorted.Tensor_out"(shuffled, x, false, right, side, sorter)
                == Array::from_fn(I64, &[2, 3], count)
        );
    }
    let row = Array::new(I64, [3], [1, 2, 5]);
    check!("aten::searchsorted.Scalar_out"(row, 2.5, false, false, (), ()) == Array::new(I64, [], [2]));
    check!(
        "aten::searchsorted.Tensor_out"(row, Array::f32([1], [f64::NAN]), false, false, (), ())
            == Array::new(I64, [1], [3])
    );
    let beyond = Array::new(I64, [3], [0, 1, 3]);
    let error =
        call!("aten::searchsorted.Scalar_out"(row, 2, false, false, (), beyond) -> Spec::new(I64, []))
            .unwrap_err();
    assert!(error.to_string().contains("index 3 is out of range"), "{error}");
}
