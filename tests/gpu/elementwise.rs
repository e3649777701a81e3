//! Every function of elements, in every type that the GPU has it for.

use pteron::DType::{self, BF16, Bool, F16, F32, I8, I16, I32, I64, U8};
use pteron::Scalar;
use pteron_graph::{Binary, Compare, Constant, Math, Op, Unary, ValueId};

use crate::graphs::{Case, SPECIAL, check, constant};

/// Two operands that broadcast. Of floats, each special value meets each other.
fn pair(case: &mut Case, dtype: DType) -> [ValueId; 2] {
    [[37, 1], [1, 19]].map(|shape| {
        let random = case.random(dtype, &shape).numbers().unwrap();
        let special = SPECIAL.into_iter().filter(|_| dtype.is_float()).map(Scalar::Double);
        case.given(constant(special.chain(random).take(shape[0] * shape[1]), dtype, &shape))
    })
}

fn each(ops: &[Op], dtypes: &[DType], operands: usize) {
    for (op, &dtype) in ops.iter().flat_map(|op| dtypes.iter().map(move |dtype| (op, dtype))) {
        check(1, 3e-6, &format!("{op:?} on {dtype}"), |case| {
            let both = pair(case, dtype);
            case.show(op.clone(), &both[..operands]);
        });
    }
}

#[test]
#[ignore = "it needs an adapter"]
fn functions_of_one_element() {
    use Math::*;
    use Unary::*;
    let plain = [Abs, Neg, Square, Clamp { min: -1.0, max: 2.0 }, Floor, Ceil].map(Op::Unary);
    each(&[&plain[..], &[Round, Trunc, Sign].map(Op::Math)].concat(), &[F32, I8, I64], 1);
    let settings = [Swish { slope: 1.702 }, LeakyRelu { slope: 0.1 }, Elu { alpha: 0.7 }];
    let bare = [
        Sqrt,
        Rsqrt,
        Reciprocal,
        Exp,
        Log,
        Sigmoid,
        Tanh,
        Erf,
        Gelu,
        GeluTanh,
        Silu,
        HardSwish,
        HardSigmoid,
        Sin,
        Cos,
    ];
    each(&Vec::from_iter(bare.into_iter().chain(settings).map(Op::Unary)), &[F32], 1);
    each(
        &[Expm1, Log1p, Log2, Log10, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh].map(Op::Math),
        &[F32],
        1,
    );
    each(&[Op::Math(Not)], &[Bool, U8, I64], 1);
    each(&[Op::Unary(Exp)], &[F16, BF16], 1);
}

#[test]
#[ignore = "it needs an adapter"]
fn functions_of_two() {
    use Binary::*;
    use Math::*;
    each(&[Add, Sub, Mul, Min, Max].map(|function| Op::Binary(function, None)), &[F32, I16, I64], 2);
    each(&[Op::Binary(Div, None), Op::Binary(Prelu, None), Op::Binary(Add, Some(Unary::RELU))], &[F32], 2);
    each(&[Op::Binary(Mul, None)], &[F16, BF16, Bool], 2);
    each(&[Atan2, Remainder, Fmod, FloorDiv, TruncDiv].map(Op::Math), &[F32], 2);
    each(&[And, Or, Xor].map(Op::Math), &[Bool, I64], 2);
    each(&[ShiftLeft, ShiftRight].map(Op::Math), &[U8, I32], 2);
    let relations = [Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le, Compare::Gt, Compare::Ge];
    each(&relations.map(Op::Compare), &[F32, I32, I64], 2);
    check(1, 1e-6, "operands that cancel", |case| {
        let [x, _] = pair(case, F32);
        let negated = case.add(Op::Unary(Unary::Neg), &[x]);
        for (function, y) in [(Sub, x), (Div, x), (Add, negated)] {
            case.show(Op::Binary(function, None), &[x, y]);
        }
    });
    // The exponential multiplies the error of a large logarithm.
    check(1, 2e-5, "pow", |case| {
        let both = pair(case, F32);
        case.show(Op::Math(Pow), &both);
    });
    for dtype in [I32, I64] {
        check(1, 0.0, &format!("division of {dtype}"), |case| {
            let divisor =
                Constant::of_number(Scalar::Int(case.rng.pick(&[7, 3, 2_000_000_011])), dtype).unwrap();
            let operands = [case.input(dtype, &[99]), case.graph.constant(divisor).unwrap()];
            [Remainder, Fmod, FloorDiv, TruncDiv]
                .into_iter()
                .for_each(|function| case.show(Op::Math(function), &operands));
        });
    }
}

#[test]
#[ignore = "it needs an adapter"]
fn casts_selection_and_quantisation() {
    each(&[Bool, U8, I32, I64, F32].map(Op::Cast), &[I8, I64], 1);
    each(&[Bool, F16, BF16].map(Op::Cast), &[F32], 1);
    check(1, 0.0, "casts of floats that fit", |case| {
        let x = case.given(constant([0.9, -0.9, 100.5, -127.9, 3e9, -5e15].map(Scalar::Double), F32, &[6]));
        case.show(Op::Cast(I64), &[x]);
        let x = case.floats(&[70]);
        case.show(Op::Cast(I16), &[x]);
    });
    for dtype in [F32, I16, I64] {
        check(1, 0.0, &format!("select on {dtype}"), |case| {
            let (condition, [a, b]) = (case.input(Bool, &[3, 1, 19]), pair(case, dtype));
            case.show(Op::Select, &[condition, a, b]);
        });
    }
    check(2, 1e-6, "quantisation", |case| {
        let (x, shape) = (case.floats(&[5, 3, 7]), case.rng.pick(&[&[][..], &[1, 3, 1]]));
        let scales = [0.03, 0.01, 0.2].map(Scalar::Double).into_iter().take(shape.iter().product());
        let offsets = [3, -9, 0].map(Scalar::Int).into_iter().take(shape.iter().product());
        let [scales, offsets] = [constant(scales, F32, shape), constant(offsets, I64, shape)]
            .map(|own| case.graph.constant(own).unwrap());
        let levels = case.add(Op::Quantize(I8, -100..=127), &[x, scales, offsets]);
        case.graph.output(levels);
        case.show(Op::Dequantize, &[levels, scales, offsets]);
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn a_chain_longer_than_a_shader_may_be_with_more_operands_than_it_may_bind() {
    check(1, 1e-5, "chain", |case| {
        let mut sum = case.floats(&[3, 5, 7]);
        for turn in 0..50 {
            let shape = case.rng.pick(&[&[3, 5, 7][..], &[5, 1], &[3, 1, 7]]);
            let term = if turn < 12 { case.floats(shape) } else { case.graph.scalar(0.3).unwrap() };
            sum = case.add(Op::Binary(Binary::Sub, None), &[term, sum]);
        }
        case.graph.output(sum);
    });
}
