//! Turns each chain of permutations, slices, broadcasts and reshapes of a static tensor into one copy, or none.

use crate::{Graph, Node, Op, ValueId, View};

pub fn compose(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let x = *node.inputs.first().filter(|&&x| !graph[x].dynamic)?;
    let result = &graph[*node.outputs.first().filter(|&&result| !graph[result].dynamic)?];
    let (base, view) = match &node.op {
        // A copy that has other users is made anyway, and a broadcast reads it many times, so it is better dense.
        Op::Broadcast(_) if graph[x].uses() > 1 => (x, View::dense(&graph[x].bounds())),
        Op::Permute(_) | Op::Slice(_) | Op::Broadcast(_) => view_of(graph, x),
        Op::Reshape(_) if matches!(graph.made_only_for(x)?.0, Op::Strided(_)) => view_of(graph, x),
        _ => return None,
    };
    let view = match &node.op {
        Op::Permute(axes) => view.permute(axes),
        Op::Slice(slice) => {
            let (start, len) = slice.resolve(view.shape[slice.axis]);
            view.slice(slice.axis, start, len, slice.step)
        }
        Op::Broadcast(_) => view.expand(&result.bounds())?,
        Op::Reshape(_) => view.reshape(&result.bounds())?,
        _ => return None,
    };
    // A reshape that joins axes of the earlier copy need not stand in the way of a permutation.
    if let Some((Op::Strided(inner), &[source])) = graph.made_only_for(base).filter(|_| graph[x].uses() == 1)
        && let Some(both) = view.through(inner)
        && let Ok(copy) = graph.add(Op::Strided(both), &[source])
    {
        return graph.reshape(copy, &view.shape).ok();
    }
    graph.add(Op::Strided(view), &[base]).ok()
}

/// A static value as a view of the earliest value that it can be one of.
pub fn view_of(graph: &Graph, value: ValueId) -> (ValueId, View) {
    let (shape, mut base) = (graph[value].bounds(), value);
    loop {
        match graph.made_by(base) {
            Some((Op::Reshape(_), &[x])) if !graph[x].dynamic => base = x,
            Some((Op::Strided(view), &[x])) => {
                return view.reshape(&shape).map_or_else(|| (base, View::dense(&shape)), |view| (x, view));
            }
            _ => return (base, View::dense(&shape)),
        }
    }
}
