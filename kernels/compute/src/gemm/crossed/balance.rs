//! Finds powers of two that make all of a layer's weights about equally large.
//!
//! A crossed product is exact for weights that are each off by a few units in the last place of that common size. That
//! does no harm to a dense layer, but would to a filter bank or a mask, whose zeros must hold back far larger inputs. So
//! weights are balanced only if no row or column has many that stay small.

use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use pteron_parallel::Parallel;

use crate::OutOfMemory;
use crate::gemm::compressed::Room;
use crate::gemm::panels::{Panel, Panels, Weights};
use crate::shape::volume;
use crate::simd::{MAX_LANES, Vector, dispatch};
use crate::tasks::{ELEMENT_WORK, for_ranges};

/// The fewest depths and columns that could pay.
const FEW: usize = 64;
/// The depths that are looked at together.
const BAND: usize = 64;
/// With sizes in this range, scaling overflows nowhere.
const SIZES: RangeInclusive<f32> = 1e-15..=1e9;
/// Of trained weights, about one in 20 is this much smaller than the mean, and one in 5,000 this much.
const SMALL: f32 = 1.0 / 16.0;
const TINY: f32 = 1.0 / 4096.0;

const UNKNOWN: u8 = 0;
const HOLDS: u8 = 1;
const FAILS: u8 = 2;

/// A size for each depth and for each column, whose product is about that of the weight there. A size is 0 if all its
/// weights are.
///
/// They are found when a product first has rows enough. Threads that do so at once all store the same.
#[derive(Debug)]
pub(crate) struct Balance {
    state: AtomicU8,
    depths: Vec<AtomicU32>,
    columns: Vec<AtomicU32>,
}

/// The nearest power of two to a positive number.
#[inline(always)]
pub(super) fn power_of_two(x: f32) -> f32 {
    f32::from_bits((x.to_bits() + 0x0040_0000) & 0x7f80_0000)
}

/// 0 for 0.
#[inline(always)]
pub(super) fn reciprocal<V: Vector>(x: V) -> V {
    x.if_equal(V::zero(), V::zero(), V::splat(1.0) / x)
}

/// Stores the size for a total of `count` magnitudes, and says whether it is of use.
fn store(size: &AtomicU32, total: f32, count: usize, sign: u32) -> bool {
    let mean = total / count as f32;
    size.store(if SIZES.contains(&mean) { power_of_two(mean).to_bits() | sign } else { 0 }, Relaxed);
    total == 0.0 || SIZES.contains(&mean)
}

impl Balance {
    /// `None` if such weights are never crossed.
    pub(crate) fn new(panels: &Panels, [groups, depth]: [usize; 2]) -> Result<Option<Self>, OutOfMemory> {
        if groups != 1 || depth.min(panels.columns) < FEW || !panels.isa.has_spare_adders() {
            return Ok(None);
        }
        let sizes = |len: usize| {
            let mut sizes = Vec::new();
            sizes.try_reserve_exact(len).map_err(|_| OutOfMemory { bytes: len.saturating_mul(4) })?;
            sizes.resize_with(len, AtomicU32::default);
            Ok(sizes)
        };
        Ok(Some(Self { state: UNKNOWN.into(), depths: sizes(depth)?, columns: sizes(panels.width())? }))
    }

    /// Whether the weights, which are those that it was made for, can be balanced.
    pub(super) fn holds(&self, weights: &Weights, threads: &dyn Parallel) -> bool {
        if self.state.load(Acquire) == UNKNOWN {
            self.state.store(if self.measure(weights, threads) { HOLDS } else { FAILS }, Release);
        }
        self.state.load(Acquire) == HOLDS
    }

    /// Writes the sizes of some depths, with zeros up to `len`, and then as many reciprocals.
    ///
    /// # Safety
    /// `to` must have room for them.
    pub(super) unsafe fn of_depths(&self, depths: Range<usize>, len: usize, to: *mut f32) {
        // SAFETY: the caller's contract.
        let (sizes, reciprocals) = unsafe { core::slice::from_raw_parts_mut(to, 2 * len) }.split_at_mut(len);
        sizes[depths.len()..].fill(0.0);
        sizes
            .iter_mut()
            .zip(&self.depths[depths])
            .for_each(|(to, size)| *to = f32::from_bits(size.load(Relaxed)));
        reciprocals
            .iter_mut()
            .zip(sizes)
            .for_each(|(to, size)| *to = if *size == 0.0 { 0.0 } else { 1.0 / *size });
    }

    /// The sizes of a vector of columns, or zeros past the last.
    #[inline(always)]
    pub(super) fn of_columns<V: Vector>(&self, first: usize) -> V {
        let mut lanes = [0.0; MAX_LANES];
        for (lane, size) in lanes[..V::LANES].iter_mut().zip(&self.columns[first..]) {
            *lane = f32::from_bits(size.load(Relaxed));
        }
        V::read(&lanes)
    }

    fn measure(&self, weights: &Weights, threads: &dyn Parallel) -> bool {
        let (panels, holds) = (&weights.panels, AtomicBool::new(true));
        let all = |count: usize, each: usize, test: &(dyn Fn(usize) -> bool + Sync)| {
            for_ranges(threads, count, volume(&[each, ELEMENT_WORK]), &|mut range, _| {
                holds.fetch_and(range.all(|index| holds.load(Relaxed) && test(index)), Relaxed);
            });
        };
        all(
            panels.count,
            volume(&[weights.depth, panels.get(0).width]),
            &|index| dispatch!(panels.isa, V => const { V::CROSSES } && self.measure_columns::<V>(weights, panels.get(index))),
        );
        let live = self.columns.iter().filter(|size| size.load(Relaxed) != 0).count();
        all(weights.depth.div_ceil(BAND), volume(&[2 * BAND, panels.columns]), &|index| {
            let band = index * BAND..weights.depth.min((index + 1) * BAND);
            dispatch!(panels.isa, V => const { V::CROSSES } && self.measure_band::<V>(weights, band, live))
        });
        holds.into_inner()
    }

    #[inline(always)]
    fn measure_columns<V: Vector>(&self, weights: &Weights, panel: Panel) -> bool {
        let (room, mut totals) = (&mut Room::new(), [0.0; 4 * MAX_LANES]);
        for start in (0..weights.depth).step_by(BAND) {
            let rows = rows(weights, panel, start..weights.depth.min(start + BAND), room);
            for row in rows.chunks_exact(panel.width) {
                for (totals, row) in totals.chunks_exact_mut(V::LANES).zip(row.chunks_exact(V::LANES)) {
                    (V::read(totals) + V::read(row).abs()).write(totals);
                }
            }
        }
        let mut sizes = self.columns[panel.first..].iter().zip(&totals[..panel.columns]);
        sizes.all(|(size, &total)| store(size, total, weights.depth, 0))
    }

    /// Finds the sizes of some depths, and whether their weights are then even enough. `live` columns have a size.
    #[inline(always)]
    fn measure_band<V: Vector>(&self, weights: &Weights, band: Range<usize>, live: usize) -> bool {
        let (panels, room, (zero, one)) = (&weights.panels, &mut Room::new(), (V::zero(), V::splat(1.0)));
        let mut totals = [zero; BAND];
        for panel in (0..panels.count).map(|index| panels.get(index)) {
            let rows = rows(weights, panel, band.clone(), room);
            for column in (0..panel.width).step_by(V::LANES) {
                let factor = reciprocal(self.of_columns::<V>(panel.first + column));
                for (total, row) in totals.iter_mut().zip(rows.chunks_exact(panel.width)) {
                    *total = V::read(&row[column..][..V::LANES]).abs().mul_add(factor, *total);
                }
            }
        }
        // For each depth, its reciprocal, and what makes a depth of zeros look ordinary.
        let mut factors = [[0.0; 2]; BAND];
        for ((depth, total), factors) in band.clone().zip(totals).zip(&mut factors) {
            // Scattered signs keep the products of positive inputs, or of positive weights, from piling up.
            let mixed = (depth as u32).wrapping_mul(0x9e37_79b9);
            let sign = (mixed ^ mixed >> 15).wrapping_mul(0x85eb_ca6b) & 1 << 31;
            if !store(&self.depths[depth], total.sum(), live, sign) {
                return false;
            }
            let size = f32::from_bits(self.depths[depth].load(Relaxed)).abs();
            *factors = if size == 0.0 { [0.0, 1.0] } else { [1.0 / size, 0.0] };
        }

        let (mut tiny_in_rows, mut excess, len) = ([zero; BAND], zero, band.len() as f32);
        for panel in (0..panels.count).map(|index| panels.get(index)) {
            let rows = rows(weights, panel, band.clone(), room);
            for column in (0..panel.width).step_by(V::LANES) {
                let factor = reciprocal(self.of_columns::<V>(panel.first + column));
                let (dead, [mut total, mut small, mut tiny]) = (factor.if_equal(zero, one, zero), [zero; 3]);
                for ((row, &[own, ordinary]), tiny_in_row) in
                    rows.chunks_exact(panel.width).zip(&factors).zip(&mut tiny_in_rows)
                {
                    let x = V::read(&row[column..][..V::LANES]).abs() * factor;
                    let x = x.mul_add(V::splat(own), dead + V::splat(ordinary));
                    let is_tiny = x.if_less(V::splat(TINY), one, zero);
                    (total, small) = (total + x, small + x.if_less(V::splat(SMALL), one, zero));
                    (tiny, *tiny_in_row) = (tiny + is_tiny, *tiny_in_row + is_tiny);
                }
                for (count, most) in [(total, 16.0 * len + 64.0), (small, 0.75 * len + 4.0), (tiny, 5.0)] {
                    excess = excess.at_least(count - V::splat(most));
                }
            }
        }
        let mut is_even = excess.largest() <= 0.0;
        for tiny in tiny_in_rows {
            is_even &= tiny.sum() <= 4.0 + live as f32 / 32.0;
        }
        is_even
    }
}

/// A band of a panel, as floats.
fn rows<'a>(weights: &'a Weights, panel: Panel, band: Range<usize>, room: &'a mut Room) -> &'a [f32] {
    assert!(band.end <= weights.depth && band.len() <= BAND, "the band is not one of the weights");
    // SAFETY: the depths exist, and the room holds a band of the widest panel.
    unsafe {
        core::slice::from_raw_parts(
            weights.floats(0, panel, band.clone(), room.start()),
            band.len() * panel.width,
        )
    }
}
