//! Turns each chain of permutations, slices, broadcasts and reshapes of a static tensor into one copy, or none.

use crate::graph::{Graph, Node, Op, ValueId, View};

pub(super) fn compose(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let x = *node.inputs.first().filter(|&&x| !graph[x].dynamic)?;
    let result = &graph[*node.outputs.first().filter(|&&result| !graph[result].dynamic)?];
    let (base, view) = match &node.op {
        Op::Permute(_) | Op::Slice(_) => view_of(graph, x),
        Op::Reshape(_) | Op::Gather(_) if matches!(graph.made_only_for(x)?.0, Op::Gather(_)) => {
            view_of(graph, x)
        }
        _ => return None,
    };
    let view = match &node.op {
        Op::Permute(axes) => view.permute(axes),
        Op::Slice(slice) => {
            let (start, len) = slice.resolve(view.shape[slice.axis]);
            view.slice(slice.axis, start, len, slice.step)
        }
        Op::Gather(outer) if View::dense(&view.shape).expand(&outer.shape).as_ref() == Some(outer) => {
            view.expand(&outer.shape)?
        }
        Op::Reshape(_) => view.reshape(&result.bounds())?,
        _ => return None,
    };
    graph.add(Op::Gather(view), &[base]).ok()
}

/// A static value as a view of the earliest value that it can be one of.
pub(super) fn view_of(graph: &Graph, value: ValueId) -> (ValueId, View) {
    let (shape, mut base) = (graph[value].bounds(), value);
    loop {
        match graph.made_by(base) {
            Some((Op::Reshape(_), &[x])) if !graph[x].dynamic => base = x,
            Some((Op::Gather(view), &[x])) => {
                return view.reshape(&shape).map_or_else(|| (base, View::dense(&shape)), |view| (x, view));
            }
            _ => return (base, View::dense(&shape)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Slice;
    use crate::testing::after;

    #[test]
    fn a_chain_is_one_gather() {
        let names = after(&[&compose], |b| {
            let x = b.input(&[4, 30]);
            let y = b.reshape(x, &[4, 5, 6]);
            let y = b.op(Op::Permute(vec![1, 0, 2]), &[y]);
            let y = b.op(Op::Slice(Slice { axis: 2, start: -5, end: 99, step: 2 }), &[y]);
            let y = b.reshape(y, &[5, 2, 2, 1, 3]);
            b.op(Op::Gather(View::dense(&[5, 2, 2, 1, 3]).expand(&[5, 2, 2, 4, 3]).unwrap()), &[y])
        });
        assert_eq!(names, ["gather"]);
    }

    #[test]
    fn a_reshape_that_mixes_permuted_axes_needs_the_copy() {
        let names = after(&[&compose], |b| {
            let x = b.input(&[4, 6]);
            let y = b.op(Op::Permute(vec![1, 0]), &[x]);
            let y = b.reshape(y, &[8, 3]);
            b.op(Op::Permute(vec![1, 0]), &[y])
        });
        assert_eq!(names, ["gather", "gather"]);
    }
}
