use half::{bf16, f16};

use super::*;
use crate::{Binary, binary, binary_in_place, permute, unary, unary_in_place};

pub(super) fn reference(function: Unary, x: f64) -> f64 {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let hard_sigmoid = (x + 3.0).clamp(0.0, 6.0) / 6.0;
    match function {
        Unary::Clamp { min, max } => x.clamp(min.into(), max.into()),
        Unary::Abs => x.abs(),
        Unary::Neg => -x,
        Unary::Square => x * x,
        Unary::Sqrt => x.sqrt(),
        Unary::Rsqrt => 1.0 / x.sqrt(),
        Unary::Reciprocal => 1.0 / x,
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Exp => x.exp(),
        Unary::Log => x.ln(),
        Unary::Sigmoid => sigmoid(x),
        Unary::Tanh => x.tanh(),
        Unary::Erf => libm::erf(x),
        Unary::Gelu => x * libm::erfc(-x / 2f64.sqrt()) / 2.0,
        Unary::GeluTanh => x * sigmoid((8.0 / core::f64::consts::PI).sqrt() * (x + 0.044715 * x * x * x)),
        Unary::Silu => x * sigmoid(x),
        Unary::Swish { slope } => x * sigmoid(x * f64::from(slope)),
        Unary::HardSwish => x * hard_sigmoid,
        Unary::HardSigmoid => hard_sigmoid,
        Unary::LeakyRelu { slope } => x * if x < 0.0 { slope.into() } else { 1.0 },
        Unary::Elu { alpha } if x < 0.0 => f64::from(alpha) * x.exp_m1(),
        Unary::Elu { .. } => x,
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
    }
}

#[test]
fn unary_functions_are_within_a_few_ulp() {
    use Unary::*;
    let special =
        [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, 1e-45, 1.0, 88.7, 88.8, -103.0];
    let mut inputs: Vec<f32> = (0..u32::MAX).step_by(70_001).map(f32::from_bits).chain(special).collect();
    inputs.extend(Random(1).floats(40_001).iter().map(|x| x * 12.0));
    inputs.extend((1..8000).map(|n| (f64::from(n) * core::f64::consts::FRAC_PI_2) as f32));
    // Each function with its error in ULP, and the absolute error that it may have where it vanishes.
    let exact = [Unary::RELU, Abs, Neg, Square, Sqrt, Reciprocal, Floor, Ceil, LeakyRelu { slope: 0.1 }];
    let close = [Rsqrt, Exp, Log, Tanh, Erf, HardSigmoid, HardSwish, Elu { alpha: 1.5 }, Sin, Cos];
    let tailed = [
        (Sigmoid, 3.0, 3e-39),
        (Silu, 4.0, 3e-37),
        (Swish { slope: 2.0 }, 4.0, 3e-37),
        (Gelu, 4.0, 1e-7),
        (GeluTanh, 4.0, 5e-8),
    ];
    let cases = exact.map(|f| (f, 0.0, 0.0)).into_iter().chain(close.map(|f| (f, 3.0, 0.0))).chain(tailed);
    for ((function, ulps, floor), isa) in cases.flat_map(|case| isas().map(move |isa| (case, isa))) {
        let (mut outputs, mut in_place) = (dirty(inputs.len()), inputs.clone());
        unary(isa, function, &inputs, &mut outputs, &Serial);
        unary_in_place(isa, function, &mut in_place, &Team::new(THREADS).unwrap());
        for ((&x, got), again) in inputs.iter().zip(outputs).zip(in_place) {
            let want = reference(function, x.into()) as f32;
            let allowed = (ulps * (want.abs().next_up() - want.abs())).max(floor);
            let right = got == want || (got - want).abs() <= allowed || got.is_nan() && want.is_nan();
            assert!(right, "{isa:?} {function:?}({x:e}) = {got:e}, not {want:e}");
            assert!(got.to_bits() == again.to_bits() || got.is_nan() && again.is_nan());
        }
    }
}

#[test]
fn binary_functions_broadcast() {
    use Binary::*;
    let random = &mut Random(2);
    for case in 0..200 {
        let shape: [usize; 4] = match case {
            0..8 => [2, 1, 9, 5003],
            8..16 => [3, 40, 70, 17],
            _ => core::array::from_fn(|_| random.pick(&[0, 1, 2, 3, 3, 5, 5, 8, 8, 17, 17, 4])),
        };
        let [a_shape, b_shape] = [0; 2].map(|_| shape.map(|size| random.pick(&[size, size, 1])));
        let shape =
            core::array::from_fn(|axis| if a_shape[axis] == 1 { b_shape[axis] } else { a_shape[axis] });
        let [a, b] = [a_shape, b_shape].map(|shape| {
            let values = random.floats(shape.iter().product());
            values.into_iter().map(|x| if x > 0.95 { f32::NAN } else { x }).collect::<Vec<_>>()
        });
        let (function, then) =
            (random.pick(&[Add, Sub, Mul, Div, Min, Max, Prelu]), random.pick(&[None, Some(Unary::Tanh)]));
        let at = |data: &[f32], shape: [usize; 4], index: [usize; 4]| {
            let index = core::array::from_fn(|axis| index[axis] % shape[axis]);
            f64::from(data[offset(index, crate::Strided::dense(data, shape).strides)])
        };
        let value = |index| match (function, at(&a, a_shape, index), at(&b, b_shape, index)) {
            (Add, a, b) => a + b,
            (Sub, a, b) => a - b,
            (Div, a, b) => a / b,
            (Min | Max, a, b) if a.is_nan() || b.is_nan() => f64::NAN,
            (Min, a, b) => a.min(b),
            (Max, a, b) => a.max(b),
            (Prelu, a, _) if a >= 0.0 => a,
            (Mul | Prelu, a, b) => a * b,
        };
        let expected = Ending(None, then).apply(indices(shape).map(value).collect());
        let b_shape = &b_shape[b_shape.iter().take_while(|&&size| size == 1).count()..];
        check(&(function, a_shape, b_shape), &expected, 3e-7, &|isa, output, threads| {
            if a_shape == shape && case % 2 == 0 {
                output.copy_from_slice(&a);
                binary_in_place(isa, function, (output, &shape), (&b, b_shape), then, threads);
            } else {
                binary(isa, function, (&a, &a_shape), (&b, b_shape), then, output, threads);
            }
        });
    }
}

#[test]
fn conversions_match_the_half_crate() {
    macro_rules! both_ways {
        ($half:ty, $widen:path, $narrow:path) => {
            for isa in isas() {
                let halves: Vec<_> = (0..=u16::MAX).map(<$half>::from_bits).collect();
                let mut floats = dirty(halves.len());
                $widen(isa, &halves, &mut floats, &Serial);
                let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
                assert!(halves.iter().zip(&floats).all(|(half, &float)| same(half.to_f32(), float)));
                let ties: Vec<f32> = floats.windows(2).map(|pair| pair[0] / 2.0 + pair[1] / 2.0).collect();
                floats.extend(ties.iter().flat_map(|tie| [tie.next_down(), *tie, tie.next_up()]));
                floats.extend((0..u32::MAX).step_by(70_001).map(f32::from_bits).chain([65520.0, 65519.0]));
                let mut narrow = vec![<$half>::ZERO; floats.len()];
                $narrow(isa, &floats, &mut narrow, &Team::new(THREADS).unwrap());
                for (&float, half) in floats.iter().zip(narrow) {
                    assert!(same(<$half>::from_f32(float).to_f32(), half.to_f32()), "{isa:?} {float:e}");
                }
            }
        };
    }
    both_ways!(f16, crate::f16_to_f32, crate::f32_to_f16);
    both_ways!(bf16, crate::bf16_to_f32, crate::f32_to_bf16);
}

#[test]
fn permutations_move_every_byte() {
    let (random, team) = (&mut Random(3), Team::new(THREADS).unwrap());
    for case in 0..300 {
        let mut shape: [usize; 4] = core::array::from_fn(|_| random.pick(&[1, 1, 2, 3, 9, 12]));
        shape[random.below(4)] = if case % 50 == 0 { 9001 } else { random.pick(&[0, 8, 35, 70]) };
        let (mut order, width) = ([0, 1, 2, 3], random.pick(&[1, 2, 4, 4, 4, 8, 16]));
        (0..4).for_each(|axis| order.swap(axis, random.below(4)));
        // One byte more, to misalign the input.
        let bytes: Vec<u8> =
            (0..=shape.iter().product::<usize>() * width).map(|_| random.below(256) as u8).collect();
        let (input, strides) = (&bytes[1..], crate::Strided::dense(&[], shape).strides);
        let element = |index| &input[offset(index, order.map(|axis| strides[axis])) * width..][..width];
        let expected: Vec<u8> = indices(order.map(|axis| shape[axis])).flat_map(element).copied().collect();
        for isa in isas() {
            let mut output = vec![0; input.len()];
            permute(isa, width, (input, &shape), &order, &mut output, &team);
            assert!(output == expected, "{isa:?} {shape:?} {order:?} {width}");
        }
    }
}
