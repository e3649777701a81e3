use pteron_graph::passes::epilogue::fuse;

use super::*;

#[test]
fn a_residual_and_then_an_activation_are_fused() {
    let names = after(&[&fuse], |b| {
        let x = b.input(&[2, 3, 8]);
        let rows = b.reshape(x, &[6, 8]);
        let y = b.linear(rows, 8);
        let y = b.reshape(y, &[2, 3, 8]);
        let y = b.binary(Binary::Add, x, y);
        b.unary(Unary::Gelu, y)
    });
    assert_eq!(names, ["reshape", "reshape", "linear", "reshape"]);
}

#[test]
fn a_residual_after_the_activation_is_not() {
    let names = after(&[&fuse], |b| {
        let x = b.input(&[1, 5, 5, 4]);
        let y = b.conv(x, 4, 3, 1);
        let y = b.unary(Unary::RELU, y);
        b.binary(Binary::Add, y, x)
    });
    assert_eq!(names, ["conv", "add"]);
}

#[test]
fn a_result_with_two_users_is_kept() {
    let names = after(&[&fuse], |b| {
        let x = b.input(&[3, 4]);
        let y = b.linear(x, 4);
        let z = b.unary(Unary::RELU, y);
        b.binary(Binary::Sub, y, z)
    });
    assert_eq!(names, ["linear", "clamp", "subtract"]);
}
