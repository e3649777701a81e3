//! Recognises RMS norm and layer norm that were written out as arithmetic. `affine` then takes in their weights.

use crate::{Binary, Graph, Node, Norm, Op, Reduction, Unary, ValueId};

pub fn recognise(graph: &mut Graph, node: &Node) -> Option<ValueId> {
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
        (Op::Reduce(Reduction::Mean, axes), &[x]) if axes.len() == 1 && axes.end == graph[x].rank() => {
            Some(x)
        }
        _ => None,
    }
}
