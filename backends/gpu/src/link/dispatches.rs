//! Gives each kernel its pipeline, its block of uniforms and its bind group.

use pteron_graph::Loading;
use pteron_runtime::{Result, error};
use wgpu::BufferUsages as Usage;

use super::{Buffers, charge_plain, kernels};
use crate::GpuTarget;
use crate::lower::{Schedule, Store, Work};
use crate::run::{Batch, Dispatch};
use crate::shader::Kernel;

/// Takes the schedule's kernels, and returns the dispatches of each stage.
pub(super) fn make(
    target: &GpuTarget,
    schedule: &mut Schedule,
    buffers: &Buffers,
    cx: &Loading,
) -> Result<(Batch, Vec<Vec<Dispatch>>)> {
    let gpu = &target.gpu;
    let alignment = gpu.device.limits().min_uniform_buffer_offset_alignment as usize / 4;
    let (mut compiled, mut words) = (Vec::new(), 0);
    for kernel in kernels(schedule) {
        let (source, fields) = kernel.source();
        let block = words..words + fields.word_count();
        words = block.end.next_multiple_of(alignment);
        compiled.push((gpu.pipeline(source, &kernel.bindings), fields, block));
    }
    charge_plain(gpu, 4 * words, cx)?;
    let uniforms = gpu.buffer(4 * words, Usage::UNIFORM | Usage::COPY_DST);
    let mut batch = Batch::new(gpu.clone(), uniforms.clone(), words, target.abilities.batch_work);

    let (mut compiled, Schedule { stages, stores, .. }) = (compiled.into_iter(), schedule);
    let mut dispatch = |kernel: Kernel| {
        let ((pipeline, layout), fields, block) =
            compiled.next().ok_or_else(|| error!("a shader is missing"))?;
        let (offset, size) = (4 * block.start as u64, std::num::NonZero::new(4 * block.len() as u64));
        let mut resources =
            vec![wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &uniforms, offset, size })];
        for binding in &kernel.bindings {
            resources.push(buffers.get(binding.store)?.as_entire_binding());
        }
        let entries = Vec::from_iter(
            (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }),
        );
        let group = gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &layout,
            entries: &entries,
        });
        let mut written = kernel.bindings.iter().filter(|binding| binding.is_written);
        let updates_state = written.any(|binding| matches!(stores[binding.store.0], Store::State(_)));
        Ok(Dispatch::new(kernel, (pipeline, group), (fields, block), updates_state, &mut batch))
    };
    let each = stages.iter_mut().map(|stage| match &mut stage.work {
        Work::Task(task) => task.kernels.drain(..).map(&mut dispatch).collect(),
        _ => Ok(Vec::new()),
    });
    each.collect::<Result<_>>().map(|all| (batch, all))
}
