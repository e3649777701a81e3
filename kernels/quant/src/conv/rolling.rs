//! 3×3 depthwise layers with AVX-512 VNNI, which has the registers to interleave and multiply in one walk along a row.
//!
//! Each input column is interleaved once, and joins the sums of the three windows over it. Interleaving scatters the
//! channels over four registers, and narrowing gathers them again, so only the weights are ever put in that order.
#![allow(clippy::needless_range_loop)]

use core::arch::x86_64::*;
use core::mem::transmute;
use core::ops::Range;

use pteron_compute::tasks::{self, Shared, share, task_count};
use pteron_parallel::Parallel;

use super::results::Finish;
use super::{Conv, HEADER, Job, Pass};
use crate::scratch::{Parts, volume};

/// The channels in half a register. The halves are neighbouring channels, or the last channels of neighbouring rows.
const HALF: usize = 32;
/// The input of a band stays within this if it can.
const BAND_BYTES: usize = 96 << 10;

/// A panel's header and its three steps, for the channels of both halves.
type Table = [[__m512i; 4]; HEADER + 3];

/// Where half a register is read and written along one output row.
#[derive(Clone, Copy)]
struct Half {
    inputs: [*const u8; 3],
    output: *mut u8,
    /// The channels that exist.
    mask: u32,
}

impl Conv {
    pub(super) fn rolls(&self, pass: &Pass) -> bool {
        let [down, across] = pass.axes;
        self.depthwise
            && self.isa.has_avx512_vnni()
            && self.extra.is_none()
            && [down.taps, across.taps, across.dilation] == [3, 3, 1]
            && across.stride <= 2
    }

    /// # Safety
    /// The layer must [roll](Self::rolls). The job must have been checked, and have outputs. Each part must have room for
    /// a row of the input.
    pub(super) unsafe fn run_rolling(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        parts: &Parts,
        threads: &dyn Parallel,
    ) {
        let ([batch, _, width], [rows, columns], channels) = (job.size, job.output_size, self.shape.inputs);
        let most = BAND_BYTES / volume(&[width, channels, pass.axes[0].stride]).max(1);
        let (bands, panels) = (rows.div_ceil(2).div_ceil((most / 2).max(2)), channels.div_ceil(2 * HALF));
        let units = batch * bands * panels;
        let tasks = task_count(threads, volume(&[batch, rows, columns, job.packed.len()]) / 2).min(units);
        let job = Shared::new(job);
        tasks::run(threads, true, tasks, &|index, worker| {
            // SAFETY: the caller's contract; units have different outputs, and each worker its own part.
            unsafe {
                let padding = &mut parts.of(worker)[..width * channels];
                padding.fill(self.zero(job.get(), 0));
                for unit in share(units, tasks, index) {
                    let (band, panel) = (unit / panels, unit % panels);
                    let pairs = share(rows.div_ceil(2), bands, band % bands);
                    self.roll(
                        pass,
                        job.get(),
                        (band / bands, 2 * pairs.start..rows.min(2 * pairs.end)),
                        panel,
                        padding,
                    );
                }
            }
        });
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
    unsafe fn roll(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        (image, rows): (usize, Range<usize>),
        panel: usize,
        padding: &[u8],
    ) {
        let ([_, height, width], channels) = (job.size, self.shape.inputs);
        let results = self.results(pass, job, [image, pass.first_pixel(job.output_size, image, 0)], panel);
        let (registers, is_wide) = (results.columns.div_ceil(16), results.columns > HALF);
        let mut table = [[[_mm_setzero_si128(); 4]; 4]; HEADER + 3];
        for (row, table) in table.iter_mut().enumerate() {
            for quarter in 0..4 {
                let register = (if is_wide { quarter } else { quarter % 2 }).min(registers - 1);
                // SAFETY: the panel has these rows and registers.
                let parts: [__m128i; 4] = unsafe {
                    results
                        .panel
                        .add((row * registers + register) * 64)
                        .cast::<[__m128i; 4]>()
                        .read_unaligned()
                };
                (0..4).for_each(|part| table[part][quarter] = parts[part]);
            }
        }
        // SAFETY: a register is four quarters.
        let table: Table = unsafe { transmute(table) };
        let (row_len, first) = (width * channels, panel * 2 * HALF);
        let input = job.input[image * height * row_len..].as_ptr();
        let half = |y: usize, channel: usize| {
            let mut inputs = [padding.as_ptr().wrapping_add(first + channel); 3];
            for tap in 0..3 {
                let y = pass.axes[0].input(y, tap);
                if y < height {
                    inputs[tap] = input.wrapping_add(y * row_len + first + channel);
                }
            }
            let output = results.output.wrapping_add(y * job.output_size[1] * channels + channel);
            Half { inputs, output, mask: u32::MAX >> HALF.saturating_sub(results.columns - channel) }
        };
        for y in rows.clone().step_by(if is_wide { 1 } else { 2 }) {
            // SAFETY: the caller's contract.
            unsafe {
                if results.columns == 2 * HALF {
                    self.walk::<true>(pass, job, [half(y, 0); 2], &table);
                } else {
                    let (other, channel) = if is_wide { (y, HALF) } else { ((y + 1).min(rows.end - 1), 0) };
                    self.walk::<false>(pass, job, [half(y, 0), half(other, channel)], &table);
                }
            }
        }
    }

    /// With `WHOLE`, the first half stands for all of a register.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
    unsafe fn walk<const WHOLE: bool>(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        [low, high]: [Half; 2],
        table: &Table,
    ) {
        let (Finish::Bytes { min, max }, [initial, scales, addends, steps @ ..]) = (job.finish, table) else {
            unreachable!()
        };
        let (channels, min, max) =
            (self.shape.inputs, _mm512_set1_epi8(min as i8), _mm512_set1_ps(max.into()));
        // SAFETY: the caller's contract.
        let zero = _mm512_set1_epi8(unsafe { self.zero(job, 0) } as i8);
        // A column in the padding before the input wraps round, and so exceeds the row's length too.
        let (mut from, row_len) = (pass.axes[1].input(0, 0).wrapping_mul(channels), job.size[2] * channels);
        let (mut to, end) = (0, job.output_size[1] * channels);
        macro_rules! next_column {
            () => {{
                let mut rows = [zero; 3];
                for row in 0..if from < row_len { 3 } else { 0 } {
                    let [first, second] =
                        [low.inputs[row].wrapping_add(from), high.inputs[row].wrapping_add(from)];
                    // SAFETY: the masks keep to the channels of a pixel that exists.
                    rows[row] = unsafe {
                        if WHOLE {
                            _mm512_loadu_si512(first.cast())
                        } else {
                            let first =
                                _mm512_castsi256_si512(_mm256_maskz_loadu_epi8(low.mask, first.cast()));
                            _mm512_inserti64x4::<1>(first, _mm256_maskz_loadu_epi8(high.mask, second.cast()))
                        }
                    };
                }
                from = from.wrapping_add(channels);
                // The fourth byte of each lane meets a weight of 0.
                let [a, b, c] = rows;
                let (early, late) = (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b));
                let (next_early, next_late) = (_mm512_unpacklo_epi8(c, c), _mm512_unpackhi_epi8(c, c));
                [
                    _mm512_unpacklo_epi16(early, next_early),
                    _mm512_unpackhi_epi16(early, next_early),
                    _mm512_unpacklo_epi16(late, next_late),
                    _mm512_unpackhi_epi16(late, next_late),
                ]
            }};
        }
        macro_rules! add {
            ($sums:expr, $column:expr, $step:expr) => {{
                let (mut sums, column) = ($sums, $column);
                for part in 0..4 {
                    sums[part] = _mm512_dpbusd_epi32(sums[part], column[part], steps[$step][part]);
                }
                sums
            }};
        }
        macro_rules! store {
            ($sums:expr) => {{
                let mut levels = $sums;
                for part in 0..4 {
                    let [scale, addend] =
                        [_mm512_castsi512_ps(scales[part]), _mm512_castsi512_ps(addends[part])];
                    levels[part] = _mm512_cvtps_epi32(_mm512_min_ps(
                        _mm512_fmadd_ps(_mm512_cvtepi32_ps(levels[part]), scale, addend),
                        max,
                    ));
                }
                let [a, b, c, d] = levels;
                let bytes = _mm512_max_epu8(
                    _mm512_packus_epi16(_mm512_packs_epi32(a, b), _mm512_packs_epi32(c, d)),
                    min,
                );
                // SAFETY: the masks keep to the channels of an output pixel.
                unsafe {
                    if WHOLE {
                        _mm512_storeu_si512(low.output.add(to).cast(), bytes);
                    } else {
                        _mm256_mask_storeu_epi8(
                            low.output.add(to).cast(),
                            low.mask,
                            _mm512_castsi512_si256(bytes),
                        );
                        _mm256_mask_storeu_epi8(
                            high.output.add(to).cast(),
                            high.mask,
                            _mm512_extracti64x4_epi64::<1>(bytes),
                        );
                    }
                }
                to += channels;
                if to == end {
                    return;
                }
            }};
        }
        let mut first = add!(*initial, next_column!(), 0);
        if pass.axes[1].stride == 2 {
            loop {
                let (sums, column) = (add!(first, next_column!(), 1), next_column!());
                first = add!(*initial, column, 0);
                store!(add!(sums, column, 2));
            }
        }
        // Each of three sums takes its turn at being finished and begun again.
        let column = next_column!();
        let (mut second, mut third);
        (first, second) = (add!(first, column, 1), add!(*initial, column, 0));
        macro_rules! turn {
            ($oldest:ident, $middle:ident, $newest:ident) => {
                let column = next_column!();
                let finished = add!($oldest, column, 2);
                ($middle, $newest) = (add!($middle, column, 1), add!(*initial, column, 0));
                store!(finished);
            };
        }
        loop {
            turn!(first, second, third);
            turn!(second, third, first);
            turn!(third, first, second);
        }
    }
}
