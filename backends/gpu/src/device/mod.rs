//! An open adapter, which all the methods on it share.

mod adapters;
mod tiles;
mod transfers;
mod wait;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use pteron_runtime::{Error, Result, error};
use wgpu::BufferUsages as Usage;

pub use self::adapters::{Adapter, Kind};
pub use self::tiles::{TILES, Tiles};
pub(crate) use self::transfers::{Patience, Ticket};
use crate::shader::Binding;

/// The storage buffers that any WebGPU device can give a shader.
pub(crate) const MAX_BINDINGS: usize = 8;
/// Shaders count in 32 bits, nibbles too.
const MAX_BINDING_BYTES: u64 = 1 << 30;
/// Past this many pipelines, those that no method holds are forgotten.
const MAX_PIPELINES: usize = 1024;

/// What shaders and plans depend on. Tests and benchmarks lower these, to take the paths of other devices.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Abilities {
    pub tiles: Tiles,
    pub has_subgroups: bool,
    /// The largest buffer that a shader can see.
    pub binding_bytes: usize,
    /// About the most operations in one submission. It bounds how long a run cannot be stopped, and keeps the system
    /// from taking the device for hung.
    pub batch_work: u64,
}

/// A buffer of constants, and what keeps the addresses in its key from being used again.
pub(crate) struct Shared {
    pub buffer: wgpu::Buffer,
    pub _source: Box<dyn Send + Sync>,
}

/// A device, and what has been made on it.
pub struct Gpu {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    adapter: Adapter,
    abilities: Abilities,
    /// The first fault that no caller could be told of. After one, the device is not used again.
    trouble: Arc<OnceLock<Error>>,
    pipelines: Mutex<HashMap<String, (wgpu::ComputePipeline, wgpu::BindGroupLayout)>>,
    constants: Mutex<HashMap<Vec<u8>, Weak<Shared>>>,
    made: AtomicUsize,
    /// The bytes of constants that wait to be submitted.
    unsent: AtomicUsize,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn lost(cause: impl Display) -> Error {
    error!("the GPU was lost ({cause}); load the method again, or use the device `cpu`")
}

fn translate(cause: &wgpu::Error) -> Error {
    match cause {
        wgpu::Error::OutOfMemory { .. } => {
            error!(
                Limit,
                "the GPU has too little memory; free other methods, use a smaller model, or use the device `cpu`"
            )
        }
        _ => {
            let cause = Vec::from_iter(cause.to_string().split_whitespace().map(String::from)).join(" ");
            error!("the GPU's driver refused its work ({cause}); update the driver, or use the device `cpu`")
        }
    }
}

/// wgpu would count the turns of every loop, which keeps drivers from unrolling them. Its other checks stay.
#[allow(unsafe_code, reason = "wgpu cannot check that loops end")]
fn module(device: &wgpu::Device, source: &str) -> wgpu::ShaderModule {
    let descriptor =
        wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
    let checks =
        wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
    // SAFETY: the shaders are our own, and each of their loops counts towards a constant or a size of at most 2³⁰.
    unsafe { device.create_shader_module_trusted(descriptor, checks) }
}

/// The adapters of this system, the best first.
pub fn adapters() -> Result<Vec<Adapter>> {
    Ok(adapters::all()?.into_iter().map(|(adapter, _)| adapter).collect())
}

impl Gpu {
    /// The best hardware adapter, or the best whose name contains `name`. It stays open, unless it is lost.
    pub fn open(name: Option<&str>) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Arc<Gpu>>> = Mutex::new(Vec::new());
        let mut all = adapters::all()?;
        let position = adapters::choose(&Vec::from_iter(all.iter().map(|(adapter, _)| adapter)), name)?;
        let (adapter, handle) = all.swap_remove(position);
        let mut open = lock(&OPEN);
        open.retain(|gpu| gpu.trouble.get().is_none());
        if let Some(gpu) =
            open.iter().find(|gpu| (&gpu.adapter.name, gpu.adapter.api) == (&adapter.name, adapter.api))
        {
            return Ok(gpu.clone());
        }
        let gpu = Arc::new(Self::new(adapter, &handle)?);
        open.push(gpu.clone());
        Ok(gpu)
    }

    fn new(adapter: Adapter, handle: &wgpu::Adapter) -> Result<Self> {
        use wgpu::Features;
        let mut wanted = Features::TIMESTAMP_QUERY;
        // Browsers want a directive for them that wgpu's own compiler refuses.
        wanted.set(Features::SUBGROUP, !cfg!(target_family = "wasm"));
        let (features, limits) = (handle.features() & wanted, handle.limits());
        let request = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: limits.clone(),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = wait::block_on(handle.request_device(&request)).map_err(|cause| {
            error!(
                Unsupported,
                "{} cannot be opened ({cause}); update its driver, or use the device `cpu`", adapter.name
            )
        })?;
        let trouble = Arc::new(OnceLock::new());
        let [for_errors, for_loss] = [trouble.clone(), trouble.clone()];
        device.on_uncaptured_error(Arc::new(move |cause| _ = for_errors.set(translate(&cause))));
        device.set_device_lost_callback(move |reason, message| {
            _ = for_loss.set(if message.is_empty() {
                lost(format_args!("{reason:?}"))
            } else {
                lost(message)
            });
            wait::wake();
        });
        let is_roomy =
            limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x) >= 256;
        let binding_bytes =
            limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(MAX_BINDING_BYTES);
        let abilities = Abilities {
            tiles: tiles::of(if is_roomy { adapter.kind } else { Kind::Other }),
            has_subgroups: features.contains(Features::SUBGROUP),
            binding_bytes: binding_bytes as usize & !15,
            batch_work: if adapter.kind == Kind::Software { 1 << 26 } else { 1 << 32 },
        };
        let (pipelines, constants, made, unsent) = Default::default();
        Ok(Self { device, queue, adapter, abilities, trouble, pipelines, constants, made, unsent })
    }

    /// What it is.
    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// What it can do.
    pub fn abilities(&self) -> Abilities {
        self.abilities
    }

    /// How many buffers and pipelines have been made on it.
    pub fn made_count(&self) -> usize {
        self.made.load(Ordering::Relaxed)
    }

    /// Loses the device, as a reset of its driver would.
    pub fn destroy(&self) {
        self.device.destroy();
    }

    fn note(&self, trouble: Error) {
        _ = self.trouble.set(trouble);
    }

    pub(crate) fn ensure_sound(&self) -> Result<()> {
        wait::ensure_same_process()?;
        self.trouble.get().map_or(Ok(()), |trouble| Err(trouble.clone()))
    }

    /// Makes things on the device. wgpu reports no failure where it happens, so they are all collected at the end.
    pub(crate) fn catching<T>(&self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        self.ensure_sound()?;
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let made = make();
        // A lack of memory comes first, since it causes the others.
        let causes = Vec::from_iter(scopes.into_iter().rev().map(|scope| scope.pop()));
        let cause = causes.into_iter().filter_map(wait::block_on).next();
        self.ensure_sound()?;
        let Some(cause) = cause else { return made };
        // Some of them may be invalid.
        lock(&self.pipelines).clear();
        lock(&self.constants).clear();
        Err(translate(&cause))
    }

    pub(crate) fn buffer(&self, bytes: usize, usage: Usage) -> wgpu::Buffer {
        self.made.fetch_add(1, Ordering::Relaxed);
        let size = bytes.max(1).next_multiple_of(16) as u64;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    pub(crate) fn storage(&self, bytes: usize) -> wgpu::Buffer {
        self.buffer(bytes, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)
    }

    pub(crate) fn staging(&self, bytes: usize) -> wgpu::Buffer {
        self.buffer(bytes, Usage::MAP_READ | Usage::COPY_DST)
    }

    /// The constants under a key, which `make` uploads unless a method still has them.
    pub(crate) fn share(&self, key: Vec<u8>, make: impl FnOnce() -> Result<Shared>) -> Result<Arc<Shared>> {
        if let Some(known) = lock(&self.constants).get(&key).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let (shared, mut constants) = (Arc::new(make()?), lock(&self.constants));
        if constants.len() == constants.capacity() {
            constants.retain(|_, shared| shared.strong_count() > 0);
        }
        constants.insert(key, Arc::downgrade(&shared));
        Ok(shared)
    }

    /// The pipeline of a shader, whose first binding is its uniforms.
    pub(crate) fn pipeline(
        &self,
        source: String,
        bindings: &[Binding],
    ) -> (wgpu::ComputePipeline, wgpu::BindGroupLayout) {
        if let Some(known) = lock(&self.pipelines).get(&source) {
            return known.clone();
        }
        self.made.fetch_add(1, Ordering::Relaxed);
        let storage =
            bindings.iter().map(|own| wgpu::BufferBindingType::Storage { read_only: !own.is_written });
        let kinds = [wgpu::BufferBindingType::Uniform].into_iter().chain(storage);
        let entries = Vec::from_iter((0..).zip(kinds).map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        }));
        let device = &self.device;
        let group = device
            .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&group)],
            ..Default::default()
        });
        let module = module(device, &source);
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&layout),
            module: &module,
            entry_point: None,
            // Each kernel writes its workgroup memory before it reads it.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        let mut pipelines = lock(&self.pipelines);
        if pipelines.len() >= MAX_PIPELINES {
            pipelines.clear();
        }
        pipelines.insert(source, (pipeline.clone(), group.clone()));
        (pipeline, group)
    }
}
