//! What a part is lowered to. It names buffers and shaders, but nothing has been made on the device yet.

use std::ops::Range;
use std::sync::Arc;

use pteron_graph::{Call, Size, ValueId};
use pteron_runtime::plan::Lineage;
use pteron_runtime::{DType, Origin, Result};

use crate::array::Array;
use crate::shader::Kernel;
use crate::weights::Matrix;

/// A tensor whose place in its store is worked out on the host, in each run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ArrayId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StoreId(pub usize);

/// What a buffer holds.
pub(crate) enum Store {
    /// This many bytes, which last from the first stage that binds them to the last.
    Scratch(usize),
    /// The same, filled from this input of the part.
    Input(usize, usize),
    /// This entry of the graph's states.
    State(usize),
    /// A constant, or what follows from constants.
    Constant(ValueId),
    /// The same as f32, whatever its type.
    Reals(ValueId),
    Floats(Vec<f32>),
    /// Some rows of a matrix.
    Codes(Arc<Matrix>, Range<usize>),
    Numbers(Arc<Matrix>, Range<usize>),
    /// The note of a bad index.
    Faults,
}

/// The instruction and the operation that an error is about.
pub(crate) type Culprit = (usize, &'static str);

/// Gives an array from others, and from whole numbers.
pub(crate) type Rule = Box<dyn FnMut(&[Array], &[i64]) -> Result<Array> + Send>;

/// What the host does before a stage.
pub(crate) enum Action {
    Derive {
        array: ArrayId,
        from: Vec<ArrayId>,
        numbers: Vec<Size>,
        rule: Rule,
        culprit: Culprit,
    },
    /// Puts the size of an axis in a scalar of the plan.
    Measure {
        array: ArrayId,
        axis: usize,
        scalar: usize,
    },
    /// The same for the first element of a view of an input, which the host still has.
    Item {
        array: ArrayId,
        input: usize,
        scalar: usize,
    },
}

/// An array that the host reads or writes.
#[derive(Clone, Copy)]
pub(crate) struct Crossing {
    pub array: ArrayId,
    pub store: StoreId,
    pub dtype: DType,
    /// The most elements that it can have.
    pub capacity: usize,
}

/// The dispatches that do one operation, with what is fused into it.
pub(crate) struct Task {
    pub name: &'static str,
    pub kernels: Vec<Kernel>,
    /// What a trace shows.
    pub operands: Vec<ArrayId>,
    pub result: Option<ArrayId>,
    /// The dense array that it writes all or some of, and which of the file's values that then is.
    pub target: Option<Crossing>,
    pub origin: Option<Origin>,
}

pub(crate) enum Work {
    Task(Task),
    /// Arithmetic on scalars. It runs on the host, and need not wait for the device.
    Scalars(Call),
    /// Only the actions.
    Sizes,
    Download,
}

/// One step of the interpreter.
pub(crate) struct Stage {
    pub actions: Vec<Action>,
    pub work: Work,
    pub lineage: Lineage,
}

/// What indices count, for the message about a bad one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Counted {
    Rows,
    Axis(usize),
    Positions,
}

#[derive(Clone, Copy)]
pub(crate) struct Check {
    pub culprit: Culprit,
    pub counted: Counted,
    /// Whether the part changes state before it.
    pub follows_update: bool,
}

#[derive(Default)]
pub(crate) struct Schedule {
    /// Each as far as it is known at load.
    pub arrays: Vec<Array>,
    pub stores: Vec<Store>,
    pub stages: Vec<Stage>,
    pub inputs: Vec<Crossing>,
    pub outputs: Vec<Crossing>,
    pub checks: Vec<Check>,
}
