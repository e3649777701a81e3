use super::conv::{random_window, square};
use super::*;
use crate::{GroupNorm, Pool, pool, resize_bilinear, sample_bilinear, softmax_columns};

#[test]
fn pools_treat_padding_and_nan_as_documented() {
    let random = &mut Random(13);
    for case in 0..200 {
        let (w, shape @ [batch, height, width, channels]) = match case {
            0..3 => (square(3, 2, 1), [1, 40, 41, 70]),
            3..60 => (random_window(random), [3, random.pick(&[1, 9]), random.pick(&[5, 40]), 1]),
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
    let planes = [([5, 20], [11, 600], 1), ([30, 70], [7, 19], 1), ([3, 5], [4, 33], 1)];
    for ((from, to, channels), align) in
        sizes.into_iter().chain(planes).flat_map(|size| [(size, false), (size, true)])
    {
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

#[test]
fn groups_are_normalised_in_either_layout() {
    let random = &mut Random(23);
    for (shape @ [_, channels, pixels], groups) in
        [([2, 6, 35], 3), ([1, 3, 9001], 3), ([1, 300, 140], 1), ([1, 16, 5120], 16), ([1, 4, 1], 4)]
    {
        for is_planar in [false, true] {
            let strides =
                if is_planar { [channels * pixels, pixels, 1] } else { [channels * pixels, 1, channels] };
            // Far from zero, where the mean of the squares would lose the variance.
            let input = Vec::from_iter(random.floats(shape.iter().product()).into_iter().map(|x| x + 100.0));
            let ([gamma, beta], each) = ([(); 2].map(|()| random.floats(channels)), channels / groups);
            let mut expected = vec![0.0; input.len()];
            for [image, group] in indices([shape[0], groups]) {
                let places = indices([each, pixels])
                    .map(|[c, p]| (group * each + c, offset([image, group * each + c, p], strides)));
                let places = Vec::from_iter(places);
                let average = |term: &dyn Fn(f64) -> f64| {
                    places.iter().map(|place| term(input[place.1].into())).sum::<f64>() / places.len() as f64
                };
                let mean = average(&|x| x);
                let deviation = (average(&|x| (x - mean).powi(2)) + 1e-3).sqrt();
                for &(channel, at) in &places {
                    expected[at] = ((f64::from(input[at]) - mean) / deviation * f64::from(gamma[channel])
                        + f64::from(beta[channel]))
                    .max(0.0);
                }
            }
            let norm = GroupNorm {
                shape,
                is_planar,
                groups,
                epsilon: 1e-3,
                gamma: &gamma,
                beta: &beta,
                activation: Some(Unary::RELU),
            };
            check(&(shape, is_planar), &expected, 3e-5, &|isa, output, threads| {
                norm.run(isa, &input, output, &mut dirty(norm.scratch_len()), threads)
            });
        }
    }
}

#[test]
fn softmax_runs_along_any_axis() {
    let random = &mut Random(24);
    for (shape @ [_, axis, inner], log) in [([2, 5, 19], false), ([1, 21, 1100], true), ([3, 1, 2], false)] {
        let input = random.floats(shape.iter().product());
        let at =
            |[outer, row, column]: [usize; 3]| f64::from(input[(outer * axis + row) * inner + column]).exp();
        let share = |index @ [outer, _, column]: [usize; 3]| {
            at(index) / (0..axis).map(|row| at([outer, row, column])).sum::<f64>()
        };
        let expected =
            Vec::from_iter(indices(shape).map(share).map(|share| if log { share.ln() } else { share }));
        check(&shape, &expected, 3e-7, &|isa, output, threads| {
            softmax_columns(isa, (&input, shape), log, output, threads)
        });
    }
}

#[test]
fn samples_outside_a_plane_are_zeros() {
    let random = &mut Random(25);
    let (size @ [height, width], count) = ([7, 9], 700);
    let input = random.spoilt_floats(3 * height * width);
    let [mut xs, ys] =
        [(); 2].map(|()| Vec::from_iter(random.floats(count).into_iter().map(|at| 4.0 + 7.0 * at)));
    xs[..3].copy_from_slice(&[f32::NAN, 1e30, -1.0]);
    let sample = |[plane, point]: [usize; 2]| {
        let [x, y] = [xs[point], ys[point]].map(f64::from);
        let corner = |[down, across]: [usize; 2]| {
            let (row, column) = (y.floor() + down as f64, x.floor() + across as f64);
            let is_inside = (0.0..height as f64).contains(&row) && (0.0..width as f64).contains(&column);
            let pixel = if is_inside {
                input[(plane * height + row as usize) * width + column as usize]
            } else {
                0.0
            };
            f64::from(pixel) * (1.0 - (row - y).abs()) * (1.0 - (column - x).abs())
        };
        indices([2, 2]).map(corner).sum()
    };
    let locate = |first: usize, columns: &mut [f32], rows: &mut [f32]| {
        columns.copy_from_slice(&xs[first..][..columns.len()]);
        rows.copy_from_slice(&ys[first..][..rows.len()]);
    };
    check(&size, &Vec::from_iter(indices([3, count]).map(sample)), 1e-6, &|isa, output, threads| {
        sample_bilinear(isa, (&input, size), &locate, output, threads)
    });
}

#[test]
fn an_axis_is_mixed_by_any_filter() {
    let random = &mut Random(31);
    for _ in 0..60 {
        let ([outer, input, outputs], inner) =
            ([70, 20, 25].map(|most| 1 + random.below(most)), random.pick(&[1, 1, 3, 45]));
        let width = 1 + random.below(5);
        let inputs = Vec::from_iter((0..outputs * width).map(|_| random.below(input)));
        let (weights, x) = (random.floats(inputs.len()), random.floats(outer * input * inner));
        let expected = Vec::from_iter(indices([outer, outputs, inner]).map(|[item, row, at]| {
            let term = |tap: usize| {
                f64::from(weights[tap]) * f64::from(x[(item * input + inputs[tap]) * inner + at])
            };
            (row * width..(row + 1) * width).map(term).sum::<f64>()
        }));
        let mix = crate::Mix { width, inputs: &inputs, weights: &weights };
        check(&[outer, input, inner], &expected, 1e-5, &|isa, output, threads| {
            let mut scratch = dirty(mix.scratch_len(x.len(), [input, inner], THREADS));
            mix.run(isa, (&x, [input, inner]), output, &mut scratch, threads)
        });
    }
}
