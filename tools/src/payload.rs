//! What can be learnt from the payloads of the backends that pteron knows.

use std::collections::HashMap;

use pteron::CompileSpec;
use pteron_import::{Find, Subgraph};

use crate::model::{Delegate, Program};

pub const EXECUTOR: &str = "ExecutorBackend";
pub const DEMO: &str = "backend_demo";

/// Tells payloads apart. Many delegates may share one, which should be looked into once.
pub fn identity(delegate: &Delegate) -> (usize, usize) {
    delegate.processed.as_ref().map_or((0, 0), |bytes| (bytes.as_ptr().addr(), bytes.len()))
}

/// A delegate's payload, if there is an importer for it.
pub fn imported(delegate: &Delegate, find: Find) -> Option<pteron::Result<Box<dyn Subgraph>>> {
    let spec = |(key, value): &(String, pteron::Bytes)| CompileSpec::new(key, value.clone());
    let specs = Vec::from_iter(delegate.specs.iter().flatten().map(spec));
    pteron_import::open(&delegate.backend, delegate.processed.clone().unwrap_or_default(), &specs, find)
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
        _ => Some(imported(delegate, &|_| Ok(None))?.ok()?.input_count()),
    };
    delegates.iter().map(|d| *known.entry((identity(d), &d.backend)).or_insert_with(|| count(d))).collect()
}
