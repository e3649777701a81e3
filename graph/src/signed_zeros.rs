//! Finds where the sign of a zero can be told, as it is by `1 / x` and `atan2`.
//!
//! Dropping `+ 0` and folding a negative factor into weights change nothing but such signs. Most values of a network
//! only reach a sum of products, which has no sign to keep, so there those rewrites hold.

use pteron_terms::AtZeros;

use crate::{Binary, Graph, Node, Op, Unary, ValueId};

/// Longer constants are not searched for zeros.
const MAX_TERMS: usize = 1 << 14;

impl Graph {
    /// Whether a result can depend on the sign of this value's zeros. True for any that a rule has just made.
    pub(crate) fn shows_zero_signs(&self, value: ValueId) -> bool {
        self[value].shows_zero_signs
    }

    pub(super) fn find_signed_zeros(&mut self) {
        self.values.iter_mut().for_each(|value| value.shows_zero_signs = false);
        self.outputs.iter().for_each(|output| self.values[output.0].shows_zero_signs = true);
        for node in self.nodes.iter().rev() {
            for (position, input) in node.inputs.iter().enumerate() {
                if self[*input].constant.is_none() && self.shows_operand(node, position) {
                    self.values[input.0].shows_zero_signs = true;
                }
            }
        }
    }

    fn shows_operand(&self, node: &Node, position: usize) -> bool {
        let passes_on = node.outputs.iter().any(|&output| self[output].shows_zero_signs);
        let then = |function: &Option<Unary>| function.map_or(passes_on, |f| shows_through(f, passes_on));
        match &node.op {
            Op::Call(call) => !call.kernel.is_blind_to_zero_signs(),
            // State is read again in the next run, by nodes that this walk does not follow.
            Op::Write(_) | Op::Math(_) | Op::Private(_) => true,
            Op::Unary(function) => shows_through(*function, passes_on),
            Op::Binary(Binary::Div, _) if position == 1 => true,
            // A sum is a negative zero only if both terms are.
            Op::Binary(Binary::Add, function) => {
                then(function) && self.may_hold_negative_zero(node.inputs[1 - position])
            }
            Op::Binary(_, function) | Op::Pool(_, _, function) => then(function),
            Op::Norm(norm) => passes_on && norm.beta.as_ref().is_none_or(|beta| has_negative_zero(beta)),
            Op::GroupNorm(norm) => then(&norm.activation),
            Op::Linear(_) | Op::Conv(_) | Op::ConvTranspose(..) => position > 0,
            Op::MatMul | Op::Filter(_) | Op::Attention(_) | Op::Softmax => false,
            Op::Quantize(..) | Op::Compare(_) | Op::Fill(..) => false,
            Op::Gate(function) => shows_through(*function, passes_on) || passes_on,
            _ => passes_on,
        }
    }

    fn may_hold_negative_zero(&self, value: ValueId) -> bool {
        let terms = self[value].constant.as_deref().and_then(|constant| constant.float_span());
        terms.is_none_or(|terms| terms.len() > MAX_TERMS || has_negative_zero(terms))
    }
}

fn has_negative_zero(numbers: &[f32]) -> bool {
    numbers.iter().any(|number| number.to_bits() == (-0.0f32).to_bits())
}

/// Whether the sign of a function's zero operand shows, if that of its result does or does not.
fn shows_through(function: Unary, result_shows: bool) -> bool {
    match function.at_zeros() {
        AtZeros::Same => false,
        AtZeros::SignOfZero => result_shows,
        AtZeros::Apart => true,
    }
}
