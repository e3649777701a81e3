use half::{bf16, f16};

use super::*;
use crate::{Code, Compressed, CompressedRow, Conv2d, ConvShape, Linear, Window};

const CODES: [Code; 6] = [Code::F16, Code::BF16, Code::Signed8, Code::Signed4, Code::Index8, Code::Index4];

/// Random weights, as codes and as what they mean.
struct Sample {
    code: Code,
    depth: usize,
    group: usize,
    codes: Vec<usize>,
    scales: Vec<f32>,
    terms: Option<Vec<f32>>,
    palettes: Vec<f32>,
    palette_outputs: usize,
}

impl Sample {
    fn new(random: &mut Random, code: Code, [outputs, depth]: [usize; 2]) -> Self {
        let groups = [8, 24, 32, depth].into_iter().filter(|&group| depth.is_multiple_of(group));
        let group = random.pick(&groups.collect::<Vec<_>>());
        let encode = |number: f32| match code {
            Code::F16 => f16::from_f32(number * number * number).to_bits().into(),
            Code::BF16 => bf16::from_f32(number).to_bits().into(),
            _ => ((number + 1.0) * (1 << (code.bits() - 1)) as f32) as usize,
        };
        let (blocks, largest) = (outputs * depth / group, if code == Code::Signed8 { 128.0 } else { 1.0 });
        Self {
            code,
            depth,
            group,
            codes: random.floats(outputs * depth).into_iter().map(encode).collect(),
            // Weights are at most about 1, whatever their codes.
            scales: random.floats(blocks).into_iter().map(|scale| scale / largest).collect(),
            terms: (random.below(2) == 0).then(|| random.floats(blocks)),
            palettes: random.floats(3 * code.entries()),
            palette_outputs: random.pick(&[0, 1, 8, 16]),
        }
    }

    fn palette(&self, output: usize, group: usize) -> usize {
        (output.checked_div(self.palette_outputs).unwrap_or(0) + group) % 3
    }

    fn weight(&self, output: usize, k: usize) -> f64 {
        let (code, block) = (self.codes[output * self.depth + k], (output * self.depth + k) / self.group);
        let number = match self.code {
            Code::F16 => f16::from_bits(code as u16).to_f32(),
            Code::BF16 => bf16::from_bits(code as u16).to_f32(),
            Code::Signed8 => f32::from(code as i8),
            Code::Signed4 => f32::from((code as i8) << 4 >> 4),
            _ => self.palettes[self.palette(output, k / self.group) * self.code.entries() + code],
        };
        let term = self.terms.as_ref().map_or(0.0, |terms| terms[block]);
        f64::from(number) * f64::from(self.scales[block]) + f64::from(term)
    }

    fn with<T>(&self, pack: impl FnOnce(&Compressed) -> T) -> T {
        let row = &|output: usize, row: CompressedRow| {
            for (k, code) in self.codes[output * self.depth..][..self.depth].iter().enumerate() {
                for bit in (0..self.code.bits()).filter(|bit| code >> bit & 1 == 1) {
                    let at = k * self.code.bits() + bit;
                    row.codes[at / 8] |= 1 << (at % 8);
                }
            }
            for group in 0..row.scales.len() {
                let block = output * row.scales.len() + group;
                row.scales[group] = self.scales[block];
                row.terms[group] = self.terms.as_ref().map_or(0.0, |terms| terms[block]);
                row.palettes[group] = self.palette(output, group) as u32;
            }
        };
        let Self { code, group, ref palettes, palette_outputs, .. } = *self;
        pack(&Compressed { code, group, has_terms: self.terms.is_some(), palettes, palette_outputs, row })
    }
}

#[test]
fn a_linear_layer_takes_every_code() {
    let random = &mut Random(31);
    let shapes = [
        [1, 1, 1],
        [1, 96, 40],
        [1, 45, 301],
        [1, 1056, 83],
        [2, 7, 17],
        [7, 96, 70],
        [30, 1100, 50],
        [150, 416, 224],
    ];
    for (code, shape @ [m, k, n]) in
        CODES.into_iter().flat_map(|code| [shapes; 2].concat().into_iter().map(move |s| (code, s)))
    {
        let (sample, input) = (Sample::new(random, code, [n, k]), random.floats(m * k));
        let (bias, ending) = ((random.below(3) > 0).then(|| random.floats(n)), Ending::random(random, m * n));
        let value = |[row, column]: [usize; 2]| {
            let sum: f64 = (0..k).map(|i| f64::from(input[row * k + i]) * sample.weight(column, i)).sum();
            sum + bias.as_ref().map_or(0.0, |bias| f64::from(bias[column]))
        };
        let expected = ending.apply(indices([m, n]).map(value).collect());
        check(&(code, shape, sample.group), &expected, 5e-5, &|isa, output, threads| {
            let linear =
                sample.with(|weights| Linear::compressed(isa, weights, [n, k], bias.as_deref(), threads));
            let linear = linear.unwrap();
            let scratch = &mut dirty(linear.scratch_len(m, threads.threads()));
            linear.run(&input, m, ending.epilogue(), output, scratch, threads);
        });
    }
}

#[test]
fn so_does_each_method_of_convolution() {
    let random = &mut Random(32);
    // Pointwise, Winograd in two passes and with a kept filter, trimmed, and direct with a table, segments and groups.
    let cases = [
        (1, 1, 1, 40, 20, 5),
        (3, 1, 1, 72, 70, 9),
        (3, 1, 1, 24, 16, 24),
        (3, 2, 1, 136, 256, 13),
        (7, 2, 1, 3, 20, 30),
        (5, 1, 1, 11, 9, 6),
        (3, 2, 2, 96, 48, 7),
    ];
    for (index, case @ (kernel, stride, groups, inputs, outputs, side)) in
        [cases; 3].concat().into_iter().enumerate()
    {
        let pad = [kernel / 2; 2];
        let window =
            Window { stride: [stride; 2], pad_before: pad, pad_after: pad, ..Window::new([kernel; 2]) };
        let (shape, depth) = (ConvShape { window, groups, inputs, outputs }, inputs / groups);
        let sample = Sample::new(random, CODES[index % 6], [outputs, kernel * kernel * depth]);
        let input = if outputs < 100 {
            random.spoilt_floats(side * side * inputs)
        } else {
            random.floats(side * side * inputs)
        };
        let ([height, width], bias) = (window.fit([side; 2]), random.floats(outputs));
        let value = |[y, x, output]: [usize; 3]| {
            let (mut sum, first) = (f64::from(bias[output]), output / (outputs / groups) * depth);
            for (k, [i, j, c]) in indices([kernel, kernel, depth]).enumerate() {
                let (y, x) = (window.slide(0).input(y, i), window.slide(1).input(x, j));
                if y < side && x < side {
                    sum += f64::from(input[(y * side + x) * inputs + first + c]) * sample.weight(output, k);
                }
            }
            sum
        };
        let expected: Vec<f64> = indices([height, width, outputs]).map(value).collect();
        check(&(sample.code, case), &expected, 1e-4, &|isa, output, threads| {
            let conv =
                sample.with(|filter| Conv2d::compressed(isa, shape, filter, Some(&bias), threads)).unwrap();
            let scratch = &mut dirty(conv.scratch_len([1, side, side], threads.threads()));
            conv.run(&input, [1, side, side], Epilogue::default(), output, scratch, threads);
        });
    }
}
