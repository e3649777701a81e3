//! Turns rows of 4-bit weights into panels.

use alloc::vec;

use pteron_compute::permute;
use pteron_compute::tasks::{ELEMENT_WORK, for_rows};
use pteron_parallel::{Parallel, Serial};

use super::NibbleLinear;
use crate::simd::{Register, dispatch};

/// The weights of one output.
#[derive(Clone, Copy, Debug)]
pub struct NibbleRow<'a> {
    /// Two weights to a byte, the first in the low half, each with 8 added.
    pub nibbles: &'a [u8],
    /// A little-endian scale for each group: bf16, or f32 if the layer has wide scales. Ignored unless the layer has groups.
    pub group_scales: &'a [u8],
    /// A further factor. Ignored unless the layer is scaled.
    pub scale: f32,
    /// Ignored unless the layer has a bias.
    pub bias: f32,
}

/// Two weights of 0.
const ZEROS: u8 = 0x88;
/// Its top half is a bf16.
const ONE: [u8; 4] = 1f32.to_le_bytes();

impl NibbleLinear {
    /// Writes all [`packed_len`](Self::packed_len) bytes of `packed`, asking `row` for each output's weights.
    ///
    /// # Panics
    /// If a row does not match the layer, or `packed` has another length.
    pub fn pack<'a>(
        &self,
        row: &(dyn Fn(usize) -> NibbleRow<'a> + Sync),
        packed: &mut [u8],
        threads: &dyn Parallel,
    ) {
        assert_eq!(packed.len(), self.packed_len(), "the room does not match the layer");
        let (columns, row_len) = (2 * self.lanes, self.group * self.groups / 2);
        for_rows(threads, packed, self.panel_len(), ELEMENT_WORK, &|first, panels| {
            let (mut gathered, mut turned) = (vec![0; columns * row_len], vec![0; columns * row_len]);
            for (index, panel) in (first..).zip(panels.chunks_exact_mut(self.panel_len())) {
                for (column, to) in gathered.chunks_exact_mut(row_len).enumerate() {
                    let output = index * columns + column;
                    self.gather((output < self.outputs).then(|| row(output)), column, to, panel);
                }
                permute(self.isa, 4, (&gathered, &[columns, row_len / 4]), &[1, 0], &mut turned, &Serial);
                dispatch!(self.isa, V => self.finish_panel::<V>(&turned, panel));
            }
        });
    }

    /// Copies an output's nibbles to `to`, and its scales and bias to their places in the panel.
    fn gather(&self, row: Option<NibbleRow<'_>>, column: usize, to: &mut [u8], panel: &mut [u8]) {
        let given = row.map_or(&[][..], |row| &row.nibbles[..self.inputs.div_ceil(2)]);
        to[..given.len()].copy_from_slice(given);
        to[given.len()..].fill(ZEROS);
        // The spare half of the last byte may hold anything, and the byte that it meets is unspecified.
        if self.inputs % 2 == 1 {
            to[self.inputs / 2] = to[self.inputs / 2] & 0x0f | ZEROS & 0xf0;
        }
        let (header, groups) = panel.split_at_mut(self.header_len());
        let scales = row.filter(|_| self.grouped).map(|row| row.group_scales);
        let [scale, bias] = row.map_or([0.0; 2], |row| [row.scale, row.bias]);
        let numbers = [self.scaled.then_some(scale), self.biased.then_some(bias)];
        for (line, number) in
            header.chunks_exact_mut(8 * self.lanes).skip(1).zip(numbers.into_iter().flatten())
        {
            line[4 * column..][..4].copy_from_slice(&number.to_ne_bytes());
        }
        let width = 2 * self.scale_registers;
        let place = if width == 4 { 4 * column } else { column % self.lanes * 4 + column / self.lanes * 2 };
        for (index, group) in groups.chunks_exact_mut(self.groups_len(4) / self.groups).enumerate() {
            let scale = scales.map_or(&ONE[4 - width..], |scales| &scales[index * width..]);
            match width {
                2 => group[place..place + 2].copy_from_slice(&scale[..2]),
                _ => group[place..place + 4].copy_from_slice(&scale[..4]),
            }
        }
    }

    /// Moves the nibbles into their groups, and sums them.
    #[inline(always)]
    fn finish_panel<V: Register>(&self, turned: &[u8], panel: &mut [u8]) {
        let (header, groups) = panel.split_at_mut(self.header_len());
        let (ones, len) = (V::bytes(1 + V::INPUT_SHIFT as u8).inputs(), turned.len() / self.groups);
        let (mut totals, scales_len) = ([V::splat(0); 2], self.scale_registers * V::BYTES);
        for (from, group) in turned.chunks_exact(len).zip(groups.chunks_exact_mut(scales_len + len)) {
            let (scales, nibbles) = group.split_at_mut(scales_len);
            for (to, from) in nibbles.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
                *to = rearrange(u32::from_le_bytes(*from)).to_le_bytes();
            }
            let mut sums = [V::splat(0); 2];
            for pair in nibbles.chunks_exact(2 * V::BYTES) {
                for (sum, nibbles) in sums.iter_mut().zip(pair.chunks_exact(V::BYTES)) {
                    let [low, high] = V::read(nibbles).nibbles();
                    *sum = sum.dot(ones, low.weights()).dot(ones, high.weights());
                }
            }
            if const { V::LONG_STEPS } {
                for register in nibbles.chunks_exact_mut(V::BYTES) {
                    V::read(register).arrange_nibbles().write(register);
                }
            }
            let scales = self.split_scales([V::read(scales), V::read(&scales[scales_len - V::BYTES..])]);
            for half in 0..2 {
                // Each group has its own scale, so the total that the zero point multiplies is of the scaled weights.
                totals[half] = sums[half].to_float().mul_add(scales[half], totals[half]);
            }
        }
        totals[0].write(header);
        totals[1].write(&mut header[V::BYTES..]);
    }
}

/// Makes eight nibbles signed, with the first four in the low halves of the bytes and the others in the high.
/// A mask or a shift then gives four neighbouring inputs' weights, as a dot product takes them.
#[inline(always)]
fn rearrange(nibbles: u32) -> u32 {
    let swap = |word: u32, mask: u32, distance: u32| {
        let change = (word ^ word >> distance) & mask;
        word ^ change ^ change << distance
    };
    swap(swap(nibbles ^ 0x8888_8888, 0x0000_ff00, 8), 0x00f0_00f0, 4)
}
