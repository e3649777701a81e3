use pteron_graph::passes::views::compose;

use super::*;

#[test]
fn a_chain_is_one_gather() {
    let names = after(&[&compose], |b| {
        let x = b.input(&[4, 30]);
        let y = b.reshape(x, &[4, 5, 6]);
        let y = b.op(Op::Permute(vec![1, 0, 2]), &[y]);
        let y = b.op(Op::Slice(Slice { axis: 2, start: -5, end: 99, step: 2 }), &[y]);
        let y = b.reshape(y, &[5, 2, 2, 1, 3]);
        b.op(Op::Broadcast(Dim::of_bounds(&[5, 2, 2, 4, 3], false)), &[y])
    });
    assert_eq!(names, ["broadcast"]);
}

#[test]
fn a_reshape_that_mixes_permuted_axes_needs_the_copy() {
    let names = after(&[&compose], |b| {
        let x = b.input(&[4, 6]);
        let y = b.op(Op::Permute(vec![1, 0]), &[x]);
        let y = b.reshape(y, &[8, 3]);
        b.op(Op::Permute(vec![1, 0]), &[y])
    });
    assert_eq!(names, ["transpose", "transpose"]);
}
