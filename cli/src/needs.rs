//! What a method needs from outside its file, looking inside its delegates too.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use pteron::{DelegateInfo, Limits, MethodMeta, Program};
use pteron_schema::XnnpackPayload;

/// The delegates of one backend.
#[derive(Default)]
pub struct Lowered {
    pub delegates: usize,
    pub payload_bytes: usize,
    /// For XNNPACK, the number of nodes of each kind.
    pub nodes: BTreeMap<&'static str, usize>,
}

#[derive(Default)]
pub struct Needs {
    /// Each operator, with the number of instructions that call it.
    pub operators: BTreeMap<String, usize>,
    pub backends: BTreeMap<String, Lowered>,
    /// The keys that must come from `.ptd` files.
    pub external_keys: BTreeSet<String>,
    /// Delegates may share a payload, which is looked into once so that the work stays linear in the file.
    seen: HashSet<(usize, usize)>,
}

impl Needs {
    /// `program` must have no data files added, or their keys would not count as external.
    pub fn of(program: &Program, method: &MethodMeta) -> Self {
        let mut needs = Self::default();
        needs.add_method(program, method, 0);
        needs
    }

    fn add_method(&mut self, program: &Program, method: &MethodMeta, depth: usize) {
        for (name, calls) in method.operators() {
            *self.operators.entry(name.into()).or_default() += calls;
        }
        self.external_keys.extend(method.external_keys().map(String::from));
        method.delegates().iter().for_each(|delegate| self.add_delegate(delegate, depth));
        program.data_keys().for_each(|own| _ = self.external_keys.remove(own));
    }

    /// A payload that cannot be read adds nothing: loading the method is what reports it.
    fn add_delegate(&mut self, DelegateInfo { backend, processed, .. }: &DelegateInfo, depth: usize) {
        let lowered = self.backends.entry(backend.clone()).or_default();
        lowered.delegates += 1;
        if !self.seen.insert((processed.as_ptr().addr(), processed.len())) {
            return;
        }
        lowered.payload_bytes += processed.len();
        if backend == "XnnpackBackend"
            && let Ok(XnnpackPayload { graph, .. }) = XnnpackPayload::parse(processed)
        {
            for node in graph.nodes().unwrap_or_default() {
                *lowered.nodes.entry(node.op_type().variant_name().unwrap_or("unknown")).or_default() += 1;
            }
            let keys = graph.constants().unwrap_or_default().iter().filter_map(|constant| constant.key());
            self.external_keys.extend(keys.filter(|key| !key.is_empty()).map(String::from));
        } else if backend == "ExecutorBackend"
            && depth < Limits::default().max_nesting
            && let Ok(nested) = Program::from_bytes(processed.clone())
            && let Ok(forward) = nested.meta("forward")
        {
            self.add_method(&nested, &forward, depth + 1);
        }
    }
}
