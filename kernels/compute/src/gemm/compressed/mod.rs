//! Weights that stay as narrow as the file has them: 16-bit floats, integers with scales, or indices into palettes.
//!
//! One row widens them in registers. More rows share a piece of each panel that is widened into the first-level cache,
//! and then use the ordinary tiles. Sums are f32 either way, and the input is never rounded.
//!
//! A panel is rows of 32-bit words, one for each column. Each group of depths has a row of scales, then perhaps one of
//! terms and one of palettes' positions, and then its codes, with the earliest in a word's lowest bits.

mod decode;
mod pack;
mod stream;

use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr::null;

use super::Product;
use super::panels::Panel;
use super::tile::{Rows, Strip, ZEROS};
use crate::Isa;
use crate::epilogue::Finish;
use crate::simd::with_vector;

/// What a weight is stored as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// IEEE half precision.
    F16,
    /// bfloat16.
    BF16,
    /// Two's complement.
    Signed8,
    /// The same, two in a byte.
    Signed4,
    /// A position in a palette of 256 numbers.
    Index8,
    /// A position in a palette of 16.
    Index4,
}

impl Code {
    /// Its width.
    pub const fn bits(self) -> usize {
        match self {
            Self::F16 | Self::BF16 => 16,
            Self::Signed8 | Self::Index8 => 8,
            Self::Signed4 | Self::Index4 => 4,
        }
    }

    /// How many share a word. A group that is not the whole depth must be a multiple of this.
    pub const fn per_word(self) -> usize {
        32 / self.bits()
    }

    /// The numbers in each palette; 0 if there are none.
    pub const fn entries(self) -> usize {
        if matches!(self, Self::Index8 | Self::Index4) { 1 << self.bits() } else { 0 }
    }
}

/// A layer's weights, each of which is `number × scale + term` of its code's number and its group's parameters.
#[derive(Clone, Copy)]
pub struct Compressed<'a> {
    /// What each weight is stored as.
    pub code: Code,
    /// How many neighbouring weights of an output share their parameters. It divides the depth.
    pub group: usize,
    /// Without terms, they are zero.
    pub has_terms: bool,
    /// All palettes, each of [`Code::entries`] numbers.
    pub palettes: &'a [f32],
    /// Each run of this many outputs has the same palettes; 0 if all do.
    pub palette_outputs: usize,
    /// Fills in the weights of the output that it is given.
    pub row: &'a (dyn Fn(usize, CompressedRow<'_>) + Sync),
}

/// Room for the weights of one output. Everything is zero at first.
pub struct CompressedRow<'a> {
    /// A little-endian stream of bits, in the order `[y, x, input]`. It may have bytes to spare.
    pub codes: &'a mut [u8],
    /// One for each group.
    pub scales: &'a mut [f32],
    /// One for each group, if there are any.
    pub terms: &'a mut [f32],
    /// The number of each group's palette, if there are any.
    pub palettes: &'a mut [u32],
}

/// The floats that are widened at once. They stay in the first-level cache, and fit any thread's stack.
pub(crate) const ROOM: usize = 8 << 10;

#[repr(align(64))]
pub(crate) struct Room(MaybeUninit<[f32; ROOM]>);

impl Room {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    pub(crate) fn start(&mut self) -> *mut f32 {
        self.0.as_mut_ptr().cast()
    }
}

/// How a layer's panels are laid out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    isa: Isa,
    code: Code,
    group: usize,
    depth: usize,
    has_terms: bool,
    /// Whether all lanes of a vector have one palette.
    shares_palettes: bool,
    /// The rows of a group before its codes, all its rows, and those of a panel.
    header: usize,
    group_rows: usize,
    pub rows: usize,
    /// The floats of the palettes, which are padded to a power of two. Positions are masked by it, so that no packed
    /// word can lead outside them, whatever a store has kept.
    palettes_len: usize,
    /// Called through pointers, so that a program which packs no such weights links none of this.
    pub sweep: Sweep,
    pub single_row: unsafe fn(&Product, &Stored, Range<usize>),
}

type Sweep = unsafe fn(&Product, &Stored, Rows, usize, Range<usize>, Range<usize>, bool);

/// The panels of one group of a convolution.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub layout: Layout,
    pub panels: *const f32,
    pub palettes: *const f32,
}

impl Stored {
    fn panel(&self, panel: Panel) -> *const f32 {
        self.panels.wrapping_add(panel.first * self.layout.rows)
    }

    /// About where a panel has the weights of a depth. It is for prefetching.
    pub(crate) fn address(&self, panel: Panel, depth: usize) -> *const f32 {
        let Layout { group, group_rows, code, .. } = self.layout;
        let row = depth / group * group_rows + depth % group / code.per_word();
        self.panel(panel).wrapping_add(row * panel.width)
    }

    /// The words that a panel takes for each step in depth, rounded up.
    pub(crate) fn density(&self, panel: Panel) -> usize {
        (self.layout.group_rows * panel.width).div_ceil(self.layout.group)
    }
}

/// What [`Product::sweep`] does for floats. Several segments must together fit the [`ROOM`].
unsafe fn sweep(
    product: &Product,
    stored: &Stored,
    rows: Rows,
    first_row: usize,
    panels: Range<usize>,
    depths: Range<usize>,
    last: bool,
) {
    let (room, all) = (&mut Room::new(), &product.panels);
    for index in panels.clone() {
        let panel = all.get(index);
        let target = product.target.at(first_row, panel.first);
        let pieces = depths.len().div_ceil(ROOM / panel.width / 16 * 16);
        let step = depths.len().div_ceil(pieces).next_multiple_of(16);
        for start in depths.clone().step_by(step) {
            let (end, done) = (depths.end.min(start + step), start - depths.start);
            let rows = match rows.taps.is_null() {
                _ if pieces == 1 => rows,
                true => Rows { start: rows.start.wrapping_add(done), len: end - start, ..rows },
                false => Rows { taps: rows.taps.wrapping_add(done), len: end - start, ..rows },
            };
            let (initial, initial_stride) = match product.bias {
                _ if product.accumulate || start > 0 => (target.output.cast_const(), target.stride),
                bias if bias.is_null() => (ZEROS.as_ptr(), 0),
                bias => (bias.wrapping_add(panel.first), 0),
            };
            let (next, next_depth) = match index + 1 {
                _ if end < depths.end => (index, end),
                next if next < panels.end => (next, depths.start),
                _ if !last => (panels.start, depths.end),
                next => (next % all.count, 0),
            };
            let finishes = last && end == depths.end;
            let strip = Strip {
                rows,
                panel,
                weights: room.start(),
                initial,
                initial_stride,
                output: target.output,
                output_stride: target.stride,
                far_output: target.far && start == 0,
                residual: if finishes { target.residual } else { null() },
                finish: if finishes { target.finish } else { Finish::Nothing },
                upcoming: stored.address(all.get(next), product.skip + next_depth),
                upcoming_width: stored.density(panel),
            };
            // SAFETY: the strip lies within the product, for which the caller vouches, and the piece fits the room.
            unsafe {
                stored.widen(panel, product.skip + start..product.skip + end, room.start());
                with_vector!(all.isa, V => strip.run::<V>());
            }
        }
        if last {
            // SAFETY: as above.
            unsafe { target.activate_late(all.isa, rows.count, panel.columns) }
        }
    }
}
