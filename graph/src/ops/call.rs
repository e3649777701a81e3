//! An instruction that stays a call of its kernel.

use pteron_runtime::plan::{Access, Arg, Operand};
use pteron_runtime::{Kernel, Scalar};

/// A standard operator and its arguments. Tensors are positions in the node's inputs or outputs.
///
/// What may be done with it follows from what the kernel declares of itself. Only
/// [`passes::operators`](crate::passes::operators) goes by its name.
#[derive(Clone, Debug)]
pub struct Call {
    pub kernel: Kernel,
    pub args: Vec<Argument>,
}

#[derive(Clone, Debug)]
pub enum Argument {
    Input(usize),
    Inputs(Vec<Option<usize>>),
    Output(usize),
    Outputs(Vec<usize>),
    /// A version of a state that is changed in place, and the next version.
    Updated {
        input: usize,
        output: usize,
    },
    Number(Scalar),
    Ints(Vec<i64>),
    /// A list of integers, some of which change while the method runs.
    Sizes(Vec<Size>),
    /// None, a string, or a list of floats or bools.
    Literal(Operand),
    /// A scalar of the method's plan, which is read or written while the method runs.
    Variable(Arg),
}

#[derive(Clone, Copy, Debug)]
pub enum Size {
    Fixed(i64),
    /// A scalar of the method's plan.
    Scalar(usize),
}

impl Argument {
    pub const NONE: Self = Self::Literal(Operand::None);
}

impl Call {
    /// The operator without `aten::`, such as `add.out`.
    pub fn name(&self) -> &'static str {
        let name = self.kernel.name();
        name.strip_prefix("aten::").unwrap_or(name)
    }

    /// Whether it does more than make tensors. One that makes none is there to check something.
    pub fn has_effects(&self) -> bool {
        let writes = |arg: &Argument| match arg {
            Argument::Variable(arg) => arg.access != Access::Read,
            arg => matches!(arg, Argument::Updated { .. }),
        };
        self.kernel.is_random()
            || self.args.iter().any(writes)
            || !self.args.iter().any(|arg| matches!(arg, Argument::Output(_) | Argument::Outputs(_)))
    }

    /// An argument that is a constant number.
    pub fn number(&self, position: usize) -> Option<Scalar> {
        if let Argument::Number(number) = self.args.get(position)? { Some(*number) } else { None }
    }

    /// An argument that is a constant list of integers.
    pub fn ints(&self, position: usize) -> Option<&[i64]> {
        if let Argument::Ints(items) = self.args.get(position)? { Some(items) } else { None }
    }

    pub fn has_variables(&self) -> bool {
        self.args.iter().any(|arg| matches!(arg, Argument::Variable(_) | Argument::Sizes(_)))
    }
}
