//! What a layer needs to pack its weights: threads, and perhaps memory that the caller provides.

use alloc::sync::Arc;

use pteron_parallel::Parallel;

/// Packed weights, kept alive by whatever owns them.
pub type Stored = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Given a length and a function that writes as many bytes over zeros, gives those bytes, starting on a cache line.
/// It may give what an equal layer wrote before, since they hold no address. `None` means that there is no memory.
pub type Store<'a> = &'a dyn Fn(usize, &mut dyn FnMut(&mut [u8])) -> Option<Stored>;

/// Where and on what threads weights are packed. Threads alone convert into it, and then the heap is used.
#[derive(Clone, Copy)]
pub struct Packing<'a> {
    /// The threads that share the work.
    pub threads: &'a dyn Parallel,
    /// It is asked once for each layer.
    pub store: Option<Store<'a>>,
}

impl<'a, 'b: 'a> From<&'a (dyn Parallel + 'b)> for Packing<'a> {
    fn from(threads: &'a (dyn Parallel + 'b)) -> Self {
        Self { threads, store: None }
    }
}

impl<'a, T: Parallel> From<&'a T> for Packing<'a> {
    fn from(threads: &'a T) -> Self {
        Self { threads, store: None }
    }
}
