//! Notices that an open file has been written to, as a rule with one `fstat`.
//!
//! A new size or modification time settles it. But that time is coarse, and `cp -p` may set it to what it was. The
//! status time cannot be set, but also moves with a rename, an unlink or a `chmod`, which are harmless. So when only
//! that has moved, or while it is too recent to show another write, samples of the contents decide.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

pub(super) struct Changes {
    /// Followed by descriptor, so whatever takes over its name is another file.
    file: File,
    stamp: (u64, Option<SystemTime>),
    samples: Samples,
    seen: AtomicBool,
}

fn stamp(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    (metadata.len(), metadata.modified().ok())
}

impl Changes {
    /// `range` is the part of the file that matters.
    pub fn from_now(file: File, metadata: &Metadata, range: Range<u64>) -> io::Result<Self> {
        let samples = Samples::take(&file, metadata, range)?;
        Ok(Self { file, stamp: stamp(metadata), samples, seen: AtomicBool::new(false) })
    }

    /// Once true, always: some of what is in memory may have come from the changed file.
    pub fn any(&self) -> bool {
        let is_same = |now: Metadata| stamp(&now) == self.stamp && self.samples.still_hold(&self.file, &now);
        if !self.file.metadata().is_ok_and(is_same) {
            self.seen.store(true, Relaxed);
        }
        self.seen.load(Relaxed)
    }
}

#[cfg(unix)]
use unix::Samples;

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileExt, MetadataExt};
    use std::sync::atomic::AtomicIsize;
    use std::time::Duration;

    use twox_hash::XxHash3_128;

    use super::{File, Metadata, Range, Relaxed, SystemTime, io};

    const COUNT: u64 = 16;
    const LEN: usize = 1024;

    pub struct Samples {
        range: Range<u64>,
        hash: u128,
        /// Stands for a status time that any later write must change, and at which the samples held. Else 0.
        settled: AtomicIsize,
    }

    impl Samples {
        pub fn take(file: &File, metadata: &Metadata, range: Range<u64>) -> io::Result<Self> {
            let settled = settled(metadata).into();
            Ok(Self { hash: hash(file, &range)?, range, settled })
        }

        pub fn still_hold(&self, file: &File, metadata: &Metadata) -> bool {
            if self.settled.load(Relaxed) == status_time(metadata) {
                return true;
            }
            // Decided before the samples are read: a write after them must be able to move the status time.
            let settled = settled(metadata);
            let holds = hash(file, &self.range).is_ok_and(|hash| hash == self.hash);
            if holds {
                self.settled.store(settled, Relaxed);
            }
            holds
        }
    }

    /// Folded into a word, and never 0.
    fn status_time(metadata: &Metadata) -> isize {
        (metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec()) << 1 | 1) as isize
    }

    fn settled(metadata: &Metadata) -> isize {
        // A tick of the kernel's clock, or of a file system that counts in seconds.
        let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 20 });
        let then = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        if now.abs_diff(then) > tick { status_time(metadata) } else { 0 }
    }

    /// Of evenly spaced pieces, which cover a small file whole. Unlike the mapping, reading survives a truncation.
    fn hash(file: &File, range: &Range<u64>) -> io::Result<u128> {
        let len = range.end - range.start;
        let (piece_len, count) = (len.min(LEN as u64), len.div_ceil(LEN as u64).min(COUNT));
        let (mut piece, mut hash) = ([0; LEN], 0_u128);
        let piece = &mut piece[..piece_len as usize];
        for index in 0..count {
            let offset = u128::from(len - piece_len) * u128::from(index) / u128::from((count - 1).max(1));
            file.read_exact_at(piece, range.start + offset as u64)?;
            hash = hash.rotate_left(1) ^ XxHash3_128::oneshot(piece);
        }
        Ok(hash)
    }
}

/// There is no status time. Windows refuses to truncate a mapped file, which is how it would be written over.
#[cfg(not(unix))]
struct Samples;

#[cfg(not(unix))]
impl Samples {
    fn take(_: &File, _: &Metadata, _: Range<u64>) -> io::Result<Self> {
        Ok(Self)
    }

    fn still_hold(&self, _: &File, _: &Metadata) -> bool {
        true
    }
}
