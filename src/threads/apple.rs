//! Counts the performance cores of a Mac or an iPhone.
#![allow(unsafe_code)]

use std::ffi::c_int;

/// `None` before macOS 12 and iOS 15.
pub(super) fn fast_cores() -> Option<usize> {
    let (mut count, mut len): (c_int, usize) = (0, size_of::<c_int>());
    let name = c"hw.perflevel0.logicalcpu";
    // SAFETY: the name ends in a zero, `count` has room for `len` bytes, and no new value is set.
    let status = unsafe {
        libc::sysctlbyname(name.as_ptr(), (&raw mut count).cast(), &mut len, std::ptr::null_mut(), 0)
    };
    usize::try_from(count).ok().filter(|&count| status == 0 && count > 0)
}
