//! 3×3 layers by Winograd's F(4×4, 3×3), which takes a quarter of the multiplications, and in integers is exact.
//!
//! Transformed bytes fit 16 bits, so it serves the processors that multiply those as fast. Filters are transformed in
//! each run from the ordinary panels, and so cost no memory.

mod block;
mod transforms;

use pteron_compute::Window;
use pteron_compute::tasks::{self, Shared, share};
use pteron_parallel::Parallel;

use self::block::{Block, Rooms};
use super::{Conv, Job, Pass};
use crate::scratch::{Parts, volume};
use crate::simd::{Register, with_register};

/// The outputs along a side of a tile.
const SIDE: usize = 4;
/// The tiles that are multiplied at once.
const GROUP: usize = 4;
/// The most groups in a block. Each block transforms the filters again.
const MOST_GROUPS: usize = 13;
/// Fewer channels do not pay for the transforms, and more would take too much room.
const CHANNELS: core::ops::RangeInclusive<usize> = 16..=2048;

/// The groups of tiles that cover an output; saturates.
fn groups(size: [usize; 2]) -> usize {
    volume(&size.map(|len| len.div_ceil(SIDE))).div_ceil(GROUP)
}

impl Conv {
    fn suits_winograd(&self) -> bool {
        let Window { kernel, stride, dilation, .. } = self.shape.window;
        let is_plain = [kernel, stride, dilation] == [[3; 2], [1; 2], [1; 2]] && self.extra.is_none();
        let (inputs, outputs) = (self.shape.inputs, self.shape.outputs);
        // With a multiple of 8, each tap starts a step, and all steps are arranged alike.
        let has_channels =
            CHANNELS.contains(&inputs) && inputs.is_multiple_of(8) && outputs >= 2 * self.lanes;
        self.widens && is_plain && self.shape.groups == 1 && has_channels
    }

    /// Whether it is faster for an output of this size. Transforming the filters costs about as much as a group.
    pub(super) fn winograd_pays(&self, size: [usize; 2]) -> bool {
        let inputs = self.shape.inputs;
        self.suits_winograd()
            && volume(&[
                groups(size).saturating_add(1),
                36 * GROUP,
                inputs.next_multiple_of(4 * self.lanes),
                5,
            ]) < volume(&[size[0], size[1], 9, inputs, 4])
    }

    /// The room for a block, for outputs of up to `size`.
    pub(super) fn winograd_len(&self, size: [usize; 2]) -> usize {
        if self.suits_winograd() { Rooms::new(self, groups(size).min(MOST_GROUPS)).len } else { 0 }
    }

    /// # Safety
    /// The job must have been checked, and have outputs. Each part must have the room of `winograd_len`.
    pub(super) unsafe fn run_winograd(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        parts: &Parts,
        threads: &dyn Parallel,
    ) {
        let (batch, groups) = (job.size[0], groups(job.output_size));
        let (blocks, panels) =
            (groups.div_ceil(MOST_GROUPS), self.shape.outputs.div_ceil(self.width * self.lanes));
        // A cut of the panels transforms the input again, which costs less than smaller blocks would.
        let (units, count) = (batch * blocks, threads.threads());
        let cuts = if units.is_multiple_of(count) || units >= 4 * count { 1 } else { count.min(panels) };
        let job = Shared::new(job);
        tasks::run(threads, true, units * cuts, &|index, worker| {
            let (cut, image, groups) =
                (index / units, index % units / blocks, share(groups, blocks, index % blocks));
            let (job, rooms) = (job.get(), Rooms::new(self, groups.len()));
            // SAFETY: the caller's contract; tasks have different outputs, and each worker its own part.
            with_register!(bytes self.isa, V => if const { V::WIDENS } { unsafe {
                let room = parts.of(worker)[..rooms.len].as_mut_ptr();
                let block = Block { layer: self, pass, job, image, first: groups.start * GROUP, rooms, room };
                block.run::<V>(share(panels, cuts, cut));
            }});
        });
    }
}
