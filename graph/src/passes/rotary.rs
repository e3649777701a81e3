//! Recognises rotary position embeddings, which are exported as a dozen slices and products.

use crate::{Binary, Graph, Node, Op, Pairing, Unary, ValueId};

pub fn recognise(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (pairing, operands) = match (&node.op, &node.inputs[..]) {
        (&Op::Concat(axis), &[real, imaginary]) if axis + 1 == graph[real].rank() => {
            (Pairing::Neighbours, neighbours(graph, real, imaginary)?)
        }
        (Op::Binary(Binary::Add, None), &[a, b]) => (Pairing::Halves, halves(graph, a, b)?),
        _ => return None,
    };
    graph.add(Op::Rotate(pairing), &operands).ok()
}

/// `[x, cos, sin]`, if the two are `r cos - i sin` and `r sin + i cos` for the pairs `(r, i)` of `x`.
fn neighbours(graph: &Graph, real: ValueId, imaginary: ValueId) -> Option<[ValueId; 3]> {
    let products = |value, function| {
        let [a, b] = operands(graph, squeezed_or_unsqueezed(graph, value)?, function)?;
        operands(graph, a, Binary::Mul).zip(operands(graph, b, Binary::Mul))
    };
    let ([r, cos], [i, sin]) = products(real, Binary::Sub)?;
    let second = products(imaginary, Binary::Add)?;
    let part = |value, index| part_of(graph, squeezed_or_unsqueezed(graph, value)?, index);
    let x = part(r, 0)?;
    (part(i, 1)? == x && [([r, sin], [i, cos]), ([i, cos], [r, sin])].contains(&second))
        .then_some([x, cos, sin])
}

/// `[x, cos, sin]`, if the two are `x cos` and `[-second half, first half] sin`.
fn halves(graph: &Graph, a: ValueId, b: ValueId) -> Option<[ValueId; 3]> {
    let ([x, cos], [turned, sin]) = (operands(graph, a, Binary::Mul)?, operands(graph, b, Binary::Mul)?);
    let (&Op::Concat(axis), &[negated, first]) = graph.made_by(turned)? else { return None };
    let (Op::Unary(Unary::Neg), &[second]) = graph.made_by(negated)? else { return None };
    (axis + 1 == graph[x].rank() && part_of(graph, first, 0)? == x && part_of(graph, second, 1)? == x)
        .then_some([x, cos, sin])
}

fn operands(graph: &Graph, value: ValueId, function: Binary) -> Option<[ValueId; 2]> {
    match graph.made_by(value)? {
        (Op::Binary(found, None), &[a, b]) if *found == function => Some([a, b]),
        _ => None,
    }
}

/// What `value` is, with or without a last axis of size 1.
fn squeezed_or_unsqueezed(graph: &Graph, value: ValueId) -> Option<ValueId> {
    let (Op::Reshape(_), &[x]) = graph.made_by(value)? else { return None };
    let (from, to) = (graph[x].bounds(), graph[value].bounds());
    (from.strip_suffix(&[1]) == Some(&to) || to.strip_suffix(&[1]) == Some(&from)).then_some(x)
}

/// The value of whose last axis `value` is the first or the second half.
fn part_of(graph: &Graph, value: ValueId, half: usize) -> Option<ValueId> {
    let (Op::Slice(slice), &[x]) = graph.made_by(value)? else { return None };
    let size = graph[x].shape.last().filter(|size| size.is_fixed())?.bound;
    let is_half = slice.step == 1 && size % 2 == 0 && slice.resolve(size) == (half * size / 2, size / 2);
    (slice.axis + 1 == graph[x].rank() && is_half).then_some(x)
}
