//! The tables of functions through which pteron and a backend or kernel in C call each other.
//!
//! A later version may only add fields at the end of a table, and must go on accepting the earlier versions.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_void};

use crate::status::pteron_status;
use crate::value::{pteron_tensor, pteron_value};

/// What to put in a table's `version`. A table of an earlier version keeps working.
pub const PTERON_TABLE_VERSION: u32 = 1;

/// One part of parallel work. Calls that overlap in time have different `worker`s, each below `threads`.
pub type pteron_task = Option<unsafe extern "C" fn(data: *mut c_void, index: usize, worker: usize)>;

/// One call of a kernel or delegate. All of it is valid until the call returns, on the calling thread.
#[repr(C)]
pub struct pteron_call {
    /// A kernel's arguments in the order of its schema, or a delegate's inputs and then its outputs.
    ///
    /// Their dtypes, shapes and dim orders come from the file: check them. An output overlaps no other argument, and
    /// holds unspecified bytes. A delegate's output that is a number is set in place.
    pub args: *mut pteron_value,
    pub count: usize,
    /// How many tasks of `parallel_for` can run at once.
    pub threads: usize,
    /// Gives an output among `args` its shape, before it is written. Fails if the program did not plan for it.
    pub resize: unsafe extern "C" fn(
        call: *mut pteron_call,
        output: *const pteron_tensor,
        rank: usize,
        shape: *const usize,
    ) -> pteron_status,
    /// Points `memory` at temporary memory, aligned to 64 bytes. Asking again takes back what was given before.
    pub scratch:
        unsafe extern "C" fn(call: *mut pteron_call, bytes: usize, memory: *mut *mut c_void) -> pteron_status,
    /// Runs `task` for each index below `count` on the method's threads. A task must not use `call`'s functions.
    pub parallel_for:
        unsafe extern "C" fn(call: *mut pteron_call, count: usize, task: pteron_task, data: *mut c_void),
    /// Copies the message for an error. Return its result.
    pub fail: unsafe extern "C" fn(
        call: *mut pteron_call,
        status: pteron_status,
        message: *const c_char,
    ) -> pteron_status,
}

/// A setting that was given to the partitioner at export.
#[repr(C)]
pub struct pteron_compile_spec {
    pub key: *const c_char,
    pub value: *const u8,
    pub size: usize,
}

/// What a backend makes a delegate from. It is valid until `init` returns, unless a field says more.
#[repr(C)]
pub struct pteron_init {
    /// The payload, valid until `destroy`. It comes from the file, so check it. It may have any alignment.
    pub processed: *const u8,
    pub processed_size: usize,
    pub specs: *const pteron_compile_spec,
    pub spec_count: usize,
    /// For the backend to set: what its other functions get.
    pub delegate: *mut c_void,
    /// For the backend to set: how many of a call's arguments are inputs, since the file does not say.
    pub input_count: usize,
    /// The value that the application set for this backend and this load, or NULL.
    pub option: unsafe extern "C" fn(init: *mut pteron_init, key: *const c_char) -> *const c_char,
    /// Finds the bytes stored under `key`, in the program or a data file. They are valid until `destroy`.
    pub named_data: unsafe extern "C" fn(
        init: *mut pteron_init,
        key: *const c_char,
        data: *mut *const u8,
        size: *mut usize,
    ) -> pteron_status,
    /// Copies the message for an error. Return its result.
    pub fail: unsafe extern "C" fn(
        init: *mut pteron_init,
        status: pteron_status,
        message: *const c_char,
    ) -> pteron_status,
}

/// A backend. Only `version`, `id`, `init` and `execute` are required.
///
/// Several threads may call `init` at once. A delegate is used by one thread at a time, though not always the same.
/// No function may throw an exception or jump out.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct pteron_backend {
    /// `PTERON_TABLE_VERSION`.
    pub version: u32,
    /// The name of the Python `BackendDetails` class.
    pub id: *const c_char,
    /// Passed to `init`. It must outlive the options and methods that use the backend.
    pub user: *mut c_void,
    /// Makes a delegate, when a method is loaded. If it fails, `destroy` is not called.
    pub init: Option<unsafe extern "C" fn(user: *mut c_void, init: *mut pteron_init) -> pteron_status>,
    /// Reads the inputs, and resizes and writes the outputs.
    pub execute: Option<unsafe extern "C" fn(delegate: *mut c_void, call: *mut pteron_call) -> pteron_status>,
    pub destroy: Option<unsafe extern "C" fn(delegate: *mut c_void)>,
    /// For a delegate that remembers something between runs: goes back to the state after `init`.
    pub reset: Option<unsafe extern "C" fn(delegate: *mut c_void) -> pteron_status>,
    /// The size of what `save_state` would write now. Set all three state functions, or none.
    pub state_size: Option<unsafe extern "C" fn(delegate: *mut c_void) -> usize>,
    pub save_state: Option<unsafe extern "C" fn(delegate: *mut c_void, state: *mut u8) -> pteron_status>,
    /// Goes back to a saved state, which may be another delegate's: check its size.
    pub restore_state:
        Option<unsafe extern "C" fn(delegate: *mut c_void, state: *const u8, size: usize) -> pteron_status>,
}

/// An operator's implementation. Several threads may run it at once.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct pteron_kernel {
    /// `PTERON_TABLE_VERSION`.
    pub version: u32,
    /// The out variant's PyTorch schema, such as `mine::scale.out(Tensor x, float by, *, Tensor(a!) out)`. The loader
    /// checks the number and kinds of each call's arguments against it.
    pub schema: *const c_char,
    /// Passed to `run`. It must outlive the options and methods that use the kernel.
    pub user: *mut c_void,
    pub run: Option<unsafe extern "C" fn(user: *mut c_void, call: *mut pteron_call) -> pteron_status>,
}

/// What a shared library offers. Its `pteron_plugin_entry` returns one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct pteron_plugin {
    /// `PTERON_TABLE_VERSION`.
    pub version: u32,
    pub backends: *const *const pteron_backend,
    pub backend_count: usize,
    pub kernels: *const *const pteron_kernel,
    pub kernel_count: usize,
}
