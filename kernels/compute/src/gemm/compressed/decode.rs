//! Turns codes into floats.

use core::ops::Range;

use super::{Code, Layout, Stored};
use crate::gemm::panels::Panel;
use crate::simd::{MAX_LANES, Vector, dispatch, outline, unroll};

/// The ways of decoding, each of which is a loop of its own.
pub(super) const F16: u8 = 0;
pub(super) const BF16: u8 = 1;
pub(super) const SIGNED8: u8 = 2;
pub(super) const SIGNED4: u8 = 3;
pub(super) const INDEX8: u8 = 4;
pub(super) const INDEX4: u8 = 5;
/// Nibbles, where one palette serves a whole vector and so can be a register.
pub(super) const SHARED4: u8 = 6;

/// Evaluates `body` with `WAY` naming a layout's way of decoding.
macro_rules! by_way {
    ($layout:expr, $way:ident => $body:expr) => {
        by_way!(@ $layout.way(), $way, $body, F16 BF16 SIGNED8 SIGNED4 INDEX8 INDEX4)
    };
    (@ $chosen:expr, $way:ident, $body:expr, $($name:ident)+) => {
        match $chosen {
            $($crate::gemm::compressed::decode::$name => {
                const $way: u8 = $crate::gemm::compressed::decode::$name;
                $body
            })+
            _ => {
                const $way: u8 = $crate::gemm::compressed::decode::SHARED4;
                $body
            }
        }
    };
}
pub(super) use by_way;

pub(super) const fn per_word(way: u8) -> usize {
    match way {
        F16 | BF16 => 2,
        SIGNED8 | INDEX8 => 4,
        _ => 8,
    }
}

static NIBBLES: [f32; 16] = [0., 1., 2., 3., 4., 5., 6., 7., -8., -7., -6., -5., -4., -3., -2., -1.];

impl Layout {
    pub(super) fn way(&self) -> u8 {
        match self.code {
            Code::F16 => F16,
            Code::BF16 => BF16,
            Code::Signed8 => SIGNED8,
            Code::Signed4 => SIGNED4,
            Code::Index8 => INDEX8,
            Code::Index4 if self.shares_palettes => SHARED4,
            Code::Index4 => INDEX4,
        }
    }
}

/// Where one vector of a group finds its palettes.
#[derive(Clone, Copy)]
pub(super) struct Palettes<V> {
    start: *const f32,
    /// Each lane's distance from there, unless they share one.
    offsets: V,
}

impl<V: Vector> Palettes<V> {
    #[inline(always)]
    pub(super) fn none() -> Self {
        Self { start: NIBBLES.as_ptr(), offsets: V::zero() }
    }

    /// # Safety
    /// `codes` must be a vector of a group's first row of codes, in a panel of this `width`.
    #[inline(always)]
    pub(super) unsafe fn of<const WAY: u8>(stored: &Stored, codes: *const f32, width: usize) -> Self {
        if !matches!(WAY, INDEX8 | INDEX4 | SHARED4) {
            return Self::none();
        }
        let mask = stored.layout.palettes_len - stored.layout.code.entries();
        // SAFETY: the positions are the last row of the header, and the mask keeps a whole palette inside the rest.
        unsafe {
            let positions = codes.sub(width);
            match WAY {
                SHARED4 => Self {
                    start: stored.palettes.add(*positions.cast::<u32>() as usize & mask),
                    offsets: V::zero(),
                },
                _ => Self { start: stored.palettes, offsets: V::load(positions) & V::from_bits(mask as u32) },
            }
        }
    }

    /// The numbers that the `field`th codes of some words stand for.
    ///
    /// # Safety
    /// `words` must have been loaded from `at`.
    #[inline(always)]
    pub(super) unsafe fn number<const WAY: u8>(self, at: *const f32, words: V, field: usize) -> V {
        let bits = 32 / per_word(WAY) as u32;
        let low = bits * field as u32;
        // SAFETY: the caller's contract, and a code is less than a palette's length.
        unsafe {
            match WAY {
                // The hardware widens only neighbouring halves, so these lie by depth within a vector of words.
                F16 => V::load_halves(at.cast::<u16>().add(field * V::LANES)),
                BF16 if field == 0 => words.shift_left(16),
                BF16 => words & V::from_bits(0xffff_0000),
                SIGNED4 if V::LANES == MAX_LANES => words.shift_right(low).pick_of_16(NIBBLES.as_ptr()),
                SIGNED8 | SIGNED4 => words.shift_left(32 - bits - low).top_bits(bits),
                SHARED4 => words.shift_right(low).pick_of_16(self.start),
                _ => (words.shift_right(low) & V::from_bits((1 << bits) - 1) | self.offsets).pick(self.start),
            }
        }
    }
}

impl Stored {
    /// Writes some depths of a panel as floats, in the layout that tiles read.
    ///
    /// # Safety
    /// The panel and the depths must exist, and `to` must have room for them.
    pub(crate) unsafe fn widen(&self, panel: Panel, depths: Range<usize>, to: *mut f32) {
        // SAFETY: the caller's contract.
        unsafe { self.widen_columns(panel, 0..panel.width, depths, to) }
    }

    /// The same for some of its vectors, as if they were the whole panel.
    ///
    /// # Safety
    /// As [`widen`](Self::widen).
    pub(crate) unsafe fn widen_columns(
        &self,
        panel: Panel,
        columns: Range<usize>,
        depths: Range<usize>,
        to: *mut f32,
    ) {
        dispatch!(self.layout.isa, V => by_way!(self.layout, WAY => {
            // SAFETY: the caller's contract.
            outline!(V, unsafe { self.widen_as::<V, WAY>(panel, columns, depths, to) })
        }))
    }

    #[inline(always)]
    unsafe fn widen_as<V: Vector, const WAY: u8>(
        &self,
        panel: Panel,
        columns: Range<usize>,
        depths: Range<usize>,
        mut to: *mut f32,
    ) {
        let (Layout { group, header, group_rows, has_terms, .. }, width) = (self.layout, panel.width);
        let (fields, pitch, mut depth) = (per_word(WAY), columns.len(), depths.start);
        let (mut index, mut start) = (depth / group, depth % group);
        while depth < depths.end {
            let end = group.min(start + depths.end - depth);
            for column in columns.clone().step_by(V::LANES) {
                // SAFETY: the caller's contract; only the rows from `start` to `end` are written.
                unsafe {
                    let head = self.panel(panel).add(index * group_rows * width + column);
                    let codes = head.add(header * width);
                    // Adding a negative zero changes nothing, not even a zero's sign.
                    let term = if has_terms { V::load(head.add(width)) } else { V::splat(-0.0) };
                    let (scale, palettes) = (V::load(head), Palettes::<V>::of::<WAY>(self, codes, width));
                    let (mut k, mut to) = (start, to.add(column - columns.start));
                    while k < end {
                        let at = codes.add(k / fields * width);
                        let words = V::load(at);
                        if k % fields == 0 && k + fields <= end {
                            unroll!(field < fields => {
                                palettes.number::<WAY>(at, words, field).mul_add(scale, term).store(to.add(field * pitch));
                            });
                            (k, to) = (k + fields, to.wrapping_add(fields * pitch));
                        } else {
                            palettes.number::<WAY>(at, words, k % fields).mul_add(scale, term).store(to);
                            (k, to) = (k + 1, to.wrapping_add(pitch));
                        }
                    }
                }
            }
            (depth, to) = (depth + end - start, to.wrapping_add((end - start) * pitch));
            (index, start) = (index + 1, 0);
        }
    }
}
