//! Groups a depthwise convolution with the 1×1 convolutions around it, so that the wide image between them need
//! never leave the cache.

use crate::graph::{Conv, Graph, Node, Op, ValueId};

pub(super) fn fuse(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let Op::Conv(conv) = &node.op else { return None };
    let (before, &[x]) = graph.made_only_for(node.inputs[0])? else { return None };
    let mut layers: Vec<Conv> = match before {
        Op::Conv(first) if first.is_pointwise() && !first.planar && conv.is_depthwise() => {
            vec![first.clone()]
        }
        Op::Conv(first) if first.is_depthwise() && conv.is_pointwise() => vec![first.clone()],
        Op::InvertedResidual(layers) if layers.last()?.is_depthwise() && conv.is_pointwise() => {
            layers.clone()
        }
        _ => return None,
    };
    layers.push(conv.clone());
    graph.add(Op::InvertedResidual(layers), &[&[x], &node.inputs[1..]].concat()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{Binary, Unary};
    use crate::passes::epilogue;

    #[test]
    fn blocks_are_grouped_with_their_activations_and_residuals() {
        for size in [5, 48] {
            let rules: [&[crate::graph::Rule]; 2] = [&[&epilogue::fuse], &[&fuse]];
            let names = crate::testing::after_stages(&rules, |b| {
                let x = b.input(&[1, size, size, 8]);
                let y = b.conv(x, 8, 3, 8);
                let y = b.conv(y, 8, 1, 1);
                let mut z = y;
                for (kernel, groups) in [(1, 1), (3, 96)] {
                    z = b.conv(z, 96, kernel, groups);
                    z = b.unary(Unary::HardSwish, z);
                }
                z = b.conv(z, 8, 1, 1);
                b.binary(Binary::Add, z, y)
            });
            assert_eq!(names, ["inverted_residual"; 2]);
        }
    }
}
