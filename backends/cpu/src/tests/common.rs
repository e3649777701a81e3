use pteron_graph::passes::common::Seen;

use super::*;

#[test]
fn only_equal_work_is_shared() {
    let seen = Seen::default();
    let names = after(&[&|graph: &mut Graph, node: &Node| seen.share(graph, node)], |b| {
        let x = b.input(&[7]);
        let parts = [2.0, 2.0, 3.0].map(|factor| {
            let scaled = b.with(Binary::Mul, x, factor);
            b.unary(Unary::Tanh, scaled)
        });
        b.op(Op::Concat(0), &parts)
    });
    assert_eq!(names, ["multiply", "tanh", "multiply", "tanh", "concat"]);
}
