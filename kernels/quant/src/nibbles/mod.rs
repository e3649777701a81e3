//! A fully connected layer with 4-bit weights, on dynamically quantised rows.
//!
//! The weights lie in *panels* of two registers of outputs, which are read strictly in order. A panel starts
//! with a float for each output: the sum of its weights, then its scale and its bias if it has any. Each group
//! follows: one register with the bf16 scales of both halves, or one for each with f32 scales, then two registers for
//! every eight inputs.
#![allow(unsafe_code)]

mod pack;
mod stream;
mod tile;

use pteron_compute::Isa;
use pteron_compute::tasks::{self, Shared, share, task_count};
use pteron_parallel::Parallel;

pub use self::pack::NibbleRow;
use self::stream::STREAMS;
use self::tile::Panel;
use crate::dynamic::Tokens;
use crate::scratch::{Parts, room, volume};
use crate::simd::{Register, dispatch, with_register};

/// Groups are whole blocks of this many inputs.
const BLOCK: usize = 32;
/// Up to this many rows read the nibbles directly. More share a copy of each panel in bytes.
const FEW_ROWS: usize = 2;
/// The quantised rows that meet every panel before the next rows do: a part of the second-level cache.
const ROW_BYTES: usize = 256 << 10;

/// For few rows, each thread gets one more task for this many bytes of weights.
const STREAM_TASK_BYTES: usize = 4 << 20;

/// A fully connected layer with 4-bit weights, without the weights.
#[derive(Clone, Copy)]
pub struct NibbleLinear {
    isa: Isa,
    inputs: usize,
    outputs: usize,
    /// The inputs in a group, and the number of groups. A layer that is not `grouped` has one, padded.
    group: usize,
    groups: usize,
    grouped: bool,
    scaled: bool,
    biased: bool,
    lanes: usize,
    /// The registers that a group's scales take.
    scale_registers: usize,
}

/// Weight caches know a layer by this text, so it must not change while the layout does not.
impl core::fmt::Debug for NibbleLinear {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        let Self { isa, inputs, outputs, group, groups, grouped, scaled, biased, lanes, .. } = self;
        write!(
            f,
            "NibbleLinear {{ isa: {isa:?}, inputs: {inputs}, outputs: {outputs}, group: {group}, groups: {groups}, \
             grouped: {grouped}, scaled: {scaled}, biased: {biased}, lanes: {lanes} }}{}",
            if self.scale_registers == 2 { " with f32 scales" } else { "" }
        )
    }
}

impl NibbleLinear {
    /// A layer that may have a scale for every `group` inputs, a scale for each output, and a bias.
    ///
    /// `None` if a size is 0, or the groups are not multiples of 32 that divide the inputs.
    pub fn new(
        isa: Isa,
        [outputs, inputs]: [usize; 2],
        group: Option<usize>,
        scaled: bool,
        biased: bool,
    ) -> Option<Self> {
        let fits = group.is_none_or(|group| group.is_multiple_of(BLOCK) && inputs.is_multiple_of(group));
        let (grouped, group) = (group.is_some(), group.or(inputs.checked_next_multiple_of(BLOCK))?);
        let (lanes, groups) = (with_register!(isa, V => V::LANES), inputs.div_ceil(group.max(1)));
        (fits && inputs > 0 && outputs > 0).then_some(Self {
            isa,
            inputs,
            outputs,
            group,
            groups,
            grouped,
            scaled,
            biased,
            lanes,
            scale_registers: 1,
        })
    }

    /// The same layer, with its groups' scales in f32 rather than bf16.
    pub fn with_wide_scales(self) -> Self {
        Self { scale_registers: 2, ..self }
    }

    /// `[outputs, inputs]`.
    pub fn shape(&self) -> [usize; 2] {
        [self.outputs, self.inputs]
    }

    fn header_len(&self) -> usize {
        (1 + usize::from(self.scaled) + usize::from(self.biased)) * 8 * self.lanes
    }

    /// The bytes of a panel's groups, with weights of `bits`; saturates.
    fn groups_len(&self, bits: usize) -> usize {
        volume(&[self.groups, self.scale_registers + self.group / 16 * bits, 4 * self.lanes])
    }

    fn panel_len(&self) -> usize {
        self.groups_len(4).saturating_add(self.header_len())
    }

    /// The size of the packed weights; saturates.
    pub fn packed_len(&self) -> usize {
        self.panel_len().saturating_mul(self.outputs.div_ceil(2 * self.lanes))
    }

    /// The distance between quantised rows: an odd number of cache lines, so that they do not share sets.
    fn row_stride(&self) -> usize {
        ((self.group * self.groups).div_ceil(64) | 1).saturating_mul(64)
    }

    fn worker_len(&self, rows: usize) -> usize {
        if rows > FEW_ROWS { self.groups_len(8) } else { 0 }
    }

    /// The scratch, in bytes, for up to `rows` rows; saturates.
    pub fn scratch_len(&self, rows: usize, threads: usize) -> usize {
        Tokens::scratch_len(rows, self.row_stride()).saturating_add(room(self.worker_len(rows), threads))
    }

    /// Quantises each row of `input` by its own range, multiplies, and adds `residual`.
    ///
    /// # Panics
    /// If a length does not match, or the scratch is too short.
    pub fn run(
        &self,
        packed: &[u8],
        (input, rows): (&[f32], usize),
        residual: Option<&[f32]>,
        output: &mut [f32],
        mut scratch: &mut [u8],
        threads: &dyn Parallel,
    ) {
        assert_eq!(packed.len(), self.packed_len(), "the packed weights are another layer's");
        assert_eq!(input.len(), volume(&[rows, self.inputs]), "the input does not match its shape");
        assert_eq!(output.len(), volume(&[rows, self.outputs]), "the output does not match its shape");
        assert!(
            residual.is_none_or(|residual| residual.len() == output.len()),
            "the residual does not match"
        );
        if rows == 0 {
            return;
        }
        let tokens = Tokens::new(self.isa, input, [rows, self.row_stride()], &mut scratch, threads);
        let parts = Parts::new(scratch, self.worker_len(rows), threads.threads());
        let (panels, bands) = (self.outputs.div_ceil(2 * self.lanes), tokens.bytes.len().div_ceil(ROW_BYTES));
        let bands = bands.min(rows.div_ceil(24));
        // Waiting for a byte of weights takes as long as several multiplications.
        let tasks = task_count(threads, volume(&[rows.max(8), packed.len()]));
        // Each task starts its streams cold, so one row is cut finely only when it is long.
        let most =
            if rows > FEW_ROWS { tasks } else { (1 + packed.len() / STREAM_TASK_BYTES) * threads.threads() };
        let (cuts, output) = (tasks.min(most).min(panels), Shared::new(output.as_mut_ptr()));
        let panel = |index: usize| {
            let first = index * 2 * self.lanes;
            Panel {
                layer: self,
                start: packed[index * self.panel_len()..].as_ptr(),
                columns: (self.outputs - first).min(2 * self.lanes),
                tokens,
                residual: residual.map_or(core::ptr::null(), |residual| residual[first..].as_ptr()),
                output: output.get().wrapping_add(first),
            }
        };
        tasks::run(threads, tasks > 1, cuts * bands, &|index, worker| {
            let (band, own) = (share(rows, bands, index % bands), share(panels, cuts, index / bands));
            if rows > FEW_ROWS {
                for panel in own.map(panel) {
                    // SAFETY: the lengths were checked; tasks have different outputs, and each worker its own part.
                    with_register!(self.isa, V => unsafe { panel.run::<V>(band.clone(), parts.of(worker)) });
                }
                return;
            }
            if self.isa.reads_in_order() {
                for panel in own.map(panel) {
                    dispatch!(self.isa, V => if const { V::LANES >= 8 } {
                        // SAFETY: as above.
                        for row in band.clone() { unsafe { stream::multiply::<V, 1>(&[panel], row) } }
                    });
                }
                return;
            }
            // A stream that has ended repeats a panel of the first, which is in the cache.
            let each = own.len().div_ceil(STREAMS);
            for first in own.start..own.start + each {
                let index = |stream: usize| {
                    Some(first + stream * each).filter(|&index| index < own.end).unwrap_or(first)
                };
                let panels = core::array::from_fn(|stream| panel(index(stream)));
                // SAFETY: as above.
                dispatch!(self.isa, V => for row in band.clone() { unsafe { stream::multiply::<V, STREAMS>(&panels, row) } });
            }
        });
    }
}
