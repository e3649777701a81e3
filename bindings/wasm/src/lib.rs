//! The WebAssembly module inside pteron's npm package. Its exports are private to `js/engine.ts`.
//!
//! An instance holds one program. For each request the host writes some *parts* into memory from [`reserve`]: the
//! bytes of files or tensors, and last the request itself, in JSON. Then it calls [`answer`], and reads the JSON at
//! [`reply`]. No address comes back from the host, so nothing here dereferences one.
#![allow(unsafe_code, reason = "exports need `no_mangle`, and the clock is an import")]

// Every current engine has simd128, and without it the kernels would quietly be scalar.
#[cfg(all(target_arch = "wasm32", not(target_feature = "simd128")))]
compile_error!("build this with `npm run build`, or pass `-C target-feature=+simd128` in RUSTFLAGS");

mod session;
#[cfg(feature = "tasks")]
mod tasks;
mod values;

use std::cell::RefCell;
use std::time::Duration;

use pteron::foreign::Buffer;
use serde_json::json;

use self::session::Session;

thread_local! {
    static SESSION: RefCell<Session> = RefCell::default();
    static PARTS: RefCell<Vec<Buffer>> = RefCell::default();
    static REPLY: RefCell<String> = RefCell::default();
}

/// Adds a part of `len` bytes and returns its address. If there is no room, drops all parts and returns null.
#[unsafe(no_mangle)]
pub extern "C" fn reserve(len: usize) -> *mut u8 {
    PARTS.with_borrow_mut(|parts| match Buffer::zeroed(len) {
        Ok(mut part) => {
            let address = part.as_mut_ptr();
            parts.push(part);
            address
        }
        Err(_) => {
            parts.clear();
            std::ptr::null_mut()
        }
    })
}

/// Answers the request in the parts, and returns the length of the reply.
#[unsafe(no_mangle)]
pub extern "C" fn answer() -> usize {
    let mut parts = PARTS.take();
    let request = serde_json::from_slice(&parts.pop().unwrap_or_default()).unwrap_or_default();
    let reply = match SESSION.with_borrow_mut(|session| session.answer(&request, parts)) {
        Ok(value) => json!({ "value": value }),
        Err(error) => json!({ "kind": format!("{:?}", error.kind()), "error": error.to_string() }),
    };
    REPLY.set(reply.to_string());
    REPLY.with_borrow(String::len)
}

/// The address of the last reply. It, and the tensors that it points to, last until the next request.
#[unsafe(no_mangle)]
pub extern "C" fn reply() -> *const u8 {
    REPLY.with_borrow(|reply| reply.as_ptr())
}

/// The host's clock: `std` has none on this target.
fn now() -> Duration {
    #[cfg(target_arch = "wasm32")]
    #[link(wasm_import_module = "host")]
    unsafe extern "C" {
        safe fn milliseconds() -> f64;
    }
    // Elsewhere the crate is only linted.
    #[cfg(not(target_arch = "wasm32"))]
    let milliseconds = || 0.0;
    Duration::try_from_secs_f64(milliseconds() / 1e3).unwrap_or_default()
}

/// What the tasks' libraries ask of a target that has no system.
#[cfg(all(feature = "tasks", target_arch = "wasm32"))]
mod system {
    #[link(wasm_import_module = "host")]
    unsafe extern "C" {
        fn randomise(bytes: *mut u8, len: usize);
    }

    /// Hash tables are seeded from it.
    #[unsafe(no_mangle)]
    unsafe extern "Rust" fn __getrandom_v03_custom(
        bytes: *mut u8,
        len: usize,
    ) -> Result<(), getrandom::Error> {
        // SAFETY: getrandom passes room for `len` bytes, and the host writes no others.
        unsafe { randomise(bytes, len) };
        Ok(())
    }

    /// llguidance's clock, in milliseconds.
    #[unsafe(no_mangle)]
    extern "C" fn now() -> f64 {
        super::now().as_secs_f64() * 1e3
    }
}
