//! Backward operators against finite differences of the forward ones.

use pteron_builder::Spec;
use pteron_runtime::DType::*;
use pteron_testing::rng::Rng;

use crate::array::Array;

/// The gradient at `x` of the dot product of `forward(x)` and `gradient`.
fn differences(x: &Array, gradient: &Array, forward: impl Fn(Array) -> Array) -> Array {
    let loss = |position: usize, step: f64| {
        let mut moved = x.clone();
        moved.values[position] += step;
        forward(moved).values.iter().zip(&gradient.values).map(|(y, g)| y * g).sum::<f64>()
    };
    // As f32, for that dtype's tolerance.
    Array::f32(
        x.shape(),
        (0..x.values.len()).map(|position| (loss(position, 1e-5) - loss(position, -1e-5)) / 2e-5),
    )
}

fn first<const N: usize>(results: pteron_runtime::Result<[Array; N]>) -> Array {
    results.unwrap()[0].clone()
}

#[test]
fn convolutions() {
    let rng = &mut Rng::new(0);
    for (transposed, input, output) in [(false, [2, 2, 5], [2, 4, 3]), (true, [2, 4, 3], [2, 2, 5])] {
        let [x, w, b, g] =
            [&input[..], &[4, 1, 3], &output[1..2], &output].map(|shape| Array::random(rng, F64, shape));
        let forward = |x: &Array, w: &Array, b: &Array| {
            first(call!("aten::convolution.out"(*x, *w, *b, [2], [1], [1], transposed, [0], 2) -> g.spec))
        };
        let of_x = differences(&x, &g, |x| forward(&x, &w, &b));
        let (of_w, of_b) =
            (differences(&w, &g, |w| forward(&x, &w, &b)), differences(&b, &g, |b| forward(&x, &w, &b)));
        check!(
            "aten::convolution_backward.out"(g, x, w, (), [2], [1], [1], transposed, [0], 2, vec![true; 3])
                == of_x,
            of_w,
            of_b
        );
    }
}

#[test]
fn group_norm() {
    let (rng, statistics) = (&mut Rng::new(1), Spec::new(F64, [2, 2]));
    let [x, w, b, g] = [&[2, 4, 3][..], &[4], &[4], &[2, 4, 3]].map(|shape| Array::random(rng, F64, shape));
    let forward = |x: &Array, w: &Array, b: &Array| call!("aten::native_group_norm.out"(*x, *w, *b, 2, 4, 3, 2, 0.1) -> g.spec, statistics, statistics);
    let [_, mean, rstd] = forward(&x, &w, &b).unwrap();
    let of_x = differences(&x, &g, |x| first(forward(&x, &w, &b)));
    let of_w = differences(&w, &g, |w| first(forward(&x, &w, &b)));
    let of_b = differences(&b, &g, |b| first(forward(&x, &w, &b)));
    check!(
        "aten::native_group_norm_backward.out"(g, x, mean, rstd, w, 2, 4, 3, 2, vec![true; 3]) == of_x,
        of_w,
        of_b
    );
}

#[test]
fn pools() {
    let (rng, places) = (&mut Rng::new(2), Spec::new(I64, [2, 3, 2]));
    let [x, g] = [[2, 5, 4], [2, 3, 2]].map(|shape| Array::random(rng, F64, &shape));
    let expected = differences(&x, &g, |x| {
        first(call!("aten::avg_pool2d.out"(x, [3], [2], [1], false, false, ()) -> g.spec))
    });
    check!("aten::avg_pool2d_backward.grad_input"(g, x, [3], [2], [1], false, false, ()) == expected);
    let expected =
        differences(&x, &g, |x| first(call!("aten::_adaptive_avg_pool2d.out"(x, [3, 2]) -> g.spec)));
    check!("aten::_adaptive_avg_pool2d_backward.out"(g, x) == expected);
    let max =
        |x: Array| call!("aten::max_pool2d_with_indices.out"(x, [3], [2], [1], [1], false) -> g.spec, places);
    let ([_, places], expected) = (max(x.clone()).unwrap(), differences(&x, &g, |x| first(max(x))));
    check!(
        "aten::max_pool2d_with_indices_backward.grad_input"(g, x, [3], [2], [1], [1], false, places)
            == expected
    );
}
