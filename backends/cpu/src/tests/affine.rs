use pteron_graph::passes::affine::fold;

use super::*;

fn scale_and_shift(b: &mut Builder, x: ValueId, shape: &[usize]) -> ValueId {
    [Binary::Mul, Binary::Sub, Binary::Mul, Binary::Add].into_iter().fold(x, |x, function| {
        let constant = b.constant(shape);
        b.binary(function, x, constant)
    })
}

#[test]
fn batch_norm_joins_the_convolution() {
    let names = after(&[&fold], |b| {
        let x = b.input(&[1, 6, 6, 4]);
        let y = b.conv(x, 6, 3, 2);
        scale_and_shift(b, y, &[1, 1, 1, 6])
    });
    assert_eq!(names, ["conv"]);
}

#[test]
fn a_norm_takes_its_weights_through_a_reshape() {
    let names = after(&[&fold], |b| {
        let x = b.input(&[6, 5]);
        let y = b.op(Op::Norm(Norm { subtracts_mean: true, epsilon: 1e-5, gamma: None, beta: None }), &[x]);
        let y = b.reshape(y, &[2, 3, 5]);
        scale_and_shift(b, y, &[5])
    });
    assert_eq!(names, ["layer_norm", "reshape"]);
}

#[test]
fn a_negative_factor_is_folded_only_if_the_sign_of_a_zero_cannot_show() {
    for (factor, last, count) in
        [(-2.0, Unary::Reciprocal, 3), (2.0, Unary::Tanh, 2), (-2.0, Unary::Sigmoid, 2)]
    {
        let names = after(&[&fold], |b| {
            let x = b.input(&[5, 3]);
            let y = b.linear(x, 5);
            let y = b.with(Binary::Mul, y, factor);
            b.unary(last, y)
        });
        assert_eq!(names.len(), count, "{names:?}");
    }
}

#[test]
fn constants_along_another_axis_stay() {
    let names = after(&[&fold], |b| {
        let x = b.input(&[5, 3]);
        let y = b.linear(x, 5);
        scale_and_shift(b, y, &[5, 1])
    });
    assert_eq!(names.len(), 5);
}
