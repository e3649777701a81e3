//! Normalises groups of channels over all their pixels, whether the images are planes or pixels.

use pteron_parallel::{Parallel, Serial};

use crate::rows::{each_vector, fold, row_sum, total};
use crate::shape::volume;
use crate::simd::{Vector, dispatch};
use crate::tasks::{ELEMENT_WORK, for_rows};
use crate::{Isa, Unary, unary_in_place};

/// The floats of a plane that are read twice while they are in the first-level cache.
const PIECE: usize = 4096;
/// The rows of pixels that are summed in f32, before their sums are merged in f64.
const BAND: usize = 128;
/// Few channels are repeated to rows of up to this many floats.
const WIDE: usize = 256;

/// The parameters of a group norm. With a group for each channel, it is an instance norm.
#[derive(Clone, Copy, Debug)]
pub struct GroupNorm<'a> {
    /// The images, their channels and their pixels.
    pub shape: [usize; 3],
    /// Whether each channel is a plane. If not, channels are the last axis.
    pub is_planar: bool,
    /// It divides the channels.
    pub groups: usize,
    /// Added to the variance.
    pub epsilon: f32,
    /// A factor for each channel.
    pub gamma: &'a [f32],
    /// An addend for each channel.
    pub beta: &'a [f32],
    /// Applied last.
    pub activation: Option<Unary>,
}

/// How many numbers there are, their mean, and the sum of their squared distances from it.
#[derive(Clone, Copy, Default)]
struct Moments([f64; 3]);

impl Moments {
    fn merge(self, count: usize, mean: f32, squares: f32) -> Self {
        let (Self([own, own_mean, own_squares]), count) = (self, count as f64);
        let (distance, share) = (f64::from(mean) - own_mean, count / (own + count));
        Self([
            own + count,
            own_mean + distance * share,
            own_squares + f64::from(squares) + distance * distance * own * share,
        ])
    }

    /// The mean, and the factor that gives a variance of 1.
    fn finish(self, epsilon: f32) -> [f32; 2] {
        let Self([count, mean, squares]) = self;
        [mean as f32, (1.0 / libm::sqrt(squares / count + f64::from(epsilon))) as f32]
    }
}

impl GroupNorm<'_> {
    /// The scratch that [`run`](Self::run) needs, in floats; saturates. It is enough for smaller images too.
    pub fn scratch_len(&self) -> usize {
        let [_, channels, pixels] = self.shape;
        let sums = volume(&[channels, pixels]) / BAND;
        if self.is_planar { 0 } else { volume(&[channels.max(WIDE), 5]).saturating_add(2 * sums) }
    }

    /// # Panics
    /// If a length does not match, or the scratch is too short.
    pub fn run(
        &self,
        isa: Isa,
        input: &[f32],
        output: &mut [f32],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let [_, channels, pixels] = self.shape;
        let fits = input.len() == volume(&self.shape)
            && output.len() == input.len()
            && channels.is_multiple_of(self.groups);
        assert!(fits && self.gamma.len() == channels && self.beta.len() == channels, "lengths do not match");
        if input.is_empty() {
            return;
        }
        if self.is_planar {
            return self.planes(isa, input, output, threads);
        }
        for (x, y) in input.chunks_exact(channels * pixels).zip(output.chunks_exact_mut(channels * pixels)) {
            self.image(isa, x, y, scratch, threads);
        }
    }

    fn activate(&self, isa: Isa, y: &mut [f32]) {
        self.activation.into_iter().for_each(|function| unary_in_place(isa, function, y, &Serial));
    }

    fn planes(&self, isa: Isa, input: &[f32], output: &mut [f32], threads: &dyn Parallel) {
        let (each, pixels) = (self.shape[1] / self.groups, self.shape[2]);
        for_rows(threads, output, each * pixels, 2 * ELEMENT_WORK, &|first, output| {
            for (group, y) in (first..).zip(output.chunks_exact_mut(each * pixels)) {
                let (x, mut moments) = (&input[group * y.len()..][..y.len()], Moments::default());
                for piece in x.chunks(PIECE) {
                    let [mean, squares] = dispatch!(isa, V => measure::<V>(piece));
                    moments = moments.merge(piece.len(), mean, squares);
                }
                let [mean, factor] = moments.finish(self.epsilon);
                // Backwards, because the end of a large group is still in cache.
                for (index, (x, y)) in
                    x.chunks_exact(pixels).zip(y.chunks_exact_mut(pixels)).enumerate().rev()
                {
                    let channel = group % self.groups * each + index;
                    let (factor, beta) = (factor * self.gamma[channel], self.beta[channel]);
                    for (x, y) in x.chunks(PIECE).zip(y.chunks_mut(PIECE)) {
                        dispatch!(isa, V => each_vector!(V, x.len(), part => {
                            (V::read(&x[part()]) - V::splat(mean)).mul_add(V::splat(factor), V::splat(beta)).write(&mut y[part()])
                        }));
                        self.activate(isa, y);
                    }
                }
            }
        });
    }

    fn image(&self, isa: Isa, x: &[f32], y: &mut [f32], scratch: &mut [f32], threads: &dyn Parallel) {
        let ([_, channels, pixels], each) = (self.shape, self.shape[1] / self.groups);
        let together = (1..=WIDE / channels).rfind(|count| pixels.is_multiple_of(*count)).unwrap_or(1);
        let (width, rows) = (channels * together, pixels / together);
        let (numbers, sums) = scratch.split_at_mut(3 * width);
        let sums = &mut sums[..rows.div_ceil(BAND) * 2 * width];
        for_rows(threads, sums, 2 * width, BAND * ELEMENT_WORK / 2, &|first, sums| {
            for (band, sums) in x.chunks(BAND * width).skip(first).zip(sums.chunks_exact_mut(2 * width)) {
                let (means, squares) = sums.split_at_mut(width);
                dispatch!(isa, V => measure_columns::<V>(band, means, squares));
            }
        });
        for group in 0..self.groups {
            let columns = (0..together)
                .flat_map(|pixel| pixel * channels + group * each..pixel * channels + (group + 1) * each);
            let mut moments = Moments::default();
            for (band, sums) in sums.chunks_exact(2 * width).enumerate() {
                let count = BAND.min(rows - band * BAND);
                moments =
                    columns.clone().fold(moments, |all, at| all.merge(count, sums[at], sums[width + at]));
            }
            let [mean, factor] = moments.finish(self.epsilon);
            for column in columns {
                numbers[column] = mean;
                numbers[width + column] = factor * self.gamma[column % channels];
                numbers[2 * width + column] = self.beta[column % channels];
            }
        }
        let [means, factors, terms] = [0, 1, 2].map(|index| &numbers[index * width..][..width]);
        for_rows(threads, y, width, 2 * ELEMENT_WORK, &|first, y| {
            let len = (PIECE / width).max(1) * width;
            for (x, y) in x[first * width..].chunks(len).zip(y.chunks_mut(len)) {
                dispatch!(isa, V => for (x, y) in x.chunks_exact(width).zip(y.chunks_exact_mut(width)) {
                    each_vector!(V, width, part => {
                        let centred = V::read(&x[part()]) - V::read(&means[part()]);
                        centred.mul_add(V::read(&factors[part()]), V::read(&terms[part()])).write(&mut y[part()]);
                    });
                });
                self.activate(isa, y);
            }
        });
    }
}

#[inline(always)]
fn measure<V: Vector>(piece: &[f32]) -> [f32; 2] {
    let mean = row_sum::<V>(piece) / piece.len() as f32;
    let centre = V::splat(mean);
    [
        mean,
        total(fold(
            piece,
            V::zero(),
            centre,
            #[inline(always)]
            |sum, x| (x - centre).mul_add(x - centre, sum),
        )),
    ]
}

/// Finds the moments of each column in one pass. Distances are taken from the first row, since the mean of squares less
/// the square of the mean would cancel badly.
#[inline(always)]
fn measure_columns<V: Vector>(band: &[f32], means: &mut [f32], squares: &mut [f32]) {
    let (width, count) = (means.len(), (band.len() / means.len()) as f32);
    means.fill(0.0);
    squares.fill(0.0);
    for rows in band.chunks(4 * width) {
        each_vector!(V, width, part => {
            let (origin, mut sum, mut square) = (V::read(&band[part()]), V::zero(), V::zero());
            for row in 0..rows.len() / width {
                let distance = V::read(&rows[row * width + part().start..][..part().len()]) - origin;
                (sum, square) = (sum + distance, distance.mul_add(distance, square));
            }
            (V::read(&means[part()]) + sum).write(&mut means[part()]);
            (V::read(&squares[part()]) + square).write(&mut squares[part()]);
        });
    }
    for ((mean, square), origin) in means.iter_mut().zip(squares).zip(band) {
        let (shift, sum) = (*mean / count, *mean);
        // Not `max`, which would hide a NaN.
        let centred = *square - shift * sum;
        (*mean, *square) = (origin + shift, if centred < 0.0 { 0.0 } else { centred });
    }
}
