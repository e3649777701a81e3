//! Faults that people have reported in other runtimes for these files.

use pteron_builder::{MethodBuilder, Spec, args};
use pteron_runtime::DType::*;
use pteron_runtime::{DimOrder, Program, Tensor};

use crate::array::Array;
use crate::harness::{options, run};

fn counting(shape: &[usize]) -> Array {
    Array::f32(shape, 0..shape.iter().product::<usize>() as i32)
}

fn channels_last(x: Array) -> Array {
    x.in_order(DimOrder::CHANNELS_LAST)
}

#[test]
fn remainders_take_the_sign_of_the_divisor() {
    for dtype in [I32, I64, F32] {
        let [a, b, remainder, fmod, floor] =
            [[7, -7, 7, -7], [3, 3, -3, -3], [1, 2, -2, -1], [1, -1, 1, -1], [2, -3, -3, 2]]
                .map(|values| Array::new(dtype, [4], values));
        check!("aten::remainder.Tensor_out"(a, b) == remainder);
        check!("aten::fmod.Tensor_out"(a, b) == fmod);
        check!("aten::div.out_mode"(a, b, "floor") == floor);
    }
}

#[test]
fn nan_passes_through_relu_and_clamp() {
    let x = Array::f32([3], [f64::NAN, -1.0, 9.0]);
    check!("aten::relu.out"(x) == Array::f32([3], [f64::NAN, 0.0, 9.0]));
    check!("aten::clamp.out"(x, 0, 6) == Array::f32([3], [f64::NAN, 0.0, 6.0]));
}

#[test]
fn bools_can_be_unbound_and_take_a_sigmoid() {
    let x = Array::new(Bool, [2, 2], [1, 0, 1, 1]);
    let columns = run(|m| {
        m.call_list("aten::unbind_copy.int_out", args![x.constant(m), 1], vec![Spec::new(Bool, [2]); 2])
    });
    assert_eq!(
        Vec::from_iter(columns.unwrap().into_iter().map(|column| column.values)),
        [[1.0, 1.0], [0.0, 1.0]]
    );
    check!("aten::sigmoid.out"(x) == Array::f32([2, 2], [0.7310586, 0.5, 0.7310586, 0.7310586]));
}

#[test]
fn broadcasts_raise_the_rank_and_span_heads() {
    let (scores, mask, one) = (counting(&[2, 3, 8, 8]), counting(&[2, 1, 8, 8]), Array::f32([1, 1, 1], [2]));
    check!(
        "aten::add.out"(scores, mask, 1)
            == Array::from_fn(F32, scores.shape(), |i| scores.at(i) + mask.at(i))
    );
    check!("aten::mul.out"(counting(&[3]), one) == Array::f32([1, 1, 3], [0, 2, 4]));
}

#[test]
fn log_softmax_keeps_double_precision() {
    let (x, shift) = (Array::new(F64, [2], [1000.0, 1000.0 + 1e-7]), std::f64::consts::LN_2);
    check!("aten::_log_softmax.out"(x, 0, false) == Array::new(F64, [2], [-shift - 5e-8, -shift + 5e-8]));
}

#[test]
fn half_precision_products_and_group_norms_do_not_overflow() {
    let (a, b) = (Array::new(F16, [1, 1, 3], [60000, 60000, -60000]), Array::new(F16, [1, 3, 1], [1; 3]));
    check!("aten::bmm.out"(a, b) == Array::new(F16, [1, 1, 1], [60000]));
    let [y, mean, rstd] = [(&[1, 2][..], &[-1.0, 1.0][..]), (&[1, 1], &[512.0]), (&[1, 1], &[1.0 / 512.0])]
        .map(|(shape, values)| Array::new(F16, shape, values.to_vec()));
    check!(
        "aten::native_group_norm.out"(Array::new(F16, [1, 2], [0, 1024]), (), (), 1, 2, 1, 1, 1e-5) == y,
        mean,
        rstd
    );
}

/// Instance norm is exported as this, with the batch folded into the channels.
#[test]
fn batch_norm_needs_no_running_statistics() {
    let (x, y) = (Array::f32([2, 2, 1], [1, 10, 3, 2]), Array::f32([2, 2, 1], [-1, 1, 1, -1]));
    let (mean, rstd) = (Array::f32([2], [2, 6]), Array::f32([2], [1.0, 0.25]));
    check!("aten::_native_batch_norm_legit.no_stats_out"(x, (), (), true, 0.1, 0.0) == y, mean, rstd);
}

#[test]
fn one_column_is_resized_with_antialiasing() {
    let expected = Array::f32([1, 1, 2, 1], [5.0 / 7.0, 16.0 / 7.0]);
    check!("aten::_upsample_bilinear2d_aa.out"(counting(&[1, 1, 4, 1]), [2, 1], false, (), ()) == expected);
}

#[test]
fn grid_points_outside_the_image_are_padded() {
    let (x, grid) =
        (Array::f32([1, 1, 1, 2], [4, 8]), Array::f32([1, 1, 3, 2], [-1.0, 0.0, 1.25, 0.0, 9.0, 0.0]));
    for (padding, expected) in [(0, [2, 2, 0]), (1, [4, 8, 8]), (2, [4, 8, 8])] {
        check!("aten::grid_sampler_2d.out"(x, grid, 0, padding, false) == Array::f32([1, 1, 1, 3], expected));
    }
}

#[test]
fn channels_last_tensors_keep_their_meaning() {
    let x = channels_last(counting(&[1, 2, 1, 3]));
    check!("aten::mean.out"(x, [2, 3], true, ()) == channels_last(Array::f32([1, 2, 1, 1], [1, 4])));
    check!(
        "aten::linear.out"(x, Array::f32([1, 3], [100, 10, 1]), ()) == Array::f32([1, 2, 1, 1], [12, 345])
    );
    let (filter, expected) =
        (Array::f32([2, 1, 1, 2], [1, 1, 10, 0]), channels_last(Array::f32([1, 2, 1, 2], [1, 3, 30, 40])));
    check!("aten::convolution.out"(x, filter, (), [1], [0], [1], false, [0], 2) == expected);

    let m = MethodBuilder::new("forward");
    let file = m.build([m.input(Spec::f32([1, 2, 1, 3])).copy()]).unwrap();
    let mut method = Program::new(file).unwrap().method("forward", &options()).unwrap();
    let pixels = Tensor::new(&[0.0f32, 3.0, 1.0, 4.0, 2.0, 5.0], [1, 2, 1, 3]).unwrap();
    let outputs = method.run(&[pixels.with_dim_order(DimOrder::CHANNELS_LAST).unwrap().into()]).unwrap();
    assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
}

/// Circular padding is exported as slices that are scattered into an empty tensor.
#[test]
fn volumes_are_padded_circularly() {
    let results = run(|m| {
        let (x, spec) = (counting(&[1, 1, 3, 1, 1]).constant(m), Spec::f32([1, 1, 4, 1, 1]));
        let padded = m.call("aten::empty.out", args![[1, 1, 4, 1, 1], ()], spec.clone());
        let padded = m.call("aten::slice_scatter.out", args![padded, x, 2, 1, 4, 1], spec.clone());
        let padded =
            m.call("aten::slice_scatter.out", args![padded, padded.slice(2, 3, 4), 2, 0, 1, 1], spec);
        vec![padded.conv(m.constant(&[10.0f32, 1.0], [1, 1, 2, 1, 1]), None, Default::default())]
    });
    assert_eq!(results.unwrap()[0].values, [20.0, 1.0, 12.0]);
}

#[test]
fn topk_of_a_long_row_needs_no_planned_scratch() {
    let x = Array::from_fn(F32, &[50_000], |i| (i[0] * 7 % 50_000) as f64);
    let (values, places) = (Array::f32([2], [49_999, 49_998]), Array::new(I64, [2], [42_857, 35_714]));
    check!("aten::topk.values"(x, 2, 0, true, true) == values, places);
}

#[test]
fn a_power_spectrum_is_the_square_of_a_complex_magnitude() {
    let results = run(|m| {
        let x = m.constant(&[1.0f32, 2.0, 0.0, -1.0], [4]);
        let spectrum = m.call("aten::_fft_r2c.out", args![x, [0], 0, true], Spec::new(Complex64, [3]));
        let magnitude = m.call("aten::abs.out", args![spectrum], Spec::f32([3]));
        vec![m.call("aten::pow.Tensor_Scalar_out", args![magnitude, 2], Spec::f32([3]))]
    });
    results.unwrap()[0].assert_close(&Array::f32([3], [4, 10, 0]), "the power spectrum");
}

#[test]
fn cache_rows_stay_written_over_calls() {
    let m = MethodBuilder::new("forward");
    let (cache, row) = (m.zeroed_state(Spec::f32([3, 2])), m.input(Spec::new(I64, [1])));
    m.call_raw("aten::index_put_", args![cache, [Some(row)], row.to(F32) + 1.0, false, cache]);
    let mut method =
        Program::new(m.build([cache.copy()]).unwrap()).unwrap().method("forward", &options()).unwrap();
    for (row, expected) in [(2i64, [0.0f32, 0.0, 0.0, 0.0, 3.0, 3.0]), (0, [1.0, 1.0, 0.0, 0.0, 3.0, 3.0])] {
        let outputs = method.run(&[Tensor::new(&[row], [1]).unwrap().into()]).unwrap();
        assert_eq!(outputs[0].as_slice::<f32>().unwrap(), expected);
    }
}

#[test]
fn the_first_of_two_conds_keeps_its_result() {
    let results = run(|m| {
        let x = m.constant(&[1.0f32, 2.0], [2]);
        let [first] = m.cond(true, || [x + 10.0], || [x - 10.0]);
        let [second] = m.cond(false, || [x * 100.0], || [x * -100.0]);
        vec![first + second]
    });
    assert_eq!(results.unwrap()[0].values, [-89.0, -188.0]);
}
