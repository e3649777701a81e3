//! The size of a product's tiles, by kind of adapter.

use super::Kind;

/// A workgroup has `down × across` invocations, each with 4 by 4 sums, and holds `4 quads` steps of the depth at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Tiles {
    pub down: usize,
    pub across: usize,
    pub quads: usize,
}

/// All fit WebGPU's least limits: 256 invocations, and 16 KiB of workgroup memory. They have not been tuned.
pub const TILES: [(Kind, Tiles); 4] = [
    (Kind::Discrete, Tiles { down: 16, across: 16, quads: 4 }),
    (Kind::Integrated, Tiles { down: 16, across: 8, quads: 4 }),
    (Kind::Other, Tiles { down: 8, across: 8, quads: 4 }),
    // There a barrier costs most, so it takes more of the depth between two.
    (Kind::Software, Tiles { down: 8, across: 8, quads: 8 }),
];

pub(super) fn of(kind: Kind) -> Tiles {
    TILES.iter().find(|row| row.0 == kind).unwrap_or(&TILES[0]).1
}
