//! How work is spread over an adapter, by its kind.

use super::Kind;

/// What the sizes of tiles follow from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiles {
    /// The invocations of a product's workgroup: a power of two, and at most 256, whose sums fill 16 KiB.
    pub threads: usize,
    /// The most rows of an invocation: 4, or 8 where there are registers for that.
    pub rows: usize,
    /// About how many invocations keep the adapter busy. A product with fewer cuts its depth into slices.
    pub busy: usize,
}

/// They have not been tuned.
pub const TILES: [(Kind, Tiles); 4] = [
    (Kind::Discrete, Tiles { threads: 256, rows: 8, busy: 1 << 16 }),
    (Kind::Integrated, Tiles { threads: 128, rows: 4, busy: 1 << 13 }),
    (Kind::Other, Tiles { threads: 128, rows: 4, busy: 1 << 14 }),
    (Kind::Software, Tiles { threads: 64, rows: 8, busy: 1 << 6 }),
];

pub(super) fn of(kind: Kind) -> Tiles {
    TILES.iter().find(|row| row.0 == kind).unwrap_or(&TILES[0]).1
}
