//! Turns errors and panics into a status and a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use pteron::Result;
use pteron_plugin::pointers::c_string;
use pteron_plugin::status::{self, PTERON_ERROR_INTERNAL, PTERON_OK, pteron_status};

thread_local!(static MESSAGE: RefCell<CString> = RefCell::default());

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn pteron_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Why this thread's last failed call failed, in UTF-8. It is never NULL, and is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn pteron_last_error() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs the body of an exported function.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> pteron_status {
    let (code, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return PTERON_OK,
        Ok(Err(error)) => (status::code(&error), error.to_string()),
        Err(panic) => {
            let cause =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            (
                PTERON_ERROR_INTERNAL,
                format!("a bug in pteron, which is worth reporting: {}", cause.unwrap_or("a panic")),
            )
        }
    };
    // A thread that is ending may have lost its message already.
    _ = MESSAGE.try_with(|last| last.replace(c_string(&message)));
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard(|| panic!("index {} is too large", 7)), PTERON_ERROR_INTERNAL);
        // SAFETY: the message is a C string, and nothing fails while it is read.
        let message = unsafe { std::ffi::CStr::from_ptr(pteron_last_error()) }.to_str().unwrap();
        assert!(message.ends_with("index 7 is too large"), "{message}");
    }
}
