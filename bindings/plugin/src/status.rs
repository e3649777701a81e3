//! Errors as C sees them.
#![allow(non_camel_case_types)]

use std::ffi::{CStr, c_char};

use pteron::{Error, ErrorKind, Result};

/// `PTERON_OK`, or one of the `PTERON_ERROR_` codes. Later versions may add codes.
pub type pteron_status = i32;

/// Success.
pub const PTERON_OK: pteron_status = 0;
/// A file could not be opened or read.
pub const PTERON_ERROR_IO: pteron_status = 1;
/// The program, a data file or a payload is foreign, truncated or inconsistent.
pub const PTERON_ERROR_INVALID_FILE: pteron_status = 2;
/// There is no such method, or a weight is in a data file that was not added.
pub const PTERON_ERROR_NOT_FOUND: pteron_status = 3;
/// The file needs an operator, backend or feature that is not here.
pub const PTERON_ERROR_UNSUPPORTED: pteron_status = 4;
/// The caller's arguments, inputs or options do not fit.
pub const PTERON_ERROR_INVALID_INPUT: pteron_status = 5;
/// An operator or delegate cannot compute a result from its arguments.
pub const PTERON_ERROR_EXECUTION: pteron_status = 6;
/// Memory ran out, or a limit was reached.
pub const PTERON_ERROR_LIMIT: pteron_status = 7;
/// `pteron_method_cancel` stopped the run.
pub const PTERON_ERROR_CANCELLED: pteron_status = 8;
/// A bug in pteron. Free the object that the call was given.
pub const PTERON_ERROR_INTERNAL: pteron_status = 9;

const KINDS: [(pteron_status, ErrorKind); 8] = [
    (PTERON_ERROR_IO, ErrorKind::Io),
    (PTERON_ERROR_INVALID_FILE, ErrorKind::InvalidFile),
    (PTERON_ERROR_NOT_FOUND, ErrorKind::NotFound),
    (PTERON_ERROR_UNSUPPORTED, ErrorKind::Unsupported),
    (PTERON_ERROR_INVALID_INPUT, ErrorKind::InvalidInput),
    (PTERON_ERROR_EXECUTION, ErrorKind::Execution),
    (PTERON_ERROR_LIMIT, ErrorKind::Limit),
    (PTERON_ERROR_CANCELLED, ErrorKind::Cancelled),
];

pub fn code(error: &Error) -> pteron_status {
    KINDS.iter().find(|(_, kind)| *kind == error.kind()).map_or(PTERON_ERROR_EXECUTION, |(code, _)| *code)
}

fn kind(status: pteron_status) -> ErrorKind {
    KINDS.iter().find(|(code, _)| *code == status).map_or(ErrorKind::Execution, |(_, kind)| *kind)
}

/// The last thing that went wrong during a call into C. It explains the status that the call returns.
#[derive(Default)]
pub(crate) struct Failure(Option<Error>);

impl Failure {
    pub fn record(&mut self, result: Result<()>) -> pteron_status {
        result.map_or_else(|error| code(self.0.insert(error)), |()| PTERON_OK)
    }

    /// # Safety
    /// `message` is null or a C string.
    pub unsafe fn describe(&mut self, status: pteron_status, message: *const c_char) -> pteron_status {
        // SAFETY: the caller's promise.
        let message = if message.is_null() { c"it failed" } else { unsafe { CStr::from_ptr(message) } };
        self.record(Err(Error::new(kind(status), message.to_string_lossy())))
    }

    pub fn into_result(self, status: pteron_status) -> Result<()> {
        if status == PTERON_OK {
            return Ok(());
        }
        Err(self
            .0
            .unwrap_or_else(|| Error::new(kind(status), format_args!("it failed with status {status}"))))
    }
}
