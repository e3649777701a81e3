//! Recognises RMS norm and layer norm that were written out as arithmetic. `affine` then takes in their weights.

use crate::graph::{Binary, Graph, Node, Norm, Op, Unary, ValueId};

pub(super) fn recognise(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (x, epsilon) = match (&node.op, &node.inputs[..]) {
        (Op::Binary(Binary::Div, None), &[x, by]) => (x, epsilon(graph, x, by, Unary::Sqrt)?),
        (Op::Binary(Binary::Mul, None), &[a, b]) => [(a, b), (b, a)]
            .into_iter()
            .find_map(|(x, by)| Some((x, epsilon(graph, x, by, Unary::Rsqrt)?)))?,
        _ => return None,
    };
    // Layer norm is the RMS norm of what is left without the mean.
    let uncentred = match graph.made_by(x) {
        Some((Op::Binary(Binary::Sub, None), &[y, mean])) if row_mean_of(graph, mean) == Some(y) => Some(y),
        _ => None,
    };
    let norm = Norm { subtracts_mean: uncentred.is_some(), epsilon, gamma: None, beta: None };
    graph.add(Op::Norm(norm), &[uncentred.unwrap_or(x)]).ok()
}

/// `epsilon`, if `value` is `root(mean(x²) + epsilon)`.
fn epsilon(graph: &Graph, x: ValueId, value: ValueId, root: Unary) -> Option<f32> {
    let sum = operand_of(graph, value, root)?;
    let (Op::Binary(Binary::Add, None), &[a, b]) = graph.made_by(sum)? else { return None };
    let (mean, epsilon) =
        [(a, b), (b, a)].into_iter().find_map(|(mean, e)| Some((mean, graph.number(e)?)))?;
    (operand_of(graph, row_mean_of(graph, mean)?, Unary::Square)? == x).then_some(epsilon)
}

fn operand_of(graph: &Graph, value: ValueId, function: Unary) -> Option<ValueId> {
    match graph.made_by(value)? {
        (Op::Unary(found), &[x]) if *found == function => Some(x),
        _ => None,
    }
}

fn row_mean_of(graph: &Graph, value: ValueId) -> Option<ValueId> {
    match graph.made_by(value)? {
        (Op::Mean(axes), &[x]) if axes.len() == 1 && axes.end == graph[x].rank() => Some(x),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::after;

    fn normalise(centre: bool, axis: usize) -> Vec<&'static str> {
        after(&[&recognise], |b| {
            let mut x = b.input(&[9, 9]);
            if centre {
                let mean = b.op(Op::Mean(axis..axis + 1), &[x]);
                x = b.binary(Binary::Sub, x, mean);
            }
            let squares = b.unary(Unary::Square, x);
            let variance = b.op(Op::Mean(axis..axis + 1), &[squares]);
            let sum = b.with(Binary::Add, variance, 0.01);
            let root = b.unary(if centre { Unary::Sqrt } else { Unary::Rsqrt }, sum);
            b.binary(if centre { Binary::Div } else { Binary::Mul }, x, root)
        })
    }

    #[test]
    fn both_norms_are_recognised_over_rows_only() {
        assert_eq!(normalise(true, 1), ["layer_norm"]);
        assert_eq!(normalise(false, 1), ["rms_norm"]);
        assert_eq!(normalise(false, 0).len(), 5);
    }
}
