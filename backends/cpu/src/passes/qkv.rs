//! Makes the queries, keys and values with one product where they are layers on the same input.

use crate::graph::{Graph, Linear, Node, Op, ValueId, View, Weights};

pub(super) fn merge(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let Op::Attention(op) = &node.op else { return None };
    let layer = |index: usize| match graph.made_only_for(node.inputs[index])? {
        (Op::Linear(Linear { weights, activation: None }), &[x]) => Some((index, weights, x)),
        _ => None,
    };
    // In cross attention only the keys and values share an input.
    let (_, _, x) = layer(2)?;
    let layers: Vec<_> = (0..3).filter_map(layer).filter(|&(_, _, input)| input == x).collect();
    let weights = Weights::join(&layers.iter().map(|layer| layer.1).collect::<Vec<_>>())
        .filter(|_| layers.len() > 1)?;

    let (mut op, mut column) = (op.clone(), 0);
    let views = op.views.as_mut()?;
    for &(index, part, _) in &layers {
        views[index] = widen(&views[index], part.outputs(), column, weights.outputs())?;
        column += part.outputs();
    }
    let (mut operands, merged): (_, Vec<usize>) =
        (node.inputs.clone(), layers.iter().map(|layer| layer.0).collect());
    let all = graph.add(Op::Linear(Linear { weights, activation: None }), &[x]).ok()?;
    merged.into_iter().for_each(|index| operands[index] = all);
    graph.add(Op::Attention(op), &operands).ok()
}

/// The view of rows of `width`, once those start at `column` of rows of `total`. No step may cross a row's end.
fn widen(view: &View, width: usize, column: usize, total: usize) -> Option<View> {
    let across =
        view.shape.iter().zip(&view.strides).map(|(size, stride)| size.saturating_sub(1) * (stride % width));
    let moved = |distance: usize| distance / width * total + distance % width;
    (view.offset % width + across.sum::<usize>() < width).then(|| View {
        offset: moved(view.offset) + column,
        shape: view.shape.clone(),
        strides: view.strides.iter().map(|&stride| moved(stride)).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{Binary, Rule};
    use crate::passes::attention_views::{read_in_place, tests::heads};
    use crate::passes::{affine, attention, views};

    #[test]
    fn layers_on_one_input_are_merged() {
        for (crossed, count) in [(false, 1), (true, 2)] {
            let stages: [&[Rule]; 3] =
                [&[&affine::fold, &attention::recognise], &[&read_in_place, &views::compose], &[&merge]];
            let names = crate::testing::after_stages(&stages, |b| {
                let (x, other) = (b.input(&[2, 5, 7]), b.input(&[2, 5, 7]));
                let [q, k, v] = [if crossed { other } else { x }, x, x].map(|input| b.linear(input, 12));
                let k = b.with(Binary::Mul, k, 0.25);
                heads(b, [q, k, v])
            });
            assert_eq!(names.iter().filter(|name| **name == "linear").count(), count);
        }
    }

    #[test]
    fn a_view_that_runs_across_rows_cannot_be_widened() {
        assert_eq!(widen(&View::dense(&[2, 6]), 4, 0, 8), None);
        assert_eq!(widen(&View::dense(&[3, 2, 2]), 4, 4, 8).unwrap().strides, [8, 2, 1]);
    }
}
