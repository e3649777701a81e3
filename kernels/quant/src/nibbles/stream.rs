//! One row times 4-bit weights, which takes as long as reading them from memory.
//!
//! Unless the core [reads fastest in order](pteron_compute::Isa::reads_in_order), a task's panels are cut into [`STREAMS`]
//! runs, which advance together.

use pteron_compute::prefetch;

use super::BLOCK;
use super::tile::{Panel, unpacked};
use crate::simd::{Register, unroll};

pub(super) const STREAMS: usize = 4;
/// How far ahead each of them is fetched, or a lone one. Together they cover the latency of memory.
const LEAD: usize = 1152;
const LONE_LEAD: usize = 8 << 10;

/// Computes one row of the outputs of some panels of a layer.
///
/// # Safety
/// The panels and that row of their operands must be accessible.
#[inline(always)]
pub(super) unsafe fn multiply<V: Register, const N: usize>(panels: &[Panel<'_>; N], row: usize) {
    let lead = if N == 1 { LONE_LEAD } else { LEAD };
    let (layer, mut totals) = (panels[0].layer, [[V::splat(0); 2]; N]);
    let input = [panels[0].tokens.bytes[row * layer.row_stride()..].as_ptr()];
    let (mut offset, mut at) = (layer.header_len(), 0);
    // SAFETY: the caller's contract.
    unsafe {
        for _ in 0..layer.groups {
            let scales = offset;
            offset += layer.scale_registers * V::BYTES;
            for _ in 0..layer.group / BLOCK {
                unroll!(stream < N => {
                    let (from, mut sums) = (panels[stream].start.add(offset), [[V::splat(0); 2]]);
                    for line in 0..(9 * V::BYTES).div_ceil(64) {
                        prefetch(from.wrapping_add(lead + 64 * line).cast());
                    }
                    unroll!(step < BLOCK / 8 => {
                        V::nibble_step(&mut sums, &input, at + 8 * step, unpacked(from.add(2 * step * V::BYTES)));
                    });
                    let (scales, totals) = (layer.load_scales::<V>(panels[stream].start.add(scales)), &mut totals[stream]);
                    unroll!(half < 2 => {
                        totals[half] = sums[0][half].nibble_total().to_float().mul_add(scales[half], totals[half]).settled();
                    });
                });
                (offset, at) = (offset + 8 * V::BYTES, at + BLOCK);
            }
        }
        for (panel, totals) in panels.iter().zip(totals) {
            panel.store([totals], row, 1);
        }
    }
}
