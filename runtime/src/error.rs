//! The one error type.

use alloc::boxed::Box;
use alloc::string::String;
use core::fmt;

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

/// An error with a message that names its cause. It is the size of a pointer.
#[derive(Clone)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self::from_args(kind, format_args!("{message}"))
    }

    #[doc(hidden)]
    #[cold]
    #[inline(never)]
    pub fn from_args(kind: ErrorKind, message: fmt::Arguments) -> Self {
        Self(Box::new((kind, alloc::fmt::format(message))))
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Puts the place where the error happened in front of its message.
    #[cold]
    #[must_use]
    pub fn within(self, place: fmt::Arguments) -> Self {
        Self::from_args(self.kind(), format_args!("{place}: {self}"))
    }
}

impl fmt::Display for Error {
    /// Messages quote names from files, so control characters are shown and not obeyed.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let shown = |c: char| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c };
        self.0.1.chars().try_for_each(|c| fmt::Write::write_char(f, shown(c)))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl core::error::Error for Error {}

impl From<alloc::collections::TryReserveError> for Error {
    fn from(_: alloc::collections::TryReserveError) -> Self {
        crate::error!(Limit, "out of memory")
    }
}

/// Makes an [`Error`] from an [`ErrorKind`] (`Execution` if left out) and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::from_args($crate::ErrorKind::$kind, format_args!($($message)+))
    };
    ($($message:tt)+) => { $crate::error!(Execution, $($message)+) };
}

/// Returns early with [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Returns early with [`error!`] unless the condition holds.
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
