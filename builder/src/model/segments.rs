//! Lays out the bytes that follow the flatbuffer.

use std::collections::HashMap;

use pteron_runtime::{Result, error};

/// ExecuTorch's default for segments.
pub(super) const SEGMENT_ALIGN: u64 = 128;
/// A cache line, which suits kernels that read weights in place.
pub(super) const CONSTANT_ALIGN: u64 = 64;

/// Distinct runs of bytes, one after another.
pub(super) struct Pool<'a> {
    align: u64,
    /// Each run with its offset.
    pub parts: Vec<(u64, &'a [u8])>,
    pub len: u64,
    /// Spares hashing a weight again for each view of it.
    by_address: HashMap<(usize, usize), u32>,
    by_content: HashMap<&'a [u8], u32>,
}

impl<'a> Pool<'a> {
    pub fn new(align: u64) -> Self {
        Self { align, parts: Vec::new(), len: 0, by_address: HashMap::new(), by_content: HashMap::new() }
    }

    /// The number of the run that holds these bytes, counted from 0.
    pub fn add(&mut self, bytes: &'a [u8]) -> u32 {
        *self.by_address.entry((bytes.as_ptr().addr(), bytes.len())).or_insert_with(|| {
            *self.by_content.entry(bytes).or_insert_with(|| {
                let offset = self.len.next_multiple_of(self.align);
                self.len = offset + bytes.len() as u64;
                self.parts.push((offset, bytes));
                self.parts.len() as u32 - 1
            })
        })
    }

    /// The offsets as a file lists them, with number 0 reserved.
    pub fn offsets(&self) -> Vec<u64> {
        [0].into_iter().chain(self.parts.iter().map(|part| part.0)).collect()
    }
}

/// Joins a finished flatbuffer and the pools, each at its offset from the first segment.
pub(super) fn assemble(flatbuffer: &[u8], pools: &[(u64, &Pool)]) -> Result<Vec<u8>> {
    const HEADER_LEN: u32 = 32;
    let total = pools.iter().map(|(start, pool)| start + pool.len).max().unwrap_or(0);
    if total == 0 {
        return Ok(flatbuffer.into());
    }
    let program_len = flatbuffer.len() as u64 + u64::from(HEADER_LEN);
    let base = program_len.next_multiple_of(SEGMENT_ALIGN);
    let mut file = Vec::new();
    file.try_reserve_exact(usize::try_from(base + total).unwrap_or(usize::MAX))
        .map_err(|_| error!(Limit, "out of memory: the file would take {} bytes", base + total))?;

    // The header goes inside the flatbuffer. Every offset but the root's is relative, so only that one moves.
    let root = u32::from_le_bytes([flatbuffer[0], flatbuffer[1], flatbuffer[2], flatbuffer[3]]);
    file.extend((root + HEADER_LEN).to_le_bytes());
    file.extend(&flatbuffer[4..8]);
    file.extend(b"eh00");
    file.extend(HEADER_LEN.to_le_bytes());
    file.extend([program_len, base, total].iter().flat_map(|field| field.to_le_bytes()));
    file.extend(&flatbuffer[8..]);
    for (start, pool) in pools {
        for (offset, bytes) in &pool.parts {
            file.resize((base + start + offset) as usize, 0);
            file.extend_from_slice(bytes);
        }
    }
    file.resize((base + total) as usize, 0);
    Ok(file)
}
