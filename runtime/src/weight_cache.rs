//! How backends keep the weights that they pack from one start to the next.

use crate::{Buffer, Bytes, Parallel, Result};

/// Writes packed weights over zeros.
pub type Fill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Result<()>;

/// Something that remembers packed weights.
pub trait WeightCache: Send + Sync {
    /// The `len` bytes that `fill` writes, starting on a cache line. They depend on nothing but `sources`.
    fn packed(&self, sources: &[&[u8]], len: usize, threads: &dyn Parallel, fill: Fill) -> Result<Bytes>;

    /// The file that any of the results so far are mapped from.
    fn file(&self) -> Option<Bytes>;
}

impl Buffer {
    /// What `fill` writes, on the heap.
    pub fn filled(len: usize, fill: Fill) -> Result<Bytes> {
        let mut buffer = Self::zeroed(len)?;
        fill(&mut buffer)?;
        Ok(Bytes::new(buffer))
    }
}
