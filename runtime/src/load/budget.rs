//! Keeps a small file from buying much memory or time at load.
//!
//! Much in a file can be named many times, so that the work could grow as a power of its size. Each such thing
//! is counted whenever it is named, against an allowance that is linear in the file.

use core::cell::Cell;

use crate::allowance::Allowance;
use crate::{Limits, Options, Result, ensure};

const MAX_NESTED_PROGRAMS: usize = 4096;

/// What loading one method has used, nested programs included.
pub(crate) struct Budget {
    limits: Limits,
    file_len: u64,
    pub memory: Allowance,
    values: Cell<u64>,
    nested_programs: Cell<u64>,
    list_items: Cell<u64>,
    payload_bytes: Cell<u64>,
}

/// Adds to a count, and says whether it is still within `limit`.
fn charge(count: &Cell<u64>, amount: usize, limit: u64) -> bool {
    count.update(|used| used.saturating_add(amount as u64));
    count.get() <= limit
}

impl Budget {
    pub fn new(options: &Options, file_len: usize) -> Self {
        let memory = Allowance::new(options.limits.max_memory);
        let (values, nested_programs, list_items, payload_bytes) = Default::default();
        let (limits, file_len) = (options.limits, file_len as u64);
        Self { limits, file_len, memory, values, nested_programs, list_items, payload_bytes }
    }

    pub fn charge_values(&self, count: usize) -> Result<()> {
        let limit = self.limits.max_values;
        let within = charge(&self.values, count, limit as u64);
        ensure!(within, Limit, "the method has more than {limit} values; raise `max_values`");
        Ok(())
    }

    /// Gives the program's number, counted from 1.
    pub fn charge_nested_program(&self) -> Result<u64> {
        let within = charge(&self.nested_programs, 1, MAX_NESTED_PROGRAMS as u64);
        ensure!(within, Limit, "the method holds more than {MAX_NESTED_PROGRAMS} nested programs");
        Ok(self.nested_programs.get())
    }

    pub fn charge_list(&self, items: usize) -> Result<()> {
        let within = charge(&self.list_items, items, (1 << 20) + 4 * self.file_len);
        ensure!(within, InvalidFile, "its instructions name far more list items than it could need");
        Ok(())
    }

    /// Layers that are alike share a payload, which is read again for each delegate and each call.
    pub fn charge_payload(&self, bytes: usize) -> Result<()> {
        let within = charge(&self.payload_bytes, bytes, (16 << 20) + 64 * self.file_len);
        ensure!(within, InvalidFile, "it uses its delegates' payloads far more often than it could need to");
        Ok(())
    }
}
