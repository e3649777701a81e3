use pteron_graph::passes::epilogue::fuse;

use super::*;
use crate::blocks::squeeze_excite as recognise;

#[test]
fn the_block_is_one_node_if_it_gates_its_own_input() {
    for (own, count) in [(true, 1), (false, 4)] {
        let names = after(&[&fuse, &recognise], |b| {
            let (x, other) = (b.input(&[2, 3, 5, 8]), b.input(&[2, 3, 5, 8]));
            let mut gates = b.op(Op::Reduce(Reduction::Mean, 1..3), &[x]);
            for (outputs, activation) in [(3, Unary::RELU), (8, Unary::HardSigmoid)] {
                gates = b.conv(gates, outputs, 1, 1);
                gates = b.unary(activation, gates);
            }
            b.binary(Binary::Mul, gates, if own { x } else { other })
        });
        assert_eq!((names.len(), names[0] == "squeeze_excite"), (count, own));
    }
}
