//! The packed form of a product's right-hand side.
//!
//! Columns are cut into panels as wide as a register tile. A panel holds its rows one after another, so the
//! tile kernel reads it as one stream. Only the last vector of the last panel is padded, with zeros.

use core::ops::Range;

use super::compressed::{Layout, Stored};
use super::crossed::Balance;
use super::tile::Strip;
use crate::buffer::{Buffer, OutOfMemory, whole_lines};
use crate::permute::Plane;
use crate::shape::volume;
use crate::tasks::{ELEMENT_WORK, Shared, for_ranges};
use crate::{Isa, Strided};

/// How columns are cut into panels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Panels {
    pub isa: Isa,
    pub columns: usize,
    pub count: usize,
    lanes: usize,
    /// Vectors in a panel; the first `wider` panels have one more.
    vectors: usize,
    wider: usize,
    /// What multiplies them, if each float is two bf16. It is a pointer, so that only a program that packs such links it.
    pub pairs: Option<unsafe fn(&Strip, Isa)>,
}

/// One panel.
#[derive(Clone, Copy)]
pub(crate) struct Panel {
    /// Its first column. Its data start at this times the depth.
    pub first: usize,
    pub columns: usize,
    pub vectors: usize,
    /// The floats in a row: `columns` and padding.
    pub width: usize,
}

impl Panels {
    /// Spreads the vectors evenly, so that 24 or 40 columns need no panel too narrow to keep the FMA units busy.
    pub(crate) fn new(isa: Isa, columns: usize) -> Self {
        let (lanes, total) = (isa.lanes(), columns.div_ceil(isa.lanes()));
        // With 32 registers a panel has up to four vectors. With 16 it has two, or three to take an odd one: four would
        // leave too few rows.
        let count = if isa.has_many_registers() { total.div_ceil(4) } else { (total / 2).max(total.min(1)) };
        Self {
            isa,
            columns,
            count,
            lanes,
            vectors: total / count.max(1),
            wider: total % count.max(1),
            pairs: None,
        }
    }

    #[track_caller]
    pub(crate) fn take_pairs(&mut self) {
        assert!(self.isa.has_bf16(), "this processor has no bf16 products");
        self.pairs = Some(Strip::run_pairs);
    }

    /// The columns with their padding.
    pub(crate) fn width(&self) -> usize {
        (self.vectors * self.count + self.wider).saturating_mul(self.lanes)
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Panel {
        let first = (index * self.vectors + index.min(self.wider)) * self.lanes;
        let vectors = self.vectors + usize::from(index < self.wider);
        let width = vectors * self.lanes;
        Panel { first, columns: width.min(self.columns - first), vectors, width }
    }

    /// The panel that has a column.
    pub(crate) fn index_of(&self, column: usize) -> usize {
        let vector = column / self.lanes;
        (vector / (self.vectors + 1)).max(vector.saturating_sub(self.wider) / self.vectors)
    }

    /// Packs `panels` of a matrix of `depth` rows, whose strides are `[row, column]`.
    ///
    /// # Safety
    /// The matrix must be readable, and `to` must have room for `depth` rows of all panels.
    pub(crate) unsafe fn pack(
        &self,
        panels: Range<usize>,
        from: *const f32,
        strides: [usize; 2],
        depth: usize,
        to: *mut f32,
    ) {
        for panel in panels.map(|index| self.get(index)) {
            let from = from.wrapping_add(panel.first * strides[1]);
            // SAFETY: the caller's contract.
            unsafe { panel.pack(self.isa, from, strides, depth, to.add(panel.first * depth)) }
        }
    }
}

impl Panel {
    /// Packs `depth` rows. Both pointers are already at this panel.
    pub(crate) unsafe fn pack(
        &self,
        isa: Isa,
        from: *const f32,
        strides: [usize; 2],
        depth: usize,
        to: *mut f32,
    ) {
        let Self { columns, width, .. } = *self;
        // SAFETY: the caller vouches for both.
        unsafe {
            // A tile multiplies the padding too, and memory that was used before may hold anything there.
            if columns < width {
                to.write_bytes(0, depth * width);
            }
            Plane {
                from: from.cast(),
                from_strides: strides,
                to: to.cast(),
                to_stride: width,
                rows: depth,
                columns,
            }
            .copy_floats(isa);
        }
    }

    /// Packs a filter of `[height, width, inputs]` with `strides` for `[output, y, x, input]`.
    unsafe fn pack_filter(
        &self,
        isa: Isa,
        from: *const f32,
        sizes: [usize; 3],
        strides: [usize; 4],
        to: *mut f32,
    ) {
        const CHUNK: usize = 64;
        let ([height, width, inputs], taps) = (sizes, sizes[0] * sizes[1]);
        // SAFETY: the caller vouches for both, and no panel is wider than 64.
        unsafe {
            if taps > 1
                && strides[3] == taps
                && (height == 1 || strides[1] == width)
                && (width == 1 || strides[2] == 1)
            {
                // PyTorch's order is dense along the depth too: transpose it as it lies, then move whole rows.
                let mut rows = [0.0; CHUNK * 64];
                for start in (0..taps * inputs).step_by(CHUNK) {
                    let count = CHUNK.min(taps * inputs - start);
                    self.pack(isa, from.add(start), [1, strides[0]], count, rows.as_mut_ptr());
                    for (index, row) in (start..start + count).zip(rows.chunks_exact(self.width)) {
                        let to = to.add((index % taps * inputs + index / taps) * self.width);
                        to.copy_from_nonoverlapping(row.as_ptr(), self.width);
                    }
                }
                return;
            }
            for tap in 0..taps {
                let from = from.wrapping_add(tap / width * strides[1] + tap % width * strides[2]);
                self.pack(isa, from, [strides[3], strides[0]], inputs, to.add(tap * inputs * self.width));
            }
        }
    }
}

/// Constant weights and their bias, packed: for each group, a matrix whose rows run over `[y, x, input]`.
#[derive(Debug)]
pub(crate) struct Weights {
    pub panels: Panels,
    pub depth: usize,
    pub(super) buffer: Buffer,
    pub(super) bias_len: usize,
    pub(super) group_len: usize,
    /// For weights that are not floats: their layout, and where in the buffer their palettes are.
    pub(super) layout: Option<(Layout, usize)>,
    pub(super) balance: Option<Balance>,
}

impl Weights {
    /// `sizes` are the filter's: `[groups, outputs, height, width, inputs]`.
    #[track_caller]
    pub(crate) fn new(
        isa: Isa,
        filter: Strided<'_, 5>,
        sizes: [usize; 5],
        bias: Option<&[f32]>,
        crate::Packing { threads, store }: crate::Packing<'_>,
    ) -> Result<Self, OutOfMemory> {
        filter.check(sizes);
        let ([groups, outputs, sizes @ ..], [group_stride, strides @ ..]) = (sizes, filter.strides);
        assert!(
            bias.is_none_or(|bias| bias.len() == groups * outputs),
            "the bias does not match the outputs"
        );
        let (panels, depth) = (Panels::new(isa, outputs), volume(&sizes));
        let bias_len = whole_lines(panels.width());
        let group_len = whole_lines(volume(&[panels.width(), depth]).saturating_add(bias_len));
        let buffer = Buffer::new(volume(&[groups, group_len]), store, &|start| {
            let start = Shared::new(start);
            let work = volume(&[panels.vectors, panels.lanes, depth, 2 * ELEMENT_WORK]);
            for_ranges(threads, groups * panels.count, work, &|range, _| {
                for index in range {
                    let (group, panel) = (index / panels.count, panels.get(index % panels.count));
                    let output = group * panels.columns + panel.first;
                    // SAFETY: the filter and bias were checked, and each panel has its own part of the buffer.
                    unsafe {
                        let to = start.get().add(group * group_len);
                        to.add(panel.first).write_bytes(0, panel.width);
                        if let Some(bias) = bias {
                            to.add(panel.first)
                                .copy_from_nonoverlapping(bias[output..].as_ptr(), panel.columns);
                        }
                        if depth > 0 {
                            let from =
                                filter.data.as_ptr().add(group * group_stride + panel.first * strides[0]);
                            panel.pack_filter(
                                isa,
                                from,
                                sizes,
                                strides,
                                to.add(bias_len + panel.first * depth),
                            );
                        }
                    }
                }
            });
        })?;
        let balance = Balance::new(&panels, [groups, depth])?;
        Ok(Self { panels, depth, buffer, bias_len, group_len, layout: None, balance })
    }

    pub(crate) fn bias(&self, group: usize) -> *const f32 {
        self.buffer.start().wrapping_add(group * self.group_len)
    }

    pub(crate) fn data(&self, group: usize) -> *const f32 {
        self.bias(group).wrapping_add(self.bias_len)
    }

    /// `None` if [`data`](Self::data) are floats.
    pub(crate) fn stored(&self, group: usize) -> Option<Stored> {
        let (layout, palettes) = self.layout?;
        Some(Stored {
            layout,
            panels: self.data(group),
            palettes: self.buffer.start().wrapping_add(palettes),
        })
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.layout.is_some()
    }

    /// Where a panel of the first group has a depth, and how many words it takes for each. They are for prefetching.
    #[inline]
    pub(crate) fn locate(&self, panel: Panel, depth: usize) -> (*const f32, usize) {
        match self.stored(0) {
            Some(stored) => (stored.address(panel, depth), stored.density(panel)),
            None => (self.data(0).wrapping_add(panel.first * self.depth + depth * panel.width), panel.width),
        }
    }

    /// Some depths of a group's panel as floats: where they lie, or else widened into `room`.
    ///
    /// # Safety
    /// The depths must exist, and if the weights are compressed, `room` must hold them.
    #[inline]
    pub(crate) unsafe fn floats(
        &self,
        group: usize,
        panel: Panel,
        depths: Range<usize>,
        room: *mut f32,
    ) -> *const f32 {
        let Some(stored) = self.stored(group) else {
            return self.data(group).wrapping_add(panel.first * self.depth + depths.start * panel.width);
        };
        // SAFETY: the caller's contract.
        unsafe { stored.widen(panel, depths, room) };
        room
    }

    /// The same for one vector of the first group's columns, with the distance between its depths.
    ///
    /// # Safety
    /// As [`floats`](Self::floats), and the vector must exist.
    pub(crate) unsafe fn vector(
        &self,
        column: usize,
        depths: Range<usize>,
        room: *mut f32,
    ) -> (*const f32, usize) {
        let panel = self.panels.get(self.panels.index_of(column));
        let (column, lanes) = (column - panel.first, self.panels.lanes);
        let Some(stored) = self.stored(0) else {
            return (self.locate(panel, depths.start).0.wrapping_add(column), panel.width);
        };
        // SAFETY: the caller's contract.
        unsafe { stored.widen_columns(panel, column..column + lanes, depths, room) };
        (room, lanes)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.buffer.bytes()
    }
}
