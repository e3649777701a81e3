//! The inner loops of a depthwise convolution, along one output row.

use core::ops::Range;

use super::Line;
use crate::Window;
use crate::epilogue::Target;
use crate::simd::{Vector, outline, unroll};

#[derive(Clone, Copy)]
pub(super) struct Kernel<'a> {
    pub window: &'a Window,
    pub channels: usize,
    pub weights: *const f32,
    pub line: &'a Line,
}

impl Kernel<'_> {
    #[inline(always)]
    pub(super) unsafe fn run<V: Vector>(self, range: Range<usize>) {
        let (across, len) = (self.window.slide(1), range.len());
        let padding = across.pad.max(self.window.pad_after[1]);
        let lanes = if across.kernel <= V::TUNING.paired_depthwise { 2 * V::LANES } else { V::LANES };
        // Of blocks of 8, 7 and 4 pixels, take those that waste least.
        let block = match len {
            _ if across.dilation > 1 || padding > across.kernel / 2 || self.channels < lanes => 0,
            0..4 => 0,
            4..7 => 4,
            _ if V::TUNING.is_brief => 4,
            _ if len < 8 || len.next_multiple_of(7) < len.next_multiple_of(8) => 7,
            _ => 8,
        };
        macro_rules! specialised {
            ($(($kernel:literal, $stride:literal): $($block:literal)+;)+) => {
                match (across.kernel, across.stride, block) {
                    $($(($kernel, $stride, $block) if const { $block == 4 || !V::TUNING.is_brief } => outline!(V, {
                        // SAFETY: the caller vouches for the line.
                        unsafe {
                            if const { $kernel <= V::TUNING.paired_depthwise } {
                                self.blocks::<V, $kernel, $stride, $block, 2>(range)
                            } else {
                                self.blocks::<V, $kernel, $stride, $block, 1>(range)
                            }
                        }
                    }),)+)+
                    // SAFETY: as above.
                    _ => outline!(V, unsafe { self.general::<V>(range) }),
                }
            };
        }
        specialised! { (3, 1): 4 7 8; (3, 2): 4 7 8; (5, 1): 4 7 8; (5, 2): 4 7 8; (7, 1): 4 7 8; }
    }

    /// Computes `W` vectors of `N` pixels at a time, so that each input is loaded once for all windows over it.
    ///
    /// A last block of pixels or of channels overlaps the one before it.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn blocks<V: Vector, const K: usize, const STRIDE: usize, const N: usize, const W: usize>(
        self,
        range: Range<usize>,
    ) {
        let (channels, line, span) = (self.channels, *self.line, (N - 1) * STRIDE + K);
        for block in 0..range.len().div_ceil(N) {
            let x = (range.start + block * N).min(range.end - N);
            let first = (x * STRIDE).wrapping_sub(self.window.pad_before[1]);
            for vector in 0..channels.div_ceil(W * V::LANES) {
                let channel = (vector * W * V::LANES).min(channels - W * V::LANES);
                // SAFETY: only the outer `K / 2` columns of a block can be padding, and those are tested.
                unsafe {
                    let bias = load_vectors::<V, W>(self.weights.add(channel));
                    let mut sums = [[bias[0]; N]; W];
                    sums[W - 1] = [bias[W - 1]; N];
                    let mut weights = self.weights.add((1 + line.taps[0] * K) * channels + channel);
                    let corner = line.ring.wrapping_add(first.wrapping_mul(line.pitch).wrapping_add(channel));
                    let mut row = line.first_row;
                    for _ in line.taps[0]..line.taps[1] {
                        let mut taps = [[V::zero(); W]; K];
                        for tap in &mut taps {
                            *tap = load_vectors(weights);
                            weights = weights.wrapping_add(channels);
                        }
                        let (mut input, mut next) = (corner.wrapping_add(row), taps[0]);
                        unroll!(column < span => {
                            let inner = column >= K / 2 && column < span - K / 2;
                            // Settled sums keep loads in this order, so they are made a column early.
                            let early = next;
                            if W == 2 && column + 1 >= K / 2 && column + 1 < span - K / 2 {
                                next = load_vectors(input.wrapping_add(line.pitch));
                            }
                            if inner || first.wrapping_add(column) < line.input_width {
                                let mut values = if W == 2 && inner { early } else { load_vectors(input) };
                                for value in &mut values {
                                    *value = value.settled();
                                }
                                for tap in 0..K.min(column + 1) {
                                    let (pixel, rest) = ((column - tap) / STRIDE, (column - tap) % STRIDE);
                                    if rest == 0 && pixel < N {
                                        for w in 0..W {
                                            sums[w][pixel] = values[w].mul_add(taps[tap][w], sums[w][pixel]).settled();
                                        }
                                    }
                                }
                            }
                            input = input.wrapping_add(line.pitch);
                        });
                        let _ = (input, next);
                        row = line.after(row);
                    }
                    line.target.store(x * line.target.stride + channel, sums[0], V::LANES);
                    if const { W == 2 } {
                        line.target.store(x * line.target.stride + channel + V::LANES, sums[W - 1], V::LANES);
                    }
                }
            }
        }
    }

    /// Any window: one pixel at a time, with several vectors of channels to hide latency.
    #[inline(always)]
    unsafe fn general<V: Vector>(self, range: Range<usize>) {
        for x in range {
            let (taps, mut channel) = (self.window.slide(1).taps(x, self.line.input_width), 0);
            // SAFETY: the channels are within the pixel.
            unsafe {
                while channel + 4 * V::LANES <= self.channels {
                    self.pixel::<V, 4>(x, taps.clone(), channel, V::LANES);
                    channel += 4 * V::LANES;
                }
                while channel < self.channels {
                    self.pixel::<V, 1>(x, taps.clone(), channel, V::LANES.min(self.channels - channel));
                    channel += V::LANES;
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn pixel<V: Vector, const N: usize>(
        self,
        x: usize,
        taps: Range<usize>,
        channel: usize,
        lanes: usize,
    ) {
        let (channels, line, across) = (self.channels, self.line, self.window.slide(1));
        let mut sums = [V::zero(); N];
        // SAFETY: the taps lie on the input.
        unsafe {
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = V::load_first(self.weights.add(channel + index * V::LANES), lanes);
            }
            let mut row = line.first_row;
            for y in line.taps[0]..line.taps[1] {
                for tap in taps.clone() {
                    let input = line.ring.add(row + across.input(x, tap) * line.pitch);
                    let weights = self.weights.add((1 + y * across.kernel + tap) * channels);
                    for (index, sum) in sums.iter_mut().enumerate() {
                        let at = channel + index * V::LANES;
                        *sum = V::load_first(input.add(at), lanes)
                            .mul_add(V::load_first(weights.add(at), lanes), *sum);
                    }
                }
                row = line.after(row);
            }
            Target { stride: V::LANES, ..line.target }.store(x * line.target.stride + channel, sums, lanes);
        }
    }
}

/// # Safety
/// `W` vectors must be readable.
#[inline(always)]
unsafe fn load_vectors<V: Vector, const W: usize>(from: *const f32) -> [V; W] {
    let mut vectors = [V::zero(); W];
    for (index, vector) in vectors.iter_mut().enumerate() {
        // SAFETY: the caller's contract.
        *vector = unsafe {
            let from = from.add(index * V::LANES);
            if W == 2 { V::load_early(from) } else { V::load(from) }
        };
    }
    vectors
}
