//! FFTs against the definition, and round trips.

use std::f64::consts::TAU;

use pteron_builder::{Spec, args};
use pteron_runtime::DType::*;
use pteron_testing::rng::Rng;
use pteron_testing::spectral_shapes::{LARGEST, SMALLEST, SpectralShapes, is_regular};

use crate::array::{Array, indices};
use crate::harness::run;

/// One frequency of the DFT over `axes` of a complex signal, by its definition.
fn direct(signal: &Array, axes: &[usize], frequency: &[usize]) -> [f64; 2] {
    let shape = signal.shape();
    let on_line =
        |index: &[usize]| (0..shape.len()).all(|axis| axes.contains(&axis) || index[axis] == frequency[axis]);
    let terms = indices(shape).zip(signal.values.as_chunks::<2>().0).filter(|(index, _)| on_line(index));
    terms.fold([0.0; 2], |sum, (index, [re, im])| {
        let turns: f64 =
            axes.iter().map(|&a| (index[a] * frequency[a] % shape[a]) as f64 / shape[a] as f64).sum();
        let (sin, cos) = (-TAU * turns).sin_cos();
        [sum[0] + re * cos - im * sin, sum[1] + re * sin + im * cos]
    })
}

#[test]
fn generated_shapes_keep_to_their_settings() {
    let shapes = |seed, regular| {
        Vec::from_iter(SpectralShapes { rng: Rng::new(seed), regular, max_elements: 1 << 20 }.take(100))
    };
    assert!(shapes(1, 0.5) == shapes(1, 0.5) && shapes(1, 0.5) != shapes(2, 0.5));
    assert!(shapes(1, 1.0).iter().flat_map(|shape| &shape.sizes).all(|&size| is_regular(size)));
    let shapes = shapes(1, 0.0);
    let sizes = || shapes.iter().flat_map(|shape| shape.sizes.iter().copied());
    assert!(
        sizes().all(|size| (SMALLEST..=LARGEST).contains(&size)) && sizes().any(|size| size > LARGEST / 2)
    );
    assert!(sizes().filter(|&size| is_regular(size)).count() < sizes().count() / 2);
    assert!(shapes.iter().all(|shape| shape.stored().iter().product::<usize>() <= 1 << 20));
    assert!((1..=3).all(|rank| shapes.iter().any(|shape| shape.sizes.len() == rank)));
    assert!(shapes.iter().any(|shape| shape.steps != vec![1; shape.steps.len()] && !shape.order.is_row_major(&shape.sizes)));
}

#[test]
fn generated_shapes_match_the_definition_and_come_back() {
    let rng = &mut Rng::new(0);
    for shape in (SpectralShapes { rng: Rng::new(7), regular: 0.5, max_elements: 20_000 }).take(16) {
        let ((real, complex), norm) = (rng.pick(&[(F32, Complex64), (F64, Complex128)]), rng.between(0, 2));
        let (stored, dims) = (Array::random(rng, real, &shape.stored()).in_order(shape.order), shape.dims());
        let results = run(|m| {
            let (x, whole) = (
                shape.signal(m, stored.constant(m)),
                Spec::new(complex, &shape.sizes).with_dim_order(shape.order),
            );
            let half =
                m.call("aten::_fft_r2c.out", args![x, &dims[..], norm, true], shape.half_spectrum(complex));
            let back = m.call(
                "aten::_fft_c2r.out",
                args![half, &dims[..], 2 - norm, shape.sizes[dims.len() - 1]],
                x.spec(),
            );
            let full =
                m.call("aten::_fft_c2c.out", args![x.to(complex), &dims[..], norm, true], whole.clone());
            let again = m.call("aten::_fft_c2c.out", args![full, &dims[..], 2 - norm, false], whole);
            vec![x, x.to(complex), half, back, full, again]
        });
        let [x, widened, half, back, full, again] = results.unwrap().try_into().unwrap();
        back.assert_close(&x, &shape);
        again.assert_close(&widened, &shape);
        let count = x.values.len() as f64;
        let (scale, precision) = (count.powf(-0.5 * norm as f64), if real == F32 { 1e-5 } else { 1e-11 });
        for spectrum in [&half, &half, &full, &full] {
            let frequency = Vec::from_iter(spectrum.shape().iter().map(|size| rng.between(0, size - 1)));
            let (got, wanted) =
                (&spectrum.values[2 * spectrum.position(&frequency)..], direct(&widened, &dims, &frequency));
            let error = (got[0] / scale - wanted[0]).hypot(got[1] / scale - wanted[1]);
            assert!(error < precision * count.sqrt(), "{frequency:?} of {shape:?} is off by {error}");
        }
    }
}

#[test]
fn small_sizes_transform_over_any_axes() {
    for seed in 0..40 {
        let rng = &mut Rng::new(seed);
        let shape = Vec::from_iter((0..rng.between(1, 3)).map(|_| rng.between(1, 5)));
        let (x, axes) = (
            Array::random(rng, F32, &shape),
            rng.permutation(shape.len())[..rng.between(1, shape.len())].to_vec(),
        );
        let widened = Array::new(Complex64, &shape, x.values.iter().flat_map(|&x| [x, 0.0]));
        let spectrum = |shape: &[usize]| {
            Array::new(Complex64, shape, indices(shape).flat_map(|i| direct(&widened, &axes, &i)))
        };
        check!("aten::_fft_r2c.out"(x, axes, 0, false) == spectrum(&shape).shuffled(rng));
        let (last, mut half) = (axes[axes.len() - 1], shape.clone());
        half[last] = shape[last] / 2 + 1;
        check!("aten::_fft_r2c.out"(x, axes, 0, true) == spectrum(&half).shuffled(rng));
        check!("aten::_fft_c2r.out"(spectrum(&half).shuffled(rng), axes, 2, shape[last]) == x);
    }
}
