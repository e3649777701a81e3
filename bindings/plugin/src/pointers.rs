//! Reads what C passes by pointer. NULL is an error that names the parameter.

use std::ffi::{CStr, CString, c_char};

use pteron::{Error, Result, ensure, error};

pub fn null(name: &str) -> Error {
    error!(InvalidInput, "`{name}` is NULL")
}

/// # Safety
/// `pointer` is null, or valid for `'a`.
pub unsafe fn reference<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// # Safety
/// `pointer` is null, or points to `len` items that stay as they are for `'a`.
pub unsafe fn slice<'a, T>(pointer: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    ensure!(!pointer.is_null(), InvalidInput, "`{name}` is NULL");
    ensure!(len <= isize::MAX as usize / size_of::<T>(), InvalidInput, "`{name}` cannot have {len} items");
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(pointer, len) })
}

/// # Safety
/// `pointer` is null, or a C string that stays as it is for `'a`.
pub unsafe fn bytes<'a>(pointer: *const c_char, name: &str) -> Result<&'a [u8]> {
    ensure!(!pointer.is_null(), InvalidInput, "`{name}` is NULL");
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// # Safety
/// As for [`bytes`].
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    str::from_utf8(unsafe { bytes(pointer, name) }?)
        .map_err(|_| error!(InvalidInput, "`{name}` is not UTF-8"))
}

/// A name from a file may hold a NUL, which C could not see past.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{FFFD}")).unwrap_or_default()
}
