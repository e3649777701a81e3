//! Convolutions whose groups have too few outputs to fill a tile.

use std::sync::Arc;

use pteron_graph::ConvShape;
use pteron_runtime::Result;

use super::images::{set_images, with_window};
use super::jobs::Job;
use super::{ArrayId, Lowering};
use crate::array::volume;
use crate::shader::{Kernel, Launch, wgsl};
use crate::weights::Matrix;

/// The most outputs of such a group.
pub(super) const FEW_OUTPUTS: usize = 4;

impl Lowering<'_> {
    pub(super) fn depthwise(
        &mut self,
        [x, own]: [ArrayId; 2],
        shape: ConvShape,
        matrix: Matrix,
    ) -> Result<Job> {
        let (matrix, mut kernels) = (Arc::new(matrix), Vec::new());
        let is_channelwise = [shape.inputs, shape.outputs] == [shape.groups; 2]
            && shape.groups.is_multiple_of(4)
            && self.entry(x).is_aligned;
        for (piece, stores) in self.pieces(&matrix)? {
            let kernel = matrix.read_by(Kernel::for_each(wgsl!("depthwise")), stores, piece.len());
            let kernel = with_window(kernel, &shape.window)?;
            // The driver then unrolls the loops.
            let side = [3, 5, 7].into_iter().find(|&side| shape.window.kernel == [side; 2]);
            let kernel = kernel.flag("SQUARE", side.is_some()).constant("SIDE", side.unwrap_or(0));
            let sizes = [
                ("run", shape.inputs / shape.groups),
                ("group_outputs", shape.outputs / shape.groups),
                ("first_row", piece.start),
                ("rows", piece.len()),
                ("result_pitch", shape.outputs),
            ];
            let kernel = kernel.fix_sizes(sizes);
            let kernel = kernel.flag("CHANNELWISE", is_channelwise).read_fours("x", self.entry(x).store);
            let depth = matrix.depth;
            kernels.push(kernel.launch(&[x, own], move |arrays, p| {
                set_images(p, &arrays[0], &arrays[1]);
                let pixels = volume(&arrays[1].shape()[..3]);
                let work = ((pixels * piece.len()) as u64).saturating_mul(depth as u64);
                Launch { multiplies: true, work, ..p.each(pixels * piece.len().div_ceil(4), 1) }
            }));
        }
        Ok(self.headed(own, &[x], kernels))
    }
}
