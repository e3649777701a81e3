use std::vec;
use std::vec::Vec;

use pteron_compute::{ConvShape, Isa, Window};

use super::{Random, assert_close, assert_nearest, everywhere, rounded};
use crate::{Affine, Conv, Filter, Precision};

#[derive(Clone, Copy, Debug)]
struct Case {
    shape: ConvShape,
    extra: Option<[usize; 2]>,
    size: [usize; 3],
}

impl Case {
    fn reference(&self, input: &[f64], filter: &Filter, [rows, columns]: [usize; 2]) -> Vec<f64> {
        let (ConvShape { window, groups, inputs, outputs }, [batch, height, width]) = (self.shape, self.size);
        let source = |axis: usize, output: usize, tap: usize| {
            let (stride, reach, pad) =
                (window.stride[axis], tap * window.dilation[axis], window.pad_before[axis]);
            let input = match self.extra {
                None => (output * stride + reach).checked_sub(pad),
                Some(_) => {
                    (output + pad).checked_sub(reach).filter(|at| at % stride == 0).map(|at| at / stride)
                }
            };
            input.filter(|&input| input < [height, width][axis])
        };
        let result = |index: usize| {
            let (pixel, output) = (index / outputs, index % outputs);
            let (group, mut sum) = (output / (outputs / groups), 0.0);
            for tap in 0..window.kernel[0] * window.kernel[1] {
                let (down, across) = (tap / window.kernel[1], tap % window.kernel[1]);
                let Some((y, x)) =
                    source(0, pixel / columns % rows, down).zip(source(1, pixel % columns, across))
                else {
                    continue;
                };
                let from =
                    ((pixel / columns / rows * height + y) * width + x) * inputs + group * inputs / groups;
                let place = [group, output % (outputs / groups), down, across];
                let at: usize = place.iter().zip(filter.strides).map(|(index, stride)| index * stride).sum();
                for channel in 0..inputs / groups {
                    sum += input[from + channel]
                        * f64::from(filter.data[at + channel * filter.strides[4]] as i8);
                }
            }
            sum * f64::from(filter.scales[output % filter.scales.len()])
                + filter.bias.map_or(0.0, |bias| f64::from(bias[output]))
        };
        (0..batch * rows * columns * outputs).map(result).collect()
    }

    /// Returns whether the window fitted.
    fn check(self, random: &mut Random, dynamic: Option<Precision>) -> bool {
        let (ConvShape { window, groups, inputs, outputs }, [batch, height, width]) = (self.shape, self.size);
        let (taps, depth) = (window.kernel[0] * window.kernel[1], inputs / groups);
        let (from, to) = (random.affine(0.02), random.clamped(0.02 * ((taps * depth) as f32).sqrt()));
        let precision = dynamic.unwrap_or(Precision::Static { input: from, output: to });
        let layer = |isa| Conv::new(isa, self.shape, self.extra, precision).unwrap();
        let Some(size) = layer(Isa::portable()).output_size([height, width]) else { return false };

        let (mut data, scales) = (random.bytes(outputs * taps * depth), random.floats(outputs, 0.002, 0.01));
        // As in a trained layer, where most steps are mild.
        if random.pick(0..=1) == 0 {
            data.iter_mut()
                .filter(|_| random.pick(0..=40) > 0)
                .for_each(|byte| *byte = (*byte as i8 / 2) as u8);
        }
        let (bias, each) = (random.floats(outputs, -1.0, 1.0), taps * depth);
        let [y, x, channel] =
            [[window.kernel[1] * depth, depth, 1], [window.kernel[1], 1, taps]][random.pick(0..=1)];
        let filter = Filter {
            data: &data,
            strides: [outputs / groups * each, each, y, x, channel],
            scales: if random.pick(0..=3) == 0 { &scales[..1] } else { &scales },
            bias: (random.pick(0..=3) > 0).then_some(&bias),
        };
        let prepare = |isa, threads: &dyn pteron_parallel::Parallel| {
            let layer = layer(isa);
            let mut packed = vec![0xa5; layer.packed_len()];
            layer.pack(&filter, &mut packed, threads);
            let scratch = vec![0xa5; layer.scratch_len([batch, height + 1, width + 2], threads.threads())];
            (layer, packed, scratch)
        };
        let (len, output_len) = (batch * height * width * inputs, batch * size[0] * size[1] * outputs);

        if dynamic.is_none() {
            let mut input = random.bytes(len);
            // As after a ReLU, where few inputs are large, and fewer still below the zero point.
            if random.pick(0..=1) == 0 {
                input
                    .iter_mut()
                    .filter(|_| random.pick(0..=200) > 0)
                    .for_each(|byte| *byte = from.zero.saturating_add(*byte / 2));
            }
            let reals: Vec<f64> = input.iter().map(|&byte| from.real(byte).into()).collect();
            let expected = self.reference(&reals, &filter, size);
            let run = |isa, threads: &dyn pteron_parallel::Parallel| {
                let ((layer, packed, mut scratch), mut output) =
                    (prepare(isa, threads), vec![0xa5; output_len]);
                layer.run(&packed, (&input, self.size), &mut output, &mut scratch, threads);
                output
            };
            everywhere(run, |isa, got| assert_nearest(got, &expected, to, (isa, self)));
            return true;
        }
        let (input, residual) = (random.floats(len, -1.0, 3.0), random.floats(output_len, -1.0, 1.0));
        let residual = (random.pick(0..=1) == 0).then_some(&residual[..]);
        let token = if precision == Precision::PerRow { inputs } else { height * width * inputs };
        let mut expected = self.reference(&rounded(&input, token), &filter, size);
        expected.iter_mut().zip(residual.unwrap_or(&[])).for_each(|(sum, &addend)| *sum += f64::from(addend));
        let run = |isa, threads: &dyn pteron_parallel::Parallel| {
            let ((layer, packed, mut scratch), mut output) =
                (prepare(isa, threads), vec![f32::NAN; output_len]);
            layer.run_dynamic(&packed, (&input, self.size), residual, &mut output, &mut scratch, threads);
            output
        };
        everywhere(run, |isa, got| assert_close(got, &expected, (isa, self)));
        true
    }
}

pub(super) fn window(random: &mut Random, largest: usize) -> Window {
    let mut pair = |low, high| [random.pick(low..=high), random.pick(low..=high)];
    let (kernel, stride, dilation) = (pair(1, largest), pair(1, 3), pair(0, 3).map(|step| step.max(1)));
    let (pad_before, pad_after, padded) = (pair(0, 3), pair(0, 3), pair(0, 3)[0] > 0);
    let bare = Window { stride, dilation, ..Window::new(kernel) };
    if padded { Window { pad_before, pad_after, ..bare } } else { bare }
}

fn sweep(seed: u64, transposed: bool, channels: fn(&mut Random) -> [usize; 3], dynamic: Option<Precision>) {
    let random = &mut Random(seed);
    let fitted = (0..80).filter(|_| {
        let [groups, inputs, outputs] = channels(random);
        let window = window(random, if inputs == 1 { 6 } else { 3 });
        let shape = ConvShape { window, groups, inputs: groups * inputs, outputs: groups * outputs };
        let (extra, most) =
            (transposed.then(|| [random.pick(0..=2), random.pick(0..=2)]), if transposed { 4 } else { 11 });
        let size = [random.pick(1..=2), random.pick(1..=most), random.pick(1..=most)];
        Case { shape, extra, size }.check(random, dynamic)
    });
    assert!(fitted.count() > 30);
}

fn dense(random: &mut Random) -> [usize; 3] {
    [random.pick(0..=3).max(1), random.pick(1..=12), random.pick(1..=70)]
}

fn depthwise(random: &mut Random) -> [usize; 3] {
    [random.pick(2..=140), 1, 1]
}

#[test]
fn plain_and_grouped() {
    sweep(1, false, dense, None);
}

#[test]
fn depthwise_layers() {
    sweep(2, false, depthwise, None);
}

#[test]
fn depthwise_layers_of_three_by_three() {
    let random = &mut Random(12);
    for channels in [2, 16, 24, 32, 40, 64, 72, 96, 144, 190] {
        for stride in [[1, 1], [2, 2], [1, 2], [3, 1]] {
            let [pad_before, pad_after] = [0; 2].map(|_| [random.pick(0..=3), random.pick(0..=3)]);
            let window = Window { stride, pad_before, pad_after, ..Window::new([3, 3]) };
            let shape = ConvShape { window, groups: channels, inputs: channels, outputs: channels };
            let size = [
                random.pick(1..=2),
                random.pick(3..=9),
                if channels == 190 { 150 } else { random.pick(3..=9) },
            ];
            assert!(Case { shape, extra: None, size }.check(random, None));
        }
    }
}

#[test]
fn transposed() {
    sweep(3, true, dense, None);
    sweep(4, true, depthwise, None);
}

#[test]
fn dynamic_images() {
    sweep(5, false, dense, Some(Precision::PerImage));
    sweep(6, true, dense, Some(Precision::PerImage));
}

#[test]
fn fully_connected() {
    let random = &mut Random(7);
    for rows in 0..=26 {
        for precision in [None, Some(Precision::PerRow), Some(Precision::PerImage)] {
            let (inputs, outputs) = (random.pick(1..=70), random.pick(1..=150));
            let shape = ConvShape { window: Window::new([1, 1]), groups: 1, inputs, outputs };
            assert!(
                Case { shape, extra: None, size: [rows, 1, random.pick(1..=2)] }.check(random, precision)
            );
        }
    }
}

#[test]
fn layers_large_enough_for_bands_and_threads() {
    let random = &mut Random(8);
    let same = Window { pad_before: [1; 2], pad_after: [1; 2], ..Window::new([3, 3]) };
    for (window, [groups, inputs, outputs], size, precision) in [
        (same, [1, 64, 2], [1, 70, 70], None),
        (same, [1, 32, 400], [1, 4, 4], None),
        (same, [40, 40, 40], [2, 30, 90], None),
        (Window::new([1, 1]), [1, 200, 400], [1, 30, 1], Some(Precision::PerRow)),
        (Window::new([1, 1]), [1, 18, 20], [1, 3000, 1], Some(Precision::PerRow)),
    ] {
        let shape = ConvShape { window, groups, inputs, outputs };
        assert!(Case { shape, extra: None, size }.check(random, precision));
    }
}

#[test]
fn widened_windows() {
    // One group, and enough pixels; the second is too deep for one block.
    let random = &mut Random(9);
    for (most, side, precision) in [(12, 24, None), (200, 9, None), (40, 12, Some(Precision::PerImage))] {
        let fitted = (0..12).filter(|_| {
            let (window, inputs, outputs) = (window(random, 3), random.pick(1..=most), random.pick(1..=40));
            let shape = ConvShape { window, groups: 1, inputs, outputs };
            Case { shape, extra: None, size: [random.pick(1..=2), side, side + 3] }.check(random, precision)
        });
        assert!(fitted.count() > 8);
    }
}

#[test]
fn deep_pointwise_layers() {
    let random = &mut Random(12);
    for case in 0..40 {
        let window = Window { stride: [1 + case % 2; 2], ..Window::new([1, 1]) };
        let shape =
            ConvShape { window, groups: 1, inputs: random.pick(20..=700), outputs: random.pick(1..=50) };
        assert!(Case { shape, extra: None, size: [1, random.pick(2..=9), 7] }.check(random, None));
    }
}

#[test]
fn winograd_tiles() {
    let random = &mut Random(10);
    for (inputs, outputs, size, precision) in [
        (64, 32, [1, 7, 7], None),
        (56, 75, [2, 13, 10], None),
        (256, 40, [1, 8, 8], None),
        (120, 33, [2, 11, 12], Some(Precision::PerImage)),
        (64, 32, [1, 30, 33], None),
    ] {
        for [pad_before, pad_after] in [[[1, 1], [1, 1]], [[0, 3], [2, 0]]] {
            let shape = ConvShape {
                window: Window { pad_before, pad_after, ..Window::new([3, 3]) },
                groups: 1,
                inputs,
                outputs,
            };
            assert!(Case { shape, extra: None, size }.check(random, precision));
        }
    }
}

/// Winograd's sums are known only modulo a power of two, and its operands have only 16 bits.
#[test]
fn winograd_is_exact_at_the_extremes() {
    let (random, side, outputs) = (&mut Random(11), 14, 32);
    for inputs in [112, 128, 224, 448] {
        let shape = ConvShape { window: Window::new([3, 3]), groups: 1, inputs, outputs };
        // The first two outputs have the least and the greatest sums, and pixels are all 255 or all 0.
        let weight =
            |at: usize| if (at / (9 * inputs) * 0x9d) >> (at / inputs % 9) & 1 == 0 { 128 } else { 127 };
        let mut data: Vec<u8> = (0..outputs * 9 * inputs).map(weight).collect();
        data[9 * inputs..18 * inputs].fill(127);
        let pixels =
            (0..side * side).map(|at| if at < 4 * side || random.pick(0..=1) == 0 { 255 } else { 0 });
        let input: Vec<u8> = pixels.flat_map(|byte| vec![byte; inputs]).collect();
        let filter = Filter {
            data: &data,
            strides: [0, 9 * inputs, 3 * inputs, inputs, 1],
            scales: &[1.0],
            bias: None,
        };
        let (from, to) =
            (Affine { scale: 1.0, zero: 0 }, Affine { scale: 2400.0 * inputs as f32, zero: 128 });
        let reals: Vec<f64> = input.iter().map(|&byte| byte.into()).collect();
        let expected =
            Case { shape, extra: None, size: [1, side, side] }.reference(&reals, &filter, [side - 2; 2]);
        let run = |isa, threads: &dyn pteron_parallel::Parallel| {
            let layer =
                Conv::new(isa, shape, None, Precision::Static { input: from, output: to.into() }).unwrap();
            let (mut packed, mut output) = (vec![0; layer.packed_len()], vec![0; expected.len()]);
            let mut scratch = vec![0; layer.scratch_len([1, side, side], threads.threads())];
            layer.pack(&filter, &mut packed, threads);
            layer.run(&packed, (&input, [1, side, side]), &mut output, &mut scratch, threads);
            output
        };
        everywhere(run, |isa, got| assert_nearest(got, &expected, to.into(), (isa, inputs)));
    }
}

#[test]
fn small_inputs_never_saturate() {
    use crate::simd::{Register, outline, with_register};
    with_register!(bytes Isa::detect(), V => outline!(V, for pair in 0..=u16::MAX {
        let (inputs, mut sum) = (V::splat(i32::from(pair) << (pair % 2 * 16)), [0u8; 4]);
        V::splat(0).mild_dot(inputs, V::bytes(128)).write(&mut sum);
        let [first, second] = pair.to_le_bytes().map(i32::from);
        let is_exact = i32::from_le_bytes(sum) == -128 * (first + second);
        let is_safe = inputs.risky_inputs(V::splat(0)) == 0;
        assert_eq!(is_exact && V::HAS_MILD_STEPS, is_safe, "{first} {second}");
    }));
}

#[test]
fn mild_weights_never_saturate() {
    use crate::simd::{Register, outline, with_register};
    with_register!(bytes Isa::detect(), V => outline!(V, for pair in 0..=u16::MAX {
        let (weights, mut sum) = (V::splat(i32::from(pair)), [0u8; 4]);
        V::splat(0).mild_dot(V::bytes(255), weights).write(&mut sum);
        let [first, second] = pair.to_le_bytes().map(|byte| i32::from(byte as i8));
        assert_eq!(i32::from_le_bytes(sum) == 255 * (first + second), weights.is_mild() || !V::HAS_MILD_STEPS, "{first} {second}");
    }));
}
