//! Computes a block of tiles.
//!
//! Channels go by *slabs*: the even or the odd bytes of a register, as pairs. Each room has a part for each of a
//! tile's 36 positions.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use pteron_compute::prefetch;
use pteron_compute::tasks::share;

use super::super::results::Results;
use super::super::{Conv, HEADER, Job, Pass};
use super::transforms::{self, MOST_CHANNELS};
use super::{GROUP, SIDE};
use crate::simd::{Register, broadcast, load_row, outline, unroll};

/// The registers of columns that are multiplied at once.
const WIDE: usize = 2;
/// The most slabs of filters that are transformed at once.
const MOST_SLABS: usize = 4;
/// Between positions, which would otherwise share a few sets of the cache.
const GAP: usize = 64;

/// Where a room starts, and the distance between its positions.
#[derive(Clone, Copy)]
struct Room(usize, usize);

#[derive(Clone, Copy)]
pub(super) struct Rooms {
    groups: usize,
    slabs: usize,
    /// `[group][slab][tile]`.
    inputs: Room,
    /// `[slab][lane][column]`.
    filters: Room,
    /// `[tile][column]`.
    products: Room,
    /// Where a panel's sums start: `[tile][pixel][column]`.
    sums: usize,
    pub len: usize,
}

impl Rooms {
    pub(super) fn new(layer: &Conv, groups: usize) -> Self {
        let (bytes, tiles) = (4 * layer.lanes, groups * GROUP);
        let slabs = 2 * layer.shape.inputs.div_ceil(bytes);
        let mut len = 0;
        let [inputs, filters, products] =
            [tiles * slabs, MOST_SLABS * layer.lanes * WIDE, tiles * WIDE].map(|registers| {
                let room = Room(len, registers * bytes + GAP);
                len += 36 * room.1;
                room
            });
        let (sums, len) = (len, len + tiles * SIDE * SIDE * layer.width * bytes);
        Self { groups, slabs, inputs, filters, products, sums, len }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub layer: &'a Conv,
    pub pass: &'a Pass,
    pub job: &'a Job<'a>,
    pub image: usize,
    /// Its first tile.
    pub first: usize,
    pub rooms: Rooms,
    pub room: *mut u8,
}

impl Block<'_> {
    /// # Safety
    /// The job must have been checked, and the room be as long as `rooms` says.
    pub(super) unsafe fn run<V: Register>(&self, panels: Range<usize>) {
        let (Rooms { slabs, .. }, [height, width]) = (self.rooms, self.job.output_size);
        let chunks = slabs.div_ceil(MOST_CHANNELS / (2 * V::LANES));
        // SAFETY: the caller's contract.
        unsafe {
            outline!(V, self.transform_inputs::<V>());
            for panel in panels {
                let results =
                    self.layer.results(self.pass, self.job, [self.image, self.image * height * width], panel);
                let registers = results.columns.div_ceil(V::LANES);
                let mut upcoming =
                    results.panel.wrapping_add((HEADER + self.pass.steps()) * registers * V::BYTES);
                for column in (0..registers).step_by(WIDE) {
                    for chunk in (0..chunks).map(|index| share(slabs, chunks, index)) {
                        for start in chunk.clone().step_by(MOST_SLABS) {
                            let slabs = start..chunk.end.min(start + MOST_SLABS);
                            for (place, slab) in slabs.clone().enumerate() {
                                outline!(
                                    V,
                                    self.transform_filters::<V>(
                                        results.panel,
                                        [registers, column],
                                        slab,
                                        place
                                    )
                                );
                            }
                            upcoming = outline!(V, self.multiply::<V>(slabs, start > chunk.start, upcoming));
                        }
                        outline!(V, self.transform_products::<V>(column, chunk.start > 0));
                    }
                }
                match registers {
                    1 => outline!(V, self.store::<V, 1>(results)),
                    2 => outline!(V, self.store::<V, 2>(results)),
                    _ if const { V::WIDTH == 2 } => unreachable!(),
                    3 => outline!(V, self.store::<V, 3>(results)),
                    _ => outline!(V, self.store::<V, 4>(results)),
                }
            }
        }
    }

    /// The block's tiles that exist. The others of its last group hold anything, and are not stored.
    #[inline(always)]
    fn tiles(&self) -> usize {
        let [rows, columns] = self.job.output_size.map(|len| len.div_ceil(SIDE));
        (self.rooms.groups * GROUP).min(rows * columns - self.first)
    }

    /// The first row and column of a tile's outputs.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [usize; 2] {
        let columns = self.job.output_size[1].div_ceil(SIDE);
        [(self.first + tile) / columns * SIDE, (self.first + tile) % columns * SIDE]
    }

    #[inline(always)]
    unsafe fn transform_inputs<V: Register>(self) {
        let ([_, height, width], channels) = (self.job.size, self.layer.shape.inputs);
        let (Rooms { slabs, inputs: Room(start, stride), .. }, input) = (self.rooms, self.job.input);
        // SAFETY: the caller vouches for the job and the room.
        unsafe {
            let padding = V::bytes(self.layer.zero(self.job, self.image));
            let (mut pixels, mut rows) = ([[[padding; 6]; 6]; 2], [[padding; 6]; 6]);
            for tile in 0..self.tiles() {
                let [top, left] = self.corner(tile);
                for register in 0..slabs / 2 {
                    for index in 0..36 {
                        let (y, x) = (
                            self.pass.axes[0].input(top, index / 6),
                            self.pass.axes[1].input(left, index % 6),
                        );
                        // What is read past the last channel meets weights of 0.
                        let bytes = match y < height && x < width {
                            true => V::read(
                                &input[((self.image * height + y) * width + x) * channels
                                    + register * V::BYTES..],
                            ),
                            false => padding,
                        };
                        [pixels[0].as_flattened_mut()[index], pixels[1].as_flattened_mut()[index]] =
                            bytes.unsigned_pairs();
                    }
                    for (slab, pixels) in (2 * register..).zip(&pixels) {
                        for y in 0..6 {
                            let row = transforms::input(pixels[y]);
                            unroll!(x < 6 => { rows[x][y] = row[x] });
                        }
                        let to = self
                            .room
                            .add(start + ((tile / GROUP * slabs + slab) * GROUP + tile % GROUP) * V::BYTES);
                        for x in 0..6 {
                            let column = transforms::input(rows[x]);
                            unroll!(y < 6 => { column[y].store(to.add((6 * x + y) * stride)) });
                        }
                    }
                }
            }
        }
    }

    /// Transforms a slab of a panel that is `registers` wide, from `first` on, to the given place among the filters.
    #[inline(always)]
    unsafe fn transform_filters<V: Register>(
        self,
        panel: *const u8,
        [registers, first]: [usize; 2],
        slab: usize,
        place: usize,
    ) {
        let (steps, Room(start, stride)) = (self.layer.shape.inputs / 4, self.rooms.filters);
        let (tap_len, shift) = (steps * registers * V::BYTES, if slab.is_multiple_of(2) { 8 } else { 0 });
        // SAFETY: the caller vouches for the panel and the room.
        unsafe {
            for index in 0..V::LANES * WIDE {
                // A missing column repeats the last, and is not stored.
                let (step, column) =
                    (slab / 2 * V::LANES + index / WIDE, (first + index % WIDE).min(registers - 1));
                let mut rows = [[V::splat(0); 6]; 3];
                if step < steps {
                    let from = panel.add(((HEADER + step) * registers + column) * V::BYTES);
                    unroll!(y < 3 => {
                        let mut taps = [rows[y][0]; 3];
                        // Where steps are arranged each on its own, doing it again undoes it.
                        unroll!(x < 3 => {
                            let [bytes, _] = V::arrange([V::load(from.add((3 * y + x) * tap_len)); 2]);
                            taps[x] = bytes.shift_left(shift).signed_pairs()[1];
                        });
                        rows[y] = transforms::filter(taps);
                    });
                }
                let mut to = self.room.add(start + (place * V::LANES * WIDE + index) * V::BYTES);
                unroll!(x < 6 => {
                    let column = transforms::filter([rows[0][x], rows[1][x], rows[2][x]]);
                    unroll!(y < 6 => {
                        column[y].store(to);
                        to = to.wrapping_add(stride);
                    });
                });
                let _ = to;
            }
        }
    }

    /// Multiplies some slabs at every position, and meanwhile fetches as many weights from `upcoming` on.
    #[inline(always)]
    unsafe fn multiply<V: Register>(
        self,
        slabs: Range<usize>,
        adds: bool,
        mut upcoming: *const u8,
    ) -> *const u8 {
        let Rooms { groups, inputs, filters, products, slabs: all, .. } = self.rooms;
        let pace = (V::LANES * WIDE * V::BYTES / 8).div_ceil(groups);
        // SAFETY: the caller vouches for the room.
        unsafe {
            for position in 0..36 {
                let at = |Room(start, stride), registers: usize| {
                    self.room.add(start + position * stride + registers * V::BYTES)
                };
                for group in 0..groups {
                    let mut sums = [[[V::splat(0); 2]; WIDE]; GROUP];
                    let (mut pairs, mut weights) =
                        (at(inputs, (group * all + slabs.start) * GROUP), at(filters, 0));
                    for _ in slabs.clone() {
                        prefetch(upcoming.cast());
                        upcoming = upcoming.wrapping_add(pace);
                        for lane in 0..V::LANES {
                            let factors = load_row::<V, WIDE>(weights);
                            unroll!(tile < GROUP => {
                                let pair = broadcast::<V>(pairs.add(tile * V::BYTES + 4 * lane));
                                unroll!(column < WIDE => {
                                    sums[tile][column] = pair.add_pair_dot(factors[column], sums[tile][column]);
                                });
                            });
                            weights = weights.add(WIDE * V::BYTES);
                        }
                        pairs = pairs.add(GROUP * V::BYTES);
                    }
                    unroll!(tile < GROUP => { unroll!(column < WIDE => {
                        let total = V::pair_total(sums[tile][column]);
                        let to = at(products, (group * GROUP + tile) * WIDE + column);
                        (if adds { total.add(V::load(to)) } else { total }).store(to);
                    })});
                }
            }
        }
        upcoming
    }

    /// Makes sums of the products, for a panel's registers from `first` on.
    #[inline(always)]
    unsafe fn transform_products<V: Register>(self, first: usize, adds: bool) {
        let (Room(start, stride), mut rows) = (self.rooms.products, [[V::splat(0); 6]; SIDE]);
        // SAFETY: the caller vouches for the room.
        unsafe {
            for index in 0..self.tiles() * WIDE {
                let from = self.room.add(start + index * V::BYTES);
                for x in 0..6 {
                    let mut products = [V::splat(0); 6];
                    unroll!(y < 6 => { products[y] = V::load(from.add((6 * x + y) * stride)) });
                    let column = transforms::output(products);
                    unroll!(y < SIDE => { rows[y][x] = column[y] });
                }
                for y in 0..SIDE {
                    let row = transforms::output(rows[y]);
                    unroll!(x < SIDE => {
                        let to = self.sums::<V>(index / WIDE, y, x).add((first + index % WIDE) * V::BYTES);
                        transforms::exact(row[x]).add(if adds { V::load(to) } else { V::splat(0) }).store(to);
                    });
                }
            }
        }
    }

    #[inline(always)]
    fn sums<V: Register>(&self, tile: usize, y: usize, x: usize) -> *mut u8 {
        self.room.wrapping_add(self.rooms.sums + ((tile * SIDE + y) * SIDE + x) * V::WIDTH * V::BYTES)
    }

    #[inline(always)]
    unsafe fn store<V: Register, const N: usize>(self, results: Results) {
        let [height, width] = self.job.output_size;
        // SAFETY: the caller vouches for the results, and only pixels of the image are stored.
        unsafe {
            let initial = results.initial::<V, N>();
            for tile in 0..self.tiles() {
                let [top, left] = self.corner(tile);
                for y in 0..SIDE.min(height - top) {
                    for x in 0..SIDE.min(width - left) {
                        let mut sums = load_row::<V, N>(self.sums::<V>(tile, y, x));
                        unroll!(column < N => { sums[column] = sums[column].add(initial[column]) });
                        results.store::<V, 1, N, false>([sums], (top + y) * width + left + x, 1);
                    }
                }
            }
        }
    }
}
