//! Lays out the bytes that follow the flatbuffer.

use std::collections::HashMap;

use pteron_runtime::Bytes;

use super::Pieces;

/// ExecuTorch's default for segments.
pub(super) const SEGMENT_ALIGN: u64 = 128;
/// A cache line, which suits kernels that read weights in place.
pub(super) const CONSTANT_ALIGN: u64 = 64;

/// Distinct runs of bytes, one after another.
pub(super) struct Pool {
    align: u64,
    /// Each run with its offset.
    pub parts: Vec<(u64, Pieces)>,
    pub len: u64,
    /// Spares hashing a weight again for each view of it.
    by_address: HashMap<(usize, usize), u32>,
    by_digest: HashMap<u64, u32>,
}

impl Pool {
    pub fn new(align: u64) -> Self {
        Self { align, parts: Vec::new(), len: 0, by_address: HashMap::new(), by_digest: HashMap::new() }
    }

    /// The number of the run that holds these bytes, counted from 0.
    pub fn add(&mut self, bytes: &Bytes) -> u32 {
        let address = (bytes.as_ptr().addr(), bytes.len());
        let known = self.by_address.get(&address).copied();
        let number = known.unwrap_or_else(|| self.add_pieces(&bytes.clone().into()));
        *self.by_address.entry(address).or_insert(number)
    }

    pub fn add_pieces(&mut self, pieces: &Pieces) -> u32 {
        let next = self.parts.len() as u32;
        let like = *self.by_digest.entry(pieces.digest()).or_insert(next);
        if like != next && self.parts[like as usize].1.matches(pieces) {
            return like;
        }
        let offset = self.len.next_multiple_of(self.align);
        self.len = offset + pieces.size();
        self.parts.push((offset, pieces.clone()));
        next
    }

    /// The offsets as a file lists them, with number 0 reserved.
    pub fn offsets(&self) -> Vec<u64> {
        [0].into_iter().chain(self.parts.iter().map(|part| part.0)).collect()
    }
}

/// Joins a finished flatbuffer and the pools, each at its offset from the first segment.
pub(super) fn assemble(flatbuffer: &[u8], pools: &[(u64, &Pool)]) -> Pieces {
    const HEADER_LEN: u32 = 32;
    let total = pools.iter().map(|(start, pool)| start + pool.len).max().unwrap_or(0);
    if total == 0 {
        return flatbuffer.to_vec().into();
    }
    let program_len = flatbuffer.len() as u64 + u64::from(HEADER_LEN);
    let base = program_len.next_multiple_of(SEGMENT_ALIGN);
    let mut file = Vec::new();

    // The header goes inside the flatbuffer. Every offset but the root's is relative, so only that one moves.
    let root = u32::from_le_bytes([flatbuffer[0], flatbuffer[1], flatbuffer[2], flatbuffer[3]]);
    file.extend((root + HEADER_LEN).to_le_bytes());
    file.extend(&flatbuffer[4..8]);
    file.extend(b"eh00");
    file.extend(HEADER_LEN.to_le_bytes());
    file.extend([program_len, base, total].iter().flat_map(|field| field.to_le_bytes()));
    file.extend(&flatbuffer[8..]);
    let mut file = Pieces::from(file);
    for (start, pool) in pools {
        pool.parts.iter().for_each(|(offset, part)| file.append(base + start + offset, part));
    }
    file.append(base + total, &Pieces::default());
    file
}
