//! Passes the log to a callback.
#![expect(dead_code, reason = "some of the levels are only for the header")]

use std::ffi::{c_char, c_void};

use log::{LevelFilter, Log, Metadata, Record};
use pteron::foreign::fork::Lock;
use pteron_plugin::pointers::c_string;

/// One of the `PTERON_LOG_` codes.
pub type pteron_log_level = i32;

pub const PTERON_LOG_ERROR: pteron_log_level = 1;
pub const PTERON_LOG_WARNING: pteron_log_level = 2;
pub const PTERON_LOG_INFO: pteron_log_level = 3;
pub const PTERON_LOG_DEBUG: pteron_log_level = 4;

/// Gets one message, on any thread. It must not call pteron.
pub type pteron_log_callback =
    Option<unsafe extern "C" fn(user: *mut c_void, level: pteron_log_level, message: *const c_char)>;

/// The callback and its `user`.
#[derive(Clone, Copy, Default)]
struct Sink(pteron_log_callback, *mut c_void);

// SAFETY: the header says that any thread may call the callback.
unsafe impl Send for Sink {}

struct Logger(Lock<Sink>);

static LOGGER: Logger = Logger(Lock::new());

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // The libraries of the tasks and of the GPU log things that a user cannot act on.
        metadata.target().starts_with("pteron")
    }

    fn log(&self, record: &Record) {
        let sink = self.0.lock();
        if let Sink(Some(callback), user) = *sink
            && self.enabled(record.metadata())
        {
            let message = c_string(&record.args().to_string());
            // SAFETY: the lock is held, so the callback has not been replaced.
            unsafe { callback(user, record.level() as pteron_log_level, message.as_ptr()) }
        }
    }

    fn flush(&self) {}
}

/// Sends messages up to `level` to `callback`, or nowhere if it is NULL, as at the start. When this returns, the
/// previous callback is no longer running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_set_log_callback(
    callback: pteron_log_callback,
    user: *mut c_void,
    level: pteron_log_level,
) {
    *LOGGER.0.lock() = Sink(callback, user);
    // It fails only when it has been done before.
    _ = log::set_logger(&LOGGER);
    let level = level.clamp(0, PTERON_LOG_DEBUG) as usize;
    log::set_max_level(
        LevelFilter::iter().nth(level).filter(|_| callback.is_some()).unwrap_or(LevelFilter::Off),
    );
}
