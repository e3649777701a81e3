use pteron_graph::passes::attention::recognise;

use super::*;

#[test]
fn factors_reshapes_and_the_mask_are_taken_in() {
    let names = after(&[&recognise], |b| {
        let [q, k, v, mask] =
            [[2, 3, 5, 8], [2, 3, 8, 7], [2, 3, 7, 4], [2, 1, 5, 7]].map(|shape| b.input(&shape));
        let q = b.with(Binary::Mul, q, 0.5);
        let (q, k, v) = (b.reshape(q, &[6, 5, 8]), b.reshape(k, &[6, 8, 7]), b.reshape(v, &[6, 7, 4]));
        let scores = b.op(Op::MatMul, &[q, k]);
        let scores = b.reshape(scores, &[2, 3, 5, 7]);
        let scores = b.with(Binary::Div, scores, 3.0);
        let logits = b.binary(Binary::Add, mask, scores);
        let weights = b.op(Op::Softmax, &[logits]);
        let weights = b.reshape(weights, &[6, 5, 7]);
        b.op(Op::MatMul, &[weights, v])
    });
    assert_eq!(names, ["attention", "reshape"]);
}

#[test]
fn a_bias_and_a_mask_are_added_to_each_other() {
    let names = after(&[&recognise], |b| {
        let [q, k, v, bias, mask] =
            [[3, 5, 8], [3, 8, 7], [3, 7, 4], [3, 5, 7], [1, 1, 7]].map(|shape| b.input(&shape));
        let scores = b.op(Op::MatMul, &[q, k]);
        let logits = [bias, mask].into_iter().fold(scores, |sum, term| b.binary(Binary::Add, sum, term));
        let weights = b.op(Op::Softmax, &[logits]);
        b.op(Op::MatMul, &[weights, v])
    });
    assert_eq!(names, ["add", "attention"]);
}

#[test]
fn products_that_broadcast_are_left() {
    let names = after(&[&recognise], |b| {
        let [q, k, v] = [[2, 1, 5, 8], [1, 2, 8, 7], [2, 2, 7, 4]].map(|shape| b.input(&shape));
        let scores = b.op(Op::MatMul, &[q, k]);
        let weights = b.op(Op::Softmax, &[scores]);
        b.op(Op::MatMul, &[weights, v])
    });
    assert_eq!(names, ["matmul", "softmax", "matmul"]);
}
