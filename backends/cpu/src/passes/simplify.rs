//! Removes operations that change nothing, and merges those that follow their own kind.

use crate::graph::{Binary, Dim, Graph, Node, Op, Unary, ValueId, View};

pub(super) fn simplify(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let x = *node.inputs.first()?;
    match (&node.op, graph.made_by(x)) {
        (Op::Copy, _) => Some(x),
        (Op::Concat(_), _) if node.inputs.len() == 1 => Some(x),
        (Op::Pad(pad), _) if pad.sizes.iter().all(|&sizes| sizes == [0; 2]) => Some(x),
        (Op::Slice(slice), _) => {
            let bound = graph[x].shape[slice.axis].bound;
            (slice.start == 0 && slice.step == 1 && slice.end >= bound as i64).then_some(x)
        }
        (Op::Permute(axes), Some((Op::Permute(_), _))) => graph.permute(x, axes).ok(),
        (Op::Permute(axes), _) if axes.is_sorted() => Some(x),
        (Op::Reshape(shape), _) => reshape(graph, x, shape),
        (
            &Op::Unary(Unary::Clamp { min, max }),
            Some((&Op::Unary(Unary::Clamp { min: low, max: high }), &[y])),
        ) => {
            let limit = |bound: f32| bound.max(min).min(max);
            graph.add(Op::Unary(Unary::Clamp { min: limit(low), max: limit(high) }), &[y]).ok()
        }
        (&Op::Binary(function, None), _) => binary(graph, function, x, node.inputs[1]),
        _ => None,
    }
}

/// Whether a permutation moves only axes of size 1, and so no element.
pub(super) fn moves_nothing(shape: &[Dim], axes: &[usize]) -> bool {
    axes.iter().filter(|&&axis| shape[axis] != Dim::ONE).is_sorted()
}

fn reshape(graph: &mut Graph, x: ValueId, shape: &[Dim]) -> Option<ValueId> {
    let mut source = x;
    while let Some((op, &[inner])) = graph.made_by(source) {
        match op {
            Op::Reshape(_) => source = inner,
            Op::Permute(axes) if moves_nothing(&graph[inner].shape, axes) => source = inner,
            _ => break,
        }
    }
    // The elements are as many, so one size that is not known to be the same is the same too.
    let doubtful = shape.iter().zip(&graph[source].shape).filter(|(new, old)| !new.is(**old));
    if shape.len() == graph[source].rank() && doubtful.count() <= 1 {
        return Some(source);
    }
    (source != x).then(|| graph.add(Op::Reshape(shape.into()), &[source]).ok())?
}

fn binary(graph: &mut Graph, function: Binary, a: ValueId, b: ValueId) -> Option<ValueId> {
    let is =
        |value: ValueId, number| graph[value].constant.as_ref().and_then(|c| c.uniform()) == Some(number);
    // A result that broadcasting made larger than the operand is not accepted in its place.
    match function {
        Binary::Add | Binary::Sub if is(b, 0.0) => return Some(a),
        Binary::Mul | Binary::Div if is(b, 1.0) => return Some(a),
        Binary::Add if is(a, 0.0) => return Some(b),
        Binary::Mul if is(a, 1.0) => return Some(b),
        Binary::Mul if a == b => return graph.add(Op::Unary(Unary::Square), &[a]).ok(),
        _ => {}
    }
    let unexpanded = [a, b].map(|value| match graph.made_by(value) {
        Some((Op::Gather(view), &[x]))
            if View::dense(&graph[x].bounds()).expand(&view.shape).as_ref() == Some(view) =>
        {
            x
        }
        _ => value,
    });
    (unexpanded != [a, b]).then(|| graph.add(Op::Binary(function, None), &unexpanded).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::after;

    #[test]
    fn what_changes_nothing_goes() {
        let names = after(&[&simplify], |b| {
            let x = b.input(&[2, 1, 6]);
            let y = b.op(Op::Permute(vec![1, 0, 2]), &[x]);
            let y = b.reshape(y, &[12]);
            let y = b.reshape(y, &[2, 1, 6]);
            let y = b.with(Binary::Mul, y, 1.0);
            let y = b.op(Op::Copy, &[y]);
            b.binary(Binary::Mul, x, y)
        });
        assert_eq!(names, ["square"]);
    }

    #[test]
    fn clamps_merge_even_if_their_ranges_are_apart() {
        let names = after(&[&simplify], |b| {
            let x = b.input(&[40]);
            let y = b.unary(Unary::Clamp { min: -0.5, max: 0.1 }, x);
            b.unary(Unary::Clamp { min: 0.3, max: 0.6 }, y)
        });
        assert_eq!(names, ["clamp"]);
    }

    #[test]
    fn adding_zeros_stays_if_it_broadcasts() {
        let names = after(&[&simplify], |b| {
            let (x, zeros) = (b.input(&[3]), b.floats(&[0.0; 6], &[2, 3]));
            b.binary(Binary::Add, x, zeros)
        });
        assert_eq!(names, ["add"]);
    }
}
