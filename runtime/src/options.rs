//! What a method is loaded with.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use crate::hosted::IfHosted;
use crate::plan::Optimizer;
use crate::{Parallel, Registry, Serial};

/// Caps on what one method may use. The defaults are above what real models need.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes for a method's arenas, packed weights and scratch memory together, nested programs included. 16 GiB.
    pub max_memory: u64,
    /// How deeply programs may be nested inside delegates. 8.
    pub max_nesting: usize,
    /// The most values in a method's table, those of nested programs included. 10 million.
    pub max_values: usize,
    /// The most axes of a tensor in the file. 16, which is also the most that it can be.
    pub max_rank: usize,
    /// The most instructions that one run may take in loops and nested programs. 10 million, as in ExecuTorch.
    pub loop_fuel: u64,
    /// How long one run may take. It is checked between steps. None.
    pub timeout: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_memory: 16 << 30,
            max_nesting: 8,
            max_values: 10_000_000,
            max_rank: crate::MAX_RANK,
            loop_fuel: 10_000_000,
            timeout: None,
        }
    }
}

macro_rules! setters {
    ($($field:ident: $type:ty),+) => {$(
        #[doc = concat!("These limits, with another `", stringify!($field), "`.")]
        pub fn $field(self, $field: $type) -> Self {
            Self { $field: $field.into(), ..self }
        }
    )+};
}

impl Limits {
    /// The defaults, for the methods below to change.
    pub fn new() -> Self {
        Self::default()
    }

    setters!(max_memory: u64, max_nesting: usize, max_values: usize, max_rank: usize, loop_fuel: u64, timeout: Duration);
}

/// What the layers of an f32 model multiply in. Sums are in f32 either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// The types that the file has.
    #[default]
    File,
    /// Weights and inputs are rounded to bf16, where the processor multiplies those faster. Results keep about two digits.
    Bf16,
}

/// The kernels, backends, threads and limits that methods are loaded with. Cheap to clone.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The kernels and backends that the method may name.
    pub registry: Arc<Registry>,
    /// The threads that kernels and delegates run on.
    pub threads: Arc<dyn Parallel>,
    /// Whether the registry's optimiser, if any, may rewrite the method. On by default.
    pub optimize: bool,
    /// What an optimiser may multiply in.
    pub precision: Precision,
    /// Whether convolutions and attention take plain loops, against which the fast kernels can be checked.
    #[doc(hidden)]
    pub is_reference: bool,
    /// Where random operators start. The same seed gives the same numbers.
    pub seed: u64,
    /// Caps on what the method may use.
    pub limits: Limits,
    /// Gives the time since any fixed moment. [`Limits::timeout`] needs it.
    pub clock: Option<fn() -> Duration>,
    /// Each is a backend's id, a key and a value, for [`InitContext::option`](crate::InitContext::option).
    #[doc(hidden)]
    pub backend_options: Vec<[String; 3]>,
    #[doc(hidden)]
    pub weight_cache: Option<Arc<dyn crate::WeightCache>>,
    optimizer: IfHosted<Option<Arc<dyn Optimizer>>>,
}

impl Options {
    /// Options for running on the calling thread alone.
    pub fn new(registry: impl Into<Arc<Registry>>) -> Self {
        let (registry, threads) = (registry.into(), Arc::new(Serial));
        Self {
            registry,
            threads,
            optimize: true,
            precision: Precision::File,
            is_reference: false,
            seed: 0,
            limits: Limits::default(),
            clock: None,
            backend_options: Vec::new(),
            weight_cache: None,
            optimizer: IfHosted::default(),
        }
    }

    /// Takes this optimiser in place of the registry's.
    #[doc(hidden)]
    pub fn set_optimizer(&mut self, optimizer: Arc<dyn Optimizer>) {
        self.optimizer = IfHosted::new(|| Some(optimizer.clone()));
    }

    pub(crate) fn optimizer(&self) -> Option<&dyn Optimizer> {
        self.optimizer.get()?.as_deref().or(self.registry.optimizer)
    }
}
