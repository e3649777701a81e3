//! Sends the runtime's warnings to Python's `logging`, under the name `pteron`.

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // The tasks' libraries warn of things that a user cannot act on.
        metadata.level() <= Level::Warn && metadata.target().starts_with("pteron")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let level = if record.level() == Level::Error { "error" } else { "warning" };
        Python::try_attach(|py| {
            let logger =
                py.import("logging").and_then(|module| module.call_method1("getLogger", ("pteron",)));
            if let Err(error) =
                logger.and_then(|logger| logger.call_method1(level, (record.args().to_string(),)))
            {
                error.write_unraisable(py, None);
            }
        });
    }

    fn flush(&self) {}
}

pub fn install() {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}
