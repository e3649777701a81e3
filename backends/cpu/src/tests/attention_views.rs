use pteron_graph::passes::{attention, attention_views::*, views};

use super::*;

/// Three heads of attention between tensors of `[2, 5, 12]`.
pub fn heads(b: &mut Builder, operands: [ValueId; 3]) -> ValueId {
    let [q, k, v] = [(0, [0, 2, 1, 3]), (1, [0, 2, 3, 1]), (2, [0, 2, 1, 3])].map(|(index, axes)| {
        let split = b.reshape(operands[index], &[2, 5, 3, 4]);
        b.op(Op::Permute(axes.into()), &[split])
    });
    let scores = b.op(Op::MatMul, &[q, k]);
    let weights = b.op(Op::Softmax, &[scores]);
    let result = b.op(Op::MatMul, &[weights, v]);
    b.op(Op::Permute(vec![0, 2, 1, 3]), &[result])
}

#[test]
fn no_head_is_copied() {
    let stages: [&[Rule]; 3] =
        [&[&attention::recognise], &[&read_in_place, &views::compose], &[&write_in_place]];
    let names = after_stages(&stages, |b| {
        let operands = [(); 3].map(|()| b.input(&[2, 5, 12]));
        heads(b, operands)
    });
    assert_eq!(names, ["reshape", "reshape", "reshape", "attention", "reshape"]);
}
