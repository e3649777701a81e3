//! The shapes of the inner loops, which each instruction set chooses to fill its registers.

/// How a register tile walks along the depth.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "each architecture uses one")]
pub(crate) enum Steps {
    /// Four at a time, broadcasting each float from memory.
    Unrolled,
    /// Four at a time, from one vector of each row, whose lanes the multiply-adds name.
    ByLane,
    /// One at a time.
    Single,
}

pub(crate) struct Tuning {
    /// The rows of the tallest tile that is 1, 2, 3 and 4 vectors wide. More than 8 would not leave a general
    /// register for each row's address.
    pub tile_rows: [usize; 4],
    pub steps: Steps,
    /// The widest depthwise filter whose blocks of pixels are two vectors wide rather than one.
    pub paired_depthwise: usize,
    /// Whether the level is so rare that a depthwise filter has only one size of block, to keep the code small.
    pub is_brief: bool,
}

impl Tuning {
    /// For 32 registers.
    pub(crate) const WIDE: Self = Self { tile_rows: [8, 8, 8, 6], ..Self::NARROW };
    /// For 16 registers. Four rows of three vectors would take them all, and spill.
    pub(crate) const NARROW: Self =
        Self { tile_rows: [8, 6, 3, 0], steps: Steps::Unrolled, paired_depthwise: 0, is_brief: false };
}
