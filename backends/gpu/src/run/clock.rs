//! Times a traced step by the device's own clock.

use std::time::Duration;

use pteron_runtime::Result;
use wgpu::BufferUsages as Usage;

use crate::device::{Gpu, Patience};

/// Of the two timestamps.
const BYTES: usize = 16;

pub(crate) struct Clock {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    staging: wgpu::Buffer,
    /// Whether a pass will write the queries.
    is_set: bool,
    pub elapsed: Duration,
}

impl Clock {
    pub fn new(gpu: &Gpu) -> Option<Self> {
        gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY).then(|| Self {
            queries: gpu.device.create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: 2,
            }),
            resolved: gpu.buffer(BYTES, Usage::QUERY_RESOLVE | Usage::COPY_SRC),
            staging: gpu.staging(BYTES),
            is_set: false,
            elapsed: Duration::ZERO,
        })
    }

    pub fn writes(&mut self) -> wgpu::ComputePassTimestampWrites<'_> {
        self.is_set = true;
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        }
    }

    /// Runs what has been recorded, and adds the time of its pass.
    pub fn run(&mut self, gpu: &Gpu, mut encoder: wgpu::CommandEncoder, patience: Patience) -> Result<()> {
        if !std::mem::take(&mut self.is_set) {
            return gpu.wait(&gpu.submit(encoder), patience);
        }
        encoder.resolve_query_set(&self.queries, 0..2, &self.resolved, 0);
        encoder.copy_buffer_to_buffer(&self.resolved, 0, &self.staging, 0, BYTES as u64);
        let [start, end]: [u64; 2] = gpu.finish(encoder, (&self.staging, BYTES), patience, |bytes| {
            Ok(bytemuck::pod_read_unaligned(bytes))
        })?;
        let nanoseconds = end.saturating_sub(start) as f64 * f64::from(gpu.queue.get_timestamp_period());
        self.elapsed += Duration::from_nanos(nanoseconds as u64);
        Ok(())
    }
}
