//! What a method is loaded with.

use std::ffi::c_char;
use std::sync::Arc;
use std::time::Duration;

use pteron::{Limits, Options, Precision, Registry, Result, bail, standard_registry};
use pteron_plugin::pointers::text;
use pteron_plugin::status::pteron_status;
use pteron_plugin::tables::{pteron_backend, pteron_kernel};

use crate::errors::guard;
use crate::handles::{self, create, exclusive, free};

/// How to load a method. Changing them does not affect the methods that are already loaded.
pub struct pteron_options {
    inner: Options,
    limits: Limits,
    registry: Arc<Registry>,
}

/// One of the `PTERON_LIMIT_` codes.
pub type pteron_limit = i32;

/// The most bytes for a method's tensors, packed weights and scratch memory together. 16 GiB.
pub const PTERON_LIMIT_MEMORY: pteron_limit = 1;
/// How many milliseconds one run may take; it is checked between steps. 0, which means any.
pub const PTERON_LIMIT_TIMEOUT_MS: pteron_limit = 2;
/// The most instructions that one run may take in loops and nested programs. 10 million.
pub const PTERON_LIMIT_LOOP_FUEL: pteron_limit = 3;
/// How deeply programs may be nested inside delegates. 8.
pub const PTERON_LIMIT_NESTING: pteron_limit = 4;
/// The most values in a method. 10 million.
pub const PTERON_LIMIT_VALUES: pteron_limit = 5;
/// The most axes of a tensor. 16.
pub const PTERON_LIMIT_RANK: pteron_limit = 6;

/// One of the `PTERON_PRECISION_` codes.
pub type pteron_precision = i32;

/// The types that the file has. The default.
pub const PTERON_PRECISION_FILE: pteron_precision = 0;
/// bf16, where the processor is faster at that. Results keep about two digits.
pub const PTERON_PRECISION_BF16: pteron_precision = 1;

impl pteron_options {
    pub(crate) fn resolve(&self) -> Options {
        self.inner.clone().limits(self.limits).registry(Arc::clone(&self.registry))
    }
}

/// # Safety
/// `options` is null or a live handle that no other thread is using.
unsafe fn edit(
    options: *mut pteron_options,
    edit: impl FnOnce(&mut pteron_options) -> Result<()>,
) -> pteron_status {
    // SAFETY: the caller's promise.
    guard(|| edit(unsafe { exclusive(options, "options") }?))
}

/// # Safety
/// As for [`edit`].
unsafe fn set(options: *mut pteron_options, set: impl FnOnce(Options) -> Result<Options>) -> pteron_status {
    // SAFETY: the caller's promise.
    unsafe { edit(options, |options| set(options.inner.clone()).map(|changed| options.inner = changed)) }
}

/// The defaults: the standard kernels and backends, optimised, on the fast cores.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_new(out: *mut *mut pteron_options) -> pteron_status {
    let defaults = || {
        Ok(pteron_options {
            inner: Options::new(),
            limits: Limits::default(),
            registry: standard_registry().into(),
        })
    };
    // SAFETY: the library's contract.
    unsafe { create(out, defaults) }
}

/// How many threads a run may use, the caller's included: 1 to 1024. Results do not depend on it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_set_threads(
    options: *mut pteron_options,
    threads: usize,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { set(options, |options| Ok(options.threads(threads))) }
}

/// Whether to fuse and reorder the method's work at load. Without it, each instruction runs as written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_set_optimize(
    options: *mut pteron_options,
    optimize: bool,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { set(options, |options| Ok(options.optimize(optimize))) }
}

/// What the layers of an optimised f32 model multiply in. Sums are in f32 either way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_set_precision(
    options: *mut pteron_options,
    precision: pteron_precision,
) -> pteron_status {
    let apply = |options: Options| match precision {
        PTERON_PRECISION_FILE => Ok(options.precision(Precision::File)),
        PTERON_PRECISION_BF16 => Ok(options.precision(Precision::Bf16)),
        _ => bail!(InvalidInput, "{precision} is not one of the PTERON_PRECISION_ codes"),
    };
    // SAFETY: the library's contract.
    unsafe { set(options, apply) }
}

/// Where to run: "cpu", "gpu" for the best hardware adapter, or "gpu:NAME" for the one whose name contains NAME.
///
/// Loading fails if there is no such adapter, or if the library was built without the feature `gpu`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_set_device(
    options: *mut pteron_options,
    device: *const c_char,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { set(options, |options| Ok(options.device(text(device, "device")?.parse()?))) }
}

/// How much goes to a GPU: "auto" for what pays for its transfers, or "all" for all that it supports.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_set_placement(
    options: *mut pteron_options,
    placement: *const c_char,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { set(options, |options| Ok(options.placement(text(placement, "placement")?.parse()?))) }
}

/// Where random operators start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_set_seed(options: *mut pteron_options, seed: u64) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { set(options, |options| Ok(options.seed(seed))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_set_limit(
    options: *mut pteron_options,
    limit: pteron_limit,
    value: u64,
) -> pteron_status {
    let apply = |pteron_options { limits, .. }: &mut pteron_options| {
        let count = usize::try_from(value).unwrap_or(usize::MAX);
        match limit {
            PTERON_LIMIT_MEMORY => limits.max_memory = value,
            PTERON_LIMIT_TIMEOUT_MS => limits.timeout = (value > 0).then(|| Duration::from_millis(value)),
            PTERON_LIMIT_LOOP_FUEL => limits.loop_fuel = value,
            PTERON_LIMIT_NESTING => limits.max_nesting = count,
            PTERON_LIMIT_VALUES => limits.max_values = count,
            PTERON_LIMIT_RANK => limits.max_rank = count,
            _ => bail!(InvalidInput, "{limit} is not one of the PTERON_LIMIT_ codes"),
        }
        Ok(())
    };
    // SAFETY: the library's contract.
    unsafe { edit(options, apply) }
}

/// Keeps packed weights in this file, and maps them from there at later loads. Give each model a file of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_set_weight_cache(
    options: *mut pteron_options,
    path: *const c_char,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { set(options, |options| Ok(options.weight_cache(handles::path(path)?))) }
}

/// Sets an option that the backend with this id can read while it makes a delegate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_set_backend_option(
    options: *mut pteron_options,
    backend: *const c_char,
    key: *const c_char,
    value: *const c_char,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        set(options, |options| {
            Ok(options.backend_option(text(backend, "backend")?, text(key, "key")?, text(value, "value")?))
        })
    }
}

/// Adds a backend, in place of any with its id. The table and the id are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_add_backend(
    options: *mut pteron_options,
    backend: *const pteron_backend,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        edit(options, |options| pteron_plugin::add_backend(Arc::make_mut(&mut options.registry), backend))
    }
}

/// Adds a kernel, in place of any with its name. The table and the schema are copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_add_kernel(
    options: *mut pteron_options,
    kernel: *const pteron_kernel,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        edit(options, |options| pteron_plugin::add_kernel(Arc::make_mut(&mut options.registry), kernel))
    }
}

/// Adds the backends and kernels of a shared library. This runs its code, and it stays loaded for good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_add_plugin(
    options: *mut pteron_options,
    path: *const c_char,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        edit(options, |options| {
            pteron_plugin::load(Arc::make_mut(&mut options.registry), handles::path(path)?)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_options_free(options: *mut pteron_options) {
    // SAFETY: the library's contract.
    unsafe { free(options) }
}
