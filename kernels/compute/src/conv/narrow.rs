//! Groups of 4, 8 or 16 channels, as ResNeXt and RegNet have, with as many side by side as fill a vector.
//!
//! Each lane multiplies its own input, so nothing is broadcast. The sums of turn `t` are for the outputs that are `t` further
//! round in the group, and are moved there once, after all the taps.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;
use core::ptr::null;

use pteron_parallel::Parallel;

use super::{ConvShape, Images, checked_sizes};
use crate::buffer::{Buffer, OutOfMemory, whole_lines};
use crate::epilogue::Target;
use crate::shape::volume;
use crate::simd::{MAX_LANES, Vector, dispatch, unroll};
use crate::tasks::{Shared, for_ranges};
use crate::{Isa, Strided, Window};

/// The turns that share each load of an input.
const TURNS: usize = 4;
/// The pixels whose addresses are found once for all the channels. The heights of tiles divide it.
const BLOCK: usize = 30;
const MOST_TAPS: usize = 25;

#[derive(Debug)]
pub(super) struct Narrow {
    isa: Isa,
    window: Window,
    channels: usize,
    /// The channels of a group.
    width: usize,
    /// A pixel of zeros, which stands for padding. Then for each turn, the lane that each output takes. Then for each
    /// vector of channels, its bias and its weights as `[turn / TURNS][tap][turn % TURNS]`.
    buffer: Buffer,
}

/// Where the pixel under each tap begins, for each pixel of a block.
type Addresses = [[*const f32; BLOCK]; MOST_TAPS];

impl Narrow {
    pub(super) fn suits(isa: Isa, shape: &ConvShape) -> bool {
        let width = shape.inputs / shape.groups;
        isa.lanes() >= 8
            && shape.groups > 1
            && shape.inputs == shape.outputs
            && shape.inputs >= isa.lanes()
            && width.is_multiple_of(TURNS)
            && isa.lanes().is_multiple_of(width)
            && (3..=MOST_TAPS).contains(&volume(&shape.window.kernel))
    }

    #[track_caller]
    pub(super) fn new(
        isa: Isa,
        shape: &ConvShape,
        filter: Strided<'_, 4>,
        bias: Option<&[f32]>,
        store: Option<crate::Store<'_>>,
    ) -> Result<Self, OutOfMemory> {
        let [channels, rows, columns, width] = checked_sizes(shape, filter, bias);
        let (lanes, taps, [output, down, across, input]) = (isa.lanes(), rows * columns, filter.strides);
        let (zeros, each) = (whole_lines(channels), (1 + width * taps) * lanes);
        let len = volume(&[channels.div_ceil(lanes), each]).saturating_add(zeros + width * lanes);
        // The lane that is `turn` further round. The width is a power of two.
        let turned = |lane: usize, turn: usize| lane & !(width - 1) | (lane + turn) & (width - 1);
        let buffer = Buffer::new(len, store, &|start| {
            // SAFETY: the buffer has that many floats, and is being made.
            let all = unsafe {
                start.write_bytes(0, len);
                core::slice::from_raw_parts_mut(start, len)
            };
            let (places, vectors) = all[zeros..].split_at_mut(width * lanes);
            for (index, place) in places.iter_mut().enumerate() {
                *place = f32::from_bits(turned(index % lanes, width - index / lanes) as u32);
            }
            for (vector, floats) in vectors.chunks_exact_mut(each).enumerate() {
                let first = (vector * lanes).min(channels - lanes);
                if let Some(bias) = bias {
                    floats[..lanes].copy_from_slice(&bias[first..][..lanes]);
                }
                for (index, factors) in floats[lanes..].chunks_exact_mut(lanes).enumerate() {
                    let (turn, tap) = (index / TURNS / taps * TURNS + index % TURNS, index / TURNS % taps);
                    let data = &filter.data[first * output + tap / columns * down + tap % columns * across..];
                    for (lane, factor) in factors.iter_mut().enumerate() {
                        *factor = data[turned(lane, turn) * output + (lane & (width - 1)) * input];
                    }
                }
            }
        })?;
        Ok(Self { isa, window: shape.window, channels, width, buffer })
    }

    pub(super) fn bytes(&self) -> usize {
        self.buffer.bytes()
    }

    /// # Safety
    /// The images must not be planes, and they and the target must match the shape.
    pub(super) unsafe fn run(&self, images: Images, target: Target, threads: &dyn Parallel) {
        let (size, arrays) = (self.window.fit(images.size), Shared::new((images, target)));
        let pixels = volume(&[images.batch, size[0], size[1]]);
        let work = volume(&[BLOCK, self.channels, self.width, volume(&self.window.kernel)]);
        for_ranges(threads, pixels.div_ceil(BLOCK), work, &|blocks, _| {
            let ((images, target), mut addresses) = (arrays.get(), [[null(); BLOCK]; MOST_TAPS]);
            addresses[..volume(&self.window.kernel)].as_flattened_mut().fill(self.buffer.start());
            for block in blocks.map(|block| block * BLOCK..pixels.min((block + 1) * BLOCK)) {
                self.find(&images, size, block.clone(), &mut addresses);
                let target = target.at(block.start, 0);
                // SAFETY: the caller's contract; blocks are disjoint.
                unsafe {
                    dispatch!(self.isa, V => match const { (V::LANES >= 8, V::MANY_REGISTERS) } {
                        (true, true) => self.block::<V, 5>(&addresses, block.len(), target),
                        (true, false) => self.block::<V, 3>(&addresses, block.len(), target),
                        (false, _) => {}
                    });
                    target.activate_late(self.isa, block.len(), self.channels);
                }
            }
        });
    }

    fn find(
        &self,
        images: &Images,
        [height, width]: [usize; 2],
        block: Range<usize>,
        addresses: &mut Addresses,
    ) {
        let (down, across) = (self.window.slide(0), self.window.slide(1));
        let mut pixel = block.start;
        while pixel < block.end {
            let (row, first) = (pixel / width, pixel % width);
            let run = pixel - block.start..block.len().min(pixel - block.start + width - first);
            for (tap_y, addresses) in addresses.chunks_exact_mut(across.kernel).take(down.kernel).enumerate()
            {
                // In the padding before the image, a position wraps round to a huge number.
                let y = down.input(row % height, tap_y);
                let columns = if y < images.size[0] { images.size[1] } else { 0 };
                let line = images
                    .start(row / height)
                    .wrapping_add(images.stored(0, y).wrapping_mul(images.strides[1]));
                for (tap_x, addresses) in addresses.iter_mut().enumerate() {
                    let mut x = across.input(first, tap_x);
                    for address in &mut addresses[run.clone()] {
                        let real = line.wrapping_add(images.stored(1, x).wrapping_mul(images.strides[2]));
                        *address = if x < columns { real } else { self.buffer.start() };
                        x = x.wrapping_add(across.stride);
                    }
                }
            }
            pixel += run.len();
        }
    }

    /// Computes `H` pixels at a time. A last vector of channels overlaps the one before it.
    #[inline(always)]
    unsafe fn block<V: Vector, const H: usize>(&self, addresses: &Addresses, count: usize, target: Target) {
        let (taps, channels) = (&addresses[..volume(&self.window.kernel)], self.channels);
        // SAFETY: every address is that of a pixel, if only of an earlier block, and the buffer is as `new` made it.
        unsafe {
            let places = self.buffer.start().add(whole_lines(channels));
            for vector in 0..channels.div_ceil(V::LANES) {
                let channel = (vector * V::LANES).min(channels - V::LANES);
                let bias = places.add((self.width + vector * (1 + self.width * taps.len())) * V::LANES);
                for first in (0..count).step_by(H) {
                    let (mut totals, mut weights) = ([V::load(bias); H], bias.add(V::LANES));
                    for turn in (0..self.width).step_by(TURNS) {
                        let mut sums = [[V::zero(); H]; TURNS];
                        for tap in taps {
                            let mut inputs = [V::zero(); H];
                            unroll!(h < H => { inputs[h] = V::load(tap.get_unchecked(first + h).add(channel)) });
                            for sums in &mut sums {
                                unroll!(h < H => { sums[h] = inputs[h].mul_add(V::load(weights), sums[h]) });
                                weights = weights.add(V::LANES);
                            }
                        }
                        for t in 0..TURNS {
                            let places = V::load(places.add((turn + t) * V::LANES));
                            unroll!(h < H => { totals[h] = totals[h] + shuffle(sums[t][h], places) });
                        }
                    }
                    for (pixel, total) in (first..count).zip(totals) {
                        target.store(pixel * target.stride + channel, [total], V::LANES);
                    }
                }
            }
        }
    }
}

/// The lanes at the positions that the bits of `places` are.
#[inline(always)]
fn shuffle<V: Vector>(vector: V, places: V) -> V {
    let mut lanes = [0.0; MAX_LANES];
    vector.write(&mut lanes);
    // SAFETY: there are sixteen.
    unsafe { places.pick_of_16(lanes.as_ptr()) }
}
