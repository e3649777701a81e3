//! What the passes and the targets share while one method is loaded.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use pteron_runtime::plan::{Action, Plan};
use pteron_runtime::{Bytes, Kernel, Options, Result, ensure, ensure_room};

use crate::{Graph, Target};

/// More than importing, rewriting and compiling one node or value ever holds at once.
pub const BYTES_PER_NODE: usize = 2048;

/// A step may keep its node's numbers twice: with its shape rules, and with its kernel.
const COPIES: usize = 2;

/// The bytes that are asked for ahead.
const CREDIT: usize = 4 << 20;

pub struct Loading<'a> {
    pub options: &'a Options,
    /// The target that runs whatever no other takes, and that folding borrows.
    pub host: &'a dyn Target,
    /// The operator of each instruction that has one, in order.
    operators: Rc<[(usize, &'static str)]>,
    /// The bytes made at load so far. A file can name one constant many times, so its size is no bound.
    used: Cell<u64>,
    /// The memory that must be left for the tables of the graph in hand.
    margin: Cell<usize>,
    /// What may still be allocated, beyond the margin, before the system is asked again.
    credit: Cell<usize>,
    /// The constants that have been packed.
    spent: RefCell<Vec<Bytes>>,
    spare: RefCell<Vec<f32>>,
}

impl Drop for Loading<'_> {
    /// Reading one constant maps the pages around it too, so some that were given back have returned.
    fn drop(&mut self) {
        self.spent.get_mut().iter().for_each(Bytes::release);
    }
}

impl<'a> Loading<'a> {
    /// For a plan that still has the file's own steps.
    pub fn new(plan: &Plan, options: &'a Options, host: &'a dyn Target) -> Self {
        let operators = plan.steps.iter().filter_map(|step| match step.action {
            Action::Kernel(kernel) => Some((step.instruction, kernel.name())),
            _ => None,
        });
        let (used, margin, credit, spent, spare) = Default::default();
        Self { options, host, operators: operators.collect(), used, margin, credit, spent, spare }
    }

    /// For a graph that is run once, at load, and then dropped: it has a budget of its own.
    pub(crate) fn aside(&self) -> Self {
        let (operators, (used, margin, credit, spent, spare)) = (self.operators.clone(), Default::default());
        Self { options: self.options, host: self.host, operators, used, margin, credit, spent, spare }
    }

    /// An empty graph that can hold as much as the memory limit will let it keep.
    pub fn graph(&self) -> Graph {
        let limit = usize::try_from(self.options.limits.max_memory).unwrap_or(usize::MAX);
        Graph::with_allowance(limit.saturating_sub(self.used()) / (2 * COPIES))
    }

    /// Counts the numbers that a graph holds, which its steps will keep, and leaves room for compiling it.
    pub fn charge_graph(&self, graph: &Graph) -> Result<()> {
        self.keep_room_for(graph.value_count())?;
        self.charge(graph.made_bytes().saturating_mul(COPIES))
    }

    /// Counts bytes against the memory limit, before they are allocated.
    pub fn charge(&self, bytes: usize) -> Result<()> {
        let (used, limit) = (self.used.get().saturating_add(bytes as u64), self.options.limits.max_memory);
        ensure!(used <= limit, Limit, "the packed weights take over {limit} bytes; raise `max_memory`");
        self.used.set(used);
        self.ensure_room(bytes)
    }

    /// Asking takes three system calls, as long as packing a small layer does. So it asks for several at once if it can.
    fn ensure_room(&self, bytes: usize) -> Result<()> {
        // A layer may also make a copy that is not charged, and some small things.
        let (cost, needed) =
            (bytes.saturating_mul(2).saturating_add(CREDIT / 256), bytes.saturating_add(self.margin.get()));
        if self.credit.get() < cost {
            self.credit.set(0);
            if cost > CREDIT || ensure_room(needed.saturating_add(CREDIT)).is_err() {
                return ensure_room(needed);
            }
            self.credit.set(CREDIT);
        }
        self.credit.update(|credit| credit - cost);
        Ok(())
    }

    pub fn used(&self) -> usize {
        usize::try_from(self.used.get()).unwrap_or(usize::MAX)
    }

    /// From now on leaves memory for working on this many nodes or steps, however many weights are packed.
    pub fn keep_room_for(&self, nodes: usize) -> Result<()> {
        self.margin.set(nodes.saturating_add(16).saturating_mul(BYTES_PER_NODE));
        self.credit.set(0);
        ensure_room(self.margin.get())
    }

    /// Gives the pages of constants back to the system, once a target has its own copy of them.
    pub fn release(&self, sources: &[Bytes]) -> Result<()> {
        self.ensure_room(0)?;
        sources.iter().for_each(Bytes::release);
        self.spent.borrow_mut().extend_from_slice(sources);
        Ok(())
    }

    /// Where filters are scaled and joined. A buffer for each would leave holes between the packed weights.
    pub fn spare(&self) -> RefMut<'_, Vec<f32>> {
        self.spare.borrow_mut()
    }

    /// The operator that an instruction of the file calls.
    pub fn operator_of(&self, instruction: usize) -> Option<&'static str> {
        let found = self.operators.binary_search_by_key(&instruction, |entry| entry.0);
        found.ok().map(|position| self.operators[position].1)
    }

    /// The registry's kernel for an operator that is sure to mean what PyTorch does.
    pub fn kernel(&self, name: &str) -> Option<Kernel> {
        self.options.registry.standard_kernel(name)
    }
}
