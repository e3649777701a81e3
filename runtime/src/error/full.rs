//! Errors with their messages.

use alloc::boxed::Box;
use alloc::string::String;
use core::fmt;

use super::ErrorKind;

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

    /// `rest` says what the instruction is, and whose.
    #[cold]
    pub(crate) fn in_instruction(self, instruction: usize, rest: fmt::Arguments) -> Self {
        self.within(format_args!("instruction {instruction} {rest}"))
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

/// Makes an [`Error`] from an [`ErrorKind`] (`Execution` if left out) and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::from_args($crate::ErrorKind::$kind, format_args!($($message)+))
    };
    ($($message:tt)+) => { $crate::error!(Execution, $($message)+) };
}

/// Gives the last argument. The others are for brief errors.
macro_rules! with_summary {
    ($kind:ident, $text:literal, $number:expr, $full:expr) => {{
        _ = $number;
        $full
    }};
}

pub(crate) use with_summary;
