use pteron_graph::passes::rotary::recognise;

use super::*;

fn half(b: &mut Builder, x: ValueId, index: i64) -> ValueId {
    let (axis, len) = (b.graph[x].rank() - 1, *b.graph[x].bounds().last().unwrap() as i64 / 2);
    b.op(Op::Slice(Slice { axis, start: index * len, end: (index + 1) * len, step: 1 }), &[x])
}

#[test]
fn neighbours_are_rotated_only_with_the_right_signs() {
    for (second, count) in [(Binary::Add, 1), (Binary::Sub, 13)] {
        let names = after(&[&recognise], |b| {
            let (x, cos, sin) = (b.input(&[2, 3, 4, 5, 2]), b.input(&[3, 1, 5]), b.input(&[3, 1, 5]));
            let [r, i] = [0, 1].map(|index| half(b, x, index)).map(|part| b.reshape(part, &[2, 3, 4, 5]));
            let parts = [(Binary::Sub, cos, sin), (second, sin, cos)].map(|(function, first, second)| {
                let (first, second) = (b.binary(Binary::Mul, r, first), b.binary(Binary::Mul, i, second));
                let sum = b.binary(function, first, second);
                b.reshape(sum, &[2, 3, 4, 5, 1])
            });
            b.op(Op::Concat(4), &parts)
        });
        assert_eq!(names.len(), count, "{names:?}");
    }
}

#[test]
fn halves_are_rotated() {
    let names = after(&[&recognise], |b| {
        let (x, cos, sin) = (b.input(&[2, 4, 3, 6]), b.input(&[2, 1, 3, 6]), b.input(&[2, 1, 3, 6]));
        let [first, second] = [0, 1].map(|index| half(b, x, index));
        let negated = b.unary(Unary::Neg, second);
        let turned = b.op(Op::Concat(3), &[negated, first]);
        let (straight, turned) = (b.binary(Binary::Mul, x, cos), b.binary(Binary::Mul, turned, sin));
        b.binary(Binary::Add, straight, turned)
    });
    assert_eq!(names, ["rotary_embedding"]);
}
