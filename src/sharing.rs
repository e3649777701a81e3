//! Refuses to load methods apart that were exported to share buffers: each would silently get its own copy.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use pteron_parallel::fork::Lock;
use pteron_runtime::SharedUse;

use crate::{Method, Result, bail};

/// The loads that could share something, while their methods live.
static LOADS: Lock<Vec<Arc<Load>>> = Lock::new();

/// A method on its own, or a group.
struct Load {
    program: Ledger,
    names: Vec<String>,
    /// Weak, so that dropping a method frees its claim without the runtime knowing of this list.
    uses: Vec<(String, Weak<SharedUse>)>,
}

/// Follows what is loaded from one program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ledger(usize);

impl Default for Ledger {
    fn default() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Ledger {
    /// Records a method or a group that has just been loaded, unless it shares buffers with another that lives.
    pub fn admit(self, methods: &[Method]) -> Result<()> {
        let name = |method: &Method| String::from(method.meta().name());
        let shared_use = |method: &Method| Some((Arc::downgrade(method.shared_use()?), name(method)));
        let uses: Vec<_> = methods.iter().filter_map(shared_use).map(|(used, name)| (name, used)).collect();
        if uses.is_empty() {
            return Ok(());
        }
        let new = Load { program: self, names: methods.iter().map(name).collect(), uses };
        let mut loads = LOADS.lock();
        loads.retain(|load| load.uses.iter().any(|(_, used)| used.strong_count() > 0));
        let mut clashes = loads.iter().filter(|old| old.program == self).filter_map(|old| new.clash(old));
        if let Some((name, other)) = clashes.next() {
            bail!(
                InvalidInput,
                "`{name}` shares buffers with `{other}`, which is loaded apart from it, so each would have a copy \
                 of its own; load them together as a method group, or open the program again to keep them apart"
            );
        }
        loads.push(Arc::new(new));
        Ok(())
    }
}

impl Load {
    /// A method of each that would diverge from the other's.
    fn clash<'a>(&'a self, old: &'a Self) -> Option<(&'a str, &'a str)> {
        // That is another instance, whose state is meant to be its own.
        let covers = |all: &Load, some: &Load| some.names.iter().all(|name| all.names.contains(name));
        if covers(self, old) || covers(old, self) {
            return None;
        }
        let mut pairs = self.uses.iter().flat_map(|ours| old.uses.iter().map(move |theirs| (ours, theirs)));
        pairs.find_map(|((name, ours), (other, theirs))| {
            (name != other && ours.upgrade()?.meets(&*theirs.upgrade()?)).then_some((&**name, &**other))
        })
    }
}
