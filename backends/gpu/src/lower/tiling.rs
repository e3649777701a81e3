//! How `shaders/product.wgsl` is spread over a product of some size.

use crate::array::volume;
use crate::device::Tiles;
use crate::shader::{Kernel, Launch, Parameters};

/// Up to this many rows, each has workgroups of its own.
pub(super) const FEW_ROWS: usize = 4;

/// A stack of matrix products. The depth is `taps` runs of `run` steps.
#[derive(Debug)]
pub(super) struct Sizes {
    pub stack: usize,
    pub rows: usize,
    pub columns: usize,
    pub taps: usize,
    pub run: usize,
}

/// What a product's shader is compiled for. The rest is chosen at each launch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    tiles: Tiles,
    /// Of one invocation.
    rows: usize,
    /// How much of the depth an invocation reads at a time: 1, 4 or 8.
    step: usize,
    /// Whether another kernel is there for the sizes that suit it.
    may_yield: bool,
}

impl Tiling {
    /// The kernels for a result of at most so many rows and elements. Its operands can be read `grain` steps at a time.
    pub fn all(tiles: Tiles, [rows, count]: [usize; 2], may_shrink: bool, grain: usize) -> Vec<Self> {
        let step = [8, 4].into_iter().find(|&step| grain.is_multiple_of(step)).unwrap_or(1);
        let is_large = count / (4 * tiles.rows) >= tiles.busy && !may_shrink;
        let tall = if is_large { tiles.rows } else { 4 };
        let heights = match rows {
            ..=FEW_ROWS => &[1][..],
            _ if may_shrink => &[1, tall],
            _ => &[tall],
        };
        heights.iter().map(|&rows| Self { tiles, rows, step, may_yield: heights.len() > 1 }).collect()
    }

    /// Whether a workgroup has just one row.
    pub fn is_for_few_rows(self) -> bool {
        self.rows == 1
    }

    pub fn apply(self, kernel: Kernel) -> Kernel {
        let kernel = kernel.threads(self.tiles.threads).unrolled(self.rows);
        let kernel = kernel.constant("ROWS", self.rows).constant("HELD", self.rows.min(4));
        kernel.constant("STEP", self.step).flag("FOURS", self.step >= 4).flag("EIGHTS", self.step == 8)
    }

    /// The invocations down and across a workgroup.
    fn shape(self, sizes: &Sizes) -> [usize; 2] {
        let Tiles { threads, busy, .. } = self.tiles;
        let (strips, quartets) = (sizes.rows.div_ceil(self.rows), sizes.columns.div_ceil(4));
        let wanted = busy.div_ceil(volume(&[sizes.stack, strips, quartets]).max(1));
        let slices = wanted.min(sizes.run.div_ceil(self.step)).next_power_of_two().min(threads / 2);
        // Each invocation emits one column.
        let (lanes, widest) = (threads / slices, quartets.next_power_of_two().min(threads / 4));
        if self.is_for_few_rows() {
            return [1, lanes.min(widest)];
        }
        let tallest = strips.next_power_of_two();
        let square = 1 << (lanes * self.rows / 4).ilog2().div_ceil(2);
        // A square tile reads the least for its size.
        let across = (lanes / tallest).max(square).min(widest).min(lanes);
        [(lanes / across).min(tallest), across]
    }

    pub fn launch(self, p: &mut Parameters, sizes: Sizes) -> Launch {
        if self.may_yield && (sizes.rows <= FEW_ROWS) != self.is_for_few_rows() {
            return Launch::default();
        }
        let [down, across] = self.shape(&sizes);
        let Sizes { stack, rows, columns, taps, run } = sizes;
        let tiles = [rows.div_ceil(self.rows * down), columns.div_ceil(4 * across)];
        p.size("rows", rows).size("columns", columns).size("run", run);
        p.size("down", down)
            .size("across", across)
            .size("tiles_down", tiles[0])
            .size("tiles_across", tiles[1]);
        let work = (volume(&[stack, rows, columns]) as u64).saturating_mul(volume(&[taps, run]) as u64);
        Launch { groups: stack * tiles[0] * tiles[1], work, multiplies: true }
    }
}
