use pteron_graph::passes::norms::recognise;

use super::*;

fn normalise(centre: bool, axis: usize) -> Vec<&'static str> {
    after(&[&recognise], |b| {
        let mut x = b.input(&[9, 9]);
        if centre {
            let mean = b.op(Op::Reduce(Reduction::Mean, axis..axis + 1), &[x]);
            x = b.binary(Binary::Sub, x, mean);
        }
        let squares = b.unary(Unary::Square, x);
        let variance = b.op(Op::Reduce(Reduction::Mean, axis..axis + 1), &[squares]);
        let sum = b.with(Binary::Add, variance, 0.01);
        let root = b.unary(if centre { Unary::Sqrt } else { Unary::Rsqrt }, sum);
        b.binary(if centre { Binary::Div } else { Binary::Mul }, x, root)
    })
}

#[test]
fn both_norms_are_recognised_over_rows_only() {
    assert_eq!(normalise(true, 1), ["layer_norm"]);
    assert_eq!(normalise(false, 1), ["rms_norm"]);
    assert_eq!(normalise(false, 0).len(), 5);
}
