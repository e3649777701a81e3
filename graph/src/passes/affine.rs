//! Folds constant factors and terms into the layer or norm before them: batch norm, biases and layer scale.

use super::layer::{Layer, has_weights};
use crate::{Binary, Graph, Node, Op, ValueId};

pub fn fold(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (&Op::Binary(function, None), &[a, b]) = (&node.op, &node.inputs[..]) else { return None };
    let commutes = matches!(function, Binary::Add | Binary::Mul);
    let (x, constant) = if commutes && graph[a].constant.is_some() { (b, a) } else { (a, b) };
    let mut numbers = per_channel(graph, x, constant)?;
    match function {
        Binary::Add | Binary::Mul => {}
        Binary::Sub => numbers.iter_mut().for_each(|term| *term = -*term),
        Binary::Div => numbers.iter_mut().for_each(|factor| *factor = 1.0 / *factor),
        _ => return None,
    }
    let mut layer = Layer::behind(graph, x, |op| has_weights(op) || matches!(op, Op::Norm(_)))?;
    if layer.inputs.len() > 1 || !numbers.iter().all(|number| number.is_finite()) {
        return None;
    }
    // A sum that cancels is a positive zero, whatever the sign of a factor that has gone into its terms.
    let is_sum = !matches!(&layer.op, Op::Norm(norm) if norm.beta.is_none());
    let turns_zeros =
        matches!(function, Binary::Mul | Binary::Div) && numbers.iter().any(|&factor| factor <= 0.0);
    if is_sum && turns_zeros && graph.shows_zero_signs(node.outputs[0]) {
        return None;
    }
    match (&mut layer.op, function) {
        (Op::Norm(norm), Binary::Add | Binary::Sub) => {
            norm.beta.iter().flatten().zip(&mut numbers).for_each(|(beta, term)| *term += beta);
            norm.beta = Some(numbers);
        }
        (Op::Norm(norm), _) => {
            norm.beta.iter_mut().flatten().zip(&numbers).for_each(|(beta, factor)| *beta *= factor);
            norm.gamma.iter().flatten().zip(&mut numbers).for_each(|(gamma, factor)| *factor *= gamma);
            norm.gamma = Some(numbers);
        }
        (op, Binary::Add | Binary::Sub) => op.bare_weights_mut()?.add(&numbers),
        (op, _) => op.bare_weights_mut()?.multiply(&numbers),
    }
    layer.append(graph)
}

/// A number for each index of the last axis of `x`, if `constant` varies along no other.
fn per_channel(graph: &Graph, x: ValueId, constant: ValueId) -> Option<Vec<f32>> {
    let channels = graph[x].shape.last().copied().filter(|channels| channels.is_fixed())?;
    let operand = graph[constant].constant.as_deref()?;
    match graph.number(constant) {
        // A norm's rows can be of any length, whatever the file's size.
        Some(number) => (channels.bound <= 1 << 18).then(|| vec![number; channels.bound]),
        None if operand.shape().last() == Some(&channels.bound)
            && graph[constant].count() == channels.bound =>
        {
            operand.floats().ok()
        }
        None => None,
    }
}
