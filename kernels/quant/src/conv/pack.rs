//! Turns a filter into panels.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use pteron_compute::permute;
use pteron_compute::tasks::{ELEMENT_WORK, task_count};
use pteron_parallel::{Parallel, Serial, for_each_chunk};

use super::{Conv, HEADER, Pass, Precision};
use crate::simd::{Register, outline, with_register};

/// Symmetric 8-bit weights, and their bias.
#[derive(Clone, Copy, Debug)]
pub struct Filter<'a> {
    /// Signed bytes.
    pub data: &'a [u8],
    /// The strides of the axes `[groups, outputs / groups, kernel height, kernel width, inputs / groups]`.
    pub strides: [usize; 5],
    /// One for each output channel, or one for all.
    pub scales: &'a [f32],
    /// A real number for each output channel.
    pub bias: Option<&'a [f32]>,
}

impl Conv {
    /// Writes all [`packed_len`](Self::packed_len) bytes of `packed`.
    ///
    /// # Panics
    /// If the filter does not match the shape, or `packed` has another length.
    pub fn pack(&self, filter: &Filter<'_>, mut packed: &mut [u8], threads: &dyn Parallel) {
        assert_eq!(packed.len(), self.packed_len(), "the room does not match the layer");
        let ([groups, columns], whole) = (self.groups(), self.width * self.lanes);
        for pass in &self.passes {
            let (group_len, panel_len) = (self.group_len(pass), 4 * whole * (HEADER + pass.steps()));
            let part = packed.split_off_mut(..groups * group_len).unwrap_or_default();
            let threads = if task_count(threads, part.len().saturating_mul(ELEMENT_WORK)) > 1 {
                threads
            } else {
                &Serial
            };
            for_each_chunk(threads, part, group_len, &|group, part| {
                for_each_chunk(
                    if groups == 1 { threads } else { &Serial },
                    part,
                    panel_len,
                    &|index, panel| {
                        let first = index * whole;
                        self.pack_panel(
                            pass,
                            filter,
                            group * columns + first,
                            whole.min(columns - first),
                            panel,
                        );
                    },
                );
            });
        }
    }

    fn pack_panel(&self, pass: &Pass, filter: &Filter<'_>, first: usize, count: usize, panel: &mut [u8]) {
        let (steps, columns) = (pass.steps(), count.next_multiple_of(self.lanes));
        let (header, weights) = panel.split_at_mut(4 * HEADER * columns);
        header.fill(0);
        if steps > 0 {
            match self.dense_rows(pass, filter, first).filter(|_| count == columns) {
                Some(rows) => permute(
                    self.isa,
                    4,
                    (&rows[..weights.len()], &[columns, steps]),
                    &[1, 0],
                    weights,
                    &Serial,
                ),
                None => {
                    let mut gathered = vec![0; weights.len()];
                    self.gather(pass, filter, first..first + count, &mut gathered, 4 * steps);
                    permute(self.isa, 4, (&gathered, &[columns, steps]), &[1, 0], weights, &Serial);
                }
            }
            with_register!(bytes self.isa, V => outline!(V, for start in (0..4 * columns).step_by(V::BYTES) {
                // A product with ones sums each channel's weights. The shift that `inputs` takes off is added first.
                let (ones, mut totals) = (V::bytes(1 + V::INPUT_SHIFT as u8).inputs(), V::splat(0));
                for row in weights.chunks_exact(4 * columns) {
                    let weights = V::read(&row[start..][..V::BYTES]);
                    totals = match V::HAS_PAIRS && self.depthwise {
                        true => totals.add(weights.pair_dot(V::splat(0x0001_0001))),
                        false => totals.dot(ones, weights.weights()),
                    };
                }
                totals.write(&mut header[start..]);
            }));
            if !self.depthwise {
                with_register!(bytes self.isa, V => arrange::<V>(weights, 4 * columns, pass.run_len.div_ceil(4)));
            }
        }
        let shift = with_register!(bytes self.isa, V => V::INPUT_SHIFT);
        let header = header.as_chunks_mut::<4>().0;
        for (column, output) in (first..first + count).enumerate() {
            let total = i32::from_ne_bytes(header[column]);
            let scale = if let [only] = filter.scales { *only } else { filter.scales[output] };
            let bias = filter.bias.map_or(0.0, |bias| bias[output]);
            // A static layer's sums start from the input zero point's share, and the output's zero point joins the
            // bias. So one multiply-add finishes a result. A dynamic layer learns its zero point only as it runs.
            let numbers = match self.precision {
                Precision::Static { input, output: crate::Clamped { affine, .. } } => [
                    total.wrapping_mul(shift - i32::from(input.zero)).to_ne_bytes(),
                    (input.scale * scale / affine.scale).to_ne_bytes(),
                    (bias / affine.scale + f32::from(affine.zero)).to_ne_bytes(),
                ],
                _ => [total as f32, scale, bias].map(f32::to_ne_bytes),
            };
            (0..HEADER).for_each(|row| header[row * columns + column] = numbers[row]);
        }
    }

    /// The filter from an output channel on, if it already lies as [`gather`](Self::gather) would put it.
    fn dense_rows<'a>(&self, pass: &Pass, filter: &Filter<'a>, output: usize) -> Option<&'a [u8]> {
        let ([height, width], inputs) = (self.shape.window.kernel, self.shape.inputs);
        let dense = [height * width * inputs, width * inputs, inputs, 1];
        let sizes = [self.shape.outputs, height, width, inputs];
        let is_dense = (0..4).all(|axis| sizes[axis] == 1 || filter.strides[axis + 1] == dense[axis]);
        (is_dense && self.extra.is_none() && self.shape.groups == 1 && pass.run_len.is_multiple_of(4))
            .then(|| &filter.data[output * dense[0]..])
    }

    /// Copies the weights of some output channels to rows of `rows`, which is zeroed, in the order that a tile reads
    /// inputs.
    fn gather(
        &self,
        pass: &Pass,
        filter: &Filter<'_>,
        channels: Range<usize>,
        rows: &mut [u8],
        row_len: usize,
    ) {
        let ([down, across], strides) = (pass.axes, filter.strides);
        let (inputs, outputs) =
            (self.shape.inputs / self.shape.groups, self.shape.outputs / self.shape.groups);
        let starts: Vec<usize> =
            channels.map(|output| output / outputs * strides[0] + output % outputs * strides[1]).collect();
        let (run, is_paired) = (pass.run_len.next_multiple_of(4), self.depthwise && self.has_pairs);
        // Taps are outermost, since a depthwise layer has one weight for each, and finding its place costs more than that.
        for (y, x) in (0..down.taps).flat_map(|y| (0..across.taps).map(move |x| (y, x))) {
            let tap = &filter.data[down.filter_tap(y) * strides[2] + across.filter_tap(x) * strides[3]..];
            let place = match () {
                () if is_paired => y * pass.runs[1] * 4 + x * 2,
                () if self.depthwise => (y / 4 * across.taps + x) * 4 + y % 4,
                () if pass.runs[1] == 1 => y * run + x * inputs,
                () => (y * across.taps + x) * run,
            };
            for (&start, row) in starts.iter().zip(rows.chunks_exact_mut(row_len)) {
                match (inputs, strides[4]) {
                    _ if is_paired => {
                        row[place..][..2].copy_from_slice(&i16::from(tap[start] as i8).to_ne_bytes())
                    }
                    (1, _) => row[place] = tap[start],
                    (_, 1) => row[place..][..inputs].copy_from_slice(&tap[start..][..inputs]),
                    (_, stride) => {
                        (0..inputs).for_each(|input| row[place + input] = tap[start + input * stride])
                    }
                }
            }
        }
    }
}

/// Arranges the steps of each run in pairs. An odd last one stays as it is, for a single step.
fn arrange<V: Register>(weights: &mut [u8], step_len: usize, steps: usize) {
    if const { V::LONG_STEPS } {
        outline!(
            V,
            for run in weights.chunks_exact_mut(steps * step_len) {
                for pair in run.chunks_exact_mut(2 * step_len) {
                    let (first, second) = pair.split_at_mut(step_len);
                    for (first, second) in
                        first.chunks_exact_mut(V::BYTES).zip(second.chunks_exact_mut(V::BYTES))
                    {
                        let arranged = V::arrange([V::read(first), V::read(second)]);
                        arranged[0].write(first);
                        arranged[1].write(second);
                    }
                }
            }
        );
    }
}
