//! The size of an axis, as far as it is known at load.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Dim {
    /// The largest size.
    pub bound: usize,
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Always the bound.
    Fixed,
    /// A symbol: whatever this scalar of the plan holds, unless that is 1 and has been broadcast since. So it may justify
    /// dropping a reshape or an expansion to that size, but never making one.
    Scalar(usize),
    /// Only among the sizes of a reshape or a broadcast: that of this axis of its operand.
    Axis(usize),
    Unknown,
}

impl Dim {
    pub const ONE: Self = Self::fixed(1);

    pub const fn fixed(size: usize) -> Self {
        Self { bound: size, extent: Extent::Fixed }
    }

    pub const fn unknown(bound: usize) -> Self {
        Self { bound, extent: Extent::Unknown }
    }

    /// Files do not say which axes of a dynamic tensor vary. Even one of at most 1 does, if data selects its rows.
    pub fn of_bounds(bounds: &[usize], dynamic: bool) -> Vec<Self> {
        bounds.iter().map(|&n| if dynamic && n > 0 { Self::unknown(n) } else { Self::fixed(n) }).collect()
    }

    pub fn is_fixed(self) -> bool {
        self.extent == Extent::Fixed
    }

    /// Whether the two are equal in every run.
    pub fn is(self, other: Self) -> bool {
        self == other && self.extent != Extent::Unknown
    }

    /// Whether broadcasting it to `target` changes nothing, in any run in which that succeeds.
    pub fn stays_under(self, target: Self) -> bool {
        self.is(target) || target == Self::ONE || (self.is_fixed() && self != Self::ONE)
    }

    /// A size computed from this one.
    pub fn becomes(self, bound: usize) -> Self {
        if self.is_fixed() { Self::fixed(bound) } else { Self::unknown(bound) }
    }

    /// What is known of two sizes that must be equal, unless they cannot be.
    ///
    /// A fixed size wins even over a smaller bound. The exporter's bounds are those of its example's axes, and a
    /// tensor only has to fit its place as a whole; each run checks the real sizes by these same rules.
    pub fn meet(self, other: Self) -> Option<Self> {
        match (self.extent, other.extent) {
            (Extent::Fixed, Extent::Fixed) => (self == other).then_some(self),
            (Extent::Fixed, _) => Some(self),
            (_, Extent::Fixed) => Some(other),
            (Extent::Unknown, extent) | (extent, _) => {
                Some(Self { bound: self.bound.max(other.bound), extent })
            }
        }
    }

    /// The size that two broadcast to, if they do.
    ///
    /// Only a fixed 1 gives way. A size that varies may be 1 in one run and not in the next, and either way the result
    /// has the size of a fixed partner.
    pub fn broadcast(self, other: Self) -> Option<Self> {
        match (self, other) {
            (Self::ONE, dim) | (dim, Self::ONE) => Some(dim),
            _ => self.meet(other),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.extent {
            Extent::Fixed => write!(f, "{}", self.bound),
            Extent::Scalar(index) => write!(f, "s{index}<={}", self.bound),
            Extent::Axis(axis) => write!(f, "axis{axis}<={}", self.bound),
            Extent::Unknown => write!(f, "<={}", self.bound),
        }
    }
}
