use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::*;
use crate::{Binary, Chain, Compare, Element, Link, Math, Tiling, magnitudes};

/// The last link of a chain on dense operands.
fn run<X: Pod, Y: Pod>(isa: Isa, links: &[Link], operands: &[&[X]], element: Element) -> Vec<Y> {
    let (chain, mut tiling) = (Chain::new(links, &[links.len() - 1], element), Tiling::new(1));
    tiling.set(&[operands[0].len()], operands.len(), &|_, _| 1);
    let (mut output, operands) =
        (vec![Y::zeroed(); operands[0].len()], Vec::from_iter(operands.iter().map(|x| cast_slice(x))));
    chain.run(
        isa,
        &tiling,
        &operands,
        cast_slice_mut(&mut output),
        &mut dirty(chain.scratch_len(1)),
        &Serial,
    );
    output
}

fn pairs<T: Copy>(numbers: &[T]) -> (Vec<T>, Vec<T>) {
    indices([numbers.len(); 2]).map(|[a, b]| (numbers[a], numbers[b])).unzip()
}

#[test]
fn the_rarer_functions_are_within_a_few_units_in_the_last_place() {
    let random = &mut Random(28);
    let mut numbers = vec![
        0.0,
        0.5,
        1.0,
        1.5,
        2.0,
        2.5,
        3.0,
        7.0,
        88.5,
        1000.0,
        1e-42,
        1e-20,
        8_388_609.0,
        3e38,
        f32::INFINITY,
        f32::NAN,
    ];
    numbers.extend(
        random.floats(40).into_iter().enumerate().map(|(index, x)| x * 1.5f32.powi(index as i32 - 20)),
    );
    numbers.extend((1..=10).map(|digits| 10f64.powi(digits) as f32));
    numbers.extend(numbers.clone().into_iter().map(|x| -x));
    let (a, b) = pairs(&numbers);
    let floored = |a: f64, b: f64| if a % b != 0.0 && (a % b < 0.0) != (b < 0.0) { a % b + b } else { a % b };
    type Exact<'a> = &'a dyn Fn(f64, f64) -> f64;
    let functions: [(Math, Exact); _] = [
        (Math::Round, &|x, _| x.round_ties_even()),
        (Math::Trunc, &|x, _| x.trunc()),
        (Math::Sign, &|x, _| f64::from(x > 0.0) - f64::from(x < 0.0)),
        (Math::Expm1, &|x, _| x.exp_m1()),
        (Math::Log1p, &|x, _| x.ln_1p()),
        (Math::Log2, &|x, _| x.log2()),
        (Math::Log10, &|x, _| x.log10()),
        (Math::Tan, &|x, _| x.tan()),
        (Math::Asin, &|x, _| x.asin()),
        (Math::Acos, &|x, _| x.acos()),
        (Math::Atan, &|x, _| x.atan()),
        (Math::Sinh, &|x, _| x.sinh()),
        (Math::Cosh, &|x, _| x.cosh()),
        (Math::Asinh, &|x, _| libm::asinh(x)),
        (Math::Acosh, &|x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        (Math::Atanh, &|x, _| libm::atanh(x)),
        (Math::Pow, &f64::powf),
        (Math::Atan2, &f64::atan2),
        (Math::Fmod, &|a, b| a % b),
        (Math::Remainder, &floored),
    ];
    for (isa, (function, reference)) in isas().flat_map(|isa| functions.map(|function| (isa, function))) {
        let links = [Link::Operand(Element::F32), Link::Operand(Element::F32), Link::Math(function, 0, 1)];
        for ((&a, &b), got) in a.iter().zip(&b).zip(run::<f32, f32>(isa, &links, &[&a, &b], Element::F32)) {
            let want = reference(a.into(), b.into()) as f32;
            // What an f32 holds exactly, such as log10(1000), must come out so.
            let is_exact = f64::from(want) == reference(a.into(), b.into());
            let slack = match function {
                Math::Pow if b.fract() != 0.0 && b.abs() < 3.0 => 4,
                _ if is_exact => 0,
                Math::Log1p | Math::Log2 | Math::Log10 | Math::Atan | Math::Atan2 => 2,
                _ => 1,
            };
            let is_close = got.to_bits().abs_diff(want.to_bits()) <= slack || got.is_nan() && want.is_nan();
            assert!(is_close, "{isa:?} {function:?}({a}, {b}) is {got}, not {want}");
        }
    }
    let (pairs, mut lengths) = (Vec::from_iter(a.iter().zip(&b).map(|(&a, &b)| [a, b])), vec![0.0; a.len()]);
    magnitudes(Isa::detect(), &pairs, &mut lengths, &Serial);
    let expected = pairs.iter().map(|&[a, b]| f64::from(a).hypot(b.into()) as f32);
    assert!(expected.zip(lengths).all(|(want, got)| want == got || want.is_nan() && got.is_nan()));
}

#[test]
fn integers_divide_as_in_python_and_in_c() {
    let small = [1, -1, 2, -2, 7, -7, 21, -21, 1000, (1 << 40) - 1, -(1 << 40)];
    for (isa, numbers) in isas().flat_map(|isa| {
        [small.to_vec(), [&small[..], &[i64::MIN, i64::MAX]].concat()].map(|numbers| (isa, numbers))
    }) {
        let (a, b) = pairs(&numbers);
        for function in [Math::FloorDiv, Math::TruncDiv, Math::Remainder, Math::Fmod] {
            let expected = a.iter().zip(&b).map(|(&a, &b)| {
                let (a, b) = (i128::from(a), i128::from(b));
                let floored = if b > 0 { a.div_euclid(b) } else { (-a).div_euclid(-b) };
                let quotient =
                    if matches!(function, Math::FloorDiv | Math::Remainder) { floored } else { a / b };
                (if matches!(function, Math::FloorDiv | Math::TruncDiv) {
                    quotient
                } else {
                    a - quotient * b
                }) as i64
            });
            let links =
                [Link::Operand(Element::I64), Link::Operand(Element::I64), Link::Math(function, 0, 1)];
            assert_eq!(
                run::<i64, i64>(isa, &links, &[&a, &b], Element::I64),
                Vec::from_iter(expected),
                "{isa:?} {function:?}"
            );
        }
    }
}

#[test]
fn casts_truncate_and_wrap() {
    for isa in isas() {
        for x in [&[0.9f32, -0.9, 127.5, 128.0, 300.7, -1.0, -129.0][..], &[5e6, -3e9, f32::NAN, 257.0]] {
            let links = |element| [Link::Operand(Element::F32), Link::Cast(element, 0)];
            assert_eq!(
                run::<f32, u8>(isa, &links(Element::U8), &[x], Element::U8),
                Vec::from_iter(x.iter().map(|&x| x as i64 as u8))
            );
            assert_eq!(
                run::<f32, i16>(isa, &links(Element::I16), &[x], Element::I16),
                Vec::from_iter(x.iter().map(|&x| x as i64 as i16))
            );
            assert_eq!(
                run::<f32, i32>(isa, &links(Element::I32), &[x], Element::I32),
                Vec::from_iter(x.iter().map(|&x| x as i64 as i32))
            );
            let wrapped = Vec::from_iter(x.iter().map(|&x| f32::from(x as i64 as i8)));
            assert_eq!(run::<f32, f32>(isa, &links(Element::I8), &[x], Element::F32), wrapped);
        }
    }
}

#[test]
fn operands_may_have_any_strides() {
    let random = &mut Random(29);
    for _ in 0..60 {
        let shape =
            [random.pick(&[1, 3, 40]), random.pick(&[1, 2, 9, 50]), random.pick(&[0, 1, 2, 16, 530, 1100])];
        let shape = if shape[2] > 500 { [shape[0].min(3), shape[1].min(2), shape[2]] } else { shape };
        let dense = [shape[1] * shape[2], shape[2], 1];
        let strides = [(); 3].map(|()| {
            random.pick(&[
                dense,
                [0, 0, 1],
                [1, 0, 0],
                [0; 3],
                dense.map(|stride| 2 * stride),
                [2 * dense[0], dense[1] + 1, 1],
            ])
        });
        let len = 3 * shape.iter().product::<usize>() + 1200;
        let (a, b, bytes) = (
            random.floats(len),
            random.floats(len),
            Vec::from_iter((0..len).map(|_| random.below(256) as u8)),
        );
        let links = [
            Link::Operand(Element::F32),
            Link::Operand(Element::F32),
            Link::Compare(Compare::Lt, 0, 1),
            Link::Operand(Element::U8),
            Link::Float(0.25),
            Link::Binary(Binary::Mul, 4, 3),
            Link::Select(2, 5, 1),
            Link::Unary(Unary::Neg, 6),
        ];
        let (chain, mut tiling) = (Chain::new(&links, &[7, 5], Element::F32), Tiling::new(3));
        tiling.set(&shape, 3, &|operand, axis| strides[operand][axis]);
        let quarter = |index| f32::from(bytes[offset(index, strides[2])]) / 4.0;
        let chosen = |index| match [a[offset(index, strides[0])], b[offset(index, strides[1])]] {
            [a, b] if a < b => -quarter(index),
            [_, b] => -b,
        };
        let expected =
            Vec::from_iter(indices(shape).map(chosen).chain(indices(shape).map(quarter)).map(f64::from));
        check(&(shape, strides), &expected, 0.0, &|isa, output, threads| {
            let (operands, scratch) =
                ([cast_slice(&a), cast_slice(&b), &bytes[..]], &mut dirty(chain.scratch_len(THREADS)));
            chain.run(isa, &tiling, &operands, cast_slice_mut(output), scratch, threads)
        });
    }
}

#[test]
fn powers_of_two_are_exact_where_they_are_whole() {
    let mut powers = Vec::from_iter((-1300..1100).map(|eighths| eighths as f32 / 8.0));
    powers.extend(Random(30).floats(999).into_iter().map(|x| x * 20.0).chain([
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::NAN,
    ]));
    let links = [Link::Float(2.0), Link::Operand(Element::F32), Link::Math(Math::Pow, 0, 1)];
    for isa in isas() {
        for (&power, got) in powers.iter().zip(run::<f32, f32>(isa, &links, &[&powers], Element::F32)) {
            let (want, slack) = (f64::from(power).exp2() as f32, 2 * u32::from(power.fract() != 0.0));
            assert!(
                got.to_bits().abs_diff(want.to_bits()) <= slack || got.is_nan() && want.is_nan(),
                "{isa:?} {power} {got}"
            );
        }
    }
}

#[test]
fn comparisons_choose_between_operands_and_numbers() {
    use Compare::*;
    let (a, b) = pairs(&[-1.0, -0.0, 0.0, 2.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
    let (whole_a, whole_b) = pairs(&[i64::MIN, -1, 0, 1 << 32, i64::MAX]);
    for (isa, relation) in isas().flat_map(|isa| [Eq, Ne, Lt, Le, Gt, Ge].map(|relation| (isa, relation))) {
        let holds = |order: Option<core::cmp::Ordering>| {
            order.map_or(relation == Ne, |order| match relation {
                Eq | Ne => order.is_eq() == (relation == Eq),
                Lt | Ge => order.is_lt() == (relation == Lt),
                Gt | Le => order.is_gt() == (relation == Gt),
            })
        };
        for picks in indices([3; 4]) {
            let x = Link::Operand(Element::F32);
            let links = [x, x, Link::Float(2.0), Link::Choose(relation, picks)];
            let expected = a.iter().zip(&b).map(|(&a, &b)| {
                let [left, right, yes, no] = picks.map(|link| [a, b, 2.0][link]);
                (if holds(left.partial_cmp(&right)) { yes } else { no }).to_bits()
            });
            assert_eq!(
                run::<f32, u32>(isa, &links, &[&a, &b], Element::F32),
                Vec::from_iter(expected),
                "{isa:?} {links:?}"
            );
        }
        let x = Link::Operand(Element::I64);
        let links = [x, x, Link::Compare(relation, 0, 1), Link::Cast(Element::I64, 2)];
        let expected = whole_a.iter().zip(&whole_b).map(|(a, b)| i64::from(holds(a.partial_cmp(b))));
        assert_eq!(
            run::<i64, i64>(isa, &links, &[&whole_a, &whole_b], Element::I64),
            Vec::from_iter(expected)
        );
    }
}

#[test]
fn int32_wraps_shifts_and_compares_in_its_own_lane() {
    let (a, b) = pairs(&[i32::MIN, -70_000, -129, -1, 0, 1, 7, 31, 32, 200, 0x7fa0_0001, i32::MAX]);
    let shifted = |a: i32, b| if (0..32).contains(&b) { a << b } else { 0 };
    type Exact<'a> = &'a dyn Fn(i32, i32) -> i32;
    let cases: [(Link, Exact); _] = [
        (Link::Binary(Binary::Add, 0, 1), &i32::wrapping_add),
        (Link::Binary(Binary::Sub, 0, 1), &i32::wrapping_sub),
        (Link::Binary(Binary::Mul, 0, 1), &i32::wrapping_mul),
        (Link::Binary(Binary::Min, 0, 1), &Ord::min),
        (Link::Binary(Binary::Max, 0, 2), &|a, _| a.max(-5)),
        (Link::Unary(Unary::Neg, 0), &|a, _| a.wrapping_neg()),
        (Link::Unary(Unary::Abs, 0), &|a, _| a.wrapping_abs()),
        (Link::Unary(Unary::Square, 0), &|a, _| a.wrapping_mul(a)),
        (Link::Unary(Unary::Clamp { min: -3.0, max: f32::INFINITY }, 0), &|a, _| a.max(-3)),
        (Link::Math(Math::Not, 0, 0), &|a, _| !a),
        (Link::Math(Math::And, 0, 1), &|a, b| a & b),
        (Link::Math(Math::Or, 0, 1), &|a, b| a | b),
        (Link::Math(Math::Xor, 0, 1), &|a, b| a ^ b),
        (Link::Math(Math::ShiftLeft, 0, 1), &shifted),
        (Link::Math(Math::ShiftRight, 0, 1), &|a, b| a >> if (0..32).contains(&b) { b } else { 31 }),
        (Link::Compare(Compare::Eq, 0, 1), &|a, b| (a == b).into()),
        (Link::Compare(Compare::Ne, 0, 1), &|a, b| (a != b).into()),
        (Link::Compare(Compare::Lt, 0, 1), &|a, b| (a < b).into()),
        (Link::Compare(Compare::Le, 0, 1), &|a, b| (a <= b).into()),
        (Link::Compare(Compare::Gt, 0, 1), &|a, b| (a > b).into()),
        (Link::Compare(Compare::Ge, 0, 1), &|a, b| (a >= b).into()),
        (Link::Select(3, 1, 2), &|a, b| if a != 0 { b } else { -5 }),
        (Link::Cast(Element::U8, 0), &|a, _| (a as u8).into()),
        (Link::Cast(Element::I8, 0), &|a, _| (a as i8).into()),
        (Link::Cast(Element::I16, 0), &|a, _| (a as i16).into()),
        (Link::Cast(Element::I64, 0), &|a, _| a),
        (Link::Cast(Element::F32, 0), &|a, _| a as f32 as i64 as i32),
        (Link::Cast(Element::BF16, 0), &|a, _| half::bf16::from_f32(a as f32).to_f32() as i64 as i32),
    ];
    // A last group may overlap the one before, and less than one is computed in registers.
    for (isa, len) in isas().flat_map(|isa| [(isa, 128), (isa, a.len()), (isa, 3)]) {
        for (link, exact) in cases {
            let x = Link::Operand(Element::I32);
            let links =
                [x, x, Link::Int(-5), Link::Cast(Element::Bool, 0), link, Link::Cast(Element::I32, 4)];
            let expected = Vec::from_iter(a.iter().zip(&b).take(len).map(|(&a, &b)| exact(a, b)));
            assert_eq!(
                run::<i32, i32>(isa, &links, &[&a[..len], &b[..len]], Element::I32),
                expected,
                "{isa:?} {link:?}"
            );
        }
    }
}
