//! Gives a method's arenas their memory: the heap's, or the caller's.

use alloc::vec::Vec;

use super::memory::Storage;
use crate::error::with_summary;
use crate::plan::Region;
use crate::{Buffer, Result, error, table};

/// Memory that the caller gave for a method's arenas, if any.
pub(crate) type Given = Option<&'static mut [u8]>;

pub(super) fn allocate(regions: Vec<Region>, mut given: Given, method: &str) -> Result<Vec<Storage>> {
    if let Some(memory) = &given {
        // With the most padding that any address needs, so that the figure holds wherever the memory is put.
        let needed = regions.iter().fold(0usize, |sum, region| match region {
            Region::Arena(len @ 1..) => sum.saturating_add(*len).saturating_add(Buffer::ALIGN - 1),
            _ => sum,
        });
        let len = memory.len();
        if len < needed {
            let full = || error!(Limit, "`{method}` needs {needed} bytes of memory, but was given {len}");
            return Err(with_summary!(Limit, "too little memory; bytes needed: ", needed, full()));
        }
    }
    table::collect(regions.into_iter().map(|region| {
        Ok(match (region, &mut given) {
            (Region::Arena(len), Some(memory)) => Storage::Arena(Buffer::split_from(memory, len)?),
            (Region::Arena(len), None) => Storage::Arena(Buffer::zeroed(len)?),
            (Region::Constant(bytes), _) => Storage::Constant(bytes),
        })
    }))
}
