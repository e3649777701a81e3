//! Element-wise operators that follow each other are one step in any type, and give the kernels' bits.

use pteron::{DType, Options, Program, Tensor};
use pteron_builder::{MethodBuilder, Spec, Var, args};
use pteron_testing::choices::Choices;
use pteron_testing::compare::{compare, load, steps_of, weights};

const SHAPE: [usize; 2] = [37, 61];

fn check(label: &str, body: impl for<'m> Fn(Var<'m>) -> Var<'m>) {
    let m = MethodBuilder::new("forward");
    let program = Program::from_bytes(m.build([body(m.input(Spec::f32(SHAPE)))]).unwrap()).unwrap();
    let mut names = steps_of(&program, &Options::new(), &SHAPE);
    names.retain(|name| name != "move");
    assert_eq!(names, ["elementwise"], "{label}");
    let numbers = Choices::new(&[], 0).floats(SHAPE[0] * SHAPE[1], 300.0);
    let [plain, fused] = [false, true].map(|optimize| {
        let mut method = load(&program, &Options::new().optimize(optimize), label);
        let outputs = method.run(&[Tensor::new(&numbers, SHAPE).unwrap().into()]).unwrap();
        outputs[0].as_tensor().unwrap().bytes().to_vec()
    });
    assert!(plain == fused, "{label}");
}

#[test]
fn each_link_rounds_or_wraps_as_its_type_does() {
    for dtype in
        [DType::U8, DType::I8, DType::I16, DType::I32, DType::I64, DType::F16, DType::BF16, DType::F32]
    {
        check(&format!("arithmetic on {dtype}"), |x| {
            let x = x.to(dtype);
            let y = x * x - x;
            y.lt(x).choose(y.maximum(x), y * x)
        });
        check(&format!("division of {dtype}"), |x| {
            let (m, x) = (x.builder(), x.to(dtype));
            let rest = m.call("aten::remainder.Scalar_out", args![x, 7i64], x.spec());
            (m.call("aten::div.Scalar_mode_out", args![x, 7i64, "floor"], x.spec()) + rest).to(DType::F32)
        });
    }
    check("choices", |x| {
        let m = x.builder();
        let is_nan = m.call("aten::isnan.out", args![x.sqrt()], Spec::new(DType::Bool, SHAPE));
        is_nan.choose(x * 2.0, x.lt(x * x).choose(x, x * 3.0))
    });
    check("pixels", |x| {
        let scaled = (x / 100.0).hardtanh(0.0, 1.0) * 255.0;
        x.builder().call("aten::round.out", args![scaled], x.spec()).to(DType::U8)
    });
}

#[test]
fn the_gates_of_a_recurrent_cell_are_one_step() {
    let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
    let [mut hidden, mut cell] = [(); 2].map(|()| m.input(Spec::f32([1, 24])));
    for _ in 0..2 {
        let gates = hidden.linear(weights(&m, rng, &[96, 24]), None).split(&[24; 4], 1);
        cell = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
        hidden = gates[3].sigmoid() * cell.tanh();
    }
    let names = compare(m.build([hidden]).unwrap(), &[vec![vec![1, 24]; 2]], "cell");
    assert_eq!(names[..4], ["linear", "elementwise", "linear", "elementwise"]);
}

#[test]
fn prelu_is_one_function_wherever_a_zero_keeps_its_sign() {
    let numbers = [-2.0, -0.0, 0.0, 3.0, f32::NAN, f32::NEG_INFINITY];
    for (slope, is_fused) in [(0.25, true), (0.0, true), (-0.5, false), (f32::INFINITY, false)] {
        let m = MethodBuilder::new("forward");
        let x = m.input(Spec::f32([6, 2]));
        let is_positive = m.call("aten::gt.Scalar_out", args![x, 0i64], Spec::new(DType::Bool, [6, 2]));
        let y = is_positive.choose(x, m.constant(&[2.0, slope], [2]) * x);
        let program = Program::from_bytes(m.build([y]).unwrap()).unwrap();
        let names = steps_of(&program, &Options::new(), &[6, 2]);
        assert_eq!(names.contains(&"prelu".into()), is_fused, "{slope}: {names:?}");
        let input: Vec<f32> = numbers.iter().flat_map(|&number| [number; 2]).collect();
        let [plain, fused] = [false, true].map(|optimize| {
            let mut method = load(&program, &Options::new().optimize(optimize), "prelu");
            let outputs = method.run(&[Tensor::new(&input, [6, 2]).unwrap().into()]).unwrap();
            format!("{:?}", outputs[0].as_tensor().unwrap().data::<f32>().unwrap())
        });
        assert_eq!(plain, fused, "{slope}");
    }
}
