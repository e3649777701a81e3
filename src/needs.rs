//! What a method needs from outside its file, looking inside its delegates too.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use crate::{DelegateInfo, Limits, MethodMeta, Program};

/// The delegates of one backend.
#[derive(Default)]
pub struct Lowered {
    pub delegates: usize,
    pub payload_bytes: usize,
    /// The number of nodes of each kind, if pteron reads its payloads.
    pub nodes: BTreeMap<String, usize>,
}

#[derive(Default)]
pub struct Needs {
    /// Each operator, with the number of instructions that call it.
    pub operators: BTreeMap<String, usize>,
    pub backends: BTreeMap<String, Lowered>,
    /// The keys that must come from `.ptd` files.
    pub external_keys: BTreeSet<String>,
}

/// Where a payload lies, and its length.
type Place = (usize, usize);

enum Contents {
    Imported {
        nodes: BTreeMap<String, usize>,
        keys: BTreeSet<String>,
    },
    Nested {
        forward: Box<MethodMeta>,
        own_keys: HashSet<String>,
    },
    /// A payload that cannot be read adds nothing: loading the method is what reports it.
    Opaque,
}

/// Finds the needs of a program's methods. They may share a payload, which is opened once so that the work stays
/// linear in the file.
pub struct Survey<'p> {
    program: &'p Program,
    own_keys: HashSet<String>,
    opened: HashMap<Place, Rc<Contents>>,
    /// The payloads that the present method has counted.
    seen: HashSet<Place>,
}

impl<'p> Survey<'p> {
    /// `program` must have no data files added, or their keys would not count as external.
    pub fn new(program: &'p Program) -> Self {
        Self { program, own_keys: keys_in(program), opened: HashMap::new(), seen: HashSet::new() }
    }

    pub fn needs(&mut self, method: &MethodMeta) -> Needs {
        let mut needs = Needs::default();
        self.seen = HashSet::new();
        needs.external_keys = self.add_method(&mut needs, method, 0);
        needs.external_keys.retain(|key| !self.own_keys.contains(key));
        needs
    }

    /// Returns the keys that the method asks its program for.
    fn add_method(&mut self, needs: &mut Needs, method: &MethodMeta, depth: usize) -> BTreeSet<String> {
        for (name, calls) in method.operators() {
            *needs.operators.entry(name.into()).or_default() += calls;
        }
        // Collecting into a set would link a whole sort.
        let mut wanted = BTreeSet::new();
        wanted.extend(method.external_keys().map(String::from));
        for delegate in method.delegates() {
            let lowered = needs.backends.entry(delegate.backend.clone()).or_default();
            let place = (delegate.processed.as_ptr().addr(), delegate.processed.len());
            lowered.delegates += 1;
            if !self.seen.insert(place) {
                continue;
            }
            lowered.payload_bytes += delegate.processed.len();
            match &*Rc::clone(
                self.opened.entry(place).or_insert_with(|| Rc::new(open(delegate, self.program))),
            ) {
                Contents::Imported { nodes, keys } => {
                    nodes
                        .iter()
                        .for_each(|(kind, count)| *lowered.nodes.entry(kind.clone()).or_default() += count);
                    wanted.extend(keys.iter().cloned());
                }
                Contents::Nested { forward, own_keys } if depth < Limits::default().max_nesting => {
                    let inner = self.add_method(needs, forward, depth + 1);
                    wanted.extend(inner.into_iter().filter(|key| !own_keys.contains(key)));
                }
                _ => {}
            }
        }
        wanted
    }
}

fn keys_in(program: &Program) -> HashSet<String> {
    program.data_keys().map(String::from).collect()
}

fn open(DelegateInfo { backend, processed, specs, .. }: &DelegateInfo, program: &Program) -> Contents {
    let keys = RefCell::new(BTreeSet::new());
    let find = |key: &str| {
        keys.borrow_mut().insert(key.to_owned());
        Ok(program.data(key))
    };
    if let Some(opened) = pteron_import::open(backend, processed.clone(), specs, &find) {
        let mut nodes = BTreeMap::new();
        for name in opened.iter().flat_map(|payload| payload.node_names()) {
            *nodes.entry(name.to_owned()).or_default() += 1;
        }
        Contents::Imported { nodes, keys: keys.into_inner() }
    } else if backend == "ExecutorBackend"
        && let Ok(nested) = Program::from_bytes(processed.clone())
        && let Ok(forward) = nested.meta("forward")
    {
        Contents::Nested { forward: forward.into(), own_keys: keys_in(&nested) }
    } else {
        Contents::Opaque
    }
}
