//! The weight cache's file: a header, a table of entries, and their bytes. Numbers are little-endian.
//!
//! | Part | Holds |
//! |---|---|
//! | Header | [`MAGIC`], the [`build`] that wrote it (16 bytes), the number of entries (8) |
//! | Each entry | Its key (16), its checksum (16), its owner (8), its offset (8), its length (8) |
//! | Data | Each entry's bytes, from a multiple of 64 on |
//! | Trailer | [`MAGIC`] again, so that a file with a damaged start is still known to be a cache |
//!
//! The table needs no checksum: a damaged entry is either never asked for, or does not match its own.

use std::io::{self, Write};

use pteron_compute::Isa;
use pteron_runtime::Parallel;
use twox_hash::XxHash3_128;

use crate::Bytes;

const MAGIC: &[u8; 16] = b"pteron weights\r\n";
/// Changes with this format, or with a kernel's layout between two releases.
const VERSION: u32 = 4;
const HEADER_LEN: usize = 40;
const ENTRY_LEN: usize = 56;
const ALIGN: usize = 64;
/// Longer data is hashed in pieces of this size, which threads can share.
const PIECE: usize = 64 << 10;

/// One layer's packed weights.
#[derive(Clone)]
pub(super) struct Entry {
    /// The digest of everything that it was made from.
    pub key: u128,
    pub checksum: u128,
    /// Stands for the name of the method that needed it.
    pub owner: u64,
    pub bytes: Bytes,
}

/// Stands for everything that a layout depends on, apart from the layer.
fn build() -> u128 {
    let (release, isa) = (env!("CARGO_PKG_VERSION"), Isa::current().name());
    XxHash3_128::oneshot(format!("{VERSION} {release} {} {isa}", std::env::consts::ARCH).as_bytes())
}

/// A hash of the parts that does not depend on the threads.
pub(super) fn digest(parts: &[&[u8]], threads: &dyn Parallel) -> u128 {
    // An empty piece ends each part, so that the same bytes in other parts have another hash.
    let pieces = parts.iter().flat_map(|part| part.chunks(PIECE).chain([&[][..]]));
    let mut pieces: Vec<(&[u8], u128)> = pieces.map(|piece| (piece, 0)).collect();
    pteron_parallel::for_each_chunk(threads, &mut pieces, 2, &|_, pieces| {
        pieces.iter_mut().for_each(|(piece, hash)| *hash = XxHash3_128::oneshot(piece));
    });
    XxHash3_128::oneshot(&pieces.iter().flat_map(|(_, hash)| hash.to_le_bytes()).collect::<Vec<_>>())
}

/// Whether the bytes are a cache or what is left of one, and so may be replaced.
pub(super) fn is_cache(file: &[u8]) -> bool {
    // The file is not synced, so a power cut may leave just its start, or the right length of zeros.
    file.starts_with(MAGIC)
        || file.ends_with(MAGIC)
        || MAGIC.starts_with(file)
        || file.iter().all(|&byte| byte == 0)
}

/// The entries, unless the file is another build's or its structure is damaged.
pub(super) fn read(file: &Bytes) -> Option<Vec<Entry>> {
    fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
        rest.split_off(..N)?.try_into().ok()
    }
    let size = |rest: &mut &[u8]| usize::try_from(u64::from_le_bytes(take(rest)?)).ok();
    let rest = &mut file.strip_prefix(MAGIC)?.strip_suffix(MAGIC)?;
    let count = (u128::from_le_bytes(take(rest)?) == build()).then(|| size(rest))??;
    let mut end = count.checked_mul(ENTRY_LEN)?.checked_add(HEADER_LEN)?;
    let entry = |_| {
        let (key, checksum) = (u128::from_le_bytes(take(rest)?), u128::from_le_bytes(take(rest)?));
        let (owner, offset, len) = (u64::from_le_bytes(take(rest)?), size(rest)?, size(rest)?);
        // Each entry must follow the last, so that a small file cannot have the same bytes hashed again and again.
        end = offset.checked_add(len).filter(|_| end.checked_next_multiple_of(ALIGN) == Some(offset))?;
        let bytes = file.slice(offset..end).filter(|bytes| bytes.as_ptr().addr().is_multiple_of(ALIGN))?;
        Some(Entry { key, checksum, owner, bytes })
    };
    (0..count).map(entry).collect()
}

/// How many bytes [`write`] writes.
#[cfg(unix)]
pub(super) fn len(entries: &[Entry]) -> u64 {
    let table = HEADER_LEN + entries.len() * ENTRY_LEN;
    (entries.iter().fold(table, |end, entry| end.next_multiple_of(ALIGN) + entry.bytes.len()) + MAGIC.len())
        as u64
}

pub(super) fn write(entries: &[Entry], file: &mut impl Write) -> io::Result<()> {
    let mut table = [&MAGIC[..], &build().to_le_bytes(), &(entries.len() as u64).to_le_bytes()].concat();
    let mut end = HEADER_LEN + entries.len() * ENTRY_LEN;
    for entry in entries {
        let offset = end.next_multiple_of(ALIGN);
        table.extend([entry.key, entry.checksum].into_iter().flat_map(u128::to_le_bytes));
        table.extend(
            [entry.owner, offset as u64, entry.bytes.len() as u64].into_iter().flat_map(u64::to_le_bytes),
        );
        end = offset + entry.bytes.len();
    }
    file.write_all(&table)?;
    let mut last = table.len();
    for entry in entries {
        file.write_all(&[0; ALIGN][..last.wrapping_neg() % ALIGN])?;
        file.write_all(&entry.bytes)?;
        last = entry.bytes.len();
    }
    file.write_all(MAGIC)
}
