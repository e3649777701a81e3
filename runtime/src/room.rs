//! Makes running out of memory an error for code whose own allocations would abort.

use alloc::vec::Vec;

use crate::{Result, error};

/// Fails unless about `bytes` could be allocated now. The memory is never touched, and is given back at once.
///
/// Loading builds hundreds of tables and sets, in crates that we do not all own. Asking first, with a generous estimate,
/// covers them all. A microcontroller's heap is sized to what its one model takes, so there nothing is asked.
pub fn ensure_room(bytes: usize) -> Result<()> {
    if cfg!(target_os = "none") {
        return Ok(());
    }
    let mut room = Vec::<u8>::new();
    let refused = |_| error!(Limit, "out of memory: about {bytes} more bytes are needed");
    core::hint::black_box(&mut room).try_reserve_exact(bytes).map_err(refused)?;
    // Freeing a large block would teach glibc to keep blocks of that size, which raises the process's peak.
    room.shrink_to(1);
    core::hint::black_box(&room);
    Ok(())
}
