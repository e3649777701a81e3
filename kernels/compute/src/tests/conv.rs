use super::*;
use crate::{Conv2d, ConvShape, ConvTranspose2d, Pixels, Strided, Window};

pub(super) fn random_window(random: &mut Random) -> Window {
    let mut pair = |choices: &[usize]| [random.pick(choices), random.pick(choices)];
    Window {
        kernel: pair(&[1, 2, 3, 3, 5]),
        stride: pair(&[1, 1, 2, 3]),
        dilation: pair(&[1, 1, 1, 2, 7]),
        pad_before: pair(&[0, 1, 2, 4]),
        pad_after: pair(&[0, 1, 3]),
    }
}

pub(super) fn square(kernel: usize, stride: usize, pad: usize) -> Window {
    Window { stride: [stride; 2], pad_before: [pad; 2], pad_after: [pad; 2], ..Window::new([kernel; 2]) }
}

/// A convolution with random weights in one of the layouts that files use.
pub(super) struct Layer {
    pub shape: ConvShape,
    filter: Vec<f32>,
    strides: [usize; 4],
    bias: Option<Vec<f32>>,
}

impl Layer {
    /// The channels are those of one group.
    pub(super) fn new(
        random: &mut Random,
        window: Window,
        groups: usize,
        inputs: usize,
        outputs: usize,
    ) -> Self {
        let shape = ConvShape { window, groups, inputs: groups * inputs, outputs: groups * outputs };
        let [o, h, w, i] = shape.filter_shape();
        let strides =
            random.pick(&[[h * w * i, w * i, i, 1], [i * h * w, w, 1, h * w], [1, w * i * o, i * o, o]]);
        let bias = (random.below(3) > 0).then(|| random.floats(o));
        Self { shape, filter: random.floats(o * h * w * i), strides, bias }
    }

    pub(super) fn pack(&self, isa: Isa, threads: &dyn Parallel) -> Conv2d {
        let filter = Strided { data: &self.filter, strides: self.strides };
        Conv2d::new(isa, self.shape, filter, self.bias.as_deref(), threads).unwrap()
    }

    /// `source(axis, output, tap)` says which input a tap reads.
    fn gather(
        &self,
        input: &[f32],
        [batch, height, width]: [usize; 3],
        size: [usize; 2],
        source: impl Fn(usize, usize, usize) -> Option<usize>,
    ) -> Vec<f64> {
        let [outputs, kernel_height, kernel_width, inputs] = self.shape.filter_shape();
        let value = |[image, y, x, output]: [usize; 4]| {
            let mut sum = self.bias.as_ref().map_or(0.0, |bias| f64::from(bias[output]));
            for (tap_y, y) in
                (0..kernel_height).filter_map(|tap| Some((tap, source(0, y, tap).filter(|&y| y < height)?)))
            {
                for (tap_x, x) in
                    (0..kernel_width).filter_map(|tap| Some((tap, source(1, x, tap).filter(|&x| x < width)?)))
                {
                    let pixel = ((image * height + y) * width + x) * self.shape.inputs;
                    let pixel = &input[pixel + output / (outputs / self.shape.groups) * inputs..];
                    let weight = |i| f64::from(self.filter[offset([output, tap_y, tap_x, i], self.strides)]);
                    sum += (0..inputs).map(|i| f64::from(pixel[i]) * weight(i)).sum::<f64>();
                }
            }
            sum
        };
        indices([batch, size[0], size[1], outputs]).map(value).collect()
    }

    pub(super) fn reference(&self, input: &[f32], size: [usize; 3]) -> Vec<f64> {
        let w = self.shape.window;
        self.gather(input, size, w.output_size([size[1], size[2]]).unwrap(), |axis, output, tap| {
            (output * w.stride[axis] + tap * w.dilation[axis]).checked_sub(w.pad_before[axis])
        })
    }

    fn check(&self, random: &mut Random, size @ [batch, height, width]: [usize; 3]) {
        if self.shape.window.output_size([height, width]).is_none() {
            return;
        }
        let ConvShape { inputs: channels, outputs, groups, .. } = self.shape;
        // The images are stored as planes, as pixels or as part of wider ones, and perhaps are seen through maps.
        let is_free = groups == 1 || channels > groups;
        let pitch = if is_free {
            random.pick(&[
                (groups > 1).then_some(channels),
                Some(channels),
                Some(channels),
                Some(channels + 3),
            ])
        } else {
            Some(channels)
        };
        let is_mapped = is_free && height * width > 0 && random.below(3) == 0;
        let stored = if is_mapped { [height.div_ceil(2), width + 1] } else { [height, width] };
        let rows = Vec::from_iter((0..height).map(|y| if is_mapped { y / 2 } else { y }));
        let columns =
            Vec::from_iter((0..width).map(|x| if is_mapped { x.abs_diff(2).min(width) } else { x }));
        let area = stored[0] * stored[1];
        let strides = pitch.map_or([channels * area, stored[1], 1, area], |pitch| {
            [area * pitch, stored[1] * pitch, pitch, 1]
        });
        let data = random.spoilt_floats(batch * strides[0]);
        let pixels = Pixels {
            data: &data,
            size: [batch, stored[0], stored[1]],
            pitch,
            maps: is_mapped.then_some([&rows, &columns]),
        };
        let input = indices([batch, height, width, channels])
            .map(|[n, y, x, c]| data[offset([n, rows[y], columns[x], c], strides)]);
        let sums = self.reference(&input.collect::<Vec<_>>(), size);
        let (ending, bound) =
            (Ending::random(random, sums.len()), size.map(|size| size + random.pick(&[0, 0, 1, 40])));
        // The error scales with the sums, which a clamp may hide.
        let (scale, expected) = (magnitude(&sums), ending.apply(sums));
        check(
            &(self.shape, size),
            &expected,
            5e-6 * scale / magnitude(&expected),
            &|isa, output, threads| {
                let conv = self.pack(isa, threads);
                let scratch = &mut dirty(conv.scratch_len(bound, threads.threads()));
                if ending.0.is_some() || output.is_empty() {
                    return conv.run_on(pixels, ending.epilogue(), (output, outputs), scratch, threads);
                }
                let mut wider = vec![7.0; output.len() / outputs * (outputs + 2) - 2];
                conv.run_on(pixels, ending.epilogue(), (&mut wider, outputs + 2), scratch, threads);
                for (pixel, wide) in output.chunks_mut(outputs).zip(wider.chunks(outputs + 2)) {
                    pixel.copy_from_slice(&wide[..outputs]);
                    assert!(wide[outputs..].iter().all(|&gap| gap == 7.0), "it wrote between the pixels");
                }
            },
        );
    }
}

#[test]
fn random_convolutions() {
    let random = &mut Random(9);
    for _ in 0..400 {
        let (window, groups) = (random_window(random), random.pick(&[1, 1, 1, 2, 5]));
        let (inputs, outputs) = (random.pick(&[0, 1, 1, 3, 8, 17]), random.pick(&[0, 1, 1, 3, 9, 20, 33]));
        let size =
            [random.pick(&[0, 1, 1, 1, 1, 2]), random.pick(&[0, 1, 5, 9, 16]), random.pick(&[1, 4, 11, 17])];
        Layer::new(random, window, groups, inputs, outputs).check(random, size);
    }
}

#[test]
fn dense_convolutions_of_several_blocks() {
    let random = &mut Random(10);
    let line = Window { kernel: [1, 3], pad_before: [0, 1], pad_after: [0, 1], ..square(1, 1, 0) };
    for (window, inputs, outputs, size) in [
        (square(7, 2, 3), 3, 16, [1, 75, 70]),
        (square(3, 2, 1), 3, 8, [2, 40, 41]),
        (square(3, 2, 1), 200, 70, [1, 7, 7]),
        (square(3, 1, 0), 5, 7, [1, 40, 40]),
        (square(1, 1, 0), 20, 24, [2, 19, 19]),
        (square(1, 2, 0), 20, 24, [1, 19, 19]),
        (line, 9, 10, [1, 1, 2100]),
        (line.turned(), 9, 10, [1, 2100, 1]),
    ] {
        (0..3).for_each(|_| Layer::new(random, window, 1, inputs, outputs).check(random, size));
    }
}

#[test]
fn last_layers_of_few_outputs() {
    let random = &mut Random(48);
    for case in 0..60 {
        let window = [square(1, 1, 0), square(3, 1, 1), random_window(random)][case % 3];
        let (inputs, outputs) = (random.pick(&[16, 32, 48, 80]), random.pick(&[1, 1, 2, 3]));
        let size = [random.pick(&[1, 2]), random.pick(&[1, 9, 30]), random.pick(&[1, 7, 41])];
        Layer::new(random, window, 1, inputs, outputs).check(random, size);
    }
}

#[test]
fn narrow_groups_share_vectors() {
    let random = &mut Random(49);
    for case in 0..90 {
        let window = [square(3, 1, 1), square(3, 2, 1), random_window(random)][case % 3];
        let (groups, width) = (random.pick(&[2, 3, 5, 13]), random.pick(&[4, 8, 16]));
        let size = [random.pick(&[1, 2]), random.pick(&[0, 1, 7, 14]), random.pick(&[1, 7, 37])];
        Layer::new(random, window, groups, width, width).check(random, size);
    }
}

#[test]
fn stems_read_planes_in_place() {
    let random = &mut Random(47);
    for case in 0..60 {
        let odd = Window { stride: [random.pick(&[1, 2, 3]), 2], ..random_window(random) };
        let (window, inputs) = (if case % 2 == 0 { square(3, 2, 1) } else { odd }, random.pick(&[1, 3, 4]));
        let size @ [batch, height, width] =
            [random.pick(&[1, 2]), random.pick(&[1, 6]), random.pick(&[30, 57, 120])];
        if window.output_size([height, width]).is_none() {
            continue;
        }
        let outputs = random.pick(&[5, 16, 24, 32]);
        let (layer, planes) = (
            Layer::new(random, window, 1, inputs, outputs),
            random.spoilt_floats(batch * inputs * height * width),
        );
        let strides = [inputs * height * width, width, 1, height * width];
        let pixels =
            Vec::from_iter(indices([batch, height, width, inputs]).map(|at| planes[offset(at, strides)]));
        let sums = layer.reference(&pixels, size);
        let ending = Ending::random(random, sums.len());
        check(&(layer.shape, size), &ending.apply(sums), 1e-5, &|isa, output, threads| {
            let (conv, input) =
                (layer.pack(isa, threads), Pixels { data: &planes, size, pitch: None, maps: None });
            let scratch = &mut dirty(conv.scratch_len(size, threads.threads()));
            conv.run_on(input, ending.epilogue(), (output, outputs), scratch, threads);
        });
    }
}

#[test]
fn narrow_groups_share_patches() {
    let random = &mut Random(20);
    for (window, groups, inputs) in [
        (square(3, 1, 1), 19, 4),
        (square(3, 2, 0), 3, 2),
        (square(1, 1, 0), 5, 12),
        (square(9, 1, 4), 2, 16),
    ] {
        (0..4).for_each(|_| Layer::new(random, window, groups, inputs, 5).check(random, [2, 9, 11]));
    }
}

#[test]
fn tall_filters_with_few_channels() {
    let random = &mut Random(19);
    let lopsided = Window { kernel: [9, 2], stride: [2, 1], pad_before: [0, 20], ..square(1, 1, 3) };
    for (window, inputs, outputs, size) in [
        (square(7, 2, 3), 3, 64, [1, 40, 37]),
        (square(7, 2, 3), 1, 17, [1, 13, 500]),
        (square(5, 1, 2), 9, 70, [2, 15, 20]),
        (square(4, 1, 0), 4, 24, [1, 21, 19]),
        (lopsided, 3, 16, [1, 30, 1]),
        (square(9, 1, 4), 3, 16, [1, 22, 23]),
        (square(11, 2, 5), 4, 16, [1, 37, 35]),
        (square(3, 1, 1), 16, 12, [1, 18, 19]),
    ] {
        for _ in 0..4 {
            let layer = Layer::new(random, window, 1, inputs, outputs);
            let panels = crate::gemm::panels::Panels::new(Isa::detect(), outputs);
            assert!(crate::conv::tall::pays(&layer.shape, &panels, window.fit([size[1], size[2]])));
            layer.check(random, size);
        }
    }
}

#[test]
fn winograd_along_one_axis() {
    let random = &mut Random(20);
    let line = |kernel, stride, dilation, pad| Window {
        kernel: [1, kernel],
        stride: [1, stride],
        dilation: [1, dilation],
        pad_before: [0, pad],
        pad_after: [0, pad / 2],
    };
    for (window, groups, inputs, outputs, size) in [
        (line(3, 1, 1, 1), 1, 81, 150, [2, 1, 403]),
        (line(5, 2, 1, 0).turned(), 1, 70, 100, [1, 1201, 1]),
        (line(7, 1, 5, 15), 1, 20, 70, [1, 1, 707]),
        (line(33, 1, 1, 16), 2, 16, 48, [1, 1, 630]),
        (line(8, 2, 1, 3), 1, 24, 100, [1, 2, 410]),
        (Window { dilation: [2, 2], ..square(3, 1, 2) }, 1, 16, 130, [1, 17, 23]),
    ] {
        for _ in 0..3 {
            let layer = Layer::new(random, window, groups, inputs, outputs);
            let panels = crate::gemm::panels::Panels::new(Isa::detect(), outputs);
            assert!(
                crate::conv::line::choose(&layer.shape, &panels, window.fit([size[1], size[2]])).is_some(),
                "{window:?}"
            );
            layer.check(random, size);
        }
    }
}

#[test]
fn dilated_depthwise_rows() {
    let random = &mut Random(21);
    for (kernel, dilation, width) in [(3, 2, 17), (5, 2, 24), (3, 6, 50), (7, 3, 29)] {
        let window = Window { dilation: [dilation; 2], ..square(kernel, 1, kernel / 2 * dilation) };
        Layer::new(random, window, 35, 1, 1).check(random, [1, 5, width]);
    }
}

#[test]
fn pairs_of_bf16_are_summed_in_f32() {
    let random = &mut Random(22);
    let rounded =
        |floats: Vec<f32>| Vec::from_iter(floats.into_iter().map(|x| half::bf16::from_f32(x).to_f32()));
    let paired = |x: &[f32]| {
        Vec::from_iter(x.chunks(2).map(|pair| f32::from_bits(pair[1].to_bits() | pair[0].to_bits() >> 16)))
    };
    for (window, inputs, outputs, size) in [
        (square(1, 1, 0), 1100, 70, [1, 1, 1]),
        (square(1, 1, 0), 38, 50, [1, 5, 5]),
        (square(3, 2, 1), 6, 20, [2, 9, 9]),
    ] {
        let mut layer = Layer::new(random, window, 1, inputs, outputs);
        let [_, height, width, _] = layer.shape.filter_shape();
        (layer.filter, layer.strides) =
            (rounded(layer.filter), [height * width * inputs, width * inputs, inputs, 1]);
        let input = rounded(random.floats(size.iter().product::<usize>() * inputs));
        let (shape, expected) =
            (ConvShape { inputs: inputs / 2, ..layer.shape }, layer.reference(&input, size));
        let (filter, input) = (paired(&layer.filter), paired(&input));
        for isa in [Isa::detect(), Isa::EMULATED].into_iter().filter(|isa| isa.has_bf16()) {
            let filter = Strided::dense(&filter, shape.filter_shape());
            let conv = Conv2d::of_pairs(isa, shape, filter, layer.bias.as_deref(), &Serial).unwrap();
            check(&(isa, shape), &expected, 5e-6, &|_, output, threads| {
                conv.run(
                    &input,
                    size,
                    Epilogue::default(),
                    output,
                    &mut dirty(conv.scratch_len(size, THREADS)),
                    threads,
                )
            });
        }
    }
}

#[test]
fn small_images_with_many_channels() {
    let random = &mut Random(17);
    let dilated = Window { dilation: [2; 2], ..square(3, 1, 2) };
    for (window, inputs, size) in [
        (square(3, 1, 1), 128, [1, 7, 7]),
        (square(3, 2, 1), 130, [2, 4, 14]),
        (square(3, 1, 1), 520, [2, 1, 1]),
        (dilated, 128, [1, 3, 8]),
    ] {
        (0..2).for_each(|_| Layer::new(random, window, 1, inputs, 259).check(random, size));
    }
}

#[test]
fn dilations_that_reach_far_into_the_padding() {
    let random = &mut Random(18);
    // Some taps never meet the image, and the last image is cut into bands.
    for (dilation, stride, size) in
        [(6, 1, [2, 11, 13]), (14, 1, [1, 12, 20]), (12, 2, [1, 21, 25]), (15, 1, [1, 29, 23])]
    {
        let window = Window { dilation: [dilation; 2], ..square(3, stride, dilation) };
        Layer::new(random, window, 1, 65, 19).check(random, size);
    }
}

#[test]
fn depthwise_convolutions_of_every_block_width() {
    let random = &mut Random(11);
    for [kernel, stride, width] in indices([3, 2, 34]) {
        let (kernel, stride) = (3 + 2 * kernel, 1 + stride);
        let mut window = square(kernel, stride, kernel / 2);
        window.pad_before[1] -= random.pick(&[0, 0, 1]);
        let (channels, height) = (random.pick(&[8, 16, 19, 70]), random.pick(&[1, 4]));
        Layer::new(random, window, channels, 1, 1).check(random, [1, height, width]);
    }
    let column = Window { pad_before: [2, 0], pad_after: [2, 0], ..Window::new([5, 1]) };
    Layer::new(random, column, 18, 1, 1).check(random, [2, 901, 1]);
    Layer::new(random, square(3, 1, 1), 20, 1, 2).check(random, [2, 30, 30]);
}

#[test]
fn transposed_convolutions() {
    let random = &mut Random(12);
    for case in 0..200 {
        let (w, size) = match case {
            0 => (Window { stride: [2, 1], pad_before: [1, 0], ..Window::new([4, 1]) }, [2, 600, 1]),
            1 => (square(4, 2, 1), [1, 3, 300]),
            _ => (
                random_window(random),
                [random.pick(&[1, 2]), random.pick(&[1, 3, 6]), random.pick(&[1, 4, 9])],
            ),
        };
        let extra = [random.below(2), random.below(2) * case.min(1)];
        let Some(output_size) = w.transposed_size([size[1], size[2]], extra) else { continue };
        let (groups, inputs, outputs) =
            (random.pick(&[1, 1, 3, 9]), random.pick(&[1, 1, 5, 16, 32]), random.pick(&[1, 1, 6, 19]));
        let (layer, input) = (
            Layer::new(random, w, groups, inputs, outputs),
            random.floats(size.iter().product::<usize>() * groups * inputs),
        );
        let sums = layer.gather(&input, size, output_size, |axis, output, tap| {
            let reach = (output + w.pad_before[axis]).checked_sub(tap * w.dilation[axis])?;
            (reach % w.stride[axis] == 0).then_some(reach / w.stride[axis])
        });
        let (ending, [o, y, x, i]) = (Ending::random(random, sums.len()), layer.strides);
        check(&(layer.shape, size, extra), &ending.apply(sums), 1e-5, &|isa, output, threads| {
            let filter = Strided { data: &layer.filter, strides: [outputs * o, o, y, x, i] };
            let conv =
                ConvTranspose2d::new(isa, layer.shape, filter, layer.bias.as_deref(), threads).unwrap();
            conv.run(&input, size, extra, ending.epilogue(), output, threads);
        });
    }
}

#[test]
fn absurd_windows_have_no_output() {
    assert_eq!(square(3, 2, 1).output_size([224, 7]), Some([112, 4]));
    assert_eq!(square(4, 2, 1).transposed_size([5, 1], [1, 0]), Some([11, 2]));
    for window in [square(0, 1, 0), square(1, 0, 0), square(9, 1, 0), square(usize::MAX, 1, usize::MAX)] {
        assert_eq!(window.output_size([8, 8]), None);
    }
}

#[test]
fn winograd_with_both_tiles() {
    let random = &mut Random(15);
    let sizes = [[1, 6, 6], [3, 2, 14], [1, 2, 60], [1, 7, 7], [2, 14, 13], [1, 38, 41]];
    let mut sides = Vec::new();
    for (size, [inputs, outputs]) in
        sizes.into_iter().flat_map(|size| [[19, 21], [64, 40], [150, 70]].map(|c| (size, c)))
    {
        let pad = if size[1] > 7 { random.pick(&[0, 1, 1, 2]) } else { 1 };
        let layer = Layer::new(random, square(3, 1, pad), 1, inputs, outputs);
        let panels = crate::gemm::panels::Panels::new(Isa::detect(), outputs);
        sides.push(crate::conv::winograd::choose(
            &layer.shape,
            &panels,
            layer.shape.window.fit([size[1], size[2]]),
        ));
        (0..2).for_each(|_| layer.check(random, size));
    }
    assert!(sides.contains(&Some(4)) && sides.contains(&Some(6)));
}

#[test]
fn a_fused_block_equals_its_parts() {
    let random = &mut Random(16);
    for case in 0..120 {
        let usual = square(random.pick(&[3, 5]), random.pick(&[1, 2]), 1);
        let window = if case % 3 == 0 { random_window(random) } else { usual };
        let size = [random.pick(&[1, 2]), random.pick(&[1, 9, 30]), random.pick(&[1, 7, 20, 55])];
        let Some([height, width]) = window.output_size([size[1], size[2]]) else { continue };
        let (middle, has) =
            (random.pick(&[3, 24, 41]), random.pick(&[[true, true], [true, false], [false, true]]));
        let [inputs, outputs] = has.map(|has| if has { random.pick(&[5, 16]) } else { middle });
        let expand = Layer::new(random, square(1, 1, 0), 1, inputs, middle);
        let depthwise = Layer::new(random, window, middle, 1, 1);
        let project = Layer::new(random, square(1, 1, 0), 1, middle, outputs);
        let activations = [0; 2].map(|_| random.pick(&[None, Some(Unary::RELU), Some(Unary::Silu)]));
        let activate = |values, stage: usize| -> Vec<f32> {
            Ending(None, activations[stage]).apply(values).into_iter().map(|x| x as f32).collect()
        };
        let input = random.floats(size.iter().product::<usize>() * inputs);
        let wide = if has[0] { activate(expand.reference(&input, size), 0) } else { input.clone() };
        let mut sums = depthwise.reference(&wide, size);
        if has[1] {
            sums = project.reference(&activate(sums, 1), [size[0], height, width]);
        }
        let (ending, bound) =
            (Ending::random(random, sums.len()), size.map(|size| size + random.pick(&[0, 33])));
        check(&(window, size, has), &ending.apply(sums), 1e-5, &|isa, output, threads| {
            let [expand, depthwise, project] =
                [&expand, &depthwise, &project].map(|layer| layer.pack(isa, threads));
            let block = crate::InvertedResidual {
                expand: has[0].then_some((&expand, activations[0])),
                depthwise: &depthwise,
                project: has[1].then_some((activations[1], &project)),
            };
            let scratch = &mut dirty(block.scratch_len(bound, threads.threads()));
            let channels = if has[0] { &expand } else { &depthwise }.shape().inputs;
            let pitch = if has[1] { &project } else { &depthwise }.shape().outputs;
            block.run(
                Pixels::nhwc(&input, size, channels),
                ending.epilogue(),
                (output, pitch),
                scratch,
                threads,
            );
        });
    }
}

#[test]
fn a_fused_block_crosses_its_products_as_its_parts_do() {
    let (random, [narrow, wide]) = (&mut Random(48), [160, 384]);
    let layers = [(1, 1, narrow, wide), (3, wide, 1, 1), (1, 1, wide, narrow)].map(
        |(side, groups, inputs, outputs)| {
            Layer::new(random, square(side, 1, side / 2), groups, inputs, outputs)
        },
    );
    let (team, sizes) = (Team::new(THREADS).unwrap(), [[1, 13, 17], [1, 22, 10], [2, 5, 23]]);
    for (isa, size) in
        isas().filter(|isa| isa.has_spare_adders()).flat_map(|isa| sizes.map(|size| (isa, size)))
    {
        let pixels = size.iter().product::<usize>();
        let input = random.floats(pixels * narrow);
        let [expand, depthwise, project] = &layers.each_ref().map(|layer| layer.pack(isa, &Serial));
        let apart = [expand, depthwise, project].into_iter().fold(input.clone(), |input, conv| {
            let (mut output, scratch) =
                (dirty(pixels * conv.shape().outputs), &mut dirty(conv.scratch_len(size, 1)));
            conv.run(&input, size, Epilogue::default(), &mut output, scratch, &Serial);
            output
        });
        let block = crate::InvertedResidual {
            expand: Some((expand, None)),
            depthwise,
            project: Some((None, project)),
        };
        let (mut fused, scratch) = (dirty(apart.len()), &mut dirty(block.scratch_len(size, THREADS)));
        block.run(
            Pixels::nhwc(&input, size, narrow),
            Epilogue::default(),
            (&mut fused, narrow),
            scratch,
            &team,
        );
        assert!(fused == apart, "{isa:?}");
    }
}
