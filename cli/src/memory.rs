//! `--max-memory`, for what the command holds besides the method.

use std::sync::OnceLock;

use pteron::units::size;
use pteron::{Limits, Result, ensure};

/// What the command may take on top of the limit: its stacks, its tables and its small files.
const OWN: u64 = 32 << 20;

static LIMIT: OnceLock<u64> = OnceLock::new();

pub fn set_limit(bytes: u64) {
    _ = LIMIT.set(bytes);
}

pub fn limit() -> u64 {
    LIMIT.get().copied().unwrap_or(Limits::default().max_memory)
}

/// The most that the whole process may hold.
pub fn ceiling() -> u64 {
    limit().saturating_add(OWN)
}

/// Refuses work that would pass the limit, before it starts.
pub fn ensure_allowed(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= ceiling(),
        Limit,
        "it takes about {} of memory, but the limit is {}; raise --max-memory",
        size(bytes),
        size(limit())
    );
    Ok(())
}

/// Also asks the system first, for code that aborts if memory runs out.
pub fn ensure_room(bytes: u64) -> Result<()> {
    ensure_allowed(bytes)?;
    let mut room = Vec::<u8>::new();
    let is_free = usize::try_from(bytes)
        .is_ok_and(|bytes| std::hint::black_box(&mut room).try_reserve_exact(bytes).is_ok());
    ensure!(is_free, Limit, "it takes about {} of memory, which is more than there is", size(bytes));
    Ok(())
}

/// The bytes in a line of Linux's account of this process, such as `VmRSS:`. Other systems give nothing.
pub fn in_use(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? * 1024)
}
