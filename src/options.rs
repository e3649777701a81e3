//! How a method is loaded.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pteron_graph::Target;
use pteron_parallel::fork::PerProcess;
use pteron_runtime::plan::Optimizer;

use crate::engine::{OnTargets, Report};
use crate::weight_cache::Cache;
use crate::{Device, Limits, Placement, Precision, Registry, Result, ensure, standard_registry};

/// In a browser `std` has no clock, files or threads. Testing for it also keeps their code out of the module.
pub(crate) const IS_BARE_WASM: bool = cfg!(all(target_family = "wasm", target_os = "unknown"));

type Loader<'a, T> = &'a dyn Fn(&pteron_runtime::Options) -> Result<T>;

static START: PerProcess<Instant> = PerProcess::new();
static STANDARD: PerProcess<Arc<Registry>> = PerProcess::new();

fn since_start() -> Duration {
    START.get(|inherited| inherited.copied().unwrap_or_else(Instant::now)).elapsed()
}

/// How to load a method: by default with the [`standard_registry`], optimised, and on the fast cores.
#[derive(Clone)]
#[must_use]
pub struct Options {
    registry: Option<Arc<Registry>>,
    threads: Option<usize>,
    optimize: bool,
    precision: Precision,
    is_reference: bool,
    seed: u64,
    limits: Limits,
    backend_options: Vec<[String; 3]>,
    weight_cache: Option<PathBuf>,
    device: Device,
    #[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "only a GPU has parts"))]
    placement: Placement,
    #[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "only a GPU has parts"))]
    report: Option<Report>,
    targets: Vec<Arc<dyn Target>>,
    /// What places work on those, if there are any.
    optimizer: Option<Arc<dyn Optimizer>>,
    clock: Option<fn() -> Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            registry: None,
            threads: None,
            optimize: true,
            precision: Precision::File,
            is_reference: false,
            seed: 0,
            limits: Limits::default(),
            backend_options: Vec::new(),
            weight_cache: None,
            device: Device::Cpu,
            placement: Placement::Auto,
            report: None,
            targets: Vec::new(),
            optimizer: None,
            clock: None,
        }
    }

    /// The kernels and backends that the method may name.
    pub fn registry(self, registry: impl Into<Arc<Registry>>) -> Self {
        Self { registry: Some(registry.into()), ..self }
    }

    /// How many threads a run may use, the caller's included. Results do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Whether to fuse and reorder the method's work at load. Without it, each instruction runs as written.
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize, ..self }
    }

    /// Lets layers multiply in a narrower type than the file's, for speed. Without [`optimize`](Self::optimize) they do not.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Where to run. What a GPU lacks still runs on the CPU, but if the GPU itself is missing or fails, so does the load.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// How much goes to a GPU.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    /// Has loads on a GPU list there what they put where. It is for `pteron inspect`.
    #[doc(hidden)]
    pub fn report(self, report: Report) -> Self {
        Self { report: Some(report), ..self }
    }

    /// The plain path on the CPU, with convolutions and attention on plain loops in f64. It is slow, and is for `pteron check`.
    #[doc(hidden)]
    pub fn reference(self) -> Self {
        Self { optimize: false, is_reference: true, device: Device::Cpu, ..self }
    }

    /// Where random operators start. The same seed gives the same numbers.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Caps on what the method may use.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets an option that the backend with this id reads through [`InitContext::option`](crate::InitContext::option).
    pub fn backend_option(mut self, backend: &str, key: &str, value: &str) -> Self {
        self.backend_options.push([backend, key, value].map(String::from));
        self
    }

    /// Keeps packed weights in this file. Later loads map them from there, so they take no memory that the system
    /// cannot reclaim.
    ///
    /// The file is created if need be, and rebuilt if it is stale or damaged. No trouble with it stops a load: a path
    /// that cannot be written, or that is not a weight cache, is left alone with a warning in the log. Give each model
    /// a file of its own.
    pub fn weight_cache(self, path: impl Into<PathBuf>) -> Self {
        Self { weight_cache: Some(path.into()), ..self }
    }

    /// The time since any fixed moment, for a binding whose target has no clock.
    #[doc(hidden)]
    pub fn clock(self, clock: fn() -> Duration) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// The limits, the seed and the clock, for `pteron-models`.
    #[doc(hidden)]
    pub fn for_tasks(&self) -> (Limits, u64, fn() -> Duration) {
        (self.limits, self.seed, self.clock.unwrap_or(since_start))
    }

    /// Adds a processor to run on, where it can and after those added before it. The CPU takes what they all leave.
    #[doc(hidden)]
    pub fn target(mut self, target: Arc<dyn Target>) -> Self {
        self.targets.push(target);
        let optimizer = OnTargets { targets: self.targets.clone(), report: None, shared_on_host: None };
        Self { optimizer: Some(Arc::new(optimizer)), ..self }
    }

    /// Calls `load` with the runtime's options for loading these methods, and then saves the weight cache.
    pub(crate) fn load<T>(
        &self,
        methods: &[&str],
        load: impl Fn(&pteron_runtime::Options) -> Result<T>,
    ) -> Result<T> {
        if self.device == Device::Cpu {
            self.load_here(methods, &load)
        } else {
            self.load_on_gpu(methods, &load)
        }
    }

    #[cfg(not(feature = "gpu"))]
    fn load_on_gpu<T>(&self, _: &[&str], _: Loader<T>) -> Result<T> {
        crate::bail!(
            Unsupported,
            "this build has no GPU support; build it with the feature `gpu`, or use the device `cpu`"
        )
    }

    #[cfg(feature = "gpu")]
    fn load_on_gpu<T>(&self, methods: &[&str], load: Loader<T>) -> Result<T> {
        ensure!(
            self.optimize,
            InvalidInput,
            "a method that is not optimised runs only on the CPU; choose one of the two"
        );
        crate::gpu::load((&self.device, self.placement), self.report.as_ref(), &|optimizer| {
            Self { optimizer: Some(Arc::new(optimizer)), ..self.clone() }.load_here(methods, load)
        })
    }

    fn load_here<T>(&self, methods: &[&str], load: Loader<T>) -> Result<T> {
        let mut options = self.resolve()?;
        if !IS_BARE_WASM
            && let Some(cache) = self.weight_cache.as_ref().and_then(|path| Cache::open(path, methods))
        {
            let cache = Arc::new(cache);
            options.weight_cache = Some(cache.clone());
            let loaded = load(&options);
            // If the cache was written to meanwhile, the method may hold torn weights, and is loaded again without it.
            if cache.is_unchanged() {
                return loaded.inspect(|_| cache.save());
            }
            options.weight_cache = None;
        }
        load(&options)
    }

    fn resolve(&self) -> Result<pteron_runtime::Options> {
        let registry = self.registry.as_ref().unwrap_or_else(|| {
            STANDARD.get(|inherited| inherited.cloned().unwrap_or_else(|| standard_registry().into()))
        });
        let mut options = pteron_runtime::Options::new(Arc::clone(registry));
        (options.optimize, options.seed, options.limits) = (self.optimize, self.seed, self.limits);
        (options.precision, options.is_reference) = (self.precision, self.is_reference);
        for [backend, key, _] in &self.backend_options {
            ensure!(
                registry.backend(backend).is_some(),
                InvalidInput,
                "option \"{key}\" is for backend \"{backend}\", which is not registered (registered: {})",
                registry.backends().map(|backend| backend.id()).collect::<Vec<_>>().join(", ")
            );
        }
        options.backend_options.clone_from(&self.backend_options);
        if let Some(optimizer) = &self.optimizer {
            options.set_optimizer(optimizer.clone());
        }
        crate::ensure!(
            self.limits.timeout.is_none() || self.clock.is_some() || !IS_BARE_WASM,
            Unsupported,
            "a timeout needs a clock, which this target lacks; limit `loop_fuel` instead"
        );
        options.clock = self.clock.or(Some(since_start));
        options.threads = crate::threads::team(self.threads)?;
        Ok(options)
    }
}
