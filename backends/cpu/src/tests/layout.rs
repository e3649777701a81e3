use pteron_graph::passes::{layout::sink, simplify::simplify};

use super::*;

#[test]
fn permutations_cancel_across_a_block() {
    let names = after(&[&sink, &simplify], |b| {
        let x = b.input(&[2, 5, 6, 3]);
        let planes = b.op(Op::Permute(vec![0, 3, 1, 2]), &[x]);
        let y = b.unary(Unary::Tanh, planes);
        let mean = b.op(Op::Reduce(Reduction::Mean, 2..4), &[y]);
        let y = b.binary(Binary::Mul, mean, planes);
        let y = b.op(Op::Concat(1), &[y, planes]);
        let y = b.op(Op::Slice(Slice { axis: 3, start: 1, end: -1, step: 2 }), &[y]);
        let sizes = vec![[0, 0], [0, 0], [1, 2], [0, 1]];
        let y = b.op(Op::Pad(Pad { sizes, fill: Scalar::Double(0.5) }), &[y]);
        b.op(Op::Permute(vec![0, 2, 3, 1]), &[y])
    });
    assert_eq!(names, ["tanh", "mean", "multiply", "concat", "slice", "pad"]);
}

#[test]
fn patches_become_tokens_without_a_copy() {
    let names = after(&[&sink, &simplify], |b| {
        let x = b.input(&[2, 4, 5, 3]);
        let planes = b.op(Op::Permute(vec![0, 3, 1, 2]), &[x]);
        let flat = b.reshape(planes, &[2, 3, 20]);
        b.op(Op::Permute(vec![0, 2, 1]), &[flat])
    });
    assert_eq!(names, ["reshape"]);
}

#[test]
fn an_operand_in_the_other_order_stops_it() {
    let names = after(&[&sink], |b| {
        let (x, y) = (b.input(&[4, 5]), b.input(&[5, 4]));
        let turned = b.op(Op::Permute(vec![1, 0]), &[x]);
        b.binary(Binary::Sub, y, turned)
    });
    assert_eq!(names, ["permute", "subtract"]);
}
