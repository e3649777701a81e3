//! Making, finding and freeing what C holds by pointer.

use std::ffi::c_char;
use std::path::Path;

use pteron::Result;
use pteron_plugin::pointers::{self, null};
use pteron_plugin::status::pteron_status;

use crate::errors::guard;

/// Sets `*out` to a new handle, or to NULL on failure.
///
/// # Safety
/// `out` is null, or has room for a pointer.
pub(crate) unsafe fn create<T>(out: *mut *mut T, make: impl FnOnce() -> Result<T>) -> pteron_status {
    guard(|| {
        // SAFETY: the caller's promise.
        unsafe {
            write(out, std::ptr::null_mut())?;
            write(out, Box::into_raw(Box::new(make()?)))
        }
    })
}

/// # Safety
/// `handle` is null, or came from [`create`] and is not used again.
pub(crate) unsafe fn free<T>(handle: *mut T) {
    if !handle.is_null() {
        guard(|| {
            // SAFETY: the caller's promise.
            drop(unsafe { Box::from_raw(handle) });
            Ok(())
        });
    }
}

/// # Safety
/// `out` is null, or has room for a `T`.
pub(crate) unsafe fn write<T>(out: *mut T, value: T) -> Result<()> {
    if out.is_null() {
        return Err(null("out"));
    }
    // SAFETY: the caller's promise.
    unsafe { out.write(value) };
    Ok(())
}

/// # Safety
/// `handle` is null, or valid and not otherwise used for `'a`.
pub(crate) unsafe fn exclusive<'a, T>(handle: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller's promise.
    unsafe { handle.as_mut() }.ok_or_else(|| null(name))
}

/// Any bytes on Unix, and UTF-8 elsewhere.
///
/// # Safety
/// `pointer` is null, or a C string that lives for `'a`.
pub(crate) unsafe fn path<'a>(pointer: *const c_char) -> Result<&'a Path> {
    #[cfg(unix)]
    // SAFETY: the caller's promise.
    let path: &std::ffi::OsStr =
        std::os::unix::ffi::OsStrExt::from_bytes(unsafe { pointers::bytes(pointer, "path") }?);
    #[cfg(not(unix))]
    // SAFETY: the caller's promise.
    let path = unsafe { pointers::text(pointer, "path") }?;
    Ok(Path::new(path))
}
