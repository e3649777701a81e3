//! The int8 operators of ExecuTorch's Cortex-M backend.

use std::collections::BTreeSet;

use pteron_runtime::DType::{I8, I32};
use pteron_runtime::Program;
use pteron_testing::allocator::allocated;
use pteron_testing::rng::Rng;

use crate::array::Array;
use crate::harness::options;

#[test]
fn exported_layers_give_exactly_what_pytorch_does() {
    let mut called = BTreeSet::new();
    for cpu in ["m4", "m55", "calls"] {
        let path = format!("{}/../../tests/fixtures/layers.{cpu}.pte", env!("CARGO_MANIFEST_DIR"));
        let program = Program::new(std::fs::read(path).unwrap()).unwrap();
        let [mut forward, mut inputs, mut expected] =
            ["forward", "inputs", "expected"].map(|name| program.method(name, &options()).unwrap());
        called.extend(forward.meta().operators().map(|(name, _)| name.to_owned()));
        let (inputs, expected) = (inputs.run(&[]).unwrap(), expected.run(&[]).unwrap());
        let outputs = forward.run(inputs).unwrap();
        assert_eq!(outputs.len(), expected.len());
        for (index, pair) in outputs.iter().zip(expected).enumerate() {
            let [got, wanted] = [pair.0, pair.1].map(|value| Array::of(&value.as_tensor().unwrap()));
            assert_eq!(
                (got.shape(), &got.values),
                (wanted.shape(), &wanted.values),
                "output {index} for {cpu}"
            );
        }
        assert_eq!(allocated(|| forward.run(inputs).is_ok()), (true, 0));
    }
    for kernel in pteron_aten::kernels().filter(|kernel| kernel.name().starts_with("cortex_m::")) {
        assert!(called.contains(kernel.name()), "{kernel:?} is not among {called:?}");
    }
}

#[test]
fn an_average_leaves_out_the_padding_and_rounds_halves_away_from_zero() {
    let x = Array::new(I8, [1, 1, 1, 5], [9, 1, 2, -2, -3]);
    let means = Array::new(I8, [1, 1, 1, 3], [9, 2, -3]);
    check!("cortex_m::quantized_avg_pool2d.out"(x, [1, 2], [1, 2], [0, 1], false, 0, 0, 0, ()) == means);
    let means = Array::new(I8, [1, 1, 1, 3], [5, 0, -3]);
    check!("cortex_m::quantized_avg_pool2d.out"(x, [1, 2], [1, 2], [0, 0], true, 0, 0, 0, ()) == means);
}

#[test]
fn four_paddings_are_top_left_bottom_and_right() {
    let (x, weight) = (Array::new(I8, [1, 1, 2, 2], [1, 2, 3, 4]), Array::new(I8, [1, 2, 2, 1], [1; 4]));
    let (half, doubling) = (Array::new(I32, [1], [1 << 30]), Array::new(I32, [1], [1]));
    let sums = Array::new(I8, [1, 1, 2, 2], [4, 10, 3, 7]);
    check!(
        "cortex_m::quantized_conv2d.out"(
            x,
            weight,
            (),
            [1],
            [0, 1, 1, 0],
            [1],
            0,
            0,
            half,
            doubling,
            -128,
            127,
            ()
        ) == sums
    );
}

#[test]
fn dilation_spreads_the_taps() {
    let (x, weight) = (Array::new(I8, [1, 1, 1, 4], [1, 2, 3, 4]), Array::new(I8, [1, 1, 2, 1], [10, 1]));
    let (half, doubling) = (Array::new(I32, [1], [1 << 30]), Array::new(I32, [1], [1]));
    let sums = Array::new(I8, [1, 1, 1, 4], [2, 13, 24, 30]);
    check!(
        "cortex_m::quantized_conv2d.out"(
            x,
            weight,
            (),
            [1],
            [0, 1],
            [1, 2],
            0,
            0,
            half,
            doubling,
            -128,
            127,
            ()
        ) == sums
    );
}

#[test]
fn a_convolution_takes_and_gives_any_dim_order() {
    let (rng, weight) = (&mut Rng::new(0), Array::new(I8, [2, 1, 1, 2], [1, 10, -1, 0]));
    let (halves, doubling) = (Array::new(I32, [2], [1 << 30; 2]), Array::new(I32, [2], [1; 2]));
    for _ in 0..30 {
        let x = Array::random(rng, I8, &[2, 2, 3, 2]);
        let sums = Array::from_fn(I8, x.shape(), |i| {
            let [a, b] = [0, 1].map(|channel| x.at(&[i[0], channel, i[2], i[3]]));
            [a + 10.0 * b, -a][i[1]]
        });
        check!(
            "cortex_m::quantized_conv2d.out"(
                x,
                weight,
                (),
                [1],
                [0],
                [1],
                0,
                0,
                halves,
                doubling,
                -128,
                127,
                ()
            ) == sums.shuffled(rng)
        );
    }
}

#[test]
fn older_calls_lack_the_parameters_that_came_later() {
    let x = Array::new(I8, [1, 1, 1, 5], [9, 1, 2, -2, -3]);
    let (means, scratch) = (Array::new(I8, [1, 1, 1, 2], [5, 0]), Array::new(I8, [1], [0]));
    // A zero point where `ceil_mode` now stands, with the scratch of 1.4 and without.
    for zero in [0, 1, -128] {
        check!("cortex_m::quantized_avg_pool2d.out"(x, [1, 2], [1, 2], [0, 0], zero, 0, 0, scratch) == means);
        check!("cortex_m::quantized_avg_pool2d.out"(x, [1, 2], [1, 2], [0, 0], zero, 0, 0) == means);
    }
    let (half, doubled) = (1 << 30, Array::new(I8, [1, 1, 1, 5], [18, 2, 4, -4, -6]));
    check!("cortex_m::quantized_add.out"(x, 0, half, 0, x, 0, half, 0, 0, half, -18) == doubled);
    let error = call!("cortex_m::quantized_avg_pool2d.out"(x, [1, 2], [1, 2], [0, 0], 0, 0) -> means.spec)
        .unwrap_err();
    assert!(error.to_string().contains("it has 7 arguments"), "{error}");
}
