//! What the steps of one part share: its arrays, its batch, and the transfers at its two ends.

use std::sync::{Arc, Mutex};

use pteron_runtime::{Args, Context, DeviceWork, Error, Result, ensure, error};

use super::arrays::Arrays;
use super::batch::Batch;
use super::machine::Updates;
use crate::array::Array;
use crate::device::lock;
use crate::lanes::{Lane, narrow, widen};
use crate::link::Buffers;
use crate::lower::{Check, Counted, Crossing};

/// The note that `shaders/check.wgsl` leaves: the check's number plus one, the size, and the index.
pub(crate) const FAULT_BYTES: usize = 16;

pub(crate) struct Session {
    pub batch: Batch,
    pub arrays: Arrays,
    pub inputs: Vec<Crossing>,
    pub outputs: Vec<Crossing>,
    pub buffers: Buffers,
    pub staging: wgpu::Buffer,
    pub checks: Vec<Check>,
    pub updates: Arc<Mutex<Updates>>,
    /// Whether an earlier part has changed state in this run.
    pub had_updated: bool,
    /// Where narrow inputs are widened.
    pub room: Vec<u32>,
}

impl Session {
    /// A dense array's buffer, with its first byte and its length there.
    pub fn bytes_of(&self, crossing: &Crossing) -> Result<(&wgpu::Buffer, usize, usize)> {
        let (array, width) = (&self.arrays[crossing.array], Lane::of(crossing.dtype)?.bytes());
        let start = if array.count() == 0 { 0 } else { array.offset as usize * width };
        Ok((self.buffers.get(crossing.store)?, start, array.count() * width))
    }

    /// Starts a run. The part's inputs are the first arguments.
    pub fn upload(&mut self, cx: &Context, args: &Args, work: &mut DeviceWork) -> Result<()> {
        let gpu = self.batch.gpu.clone();
        gpu.ensure_sound()?;
        self.batch.discard();
        self.had_updated = *lock(&self.updates).of_run(cx.run_number());
        self.buffers.guards.set(&gpu)?;
        self.buffers.faults.iter().for_each(|faults| gpu.queue.write_buffer(faults, 0, &[0; FAULT_BYTES]));
        for (index, input) in self.inputs.iter().enumerate() {
            let tensor = args.tensor(index)?;
            ensure!(
                tensor.numel() <= input.capacity,
                "a tensor of shape {:?} is larger than was planned",
                tensor.shape()
            );
            self.arrays.set(input.array, Array::dense(tensor.shape())?);
            // An input that only gives a size or a position has no buffer.
            if let Some(buffer) = self.buffers.get_used(input.store).filter(|_| tensor.numel() > 0) {
                let bytes = widen(tensor.bytes(), input.dtype, &mut self.room)?;
                gpu.queue.write_buffer(buffer, 0, bytes);
                work.moved_bytes += bytes.len();
            }
        }
        Ok(())
    }

    /// Ends a run. The part's outputs are the arguments from `first` on.
    pub fn download(
        &mut self,
        cx: &Context,
        (args, first): (&mut Args, usize),
        work: &mut DeviceWork,
    ) -> Result<()> {
        let (mut encoder, mut len) = (self.batch.close(), FAULT_BYTES);
        self.buffers
            .faults
            .iter()
            .for_each(|own| encoder.copy_buffer_to_buffer(own, 0, &self.staging, 0, FAULT_BYTES as u64));
        for output in &self.outputs {
            let (buffer, start, own) = self.bytes_of(output)?;
            encoder.copy_buffer_to_buffer(buffer, start as u64, &self.staging, len as u64, own as u64);
            len += own;
        }
        work.moved_bytes = len - FAULT_BYTES;
        self.batch.gpu.finish(encoder, (&self.staging, len), &|| cx.check_stop(), |bytes| {
            let (note, mut rest) = bytes.split_at(FAULT_BYTES);
            self.fault(bytemuck::pod_read_unaligned(note), work).map_or(Ok(()), Err)?;
            for (index, output) in self.outputs.iter().enumerate() {
                let mut tensor = args.output(first + index)?;
                tensor.resize(self.arrays[output.array].shape())?;
                narrow(
                    rest.split_off(..self.bytes_of(output)?.2).unwrap_or_default(),
                    output.dtype,
                    tensor.bytes_mut(),
                );
            }
            Ok(())
        })?;
        self.buffers.guards.check(&self.batch.gpu)
    }

    /// The error that a note stands for.
    fn fault(&self, [number, size, low, high]: [u32; 4], work: &mut DeviceWork) -> Option<Error> {
        let check = self.checks.get((number as usize).checked_sub(1)?)?;
        let index = (u64::from(high) << 32 | u64::from(low)) as i64;
        work.culprit = Some(check.culprit);
        // The updates after it have done nothing.
        lock(&self.updates).has_any &= self.had_updated || check.follows_update;
        Some(match check.counted {
            Counted::Rows => error!("index {index} is out of range for {size} rows"),
            Counted::Axis(axis) => error!("index {index} is out of range for axis {axis}, of size {size}"),
            Counted::Positions => error!("index {index} is out of range for a cache of {size} positions"),
        })
    }
}
