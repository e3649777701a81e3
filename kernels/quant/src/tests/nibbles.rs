use std::vec;
use std::vec::Vec;

use pteron_compute::Isa;
use pteron_parallel::{Parallel, Serial};

use super::{Random, assert_close, everywhere, rounded};
use crate::{NibbleLinear, NibbleRow};

fn check(random: &mut Random, rows: usize, [outputs, inputs]: [usize; 2], group: Option<usize>) {
    let (row_len, groups) = (inputs.div_ceil(2), group.map_or(1, |group| inputs / group));
    let (mut nibbles, mut input) = (random.bytes(outputs * row_len), random.floats(rows * inputs, -2.0, 1.0));
    // The largest products there are: -8 × 255 all along a row.
    nibbles[..row_len].fill(0);
    input[..inputs].fill(1.0);
    let mut scales = random.floats(outputs * groups, -0.1, 0.1);
    let width = if group.is_some() && rows.is_multiple_of(2) == outputs.is_multiple_of(2) { 4 } else { 2 };
    if group.is_some() && width == 2 {
        scales.iter_mut().for_each(|scale| *scale = f32::from_bits(scale.to_bits() & 0xffff_0000));
    }
    let halves: Vec<u8> =
        scales.iter().flat_map(|scale| scale.to_le_bytes().into_iter().skip(4 - width)).collect();
    let (bias, residual) = (random.floats(outputs, -1.0, 1.0), random.floats(rows * outputs, -1.0, 1.0));
    let (biased, residual) = (random.pick(0..=1) == 0, (random.pick(0..=1) == 0).then_some(&residual[..]));

    let reals = rounded(&input, inputs);
    let result = |index: usize| {
        let (row, output) = (index / outputs, index % outputs);
        let products = (0..inputs).map(|at| {
            let weight = f64::from(nibbles[output * row_len + at / 2] >> (at % 2 * 4) & 15) - 8.0;
            reals[row * inputs + at]
                * weight
                * f64::from(scales[output * groups + at / group.unwrap_or(inputs)])
        });
        let addend =
            if biased { bias[output] } else { 0.0 } + residual.map_or(0.0, |residual| residual[index]);
        products.sum::<f64>() + f64::from(addend)
    };
    let expected: Vec<f64> = (0..rows * outputs).map(result).collect();

    let row = |output: usize| NibbleRow {
        nibbles: &nibbles[output * row_len..],
        group_scales: &halves[width * output * groups..],
        scale: scales[output],
        bias: bias[output],
    };
    let run = |isa, threads: &dyn Parallel| {
        let layer = NibbleLinear::new(isa, [outputs, inputs], group, group.is_none(), biased).unwrap();
        let layer = if width == 4 { layer.with_wide_scales() } else { layer };
        let (mut packed, mut output) = (vec![0xa5; layer.packed_len()], vec![f32::NAN; rows * outputs]);
        layer.pack(&row, &mut packed, threads);
        let mut scratch = vec![0xa5; layer.scratch_len(rows, threads.threads())];
        layer.run(&packed, (&input, rows), residual, &mut output, &mut scratch, threads);
        output
    };
    everywhere(run, |isa, got| assert_close(got, &expected, (isa, rows, outputs, inputs, group)));
}

#[test]
fn groups_and_whole_rows() {
    let random = &mut Random(1);
    for rows in 1..=20 {
        let (outputs, group) = (random.pick(1..=70), 32 * random.pick(1..=4));
        let (grouped, whole) = (group * random.pick(1..=3), random.pick(1..=150));
        check(random, rows, [outputs, grouped], Some(group));
        check(random, rows, [outputs, whole], None);
    }
}

#[test]
fn layers_large_enough_for_bands_and_threads() {
    let random = &mut Random(2);
    check(random, 1, [700, 512], Some(32));
    check(random, 150, [35, 2048], Some(64));
}

#[test]
fn a_row_that_is_not_finite_gives_nan_and_spares_the_others() {
    for (isa, poison) in Isa::available().flat_map(|isa| [(isa, f32::NAN), (isa, f32::INFINITY)]) {
        let layer = NibbleLinear::new(isa, [1, 2], None, false, false).unwrap();
        let (mut packed, mut output) = (vec![0; layer.packed_len()], [0.0; 2]);
        layer.pack(
            &|_| NibbleRow { nibbles: &[0x9a], group_scales: &[], scale: 1.0, bias: 0.0 },
            &mut packed,
            &Serial,
        );
        let scratch = &mut vec![0; layer.scratch_len(2, 1)];
        layer.run(&packed, (&[1.0, poison, 255.0, 3.0], 2), None, &mut output, scratch, &Serial);
        assert!(output[0].is_nan() && output[1] == 513.0, "{output:?} on {isa:?}");
    }
}

#[test]
fn groups_must_be_whole_blocks_that_divide_the_inputs() {
    for (inputs, group) in [(64, 0), (64, 16), (96, 64), (0, 32)] {
        assert!(NibbleLinear::new(Isa::portable(), [4, inputs], Some(group), false, false).is_none());
    }
}
