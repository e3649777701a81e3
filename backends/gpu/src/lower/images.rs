//! Pools and resizing, and the geometry that they share with convolutions.

use pteron_graph::{Node, Pool, Unary, Window};
use pteron_runtime::{Result, ensure};

use super::Lowering;
use super::elementwise::activated;
use crate::array::Array;
use crate::shader::{Kernel, Parameters, wgsl};

/// Gives a kernel `shaders/window.wgsl`, whose positions are i32.
pub(super) fn with_window(kernel: Kernel, window: &Window) -> Result<Kernel> {
    const MOST: usize = 1 << 27;
    let Window { kernel: taps, stride, dilation, pad_before, pad_after } = *window;
    let spans = [0, 1].map(|axis| taps[axis].saturating_mul(dilation[axis]));
    let is_modest = [spans, stride, pad_before, pad_after].as_flattened().iter().all(|&size| size <= MOST);
    ensure!(is_modest, Unsupported, "its window is too large for the GPU");
    let pairs = [("taps", taps), ("stride", stride), ("dilation", dilation), ("pad", pad_before)];
    Ok(pairs.into_iter().fold(kernel.with(wgsl!("window")), |kernel, (name, [down, across])| {
        kernel.fix(&format!("{name}_down"), down as u32).fix(&format!("{name}_across"), across as u32)
    }))
}

/// The sizes of some dense images, and of those that are made of them.
pub(super) fn set_images(p: &mut Parameters, x: &Array, result: &Array) {
    p.step("x_offset", x.offset)
        .size("height", x.shape()[1])
        .size("width", x.shape()[2])
        .size("channels", x.shape()[3]);
    p.size("out_height", result.shape()[1]).size("out_width", result.shape()[2]);
}

impl Lowering<'_> {
    /// With no kind, it finds the position of the largest.
    pub(super) fn pool(
        &mut self,
        node: &Node,
        kind: Option<Pool>,
        window: Window,
        then: Option<Unary>,
    ) -> Result<()> {
        let (x, result) = (self.dense(node.inputs[0])?, self.result(node)?);
        let kernel = with_window(Kernel::for_each(wgsl!("pool")), &window)?
            .flag("AVERAGE", matches!(kind, Some(Pool::Average | Pool::AverageWithPadding)))
            .flag("POSITION", kind.is_none())
            .fix("counts_padding", u32::from(kind == Some(Pool::AverageWithPadding)))
            .read("x", self.source(x))
            .launch(&[x, result], move |arrays, p| {
                set_images(p, &arrays[0], &arrays[1]);
                let [down, across] = [0, 1].map(|axis| window.kernel[axis].min(arrays[0].shape()[1 + axis]));
                p.each(arrays[1].count(), down.saturating_mul(across))
            });
        let mut job = self.headed(result, &[x], vec![kernel]);
        job.expr = activated(job.expr, then)?;
        self.compute(node, job)
    }

    pub(super) fn resize(&mut self, node: &Node, aligns_corners: bool) -> Result<()> {
        let (x, result) = (self.dense(node.inputs[0])?, self.result(node)?);
        let kernel = Kernel::for_each(wgsl!("resize")).read("x", self.source(x)).launch(
            &[x, result],
            move |arrays, p| {
                set_images(p, &arrays[0], &arrays[1]);
                for (axis, name) in [(1, "factor_down"), (2, "factor_across")] {
                    let (old, new) = (arrays[0].shape()[axis], arrays[1].shape()[axis]);
                    let (old, new) = if aligns_corners { (old - 1, new.max(2) - 1) } else { (old, new) };
                    p.real(name, old as f32 / new as f32);
                }
                p.real("centre", if aligns_corners { 0.0 } else { 0.5 }).each(arrays[1].count(), 4)
            },
        );
        self.compute(node, self.headed(result, &[x], vec![kernel]))
    }
}
