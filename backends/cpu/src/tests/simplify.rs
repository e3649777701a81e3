use pteron_graph::passes::simplify::simplify;

use super::*;

#[test]
fn what_changes_nothing_goes() {
    let names = after(&[&simplify], |b| {
        let x = b.input(&[2, 1, 6]);
        let y = b.op(Op::Permute(vec![1, 0, 2]), &[x]);
        let y = b.reshape(y, &[12]);
        let y = b.reshape(y, &[2, 1, 6]);
        let y = b.with(Binary::Mul, y, 1.0);
        let y = b.op(Op::Copy, &[y]);
        b.binary(Binary::Mul, x, y)
    });
    assert_eq!(names, ["square"]);
}

#[test]
fn clamps_merge_even_if_their_ranges_are_apart() {
    let names = after(&[&simplify], |b| {
        let x = b.input(&[40]);
        let y = b.unary(Unary::Clamp { min: -0.5, max: 0.1 }, x);
        b.unary(Unary::Clamp { min: 0.3, max: 0.6 }, y)
    });
    assert_eq!(names, ["clamp"]);
}

#[test]
fn adding_zero_stays_where_clearing_a_negative_zero_shows() {
    for (zero, last, count) in [(0.0, Unary::Tanh, 2), (-0.0, Unary::Tanh, 1), (0.0, Unary::Exp, 1)] {
        let names = after(&[&simplify], |b| {
            let x = b.input(&[3]);
            let y = b.with(Binary::Add, x, zero);
            b.unary(last, y)
        });
        assert_eq!(names.len(), count, "{names:?}");
    }
}

#[test]
fn adding_zeros_stays_if_it_broadcasts() {
    let names = after(&[&simplify], |b| {
        let (x, zeros) = (b.input(&[3]), b.floats(&[0.0; 6], &[2, 3]));
        b.binary(Binary::Add, x, zeros)
    });
    assert_eq!(names, ["add"]);
}
