//! Records dispatches, and submits them some at a time: the device starts early, and a run can stop in between.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use pteron_runtime::Result;

use super::arrays::{Arrays, Watch};
use super::clock::Clock;
use crate::device::{Gpu, Patience, Ticket};
use crate::shader::{Fields, Kernel, Launch, Launcher, Parameters};

const DISPATCHES_PER_BATCH: usize = 48;
/// The most workgroups along one side of a grid.
const GRID: usize = 65535;

/// A kernel with all that it needs on the device.
pub(crate) struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
    fields: Fields,
    /// Its words among the part's uniforms.
    block: Range<usize>,
    launcher: Launcher,
    arrays: Watch,
    pub launch: Launch,
    pub updates_state: bool,
}

impl Dispatch {
    pub fn new(
        kernel: Kernel,
        (pipeline, group): (wgpu::ComputePipeline, wgpu::BindGroup),
        (fields, block): (Fields, Range<usize>),
        updates_state: bool,
        batch: &mut Batch,
    ) -> Self {
        let mut parameters = Parameters { fields: &fields, words: &mut batch.words[block.clone()] };
        kernel.fixed.iter().for_each(|(name, word)| _ = parameters.word(name, *word));
        let (launcher, arrays) = (kernel.launcher, Watch::new(kernel.arrays));
        Self { pipeline, group, fields, block, launcher, arrays, launch: Launch::default(), updates_state }
    }
}

pub(crate) struct Batch {
    pub gpu: Arc<Gpu>,
    uniforms: wgpu::Buffer,
    /// A copy of the uniforms, and the part of it that the device has not been sent.
    words: Vec<u32>,
    changed: Option<Range<usize>>,
    /// In this order, since a pass must end before its encoder does.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    dispatches: usize,
    work: u64,
    most_work: u64,
    /// The batch that the device is busy with.
    sent: Option<Ticket>,
    /// While a step is traced, if the device can tell the time.
    pub clock: Option<Clock>,
}

impl Batch {
    pub fn new(gpu: Arc<Gpu>, uniforms: wgpu::Buffer, words: usize, most_work: u64) -> Self {
        let (changed, pass, encoder, dispatches, work, sent, clock) = Default::default();
        Self {
            gpu,
            uniforms,
            words: vec![0; words],
            changed,
            pass,
            encoder,
            dispatches,
            work,
            most_work,
            sent,
            clock,
        }
    }

    /// Drops what a failed run has recorded and not submitted.
    pub fn discard(&mut self) {
        (self.pass, self.clock) = (None, None);
        (self.encoder, self.dispatches, self.work) = (None, 0, 0);
    }

    /// Sets a dispatch's uniforms for these arrays, unless they are the last run's.
    pub fn prepare(&mut self, dispatch: &mut Dispatch, arrays: &Arrays) {
        if dispatch.arrays.refresh(arrays) {
            let mut parameters =
                Parameters { fields: &dispatch.fields, words: &mut self.words[dispatch.block.clone()] };
            dispatch.launch = (dispatch.launcher)(&dispatch.arrays.seen, &mut parameters);
            self.set_groups(dispatch, 0..dispatch.launch.groups);
        }
    }

    fn set_groups(&mut self, dispatch: &Dispatch, groups: Range<usize>) {
        let (block, old) = (dispatch.block.clone(), self.changed.take());
        let mut parameters = Parameters { fields: &dispatch.fields, words: &mut self.words[block.clone()] };
        parameters
            .size("first_group", groups.start)
            .size("end_group", groups.end)
            .size("grid_width", grid(groups.len())[0]);
        self.changed =
            Some(old.map_or(block.clone(), |old| old.start.min(block.start)..old.end.max(block.end)));
    }

    /// Records a prepared dispatch, and returns how many that took. One with more work than a batch may have is cut up.
    pub fn record(&mut self, dispatch: &Dispatch, patience: Patience) -> Result<usize> {
        let Launch { groups, work, .. } = dispatch.launch;
        let slices = usize::try_from(work.div_ceil(self.most_work)).unwrap_or(groups).clamp(1, groups.max(1));
        let each = groups.div_ceil(slices).max(1);
        for first in (0..groups).step_by(each) {
            let len = each.min(groups - first);
            if slices > 1 {
                self.set_groups(dispatch, first..first + len);
            }
            let (pass, [width, height]) = (self.pass(), grid(len));
            pass.set_pipeline(&dispatch.pipeline);
            pass.set_bind_group(0, &dispatch.group, &[]);
            pass.dispatch_workgroups(width as u32, height as u32, 1);
            (self.dispatches, self.work) = (self.dispatches + 1, self.work.saturating_add(work));
            // The slices have one block of uniforms, so each needs a submission of its own.
            if slices > 1 || self.dispatches >= DISPATCHES_PER_BATCH || self.work >= self.most_work {
                self.flush(patience)?;
            }
        }
        Ok(groups.div_ceil(each))
    }

    fn pass(&mut self) -> &mut wgpu::ComputePass<'static> {
        self.pass.get_or_insert_with(|| {
            let timestamp_writes = self.clock.as_mut().map(Clock::writes);
            let encoder = self.encoder.get_or_insert_with(|| self.gpu.encoder());
            encoder
                .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes })
                .forget_lifetime()
        })
    }

    /// All that has been recorded, for the caller to add copies to and submit.
    pub fn close(&mut self) -> wgpu::CommandEncoder {
        (self.pass, self.dispatches, self.work) = (None, 0, 0);
        if let Some(changed) = self.changed.take() {
            self.gpu.queue.write_buffer(
                &self.uniforms,
                4 * changed.start as u64,
                bytemuck::cast_slice(&self.words[changed]),
            );
        }
        self.encoder.take().unwrap_or_else(|| self.gpu.encoder())
    }

    /// Submits the batch, and waits for the one before it. So the device is never idle, nor far behind.
    pub fn flush(&mut self, patience: Patience) -> Result<()> {
        let encoder = self.close();
        if let Some(clock) = &mut self.clock {
            return clock.run(&self.gpu, encoder, patience);
        }
        let earlier = self.sent.replace(self.gpu.submit(encoder));
        earlier.map_or(Ok(()), |ticket| self.gpu.wait(&ticket, patience))
    }

    /// Waits for all that has been recorded, and returns the device's time for it, if there is a clock.
    pub fn drain(&mut self, patience: Patience) -> Result<Option<Duration>> {
        self.flush(patience)?;
        self.sent.take().map_or(Ok(()), |ticket| self.gpu.wait(&ticket, patience))?;
        Ok(self.clock.take().map(|clock| clock.elapsed))
    }
}

/// The width and the height of a grid with at least so many workgroups.
fn grid(groups: usize) -> [usize; 2] {
    let height = groups.div_ceil(GRID).max(1);
    [groups.div_ceil(height), height]
}
