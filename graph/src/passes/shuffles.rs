//! Takes the copies out of permutations of channels.

use crate::{Graph, Node, Op, ValueId, View, inverse};

/// Folding makes a copy of the weights, which must not be more than this many.
const MAX_WEIGHTS: usize = 4 << 20;

/// Lets a layer read channels in the order that they had before a permutation, by permuting its weights.
pub fn fold(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (weights, x) = (node.op.layer()?.0, node.inputs[0]);
    let is_dense =
        matches!(&node.op, Op::Linear(_)) || matches!(&node.op, Op::Conv(conv) if conv.shape.groups == 1);
    // The rows must be many for their copy to matter beside that of the weights.
    let count = weights.shape().iter().product::<usize>();
    if !is_dense || graph[x].dynamic || count > MAX_WEIGHTS.min(graph[x].count().saturating_mul(16)) {
        return None;
    }
    let (source, order) = order_of(graph, x)?;
    graph.ensure_allowance(4 * count).ok()?;
    let mut op = node.op.clone();
    *op.weights_mut()? = weights.with_inputs(&inverse(&order))?;
    let source = graph.reshape(source, &graph[x].bounds()).ok()?;
    graph.add(op, &[&[source], &node.inputs[1..]].concat()).ok()
}

/// If `value` is another with each row in a new order: that one, and where each element of a row comes from.
fn order_of(graph: &Graph, value: ValueId) -> Option<(ValueId, Vec<usize>)> {
    let (len, count) = (graph[value].shape.last()?.bound, graph[value].count());
    let (source, order): (_, Vec<usize>) = match graph.made_only_for(value)? {
        (Op::Take(axis), &[source, indices])
            if axis + 1 == graph[value].rank() && graph[indices].rank() == 1 =>
        {
            (source, super::operators::positions(graph, indices, len, false)?)
        }
        (Op::Reshape(_), &[moved]) => {
            let (Op::Permute(axes), &[source]) = graph.made_only_for(moved)? else { return None };
            let runs = View::dense(&graph[source].bounds()).permute(axes).runs();
            let &(groups, _) = runs.last().filter(|(groups, _)| len.is_multiple_of(*groups))?;
            let order = (0..len).map(|index| index % groups * (len / groups) + index / groups);
            (source, (runs == transposing(count, groups, len / groups)?).then(|| order.collect())?)
        }
        _ => return None,
    };
    let mut is_taken = vec![false; len];
    order.iter().for_each(|&index| is_taken[index] = true);
    (!graph[source].dynamic && graph[source].count() == count && !is_taken.contains(&false))
        .then_some((source, order))
}

/// The runs of a view that transposes each matrix of `count` elements in all.
fn transposing(count: usize, rows: usize, columns: usize) -> Option<Vec<(usize, usize)>> {
    Some(View::dense(&[count.checked_div(rows * columns)?, rows, columns]).permute(&[0, 2, 1]).runs())
}

/// Makes a concatenation of equal rows, and the shuffle that interleaves them, one concatenation along a new axis.
pub fn interleave(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Permute(axes), &[split]) = (&node.op, &node.inputs[..]) else { return None };
    let (Op::Reshape(_), &[joined]) = graph.made_only_for(split)? else { return None };
    let (&Op::Concat(axis), parts) = graph.made_only_for(joined).filter(|_| !graph[joined].dynamic)? else {
        return None;
    };
    let (parts, mut shape) = (parts.to_vec(), graph[parts[0]].bounds());
    let runs = View::dense(&graph[split].bounds()).permute(axes).runs();
    if axis + 1 != shape.len()
        || parts.iter().any(|&part| graph[part].bounds() != shape)
        || runs != transposing(graph[joined].count(), parts.len(), shape[axis])?
    {
        return None;
    }
    shape.push(1);
    let parts = parts.into_iter().map(|part| graph.reshape(part, &shape).ok()).collect::<Option<Vec<_>>>()?;
    let woven = graph.add(Op::Concat(axis + 1), &parts).ok()?;
    graph.reshape(woven, &graph[node.outputs[0]].bounds()).ok()
}
