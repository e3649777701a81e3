//! An instruction that stays a call of its kernel.

use pteron_runtime::plan::{Access, Arg, Operand};
use pteron_runtime::{Kernel, Scalar};

/// A standard kernel and its arguments. Tensors are positions in the node's inputs or outputs.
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
    Number(Scalar),
    Ints(Vec<i64>),
    /// None, a string, or a list of floats or bools.
    Literal(Operand),
    /// A scalar or a list of them, which changes while the method runs. It refers to the method's plan.
    Variable(Arg),
}

/// Parts of the names of operators that draw random numbers.
const RANDOM: [&str; 12] = [
    "rand",
    "bernoulli",
    "dropout",
    "uniform",
    "normal",
    "multinomial",
    "exponential",
    "poisson",
    "geometric",
    "cauchy",
    "rrelu",
    "binomial",
];

impl Call {
    /// The operator without `aten::`, such as `add.out`.
    pub fn name(&self) -> &'static str {
        let name = self.kernel.name();
        name.strip_prefix("aten::").unwrap_or(name)
    }

    /// Whether it does more than make tensors, so that it may be neither dropped, shared nor run at load.
    pub fn has_effects(&self) -> bool {
        !self.args.iter().any(|arg| matches!(arg, Argument::Output(_) | Argument::Outputs(_)))
            || self
                .args
                .iter()
                .any(|arg| matches!(arg, Argument::Variable(arg) if arg.access != Access::Read))
            || RANDOM.iter().any(|part| self.name().contains(part))
    }

    pub fn has_variables(&self) -> bool {
        self.args.iter().any(|arg| matches!(arg, Argument::Variable(_)))
    }

    pub fn is_none(&self, position: usize) -> bool {
        matches!(self.args.get(position), Some(Argument::Literal(Operand::None)))
    }

    pub fn number(&self, position: usize) -> Option<f64> {
        match self.args.get(position)? {
            Argument::Number(number) => Some(number.to_f64()),
            _ => None,
        }
    }

    pub fn int(&self, position: usize) -> Option<i64> {
        match self.args.get(position)? {
            Argument::Number(whole @ (Scalar::Int(_) | Scalar::Bool(_))) => Some(whole.to_i64()),
            _ => None,
        }
    }

    pub fn flag(&self, position: usize) -> Option<bool> {
        self.int(position).map(|flag| flag != 0)
    }

    pub fn ints(&self, position: usize) -> Option<&[i64]> {
        match self.args.get(position)? {
            Argument::Ints(items) => Some(items),
            _ => None,
        }
    }

    pub fn text(&self, position: usize) -> Option<&str> {
        match self.args.get(position)? {
            Argument::Literal(Operand::Text(text)) => Some(text),
            _ => None,
        }
    }
}
