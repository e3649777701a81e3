use pteron_graph::passes::bind::product;

use super::*;

#[test]
fn one_matrix_is_bound_and_a_stack_is_not() {
    for (stack, name) in [(1, "linear"), (2, "matmul")] {
        let names = after(&[&product], |b| {
            let (x, w) = (b.input(&[2, 3, 7]), b.constant(&[stack, 7, 5]));
            b.op(Op::MatMul, &[x, w])
        });
        assert_eq!(names, [name]);
    }
}
