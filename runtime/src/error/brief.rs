//! Errors without messages, for firmware that is built with `--cfg pteron_brief_errors`.
//!
//! It is a `cfg` and not a feature, since any dependency could turn a feature on for the whole application.

use core::fmt;

use super::ErrorKind;

/// What is known of an error when the program is compiled.
#[doc(hidden)]
pub struct Site {
    pub kind: ErrorKind,
    /// The module that makes the error. Behind a second reference, all its sites share one copy.
    pub text: &'static &'static str,
    /// 0 if `text` is instead the start of a sentence, which the error's number ends.
    pub line: u16,
}

/// An error that has its kind, the line of source that made it, and the instruction at fault, if there is one.
#[derive(Clone)]
pub struct Error {
    site: &'static Site,
    number: usize,
}

const NO_NUMBER: usize = usize::MAX;

impl Error {
    /// An error of the given kind. The message is dropped.
    pub fn new(kind: ErrorKind, _message: impl fmt::Display) -> Self {
        macro_rules! site_among {
            ($($kind:ident)*) => { match kind { $(ErrorKind::$kind => crate::error!($kind, ""),)* } };
        }
        site_among!(Io InvalidFile NotFound Unsupported InvalidInput Execution Limit Cancelled)
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn at(site: &'static Site) -> Self {
        Self { site, number: NO_NUMBER }
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.site.kind
    }

    /// Does nothing, as there is no message to add to.
    #[inline(always)]
    #[must_use]
    pub fn within(self, _place: fmt::Arguments) -> Self {
        self
    }

    #[inline(always)]
    pub(crate) fn in_instruction(self, instruction: usize, _rest: fmt::Arguments) -> Self {
        self.numbered(instruction)
    }

    /// The first number stays.
    pub(crate) fn numbered(self, number: usize) -> Self {
        if self.number == NO_NUMBER { Self { number, ..self } } else { self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Site { kind, text, line } = *self.site;
        fmt::Debug::fmt(&kind, f)?;
        f.write_str(": ")?;
        f.write_str(text)?;
        if line > 0 {
            f.write_str(":")?;
            write_number(f, line.into())?;
            if self.number == NO_NUMBER {
                return Ok(());
            }
            f.write_str(", instruction ")?;
        }
        write_number(f, self.number)
    }
}

/// `write!` would link a kilobyte of padding and alignment.
fn write_number(f: &mut fmt::Formatter, number: usize) -> fmt::Result {
    if number >= 10 {
        write_number(f, number / 10)?;
    }
    fmt::Write::write_char(f, char::from(b'0' + (number % 10) as u8))
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Makes an [`Error`] from an [`ErrorKind`] (`Execution` if left out). The format string is only checked.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {{
        if false {
            _ = format_args!($($message)+);
        }
        $crate::Error::at(&$crate::Site { kind: $crate::ErrorKind::$kind, text: &module_path!(), line: line!() as u16 })
    }};
    ($($message:tt)+) => { $crate::error!(Execution, $($message)+) };
}

/// Keeps a few words and a number, for the errors that a host would not repeat.
macro_rules! with_summary {
    ($kind:ident, $text:literal, $number:expr, $full:expr) => {{
        if false {
            _ = $full;
        }
        let site = &$crate::Site { kind: $crate::ErrorKind::$kind, text: &$text, line: 0 };
        $crate::Error::at(site).numbered($number)
    }};
}

pub(crate) use with_summary;
