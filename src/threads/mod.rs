//! The threads that methods run on.

#[cfg(any(target_vendor = "apple", test))]
mod apple;
#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux;

use std::sync::Arc;

use pteron_parallel::{Pool, Serial, Team};

use crate::options::IS_BARE_WASM;
use crate::{Parallel, Result, ensure, error};

/// More is surely a mistake, and would take the process's address space.
const MAX_THREADS: usize = 1024;

/// The teams that some method still holds, by their sizes.
static TEAMS: Pool<usize, Team> = Pool::new();

/// Every step ends with a wait for its slowest thread, so a little core can cost more time than it saves. Threads
/// are not pinned: the system moves busy ones to the fast cores.
fn default_count() -> usize {
    #[cfg(target_vendor = "apple")]
    let fast = apple::fast_cores();
    #[cfg(any(target_os = "linux", target_os = "android"))]
    let fast = linux::fast_cores();
    #[cfg(not(any(target_vendor = "apple", target_os = "linux", target_os = "android")))]
    let fast = None;
    // This also knows a container's quota.
    let available = std::thread::available_parallelism().map_or(1, |cores| cores.get());
    fast.into_iter().fold(available.min(MAX_THREADS), usize::min)
}

/// A team of `count` threads, by default one for each fast core.
///
/// Methods that ask for the same number share a team, so that loading many does not start more threads than there
/// are cores. A run that finds the team busy works alone.
pub(crate) fn team(count: Option<usize>) -> Result<Arc<dyn Parallel>> {
    let count = count.unwrap_or_else(default_count);
    ensure!(
        (1..=MAX_THREADS).contains(&count),
        InvalidInput,
        "threads must be 1 to {MAX_THREADS}, not {count}"
    );
    if count == 1 {
        return Ok(Arc::new(Serial));
    }
    ensure!(!IS_BARE_WASM, Limit, "cannot start {count} threads: this target has none; ask for 1");
    let refused = |cause| error!(Limit, "cannot start {count} threads: {cause}; ask for fewer");
    Ok(TEAMS.get_or_make(count, || Team::new(count).map(Arc::new)).map_err(refused)?)
}
