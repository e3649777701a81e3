//! Products, convolutions, pools and norms against naive references.

use pteron_builder::{ConvOptions, MethodBuilder, Spec};
use pteron_runtime::DType::*;
use pteron_runtime::{Program, Tensor};
use pteron_testing::rng::Rng;

use crate::array::{Array, indices};
use crate::harness::options;

struct Window {
    kernel: Vec<usize>,
    stride: Vec<usize>,
    padding: Vec<usize>,
    dilation: Vec<usize>,
}

impl Window {
    fn random(rng: &mut Rng, rank: usize, dilated: bool) -> Self {
        let mut list = |most| Vec::from_iter((0..rank).map(|_| rng.between(1, most)));
        let (kernel, stride, dilation) = (list(3), list(3), list(1 + usize::from(dilated)));
        let padding = kernel.iter().map(|size| rng.between(0, size / 2)).collect();
        Self { kernel, stride, padding, dilation }
    }

    fn span(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1) * self.dilation[axis] + 1
    }

    /// The input under a tap, unless it is padding.
    fn input(&self, window: &[usize], tap: &[usize], size: &[usize]) -> Option<Vec<usize>> {
        let at =
            |a: usize| (window[a] * self.stride[a] + tap[a] * self.dilation[a]).checked_sub(self.padding[a]);
        (0..size.len()).map(|axis| at(axis).filter(|&at| at < size[axis])).collect()
    }
}

#[test]
fn convolutions_sum_over_their_windows() {
    for seed in 0..120 {
        let rng = &mut Rng::new(seed);
        let (rank, groups, transposed) = (rng.between(1, 3), rng.between(1, 3), rng.chance(0.4));
        let (w, dtype) = (Window::random(rng, rank, true), rng.pick(&[F32, F32, F32, F16, F64, I64]));
        // The window slides over the image; a transposed convolution computes the image from the features.
        let (each, per_group, batch) = (rng.between(1, 2), rng.between(1, 2), rng.between(1, 2));
        let windows = Vec::from_iter((0..rank).map(|_| rng.between(3, [40, 7, 4][rank - 1])));
        let extra = Vec::from_iter(w.stride.iter().map(|stride| rng.between(0, stride - 1)));
        let size = Vec::from_iter(
            (0..rank).map(|a| (windows[a] - 1) * w.stride[a] + w.span(a) + extra[a] - 2 * w.padding[a]),
        );
        let shapes = [
            [&[batch, groups * each], &size[..]].concat(),
            [&[batch, groups * per_group], &windows[..]].concat(),
        ];
        let (from, to) = (usize::from(transposed), usize::from(!transposed));
        let weight = Array::random(rng, dtype, &[&[groups * per_group, each], &w.kernel[..]].concat());
        let (x, bias) =
            (Array::random(rng, dtype, &shapes[from]), Array::random(rng, dtype, &shapes[to][1..2]));
        let mut sums = Array::from_fn(F64, &shapes[to], |i| bias.values[i[1]]);
        for feature in indices(&shapes[1]) {
            for tap in indices(&weight.shape()[1..]) {
                let Some(pixel) = w.input(&feature[2..], &tap[1..], &size) else { continue };
                let ends =
                    [&[&[feature[0], feature[1] / per_group * each + tap[0]], &pixel[..]].concat(), &feature];
                let position = sums.position(ends[to]);
                sums.values[position] += x.at(ends[from]) * weight.at(&[&feature[1..2], &tap[..]].concat());
            }
        }
        let expected = Array::new(dtype, &shapes[to], sums.values).shuffled(rng);
        check!(
            "aten::convolution.out"(
                x, weight, bias, w.stride, w.padding, w.dilation, transposed, extra, groups
            ) == expected
        );
    }
}

#[test]
fn long_convolutions_are_done_in_tiles() {
    let rng = &mut Rng::new(0);
    let (x, weight) = (Array::random(rng, F32, &[1, 1, 1500]), Array::random(rng, F32, &[1, 1, 300]));
    let dot = |i: &[usize]| x.values[i[2]..].iter().zip(&weight.values).map(|(x, w)| x * w).sum();
    check!(
        "aten::convolution.out"(x, weight, (), [1], [0], [1], false, [0], 1)
            == Array::from_fn(F32, &[1, 1, 1201], dot)
    );
    let spread = |i: &[usize]| {
        (0..300).filter_map(|t| Some(x.values.get(i[2].checked_sub(t)?)? * weight.values[t])).sum()
    };
    check!(
        "aten::convolution.out"(x, weight, (), [1], [0], [1], true, [0], 1)
            == Array::from_fn(F32, &[1, 1, 1799], spread)
    );
}

#[test]
fn a_depthwise_convolution_follows_weights_that_change() {
    let m = MethodBuilder::new("forward");
    let (x, mut settings) = (m.constant(&[1.0f32, 2.0, 3.0, 4.0], [1, 2, 2]), ConvOptions::default());
    settings.groups = 2;
    let file = m.build([x.conv(m.input(Spec::f32([2, 1, 2])), None, settings)]).unwrap();
    let mut method = Program::new(file).unwrap().method("forward", &options()).unwrap();
    for (weight, expected) in
        [([1.0f32; 4], [3.0f32, 7.0]), ([1.0, 0.0, 0.0, 2.0], [1.0, 8.0]), ([1.0; 4], [3.0, 7.0])]
    {
        let outputs = method.run(&[Tensor::new(&weight, [2, 1, 2]).unwrap().into()]).unwrap();
        assert_eq!(outputs[0].as_slice::<f32>().unwrap(), expected);
    }
}

#[test]
fn pools_reduce_their_windows() {
    for seed in 0..120 {
        let rng = &mut Rng::new(seed);
        let (rank, is_max, ceil, with_padding) =
            (rng.between(2, 3), rng.chance(0.5), rng.chance(0.5), rng.chance(0.5));
        let (w, dtype) = (Window::random(rng, rank, is_max), rng.pick(&[F32, BF16, F64]));
        let size = Vec::from_iter((0..rank).map(|axis| w.span(axis) + rng.between(1, 4)));
        let windows = (0..rank).map(|a| {
            let room = size[a] + 2 * w.padding[a] - w.span(a);
            let hangs_over = ceil
                && room % w.stride[a] > 0
                && (room / w.stride[a] + 1) * w.stride[a] < size[a] + w.padding[a];
            room / w.stride[a] + 1 + usize::from(hangs_over)
        });
        let (x, shape) = (
            Array::random(rng, dtype, &[&[2], &size[..]].concat()),
            Vec::from_iter([2].into_iter().chain(windows)),
        );
        let inputs = |i: &[usize]| {
            let pixels = indices(&w.kernel).filter_map(|tap| w.input(&i[1..], &tap, &size));
            Vec::from_iter(pixels.map(|pixel| x.position(&[&i[..1], &pixel[..]].concat())))
        };
        if is_max {
            let best = |i: &[usize]| {
                inputs(i).into_iter().reduce(|a, b| if x.values[b] > x.values[a] { b } else { a }).unwrap()
            };
            let values = Array::from_fn(dtype, &shape, |i| x.values[best(i)]).shuffled(rng);
            let places =
                Array::from_fn(I64, &shape, |i| (best(i) % (x.values.len() / 2)) as f64).shuffled(rng);
            let name = &format!("aten::max_pool{rank}d_with_indices.out");
            check!(name(x, w.kernel, w.stride, w.padding, w.dilation, ceil) == values, places);
        } else {
            let mean = |i: &[usize]| {
                let padded =
                    (0..rank).map(|a| w.kernel[a].min(size[a] + 2 * w.padding[a] - i[a + 1] * w.stride[a]));
                let count = if with_padding { padded.product() } else { inputs(i).len() };
                inputs(i).into_iter().map(|position| x.values[position]).sum::<f64>() / count as f64
            };
            let (name, expected) =
                (&format!("aten::avg_pool{rank}d.out"), Array::from_fn(dtype, &shape, mean).shuffled(rng));
            check!(name(x, w.kernel, w.stride, w.padding, ceil, with_padding, ()) == expected);
        }
    }
}

#[test]
fn products_take_any_layout() {
    for seed in 0..60 {
        let rng = &mut Rng::new(seed);
        let ([m, k, n], dtype) =
            ([(); 3].map(|()| rng.pick(&[0, 1, 2, 7, 33])), rng.pick(&[F32, F32, BF16, F64, I32]));
        let bias_shape = rng.pick(&[&[n][..], &[m, 1], &[m, n], &[]]).to_vec();
        let [a, b, bias] = [&[m, k][..], &[k, n], &bias_shape].map(|shape| Array::random(rng, dtype, shape));
        let dot = |i: &[usize]| (0..k).map(|d| a.at(&[i[0], d]) * b.at(&[d, i[1]])).sum::<f64>();
        let expected = Array::from_fn(dtype, &[m, n], |i| 3.0 * dot(i) - 2.0 * bias.at(i)).shuffled(rng);
        check!("aten::addmm.out"(bias, a, b, -2, 3) == expected);
    }
}

#[test]
fn layers_are_normalised_and_softmaxed() {
    for (seed, dtype) in [F32, F32, F32, F16, F64, F64].into_iter().enumerate() {
        let rng = &mut Rng::new(seed as u64);
        let [x, weight, bias] = [&[3, 21][..], &[21], &[21]].map(|shape| Array::random(rng, dtype, shape));
        let mean = |i: &[usize]| x.values[21 * i[0]..][..21].iter().sum::<f64>() / 21.0;
        let rstd = |i: &[usize]| {
            (x.values[21 * i[0]..][..21].iter().map(|x| (x - mean(i)).powi(2)).sum::<f64>() / 21.0 + 0.5)
                .powf(-0.5)
        };
        let y =
            Array::from_fn(dtype, &[3, 21], |i| (x.at(i) - mean(i)) * rstd(i) * weight.at(i) + bias.at(i))
                .shuffled(rng);
        let (means, rstds) = (Array::from_fn(dtype, &[3, 1], mean), Array::from_fn(dtype, &[3, 1], rstd));
        check!("aten::native_layer_norm.out"(x, [21], weight, bias, 0.5) == y, means, rstds);
        let softmax = |i: &[usize]| x.at(i).exp() / (0..3).map(|row| x.at(&[row, i[1]]).exp()).sum::<f64>();
        check!("aten::_softmax.out"(x, 0, false) == Array::from_fn(dtype, &[3, 21], softmax).shuffled(rng));
    }
}
