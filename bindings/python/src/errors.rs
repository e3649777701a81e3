//! Turns the runtime's errors into exceptions, and carries exceptions of Python callbacks through the runtime.

use std::cell::Cell;

use pteron::{Error, ErrorKind};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

/// The cures that the runtime names, as a Python caller would write them.
const CURES: [(&str, &str); 3] = [
    ("with --data (in code, `with_data`)", "with `data=` (in `pteron.runtime`, `data_path=`)"),
    ("`Registry::add_kernel`", "`kernels=`"),
    ("`Registry::add_backend`", "`backends=`"),
];

thread_local! {
    /// What a callback raised, while the error that stands for it is on its way up this thread's stack.
    static CAUSE: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// The exception of `pteron._errors` for this error.
pub fn raise(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Io => "FileError",
        ErrorKind::InvalidFile => "InvalidFileError",
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::InvalidInput => "InvalidInputError",
        ErrorKind::Execution => "ExecutionError",
        ErrorKind::Limit => "LimitError",
        ErrorKind::Cancelled => "CancelledError",
        _ => "Error",
    };
    let message =
        CURES.iter().fold(error.to_string(), |message, (rust, python)| message.replace(rust, python));
    Python::attach(|py| {
        let cause = match CAUSE.take() {
            // Ctrl-C and `sys.exit` are not failures of the model.
            Some(cause) if !cause.is_instance_of::<PyException>(py) => return cause,
            cause => cause,
        };
        let made = py.import("pteron._errors").and_then(|errors| errors.call_method1(class, (message,)));
        let exception = made.map_or_else(|failure| failure, PyErr::from_value);
        if cause.is_some() {
            exception.set_cause(py, cause);
        }
        exception
    })
}

/// Calls Python from inside the runtime. An exception becomes an error, and later the cause of what [`raise`] gives.
pub fn call_back<T>(body: impl FnOnce(Python) -> PyResult<T>) -> pteron::Result<T> {
    let result = Python::try_attach(|py| {
        body(py).map_err(|cause| {
            let error = Error::new(ErrorKind::Execution, cause.to_string().replace('\n', " "));
            CAUSE.set(Some(cause));
            error
        })
    });
    result.unwrap_or_else(|| Err(pteron::error!(Cancelled, "Python is shutting down")))
}
