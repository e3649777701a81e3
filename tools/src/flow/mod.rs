//! Recovers a method's data flow, which a file only implies.
//!
//! Values that share bytes on purpose (a tensor and its views) form a [`Buffer`]. Each write to a buffer makes a
//! [`Def`], and each read names the def that it sees. Instructions are followed in file order, ignoring jumps.

mod access;
pub mod structure;
mod trace;
mod unplanned;

use pteron::{DType, Result, bail};

use crate::model::Method;
pub use access::{VIEW, operator_of};
pub use unplanned::plan_buffers;

pub struct Flow {
    /// One for each instruction.
    pub steps: Vec<Step>,
    pub defs: Vec<Def>,
    pub buffers: Vec<Buffer>,
    /// For each value, its buffer. Literals, lists and unused values have none.
    pub buffer_of: Vec<Option<usize>>,
    /// For each of the method's outputs, what it reads, unless it is a literal.
    pub outputs: Vec<Option<Use>>,
}

#[derive(Default)]
pub struct Step {
    /// In the order of the arguments, with repeats. A write to a buffer that already exists reads it too.
    pub reads: Vec<Use>,
    /// The defs that the instruction makes.
    pub writes: Vec<usize>,
}

#[derive(Clone, Copy)]
pub struct Use {
    pub value: usize,
    pub def: usize,
    /// The buffer's latest def. It differs from `def` if that is a view.
    pub version: usize,
    /// The `et_view` instruction through which the value sees, or makes, a change to its base.
    pub live_view: Option<usize>,
}

/// The contents of a buffer from one write until the next, or the result of an `et_view`.
#[derive(Clone, Copy)]
pub struct Def {
    pub value: usize,
    pub buffer: usize,
    /// The instruction that makes it.
    pub maker: Option<usize>,
    pub is_view: bool,
    /// For a scalar, the dtype of a tensor that can hold it.
    pub scalar: Option<DType>,
}

pub struct Buffer {
    /// The value that it was first met as.
    pub value: usize,
    pub origin: Origin,
    pub first: usize,
    pub latest: usize,
    /// Whether its first use fills it, as `copy_` does, so that what it held does not matter.
    pub is_filled: bool,
    /// Another value that was given some of its bytes. Noted only for [`Origin::Earlier`].
    pub clash: Option<usize>,
}

/// Where a buffer's first contents come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Input(usize),
    Constant,
    /// From before the run: it is state, or a mistake.
    Earlier,
    Instruction,
}

impl Buffer {
    pub fn is_mutated(&self) -> bool {
        self.first != self.latest
    }
}

impl Flow {
    /// Refuses a method whose indices, tensors or memory plan are inconsistent.
    pub fn of(method: &Method) -> Result<Self> {
        if let Some(fault) = structure::faults(method).first() {
            let place = fault.instruction.map(|at| format!("instruction {at} of ")).unwrap_or_default();
            bail!(InvalidFile, "{place}`{}` is damaged: {}; export it again", method.name, fault.message);
        }
        Self::of_unchecked(method)
    }

    /// Passes over whatever is inconsistent.
    pub fn of_unchecked(method: &Method) -> Result<Self> {
        trace::follow(method)
    }

    pub fn buffer(&self, def: usize) -> &Buffer {
        &self.buffers[self.defs[def].buffer]
    }

    /// Whether the def is there wherever it is needed, with no instruction to make it.
    pub fn is_constant(&self, def: usize) -> bool {
        self.defs[def].maker.is_none() && self.buffer(def).origin == Origin::Constant
    }

    /// Whether the def replaces earlier contents.
    pub fn is_update(&self, def: usize) -> bool {
        !self.defs[def].is_view && self.buffer(def).first != def
    }
}
