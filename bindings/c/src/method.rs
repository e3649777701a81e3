//! Loading and running a method, and its state.

use std::ffi::c_char;
use std::sync::{Mutex, TryLockError};

use pteron::{Canceller, Method, Options, Result, Snapshot, Tensor, Value, bail, ensure};
use pteron_plugin::pointers::{reference, slice, text};
use pteron_plugin::status::pteron_status;
use pteron_plugin::value::{pteron_tensor, pteron_value};

use crate::errors::guard;
use crate::handles::{create, free, write};
use crate::options::pteron_options;
use crate::program::pteron_program;

/// A loaded method, with its own memory and state.
pub struct pteron_method {
    /// Never waited for: it turns use by two threads at once, or after a panic, into an error.
    loaded: Mutex<Loaded>,
    canceller: Canceller,
}

struct Loaded {
    method: Method,
    /// The last run's, until anything else writes to the method's memory.
    outputs: Vec<pteron_value>,
}

/// A copy of a method's state.
pub struct pteron_snapshot(Snapshot);

impl Loaded {
    fn changing(&mut self) -> &mut Method {
        self.outputs.clear();
        &mut self.method
    }
}

/// # Safety
/// `method` is null or a live handle.
unsafe fn with<T>(method: *const pteron_method, body: impl FnOnce(&mut Loaded) -> Result<T>) -> Result<T> {
    // SAFETY: the caller's promise.
    match unsafe { reference(method, "method") }?.loaded.try_lock() {
        Ok(mut loaded) => body(&mut loaded),
        Err(TryLockError::WouldBlock) => {
            bail!(InvalidInput, "the method is in use; load one for each thread")
        }
        Err(TryLockError::Poisoned(_)) => {
            bail!(InvalidInput, "an internal error spoiled the method; load it again")
        }
    }
}

/// Loads a method. `options` may be NULL. Each call gives an independent instance; packed weights are shared.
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
            let (canceller, outputs) =
                (method.canceller(), Vec::with_capacity(method.meta().outputs().len()));
            Ok(pteron_method { loaded: Mutex::new(Loaded { method, outputs }), canceller })
        })
    }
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
        with(method, |loaded| {
            match value {
                // An output that is fed back may lie in the memory that is about to be written.
                Value::Tensor(tensor) if loaded.method.owns(tensor.bytes()) => {
                    let mut bytes = Vec::new();
                    bytes.try_reserve_exact(tensor.bytes().len())?;
                    bytes.extend_from_slice(tensor.bytes());
                    let copy = Tensor::from_bytes(&bytes, tensor.dtype(), tensor.shape())?;
                    loaded.changing().set_input(index, copy.with_dim_order(tensor.dim_order())?.into())
                }
                _ => loaded.changing().set_input(index, value),
            }
        })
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
        with(method, |loaded| {
            let shape = pteron::Shape::new(match loaded.method.meta().inputs().get(index) {
                Some(pteron::ValueInfo::Tensor(info)) if rank == 0 && shape.is_null() => info.shape(),
                _ => slice(shape, rank, "shape")?,
            })?;
            write(out, pteron_tensor::of_output(&mut loaded.changing().input_mut(index, &shape)?))
        })
    })
}

/// Runs the method. Every input must have been set since the last run. After an error it can run again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_run(method: *mut pteron_method) -> pteron_status {
    let run = |Loaded { method, outputs }: &mut Loaded| {
        outputs.clear();
        outputs.extend(method.execute()?.iter().copied().map(pteron_value::of));
        Ok(())
    };
    // SAFETY: the library's contract.
    guard(|| unsafe { with(method, run) })
}

/// An output of the last run, without a copy. It is valid until an input is set, or the method is run, reset, restored
/// or freed. So to feed several outputs back as inputs, copy them first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_output(
    method: *const pteron_method,
    index: usize,
    out: *mut pteron_value,
) -> pteron_status {
    let find = |Loaded { method, outputs }: &mut Loaded| {
        let (name, count) = (method.meta().name(), method.meta().outputs().len());
        ensure!(index < count, InvalidInput, "`{name}` has no output {index}: it has {count}");
        ensure!(
            !outputs.is_empty(),
            InvalidInput,
            "`{name}` has no results; read them after a run, before the next input is set"
        );
        Ok(outputs[index])
    };
    // SAFETY: the library's contract.
    guard(|| unsafe { write(out, with(method, find)?) })
}

/// Makes the run in progress, or else the next one, fail before its next step. Any thread may call it at any time.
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
    guard(|| unsafe { with(method, |loaded| loaded.changing().reset()) })
}

/// Copies the method's state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_snapshot(
    method: *const pteron_method,
    out: *mut *mut pteron_snapshot,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { create(out, || with(method, |loaded| loaded.method.snapshot().map(pteron_snapshot))) }
}

/// Goes back to a snapshot of this method, or of another instance of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_method_restore(
    method: *mut pteron_method,
    snapshot: *const pteron_snapshot,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe { with(method, |loaded| loaded.changing().restore(&reference(snapshot, "snapshot")?.0)) })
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
