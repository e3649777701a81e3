//! A file that is laid out, but whose weights are still where they were.

use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Read, Write};

use pteron_runtime::{Bytes, Result, error};

/// How much of a mapped weight is brought into memory at a time.
const CHUNK: usize = 4 << 20;

/// The runs of bytes that make up a file, with zeros between them. It is written without ever being held whole.
#[derive(Clone, Debug, Default)]
pub struct Pieces {
    /// Each run with its offset, in order.
    runs: Vec<(u64, Bytes)>,
    size: u64,
}

impl<T: Into<Bytes>> From<T> for Pieces {
    fn from(bytes: T) -> Self {
        let bytes = bytes.into();
        Self { size: bytes.len() as u64, runs: vec![(0, bytes)] }
    }
}

impl Pieces {
    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Writes the file. The pages of a mapped source are given back as it goes.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut end = 0;
        for (offset, chunk) in self.chunks() {
            io::copy(&mut io::repeat(0).take(offset - end), out)?;
            out.write_all(&chunk)?;
            chunk.release();
            end = offset + chunk.len() as u64;
        }
        io::copy(&mut io::repeat(0).take(self.size - end), out).map(drop)
    }

    /// The file.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        file.try_reserve_exact(usize::try_from(self.size).unwrap_or(usize::MAX))
            .map_err(|_| error!(Limit, "out of memory: the file would take {} bytes", self.size))?;
        self.write_to(&mut file).map_err(|why| error!(Io, "{why}"))?;
        Ok(file)
    }

    /// Adds `other` at an offset that is not before the end.
    pub(super) fn append(&mut self, offset: u64, other: &Self) {
        self.runs.extend(other.runs.iter().map(|(own, bytes)| (offset + own, bytes.clone())));
        self.size = offset + other.size;
    }

    pub(super) fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (_, chunk) in self.chunks() {
            hasher.write(&chunk);
            chunk.release();
        }
        hasher.finish()
    }

    /// Whether both have the same bytes, cut at the same places.
    pub(super) fn matches(&self, other: &Self) -> bool {
        let is_same = |((at, ours), (other_at, theirs)): ((u64, Bytes), (u64, Bytes))| {
            let is_same = at == other_at && *ours == *theirs;
            [ours, theirs].iter().for_each(Bytes::release);
            is_same
        };
        (self.size, self.chunks().count()) == (other.size, other.chunks().count())
            && self.chunks().zip(other.chunks()).all(is_same)
    }

    fn chunks(&self) -> impl Iterator<Item = (u64, Bytes)> {
        self.runs.iter().flat_map(|(offset, bytes)| {
            let chunks = bytes.chunks(CHUNK).filter_map(|chunk| bytes.part(chunk));
            (*offset..).step_by(CHUNK).zip(chunks)
        })
    }
}
