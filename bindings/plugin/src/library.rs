//! Checks tables and registers them, whether they come from the application or from a shared library.

use std::error::Error;
use std::ffi::c_void;
use std::path::Path;

use libloading::Library;
use pteron::{Registry, Result, bail, ensure, error, foreign};

use crate::backend::ForeignBackend;
use crate::call::{self, Role};
use crate::pointers::{null, reference, slice, text};
use crate::tables::{PTERON_TABLE_VERSION, pteron_backend, pteron_kernel, pteron_plugin};

/// Something with pointers that C uses, and that `pteron.h` says any thread may use.
#[derive(Clone, Copy)]
pub(crate) struct Shared<T>(T);

// SAFETY: whoever fills a table promises this.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

impl<T: Copy> Shared<T> {
    pub fn new(inner: T) -> Self {
        Self(inner)
    }

    pub fn get(&self) -> T {
        self.0
    }
}

/// Adds the backends and kernels of a shared library that defines `pteron_plugin_entry`. After an error the registry is
/// as it was. The library stays loaded for good.
///
/// # Safety
/// This runs the library's code, which must keep to `pteron.h`.
pub unsafe fn load(registry: &mut Registry, path: &Path) -> Result<()> {
    let name = path.display();
    // The system would look for a bare name only among its own libraries. Android's apps rely on that.
    let is_bare = path.components().count() == 1;
    ensure!(is_bare || path.exists(), Io, "plugin {name} does not exist; check the path");
    let located = if is_bare && path.exists() { Path::new(".").join(path) } else { path.into() };
    // SAFETY: the caller's promise.
    let library = unsafe { Library::new(located.as_os_str()) }.map_err(|why| {
        error!(
            Io,
            "cannot load plugin {name}: {}; name a shared library for this machine",
            why.source().unwrap_or(&why)
        )
    })?;
    // SAFETY: `pteron.h` gives the symbol this type.
    let Ok(entry) =
        (unsafe { library.get::<unsafe extern "C" fn() -> *const pteron_plugin>("pteron_plugin_entry") })
    else {
        bail!(
            InvalidInput,
            "{name} is not a plugin: it must define `pteron_plugin_entry`, as pteron.h declares it"
        );
    };
    let (entry, mut extended) = (*entry, registry.clone());
    std::mem::forget(library);
    // SAFETY: the caller's promise.
    unsafe { add_plugin(&mut extended, entry()) }
        .map_err(|error| error.within(format_args!("plugin {name}")))?;
    *registry = extended;
    Ok(())
}

/// # Safety
/// `table` is null or keeps to `pteron.h`.
unsafe fn add_plugin(registry: &mut Registry, table: *const pteron_plugin) -> Result<()> {
    // SAFETY: the caller's promise, which covers the tables that this one points to.
    unsafe {
        let plugin = versioned(table, "pteron_plugin_entry()")?;
        for &backend in slice(plugin.backends, plugin.backend_count, "backends")? {
            add_backend(registry, backend)?;
        }
        slice(plugin.kernels, plugin.kernel_count, "kernels")?
            .iter()
            .try_for_each(|&kernel| add_kernel(registry, kernel))
    }
}

/// # Safety
/// `table` is null or keeps to `pteron.h`.
pub unsafe fn add_backend(registry: &mut Registry, table: *const pteron_backend) -> Result<()> {
    // SAFETY: the caller's promise.
    let table = unsafe { versioned(table, "backend") }?;
    // SAFETY: as above.
    let id = unsafe { text(table.id, "backend.id") }?;
    registry.add_backend(ForeignBackend::new(id, table)?);
    Ok(())
}

/// # Safety
/// `table` is null or keeps to `pteron.h`.
pub unsafe fn add_kernel(registry: &mut Registry, table: *const pteron_kernel) -> Result<()> {
    // SAFETY: the caller's promise.
    let table = unsafe { versioned(table, "kernel") }?;
    // SAFETY: as above.
    let schema = unsafe { text(table.schema, "kernel.schema") }?;
    let (run, user) = (table.run.ok_or_else(|| null("kernel.run"))?, Shared::<*mut c_void>::new(table.user));
    foreign::add_kernel(registry, schema, move |cx, args, params| {
        // SAFETY: as above.
        call::invoke(cx, args, |_, index| Role::Typed(params[index]), |call| unsafe { run(user.get(), call) })
    })
}

/// A copy of a table, whose first field says how much of it there is.
///
/// # Safety
/// `table` is null, or points to a version and the table of that version.
unsafe fn versioned<T: Copy>(table: *const T, name: &str) -> Result<T> {
    // SAFETY: the caller's promise.
    let version = *unsafe { reference(table.cast::<u32>(), name) }?;
    ensure!(version > 0, InvalidInput, "`{name}` has version 0; set its `version` to PTERON_TABLE_VERSION");
    ensure!(
        version <= PTERON_TABLE_VERSION,
        Unsupported,
        "`{name}` has version {version}, but this pteron knows only up to {PTERON_TABLE_VERSION}; \
         upgrade pteron, or build against its pteron.h"
    );
    // SAFETY: there is only one version so far.
    Ok(unsafe { *table })
}
