//! Typed operators, which infer their results' shapes. Each follows the PyTorch function of its name.
//!
//! A result is dynamic if an operand is, and is then planned for the operands' bounds.

mod elementwise;
mod layers;
mod reduce;
mod shape;

pub use elementwise::Operand;
pub use layers::ConvOptions;

use super::{Spec, Var};

/// A result that is like the first operand, but has this shape, and is dynamic if any operand is.
fn result(operands: &[Var], shape: Vec<usize>) -> Spec {
    let dynamic = operands.iter().any(|operand| operand.spec().dynamic);
    Spec { dynamic, ..operands[0].spec().with_shape(shape) }
}
