//! What can be learnt from the payloads of the backends that pteron knows.

use std::collections::HashMap;

use pteron_import::Subgraph;
use pteron_import::xnnpack::Payload;

use crate::model::{Delegate, Program};

pub const XNNPACK: &str = pteron_import::xnnpack::BACKEND;
pub const EXECUTOR: &str = "ExecutorBackend";
pub const DEMO: &str = "backend_demo";

/// Tells payloads apart. Many delegates may share one, which should be looked into once.
pub fn identity(delegate: &Delegate) -> (usize, usize) {
    delegate.processed.as_ref().map_or((0, 0), |bytes| (bytes.as_ptr().addr(), bytes.len()))
}

/// The payload of an `XnnpackBackend` delegate.
pub fn imported(delegate: &Delegate) -> Option<pteron::Result<Payload>> {
    delegate.processed.clone().filter(|_| delegate.backend == XNNPACK).map(Payload::parse)
}

pub fn nested(delegate: &Delegate) -> Option<Program> {
    Program::read(delegate.processed.clone().filter(|_| delegate.backend == EXECUTOR)?).ok()
}

/// For each delegate, how many of its call's arguments are inputs, if that can be told.
pub fn input_counts(delegates: &[Delegate]) -> Vec<Option<usize>> {
    let mut known = HashMap::new();
    let count = |delegate: &Delegate| match &*delegate.backend {
        DEMO => Some(2),
        EXECUTOR => Some(nested(delegate)?.method("forward").ok()?.inputs.len()),
        _ => Some(imported(delegate)?.ok()?.input_count()),
    };
    delegates.iter().map(|d| *known.entry((identity(d), &d.backend)).or_insert_with(|| count(d))).collect()
}
