//! Methods that share their mutable buffers.

use alloc::vec::Vec;

use crate::error::List;
use crate::{Buffer, Method, Options, Program, Result, Snapshot, Value, error};

/// Where `share_mutable_buffers` puts the buffers, at offsets common to all methods.
const SHARED_ARENA: usize = 2;

/// Methods of a program that was exported with `share_mutable_buffers`, over one copy of those buffers.
///
/// Nothing in a file says that it was exported so, which is why sharing has to be asked for.
#[derive(Debug)]
pub struct MethodGroup {
    methods: Vec<Method>,
    /// The method that has the shared arena now. Each of the others has an empty one until its turn.
    holder: usize,
}

impl MethodGroup {
    pub(crate) fn load(program: &Program, names: &[&str], options: &Options) -> Result<Self> {
        let mut methods =
            names.iter().map(|name| program.method(name, options)).collect::<Result<Vec<_>>>()?;
        let own = methods.iter_mut().filter_map(arena).map(|arena| core::mem::take(arena).len());
        let mut shared = Buffer::zeroed(own.max().unwrap_or(0))?;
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
        Ok(Self { methods, holder })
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
        (0..self.methods.len()).try_for_each(|index| self.activate(index).reset())?;
        // One method's zeros may have replaced another's initial values.
        for index in 0..self.methods.len() {
            let method = self.activate(index);
            method.state.initialise(&mut method.interpreter.memory);
        }
        Ok(())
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
        snapshots.iter().enumerate().try_for_each(|(index, snapshot)| self.activate(index).restore(snapshot))
    }

    fn activate(&mut self, index: usize) -> &mut Method {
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
