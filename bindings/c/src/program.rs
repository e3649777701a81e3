//! Programs, from a path, from memory or from a descriptor.

use std::ffi::{CString, c_char, c_int, c_void};

use pteron::{Bytes, Program, Result, Source};
use pteron_plugin::pointers::{c_string, slice};
use pteron_plugin::status::pteron_status;

use crate::errors::guard;
use crate::handles::{self, create, exclusive, free};

/// A verified `.pte` file.
pub struct pteron_program {
    pub(crate) inner: Program,
    names: Vec<CString>,
}

/// Called once, on any thread, when pteron no longer needs memory that it was lent.
pub type pteron_release = Option<unsafe extern "C" fn(user: *mut c_void)>;

struct Lent {
    bytes: &'static [u8],
    release: pteron_release,
    user: *mut c_void,
}

// SAFETY: the bytes do not change, and `release` may be called on any thread.
unsafe impl Send for Lent {}
// SAFETY: as above.
unsafe impl Sync for Lent {}

impl Source for Lent {
    fn bytes(&self) -> &[u8] {
        self.bytes
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the lender asked for this call.
            unsafe { release(self.user) }
        }
    }
}

/// Made before anything can fail, so that `release` is called whatever happens.
///
/// # Safety
/// `data` is null, or `size` bytes that stay as they are until `release` is called.
unsafe fn lend(
    data: *const c_void,
    size: usize,
    release: pteron_release,
    user: *mut c_void,
) -> Result<Bytes> {
    let mut lent = Lent { bytes: &[], release, user };
    // SAFETY: the caller's promise.
    lent.bytes = unsafe { slice(data.cast(), size, "data") }?;
    Ok(Bytes::new(lent))
}

/// # Safety
/// Nobody closes `fd` during the call.
#[cfg(unix)]
unsafe fn map(fd: c_int, offset: u64, size: u64) -> Result<Bytes> {
    pteron::ensure!(fd >= 0, Io, "{fd} is not an open file descriptor");
    // SAFETY: the caller's promise. The file is never dropped, so the descriptor stays the caller's.
    let file =
        std::mem::ManuallyDrop::new(unsafe { <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(fd) });
    pteron::foreign::map_range(&file, offset, (size > 0).then_some(size))
}

#[cfg(not(unix))]
unsafe fn map(_: c_int, _: u64, _: u64) -> Result<Bytes> {
    pteron::bail!(Unsupported, "this system has no file descriptors; load from a path or from memory")
}

impl pteron_program {
    fn new(inner: Program) -> Self {
        Self { names: inner.method_names().map(c_string).collect(), inner }
    }
}

/// # Safety
/// `program` is null or a live handle that no other thread is using.
unsafe fn extend(
    program: *mut pteron_program,
    add: impl FnOnce(Program) -> Result<Program>,
) -> pteron_status {
    guard(|| {
        // SAFETY: the caller's promise.
        let program = unsafe { exclusive(program, "program") }?;
        program.inner = add(program.inner.clone())?;
        Ok(())
    })
}

/// Maps a file and verifies it. Once it has been written to, loads and runs fail with `PTERON_ERROR_IO`. Renaming
/// another file over it, or deleting it, is harmless.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_open(
    path: *const c_char,
    out: *mut *mut pteron_program,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { create(out, || Program::open(handles::path(path)?).map(pteron_program::new)) }
}

/// Reads a file into memory and verifies it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_read(
    path: *const c_char,
    out: *mut *mut pteron_program,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { create(out, || Program::read(handles::path(path)?).map(pteron_program::new)) }
}

/// Verifies a program in memory, without copying it. It needs no alignment.
///
/// The bytes must stay as they are until the program and its methods are freed. Then, or if this call fails,
/// `release(user)` is called, unless it is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_from_memory(
    data: *const c_void,
    size: usize,
    release: pteron_release,
    user: *mut c_void,
    out: *mut *mut pteron_program,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        let bytes = lend(data, size, release, user);
        create(out, || Program::from_bytes(bytes?).map(pteron_program::new))
    }
}

/// Maps `size` bytes of an open file from any `offset`, as `AAsset_openFileDescriptor64` gives them. A size of 0 means
/// the rest of the file. The descriptor stays yours, and may be closed at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_from_fd(
    fd: c_int,
    offset: u64,
    size: u64,
    out: *mut *mut pteron_program,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { create(out, || Program::from_bytes(map(fd, offset, size)?).map(pteron_program::new)) }
}

/// Adds the weights in a `.ptd` file, which is mapped, for the methods that are loaded afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_add_data(
    program: *mut pteron_program,
    path: *const c_char,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { extend(program, |program| program.with_data(handles::path(path)?)) }
}

/// Adds a `.ptd` file that is in memory, under the rules of `pteron_program_from_memory`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_add_data_from_memory(
    program: *mut pteron_program,
    data: *const c_void,
    size: usize,
    release: pteron_release,
    user: *mut c_void,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        let bytes = lend(data, size, release, user);
        extend(program, |program| program.with_data_bytes(bytes?))
    }
}

/// Adds a `.ptd` file that is part of an open file, under the rules of `pteron_program_from_fd`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_add_data_from_fd(
    program: *mut pteron_program,
    fd: c_int,
    offset: u64,
    size: u64,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { extend(program, |program| program.with_data_bytes(map(fd, offset, size)?)) }
}

/// The name of the method at `index`, or NULL past the last. It lives as long as the program.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_method_name(
    program: *const pteron_program,
    index: usize,
) -> *const c_char {
    // SAFETY: the library's contract.
    let program = unsafe { program.as_ref() };
    program.and_then(|program| program.names.get(index)).map_or(std::ptr::null(), |name| name.as_ptr())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_free(program: *mut pteron_program) {
    // SAFETY: the library's contract.
    unsafe { free(program) }
}
