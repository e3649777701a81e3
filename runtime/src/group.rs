//! Methods that share their mutable buffers.

use alloc::vec::Vec;

use crate::error::List;
use crate::state::{Health, SHARED_ARENA};
use crate::{Buffer, Method, Options, Program, Result, Snapshot, Value, error};

/// Methods of a program that was exported with `share_mutable_buffers`, over one copy of those buffers.
///
/// They also draw from one random sequence, and a run that fails having written state stops them all until a reset
/// or a restore.
#[derive(Debug)]
pub struct MethodGroup {
    methods: Vec<Method>,
    /// The method that has the shared arena now. Each of the others has an empty one until its turn.
    /// Handing it on, and not sharing it, leaves each method the sole owner of its arenas, as `execute` relies on.
    holder: usize,
    /// The method that was used last, whose random sequence and health are the group's.
    last: usize,
}

impl MethodGroup {
    pub(crate) fn load(program: &Program, names: &[&str], options: &Options) -> Result<Self> {
        let mut methods =
            names.iter().map(|name| program.load(name, options, None, true)).collect::<Result<Vec<_>>>()?;
        let own = methods.iter_mut().filter_map(arena).map(|arena| core::mem::take(arena).len());
        let mut shared = Buffer::zeroed(own.max().unwrap_or(0))?;
        // Each method knows the first values of only the buffers that it uses, so each writes its own.
        let mut holder = 0;
        for (index, method) in methods.iter_mut().enumerate() {
            let Some(own) = arena(method) else { continue };
            *own = shared;
            method.state.initialise(&mut method.interpreter.memory);
            shared = arena(method).map(core::mem::take).unwrap_or_default();
            holder = index;
        }
        if let Some(own) = methods.get_mut(holder).and_then(arena) {
            *own = shared;
        }
        Ok(Self { methods, holder, last: 0 })
    }

    /// Runs one of the methods; see [`Method::run`].
    pub fn run(&mut self, method: &str, inputs: &[Value]) -> Result<&[Value<'_>]> {
        let names = self.methods.iter().map(|method| method.meta().name());
        let index = names.clone().position(|name| name == method);
        let index =
            index.ok_or_else(|| error!(NotFound, "the group has no `{method}` (it has: {})", List(names)))?;
        self.activate(index).run(inputs)
    }

    /// Puts every method's state, shared or not, back to what it was after loading.
    pub fn reset(&mut self) -> Result<()> {
        self.clear();
        (0..self.methods.len()).try_for_each(|index| self.activate(index).start_state())
    }

    /// Copies each method's state.
    pub fn snapshot(&mut self) -> Result<Vec<Snapshot>> {
        (0..self.methods.len()).map(|index| self.activate(index).snapshot()).collect()
    }

    /// Goes back to what [`snapshot`](Self::snapshot) gave.
    pub fn restore(&mut self, snapshots: &[Snapshot]) -> Result<()> {
        crate::ensure!(
            snapshots.len() == self.methods.len(),
            InvalidInput,
            "the snapshots are another group's"
        );
        self.methods.iter().zip(snapshots).try_for_each(|(method, snapshot)| method.ensure_fits(snapshot))?;
        self.clear();
        let mut snapshots = snapshots.iter().enumerate();
        snapshots.try_for_each(|(index, snapshot)| self.activate(index).resume_state(snapshot))
    }

    /// All methods come first, or one's zeros could replace what another has put back.
    fn clear(&mut self) {
        (0..self.methods.len()).for_each(|index| self.activate(index).clear_state());
    }

    /// The methods, in the order that they were named.
    #[doc(hidden)]
    pub fn methods(&self) -> &[Method] {
        &self.methods
    }

    /// Gives one of the methods its turn, for setting inputs and running. Its state is the group's to reset.
    #[doc(hidden)]
    pub fn activate(&mut self, index: usize) -> &mut Method {
        if let Ok([from, to]) = self.methods.get_disjoint_mut([self.last, index]) {
            to.interpreter.resources.draws.set(from.interpreter.resources.draws.get());
            if from.is_spoiled() {
                to.state.health = Health::Spoiled;
            }
            self.last = index;
        }
        if let Ok([from, to]) = self.methods.get_disjoint_mut([self.holder, index])
            && let (Some(from), Some(to)) = (arena(from), arena(to))
        {
            core::mem::swap(from, to);
            self.holder = index;
        }
        &mut self.methods[index]
    }
}

/// The method's arena 2, if its file has one: past the file's arenas, the same number means something else.
fn arena(method: &mut Method) -> Option<&mut Buffer> {
    let planned = method.meta.arena_sizes().len() >= SHARED_ARENA;
    method.interpreter.memory.arena_mut(SHARED_ARENA).filter(|_| planned)
}
