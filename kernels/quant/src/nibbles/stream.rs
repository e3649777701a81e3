//! One row times 4-bit weights, which takes as long as reading them from memory.
//!
//! A core reads faster from several places at once than from one, because the hardware prefetcher works on each
//! page apart. So a task's panels are cut into [`STREAMS`] runs, which advance together.

use pteron_compute::prefetch;

use super::BLOCK;
use super::tile::{Panel, unpacked};
use crate::simd::{Register, unroll};

pub(super) const STREAMS: usize = 4;
/// How far ahead each stream is fetched. Together they cover the latency of memory.
const LEAD: usize = 1152;

/// Computes one row of the outputs of some panels of a layer.
///
/// # Safety
/// The panels and that row of their operands must be accessible.
#[inline(always)]
pub(super) unsafe fn multiply<V: Register>(panels: &[Panel<'_>; STREAMS], row: usize) {
    let (layer, mut totals) = (panels[0].layer, [[V::splat(0); 2]; STREAMS]);
    let input = [panels[0].tokens.bytes[row * layer.row_stride()..].as_ptr()];
    let (mut offset, mut at) = (layer.header_len(), 0);
    // SAFETY: the caller's contract.
    unsafe {
        for _ in 0..layer.groups {
            let scales = offset;
            offset += layer.scale_registers * V::BYTES;
            for _ in 0..layer.group / BLOCK {
                unroll!(stream < STREAMS => {
                    let (from, mut sums) = (panels[stream].start.add(offset), [[V::splat(0); 2]]);
                    for line in 0..(9 * V::BYTES).div_ceil(64) {
                        prefetch(from.wrapping_add(LEAD + 64 * line).cast());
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
