//! Loading and running a method, and its state.

use std::ffi::c_char;
use std::sync::{Arc, Mutex, TryLockError};

use pteron::{Canceller, Options, Result, Snapshot, bail, ensure};
use pteron_plugin::pointers::{reference, slice, text};
use pteron_plugin::status::pteron_status;
use pteron_plugin::value::{pteron_tensor, pteron_value};

use crate::errors::guard;
use crate::handles::{create, free, write};
use crate::loaded::{Loaded, Methods};
use crate::options::pteron_options;
use crate::program::pteron_program;

/// A loaded method, with its own memory and state.
pub struct pteron_method {
    /// Never waited for: it turns use by two threads at once, or after a panic, into an error.
    loaded: Arc<Mutex<Loaded>>,
    /// Its position in its group, or 0.
    member: usize,
    canceller: Canceller,
}

/// A copy of a method's state, or of a group's.
pub struct pteron_snapshot(Vec<Snapshot>);

/// A handle for each of the methods.
#[expect(clippy::arc_with_non_send_sync, reason = "the outputs' pointers go wherever their method does")]
fn handles(methods: Methods) -> impl Iterator<Item = pteron_method> {
    let cancellers: Vec<_> = methods.all().iter().map(|method| method.canceller()).collect();
    let loaded = Arc::new(Mutex::new(Loaded::new(methods)));
    let handle = move |(member, canceller)| pteron_method { loaded: Arc::clone(&loaded), member, canceller };
    cancellers.into_iter().enumerate().map(handle)
}

/// # Safety
/// `method` is null or a live handle.
unsafe fn with<T>(
    method: *const pteron_method,
    body: impl FnOnce(&mut Loaded, usize) -> Result<T>,
) -> Result<T> {
    // SAFETY: the caller's promise.
    let method = unsafe { reference(method, "method") }?;
    match method.loaded.try_lock() {
        Ok(mut loaded) => body(&mut loaded, method.member),
        Err(TryLockError::WouldBlock) => {
            bail!(InvalidInput, "the method is in use; load one for each thread")
        }
        Err(TryLockError::Poisoned(_)) => {
            bail!(InvalidInput, "an internal error spoiled the method; load it again")
        }
    }
}

/// Loads a method. `options` may be NULL. Each call gives an independent instance; packed weights are shared.
///
/// It fails if the method was exported to share buffers with another that is loaded: use `pteron_method_load_group`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_load(
    program: *const pteron_program,
    name: *const c_char,
    options: *const pteron_options,
    out: *mut *mut pteron_method,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        create(out, || {
            let options = options.as_ref().map_or_else(Options::new, pteron_options::resolve);
            let method = reference(program, "program")?.inner.method_with(text(name, "name")?, &options)?;
            handles(Methods::One(method.into())).next().ok_or_else(|| pteron::error!("no method was loaded"))
        })
    }
}

/// Loads `count` methods that were exported with `share_mutable_buffers`, over one copy of those buffers. `out` has
/// room for a handle for each name, and is all NULL after a failure.
///
/// Use and free each like any other method, but only one at a time. A reset, a snapshot or a restore of any of them
/// covers the whole group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_load_group(
    program: *const pteron_program,
    names: *const *const c_char,
    count: usize,
    options: *const pteron_options,
    out: *mut *mut pteron_method,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe {
        ensure!(count > 0, InvalidInput, "a group needs the name of at least one method");
        (0..count).try_for_each(|index| write(out.wrapping_add(index), std::ptr::null_mut()))?;
        let names = slice(names, count, "names")?.iter().map(|&name| text(name, "names"));
        let names = names.collect::<Result<Vec<_>>>()?;
        let options = options.as_ref().map_or_else(Options::new, pteron_options::resolve);
        let group = reference(program, "program")?.inner.method_group(&names, &options)?;
        let mut handles = handles(Methods::Group(group)).enumerate();
        handles.try_for_each(|(index, handle)| write(out.add(index), Box::into_raw(Box::new(handle))))
    })
}

/// Describes an input of a loaded method, as `pteron_meta_input` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_describe_input(
    method: *const pteron_method,
    index: usize,
    out: *mut pteron_value,
    dynamic: *mut bool,
) -> pteron_status {
    let inputs: crate::meta::List = ("input", pteron::MethodMeta::inputs);
    // SAFETY: the library's contract.
    guard(|| unsafe {
        with(method, |loaded, member| {
            crate::meta::describe(loaded.method(member).meta(), inputs, index, out, dynamic)
        })
    })
}

/// Checks an input and copies it in. A tensor may have any dim order and any alignment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_set_input(
    method: *mut pteron_method,
    index: usize,
    value: *const pteron_value,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe {
        let value = reference(value, "value")?.read()?;
        with(method, |loaded, member| loaded.set_input(member, index, value))
    })
}

/// Sets an input without a copy: `out->data` is the method's own memory for it, to fill in `out->dim_order` before the
/// run. Pass the `rank` and `shape` that it will have, or 0 and NULL for its largest shape.
///
/// A run may reuse that memory, so call this and fill it again for each run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_input_buffer(
    method: *mut pteron_method,
    index: usize,
    rank: usize,
    shape: *const usize,
    out: *mut pteron_tensor,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe {
        ensure!(!out.is_null(), InvalidInput, "`out` is NULL");
        with(method, |loaded, member| {
            let shape = pteron::Shape::new(match loaded.method(member).meta().inputs().get(index) {
                Some(pteron::ValueInfo::Tensor(info)) if rank == 0 && shape.is_null() => info.shape(),
                _ => slice(shape, rank, "shape")?,
            })?;
            write(out, loaded.input_buffer(member, index, &shape)?)
        })
    })
}

/// Runs the method. Every input must have been set since the last run. After an error it can run again, unless it had
/// written state: then reset or restore it first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_run(method: *mut pteron_method) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe { with(method, Loaded::run) })
}

/// An output of the last run, without a copy. It is valid until the method or its group is run, reset, restored or
/// freed, and outputs may be fed back as inputs in any order. Only setting the input of a method that has just one
/// ends it sooner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_output(
    method: *const pteron_method,
    index: usize,
    out: *mut pteron_value,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe { write(out, with(method, |loaded, member| loaded.output(member, index))?) })
}

/// Makes the run in progress, or else the next one, fail before its next step. Any thread may call it at any time.
/// A reset or a restore withdraws a request that no run has met.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_cancel(method: *const pteron_method) {
    // SAFETY: the library's contract.
    if let Some(method) = unsafe { method.as_ref() } {
        method.canceller.cancel();
    }
}

/// Puts the method's state, such as a KV cache, back to what it was after loading.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_reset(method: *mut pteron_method) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe { with(method, |loaded, _| loaded.reset()) })
}

/// Copies the method's state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_snapshot(
    method: *const pteron_method,
    out: *mut *mut pteron_snapshot,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { create(out, || with(method, |loaded, _| loaded.snapshot().map(pteron_snapshot))) }
}

/// Goes back to a snapshot of this method, or of another instance of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_restore(
    method: *mut pteron_method,
    snapshot: *const pteron_snapshot,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe { with(method, |loaded, _| loaded.restore(&reference(snapshot, "snapshot")?.0)) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_snapshot_free(snapshot: *mut pteron_snapshot) {
    // SAFETY: the library's contract.
    unsafe { free(snapshot) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_free(method: *mut pteron_method) {
    // SAFETY: the library's contract.
    unsafe { free(method) }
}
