//! Removes operations that change nothing, and merges those that follow their own kind.

use crate::{Binary, Dim, Extent, Graph, Node, Op, Unary, ValueId};

pub fn simplify(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let x = *node.inputs.first()?;
    match (&node.op, graph.made_by(x)) {
        (Op::Copy, _) => Some(x),
        (Op::Concat(_), _) if node.inputs.len() == 1 => Some(x),
        (Op::Pad(pad), _) if pad.sizes.iter().all(|&sizes| sizes == [0; 2]) => Some(x),
        (Op::Resize(size, _), _) if graph[x].shape[1..3] == size.map(Dim::fixed) => Some(x),
        (Op::Slice(slice), _) => {
            // Only the number of elements is sure to bound an axis that varies.
            let dim = graph[x].shape[slice.axis];
            let bound = if dim.is_fixed() { dim.bound } else { graph[x].count().max(dim.bound) };
            (slice.start == 0 && slice.step == 1 && slice.end >= bound as i64).then_some(x)
        }
        (Op::Permute(axes), Some((Op::Permute(_), _))) => graph.permute(x, axes).ok(),
        (Op::Permute(axes), _) if axes.is_sorted() => Some(x),
        (Op::Reshape(shape), _) => reshape(graph, x, shape),
        (
            &Op::Unary(Unary::Clamp { min, max }),
            Some((&Op::Unary(Unary::Clamp { min: low, max: high }), &[y])),
        ) if graph.is_fusable(node) => {
            let limit = |bound: f32| bound.max(min).min(max);
            graph.add(Op::Unary(Unary::Clamp { min: limit(low), max: limit(high) }), &[y]).ok()
        }
        (&Op::Binary(function, None), _) if graph.is_fusable(node) => {
            binary(graph, function, [x, node.inputs[1]], node.outputs[0])
        }
        _ => None,
    }
}

/// Whether a permutation moves only axes of at most 1, and so no element.
pub(super) fn moves_nothing(shape: &[Dim], axes: &[usize]) -> bool {
    axes.iter().filter(|&&axis| shape[axis].bound != 1).is_sorted()
}

fn reshape(graph: &mut Graph, x: ValueId, shape: &[Dim]) -> Option<ValueId> {
    let (mut source, mut shape) = (x, shape.to_vec());
    while let Some((op, &[inner])) = graph.made_by(source) {
        let size_of: &dyn Fn(usize) -> Dim = match op {
            Op::Reshape(sizes) => &|axis| sizes[axis],
            Op::Permute(axes) if moves_nothing(&graph[inner].shape, axes) => {
                &|axis| graph.size_of(inner, axes[axis])
            }
            _ => break,
        };
        for dim in &mut shape {
            *dim = if let Extent::Axis(axis) = dim.extent { size_of(axis) } else { *dim };
        }
        source = inner;
    }
    // The elements are as many, so one size that is not known to be the same is the same too.
    let pairs = shape.iter().zip(&graph[source].shape).enumerate();
    let doubtful = pairs.filter(|(axis, (new, old))| !new.is(**old) && new.extent != Extent::Axis(*axis));
    if shape.len() == graph[source].rank() && doubtful.count() <= 1 {
        return Some(source);
    }
    (source != x).then(|| graph.add(Op::Reshape(shape), &[source]).ok())?
}

fn binary(graph: &mut Graph, function: Binary, [a, b]: [ValueId; 2], result: ValueId) -> Option<ValueId> {
    let uniform = |value: ValueId| graph[value].constant.as_deref().and_then(|constant| constant.uniform());
    // Adding a positive zero makes a negative one positive.
    let is_nothing = |term: f32| term == 0.0 && (term.is_sign_negative() || !graph.shows_zero_signs(result));
    let same = match function {
        Binary::Add if uniform(b).is_some_and(is_nothing) => Some(a),
        Binary::Add if uniform(a).is_some_and(is_nothing) => Some(b),
        Binary::Sub if uniform(b).is_some_and(|term| is_nothing(-term)) => Some(a),
        Binary::Mul | Binary::Div if uniform(b) == Some(1.0) => Some(a),
        Binary::Mul if uniform(a) == Some(1.0) => Some(b),
        Binary::Mul if a == b => return graph.add(Op::Unary(Unary::Square), &[a]).ok(),
        _ => None,
    };
    let unexpanded = [a, b].map(|value| match graph.made_by(value) {
        Some((Op::Broadcast(_), &[x])) if !graph[value].dynamic => x,
        _ => value,
    });
    let value = same.or_else(|| {
        (unexpanded != [a, b]).then(|| graph.add(Op::Binary(function, None), &unexpanded).ok())?
    })?;
    // A static operand that is gone no longer broadcasts a size that drops to 1.
    let mut sizes = graph[result].shape.iter().zip(&graph[value].shape);
    sizes.all(|(old, new)| new.is_fixed() || !old.is_fixed()).then_some(value)
}
