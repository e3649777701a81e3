use pteron_graph::passes::activations::recognise;

use super::*;

fn gate_of_six(b: &mut Builder, x: ValueId, shift: f32) -> ValueId {
    let shifted = b.with(Binary::Add, x, shift);
    b.unary(Unary::Clamp { min: 0.0, max: 6.0 }, shifted)
}

#[test]
fn silu() {
    let names = after(&[&recognise], |b| {
        let x = b.input(&[50]);
        let gate = b.unary(Unary::Sigmoid, x);
        b.binary(Binary::Mul, gate, x)
    });
    assert_eq!(names, ["silu"]);
}

#[test]
fn swish_unless_the_scaled_value_is_what_is_gated() {
    for (is_scaled, expected) in [(false, &["swish"][..]), (true, &["multiply", "silu"])] {
        let names = after(&[&recognise], |b| {
            let x = b.input(&[50]);
            let scaled = b.with(Binary::Mul, x, 1.702);
            let gate = b.unary(Unary::Sigmoid, scaled);
            b.binary(Binary::Mul, if is_scaled { scaled } else { x }, gate)
        });
        assert_eq!(names, expected);
    }
}

#[test]
fn hardswish_however_it_is_grouped() {
    for (divide_first, shift, expected) in [(true, 3.0, 1), (false, 3.0, 1), (false, 2.0, 4)] {
        let names = after(&[&recognise], |b| {
            let x = b.input(&[50]);
            let mut y = gate_of_six(b, x, shift);
            y = if divide_first { b.with(Binary::Div, y, 6.0) } else { y };
            y = b.binary(Binary::Mul, x, y);
            if divide_first { y } else { b.with(Binary::Div, y, 6.0) }
        });
        assert_eq!((names.len(), names[0] == "hardswish"), (expected, expected == 1));
    }
}

#[test]
fn both_gelus() {
    for (function, name) in [(Unary::Erf, "gelu"), (Unary::Tanh, "gelu_tanh")] {
        let names = after(&[&recognise], |b| {
            let x = b.input(&[50]);
            let inner = if function == Unary::Erf {
                b.with(Binary::Div, x, 2f32.sqrt())
            } else {
                let square = b.unary(Unary::Square, x);
                let cube = b.binary(Binary::Mul, square, x);
                let term = b.with(Binary::Mul, cube, 0.044715);
                let sum = b.binary(Binary::Add, x, term);
                b.with(Binary::Mul, sum, 0.797_884_6)
            };
            let gate = b.unary(function, inner);
            let (gate, half) = (b.with(Binary::Add, gate, 1.0), b.with(Binary::Mul, x, 0.5));
            b.binary(Binary::Mul, half, gate)
        });
        assert_eq!(names, [name]);
    }
}
