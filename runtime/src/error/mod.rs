//! The one error type.

#[cfg(pteron_brief_errors)]
mod brief;
#[cfg(not(pteron_brief_errors))]
mod full;

use core::fmt;

#[cfg(pteron_brief_errors)]
pub(crate) use brief::with_summary;
#[cfg(pteron_brief_errors)]
pub use brief::{Error, Site};
#[cfg(not(pteron_brief_errors))]
pub use full::Error;
#[cfg(not(pteron_brief_errors))]
pub(crate) use full::with_summary;

/// A result whose error is pteron's.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be opened or read.
    Io,
    /// The program, a data file or a delegate's payload is foreign, truncated or inconsistent.
    InvalidFile,
    /// There is no such method, or a weight is in a data file that was not given.
    NotFound,
    /// The file is valid, but needs an operator, backend or feature that is not here.
    Unsupported,
    /// The caller's inputs or options do not fit.
    InvalidInput,
    /// An operator or delegate cannot compute a result from its arguments.
    Execution,
    /// Memory ran out, or one of the [`Limits`](crate::Limits) was reached.
    Limit,
    /// A [`Canceller`](crate::Canceller) stopped the run.
    Cancelled,
}

impl core::error::Error for Error {}

#[cfg(feature = "std")]
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        crate::error!(Io, "{error}")
    }
}

impl From<alloc::collections::TryReserveError> for Error {
    fn from(_: alloc::collections::TryReserveError) -> Self {
        crate::error!(Limit, "out of memory")
    }
}

/// Returns early with [`error!`](crate::error!).
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns early with [`error!`](crate::error!) unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($error)+),
        }
    };
}

/// Shows names separated by commas, or "none".
pub(crate) struct List<I>(pub I);

impl<I: Iterator<Item: fmt::Display> + Clone> fmt::Display for List<I> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut items = self.0.clone();
        let Some(first) = items.next() else { return f.write_str("none") };
        write!(f, "{first}")?;
        items.try_for_each(|item| write!(f, ", {item}"))
    }
}
