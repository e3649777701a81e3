use super::conv::{random_window, square};
use super::*;
use crate::{Pool, pool, resize_bilinear};

#[test]
fn pools_treat_padding_and_nan_as_documented() {
    let random = &mut Random(13);
    for case in 0..200 {
        let (w, shape @ [batch, height, width, channels]) = match case {
            0..3 => (square(3, 2, 1), [1, 40, 41, 70]),
            _ => (
                random_window(random),
                [2, random.pick(&[1, 6, 9]), random.pick(&[1, 7]), random.pick(&[0, 1, 9, 67])],
            ),
        };
        let Some(size) = w.output_size([height, width]) else { continue };
        let input: Vec<f32> = random
            .floats(shape.iter().product())
            .iter()
            .map(|&x| if x > 0.98 { f32::NAN } else { x })
            .collect();
        let (kind, then) = (
            [Pool::Max, Pool::Average, Pool::AverageWithPadding][case % 3],
            random.pick(&[None, Some(Unary::RELU)]),
        );
        let value = |[image, y, x, channel]: [usize; 4]| {
            let tap = |[tap_y, tap_x]: [usize; 2]| {
                let (y, x) = (w.slide(0).input(y, tap_y), w.slide(1).input(x, tap_x));
                (y < height && x < width)
                    .then(|| f64::from(input[((image * height + y) * width + x) * channels + channel]))
            };
            let taps: Vec<f64> = indices(w.kernel).filter_map(tap).collect();
            match (kind, taps.iter().sum::<f64>()) {
                (_, sum) if sum.is_nan() => sum,
                (Pool::Max, _) => taps.into_iter().fold(f64::NEG_INFINITY, f64::max),
                (Pool::Average, sum) => sum / taps.len().max(1) as f64,
                (Pool::AverageWithPadding, sum) => sum / (w.kernel[0] * w.kernel[1]) as f64,
            }
        };
        let expected =
            Ending(None, then).apply(indices([batch, size[0], size[1], channels]).map(value).collect());
        check(&(kind, w, shape), &expected, 3e-7, &|isa, output, threads| {
            pool(isa, kind, &w, (&input, shape), then, output, threads)
        });
    }
}

#[test]
fn resizing_reproduces_a_plane() {
    // Bilinear interpolation is exact on a plane, so each output shows where it sampled.
    let plane = |image: usize, y: f64, x: f64, channel: usize| {
        image as f64 + 3.0 * y - 2.0 * x + channel as f64 / 8.0
    };
    let sizes = [([5, 7], [10, 3], 19), ([1, 4], [3, 1], 1), ([9, 9], [60, 45], 16), ([2, 2], [0, 2], 3)];
    for ((from, to, channels), align) in sizes.into_iter().flat_map(|size| [(size, false), (size, true)]) {
        let shape = [2, from[0], from[1], channels];
        let input: Vec<f32> =
            indices(shape).map(|[n, y, x, c]| plane(n, y as f64, x as f64, c) as f32).collect();
        let position = |axis: usize, output: usize| {
            let (from, to, output) = (from[axis] as f64, to[axis] as f64, output as f64);
            let position = if align {
                output * (from - 1.0) / (to - 1.0).max(1.0)
            } else {
                (output + 0.5) * from / to - 0.5
            };
            position.clamp(0.0, from - 1.0)
        };
        let expected: Vec<f64> = indices([2, to[0], to[1], channels])
            .map(|[n, y, x, c]| plane(n, position(0, y), position(1, x), c))
            .collect();
        check(&(shape, to, align), &expected, 1e-6, &|isa, output, threads| {
            resize_bilinear(isa, (&input, shape), to, align, output, threads)
        });
    }
}
