//! Resizing, with values from PyTorch's definitions.

use pteron_runtime::DType::*;
use pteron_runtime::DimOrder;

use crate::array::Array;
use crate::harness::call;

#[test]
fn linear_resizing_reproduces_a_ramp() {
    let ramp = |z: f64, y: f64, x: f64| 100.0 * z + 10.0 * y + x;
    let x = Array::from_fn(F32, &[1, 1, 2, 3, 5], |i| ramp(i[2] as f64, i[3] as f64, i[4] as f64));
    let aligned = |i: &[usize]| ramp(i[2] as f64 / 2.0, i[3] as f64 / 3.0, i[4] as f64 * 2.0);
    check!(
        "aten::upsample_trilinear3d.out"(x, [3, 7, 3], true, (), (), ())
            == Array::from_fn(F32, &[1, 1, 3, 7, 3], aligned)
    );
}

#[test]
fn half_pixel_centres_are_clamped_at_the_edges() {
    for order in [DimOrder::CONTIGUOUS, DimOrder::CHANNELS_LAST] {
        let image = |dtype, width, values: &[i32]| {
            Array::new(dtype, [1, 2, 1, width], values.to_vec()).in_order(order)
        };
        let expected = image(F32, 4, &[0, 1, 3, 4, 8, 6, 2, 0]);
        check!(
            "aten::upsample_bilinear2d.vec_out"(image(F32, 2, &[0, 4, 8, 0]), (), false, vec![1.0, 2.0])
                == expected
        );
        let rounded = image(U8, 4, &[0, 1, 2, 3, 255, 191, 64, 0]);
        check!(
            "aten::upsample_bilinear2d.vec_out"(image(U8, 2, &[0, 3, 255, 0]), [1, 4], false, ()) == rounded
        );
    }
}

#[test]
fn nearest_rounds_down_unless_exact() {
    let x = Array::new(U8, [1, 1, 5], [0, 1, 2, 3, 4]);
    check!("aten::upsample_nearest1d.out"(x, [3], ()) == Array::new(U8, [1, 1, 3], [0, 1, 3]));
    check!("aten::_upsample_nearest_exact1d.out"(x, [3], ()) == Array::new(U8, [1, 1, 3], [0, 2, 4]));
}

#[test]
fn overlapping_patches_add_up() {
    let patches = Array::f32([2, 2], [1, 10, 2, 20]);
    check!("aten::col2im.out"(patches, [1, 3], [1, 2], [1], [0], [1]) == Array::f32([1, 1, 3], [1, 12, 20]));
}

#[test]
fn the_nearest_pixel_is_the_same_in_planes_as_in_any_layout() {
    let pixel = |i: &[usize]| (1000 * i[0] + 100 * i[1] + 10 * i[2] + i[3] + 1) as f64;
    // Points on and between pixels, and beyond the edges.
    let point = |i: &[usize]| ((i[0] + 3 * i[1] + 7 * i[2] + 5 * i[3]) % 25) as f64 / 8.0 - 1.5;
    for (padding, aligns) in [0, 1, 2].into_iter().flat_map(|padding| [(padding, false), (padding, true)]) {
        let [single, double] = [F32, F64].map(|dtype| {
            let (x, grid) =
                (Array::from_fn(dtype, &[2, 3, 4, 5], pixel), Array::from_fn(dtype, &[2, 6, 7, 2], point));
            let result = pteron_builder::Spec::new(dtype, [2, 3, 6, 7]);
            let [out] =
                call("aten::grid_sampler_2d.out", &[&x, &grid, &1i64, &(padding as i64), &aligns], [result])
                    .unwrap();
            out.values
        });
        assert_eq!(single, double);
    }
}
