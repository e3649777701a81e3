//! Keeps a small file from buying much memory or time at load.

use core::cell::Cell;

use crate::{Options, Result, ensure};

/// Delegates can share a payload, so the number of nested programs could otherwise grow exponentially.
const MAX_NESTED_PROGRAMS: usize = 4096;
/// Instructions can share a list, so the items they name could otherwise grow quadratically.
const MAX_LIST_ITEMS: usize = 1 << 26;

/// What loading one method has used, nested programs included.
pub(crate) struct Budget {
    max_memory: u64,
    memory: Cell<u64>,
    nested_programs: Cell<usize>,
    list_items: Cell<usize>,
}

impl Budget {
    pub fn new(options: &Options) -> Self {
        let max_memory = options.limits.max_memory;
        Self { max_memory, memory: Cell::new(0), nested_programs: Cell::new(0), list_items: Cell::new(0) }
    }

    pub fn charge_memory(&self, bytes: usize) -> Result<()> {
        self.memory.update(|used| used.saturating_add(bytes as u64));
        let (used, limit) = (self.memory.get(), self.max_memory);
        ensure!(used <= limit, Limit, "the method needs over {used} bytes, but `max_memory` is {limit}");
        Ok(())
    }

    pub fn charge_nested_program(&self) -> Result<()> {
        self.nested_programs.update(|count| count + 1);
        let within = self.nested_programs.get() <= MAX_NESTED_PROGRAMS;
        ensure!(within, Limit, "the method holds more than {MAX_NESTED_PROGRAMS} nested programs");
        Ok(())
    }

    pub fn charge_list(&self, items: usize) -> Result<()> {
        self.list_items.update(|count| count.saturating_add(items));
        let within = self.list_items.get() <= MAX_LIST_ITEMS;
        ensure!(within, Limit, "the method's instructions name more than {MAX_LIST_ITEMS} list items");
        Ok(())
    }
}
