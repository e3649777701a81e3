//! Folds constant factors and terms into the layer or norm before them: batch norm, biases and layer scale.

use super::layer::{Layer, has_weights};
use crate::graph::{Binary, Graph, Node, Op, ValueId};

pub(super) fn fold(graph: &mut Graph, node: &Node) -> Option<ValueId> {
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
    let (channels, operand) = (*graph[x].shape.last()?, graph[constant].constant.as_ref()?);
    match graph.number(constant) {
        // A norm's rows can be of any length, whatever the file's size.
        Some(number) => {
            (channels.is_fixed() && channels.bound <= 1 << 20).then(|| vec![number; channels.bound])
        }
        None if operand.shape().last() == Some(&channels.bound)
            && graph[constant].count() == channels.bound =>
        {
            operand.floats().ok()
        }
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Norm;
    use crate::testing::{Builder, after};

    fn scale_and_shift(b: &mut Builder, x: ValueId, shape: &[usize]) -> ValueId {
        [Binary::Sub, Binary::Mul, Binary::Add, Binary::Mul].into_iter().fold(x, |x, function| {
            let constant = b.constant(shape);
            b.binary(function, x, constant)
        })
    }

    #[test]
    fn batch_norm_joins_the_convolution() {
        let names = after(&[&fold], |b| {
            let x = b.input(&[1, 6, 6, 4]);
            let y = b.conv(x, 6, 3, 2);
            scale_and_shift(b, y, &[1, 1, 1, 6])
        });
        assert_eq!(names, ["conv"]);
    }

    #[test]
    fn a_norm_takes_its_weights_through_a_reshape() {
        let names = after(&[&fold], |b| {
            let x = b.input(&[6, 5]);
            let y =
                b.op(Op::Norm(Norm { subtracts_mean: true, epsilon: 1e-5, gamma: None, beta: None }), &[x]);
            let y = b.reshape(y, &[2, 3, 5]);
            scale_and_shift(b, y, &[5])
        });
        assert_eq!(names, ["layer_norm", "reshape"]);
    }

    #[test]
    fn constants_along_another_axis_stay() {
        let names = after(&[&fold], |b| {
            let x = b.input(&[5, 3]);
            let y = b.linear(x, 5);
            scale_and_shift(b, y, &[5, 1])
        });
        assert_eq!(names.len(), 5);
    }
}
