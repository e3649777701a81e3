//! The links that take about one machine instruction, on f32 or i32, and their codes for [`strips`](super::strips).

use super::chain::Link;
use super::lanes::Element;
use crate::{Binary, Compare, Math, Unary};

/// What an instruction does with its sources, `a` to `d`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Code {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Prelu,
    Clamp,
    Sign,
    Floor,
    Trunc,
    And,
    Or,
    Xor,
    /// `a` where `c` and `d` are so related, and `b` elsewhere.
    IfEqual,
    IfLess,
    IfAtMost,
    IntAdd,
    IntSub,
    IntMul,
    IntAbs,
    IntClamp,
    ShiftLeft,
    ShiftRight,
    IfIntEqual,
    IfIntLess,
    /// From a float that is a small integer.
    ToInt,
    /// The float of `(a & b ^ c) - c`: a mask and a sign bit wrap it first.
    ToFloat,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Link(usize),
    Bits(u32),
}

/// The instruction for a link, if it has one. `from` is the type of its last operand.
pub(super) fn encode(link: Link, from: Element) -> Option<(Code, [Source; 4])> {
    use Code::*;
    use Source::{Bits, Link as Of};
    let (float, int) = (|x: f32| Bits(x.to_bits()), |x: i32| Bits(x as u32));
    let (zero, one, is_int) = (Bits(0), float(1.0), from == Element::I32);
    let two = |code, a, b| (code, [a, b, zero, zero]);
    let choose = |relation, [a, b, yes, no]: [Source; 4], is_int| match (relation, is_int) {
        (Compare::Eq, _) => (if is_int { IfIntEqual } else { IfEqual }, [yes, no, a, b]),
        (Compare::Ne, _) => (if is_int { IfIntEqual } else { IfEqual }, [no, yes, a, b]),
        (Compare::Lt, _) => (if is_int { IfIntLess } else { IfLess }, [yes, no, a, b]),
        (Compare::Gt, _) => (if is_int { IfIntLess } else { IfLess }, [yes, no, b, a]),
        (Compare::Le, true) => (IfIntLess, [no, yes, b, a]),
        (Compare::Ge, true) => (IfIntLess, [no, yes, a, b]),
        (Compare::Le, false) => (IfAtMost, [yes, no, a, b]),
        (Compare::Ge, false) => (IfAtMost, [yes, no, b, a]),
    };
    Some(match (link, is_int) {
        _ if from == Element::I64 => return None,
        (Link::Compare(relation, a, b), _) => choose(relation, [Of(a), Of(b), one, zero], is_int),
        (Link::Choose(relation, links), _) => choose(relation, links.map(Of), false),
        (Link::Select(a, yes, no), _) => choose(Compare::Ne, [Of(a), zero, Of(yes), Of(no)], false),
        (Link::Binary(function, a, b), false) => {
            let code = match function {
                Binary::Add => Add,
                Binary::Sub => Sub,
                Binary::Mul => Mul,
                Binary::Div => Div,
                Binary::Min => Min,
                Binary::Max => Max,
                Binary::Prelu => Prelu,
            };
            two(code, Of(a), Of(b))
        }
        (Link::Binary(Binary::Add, a, b), true) => two(IntAdd, Of(a), Of(b)),
        (Link::Binary(Binary::Sub, a, b), true) => two(IntSub, Of(a), Of(b)),
        (Link::Binary(Binary::Mul, a, b), true) => two(IntMul, Of(a), Of(b)),
        (Link::Binary(Binary::Min, a, b), true) => (IntClamp, [Of(a), Of(a), Of(b), zero]),
        (Link::Binary(Binary::Max, a, b), true) => (IntClamp, [Of(a), Of(b), int(i32::MAX), zero]),
        (Link::Unary(Unary::Clamp { min, max }, x), true) => {
            (IntClamp, [Of(x), int(min as i32), int(max as i32), zero])
        }
        (Link::Unary(Unary::Clamp { min, max }, x), false) => (Clamp, [Of(x), float(min), float(max), zero]),
        (Link::Unary(Unary::Neg, x), true) => two(IntSub, zero, Of(x)),
        (Link::Unary(Unary::Neg, x), false) => two(Xor, Of(x), int(i32::MIN)),
        (Link::Unary(Unary::Abs, x), _) => two(if is_int { IntAbs } else { And }, Of(x), int(i32::MAX)),
        (Link::Unary(Unary::Square, x), _) => two(if is_int { IntMul } else { Mul }, Of(x), Of(x)),
        (Link::Unary(Unary::Reciprocal, x), false) => two(Div, one, Of(x)),
        (Link::Unary(Unary::LeakyRelu { slope }, x), false) => two(Prelu, Of(x), float(slope)),
        (Link::Unary(Unary::Floor, x), false) => two(Floor, Of(x), zero),
        (Link::Math(Math::Trunc, x, _), false) => two(Trunc, Of(x), zero),
        (Link::Math(Math::Sign, x, _), false) => two(Sign, Of(x), zero),
        // The bits of 0 and 1 combine as those of integers do.
        (Link::Math(Math::Not, x, _), _) => two(Xor, Of(x), if is_int { int(-1) } else { one }),
        (Link::Math(Math::And, a, b), _) => two(And, Of(a), Of(b)),
        (Link::Math(Math::Or, a, b), _) => two(Or, Of(a), Of(b)),
        (Link::Math(Math::Xor, a, b), _) => two(Xor, Of(a), Of(b)),
        (Link::Math(Math::ShiftLeft, a, b), true) => two(ShiftLeft, Of(a), Of(b)),
        (Link::Math(Math::ShiftRight, a, b), true) => two(ShiftRight, Of(a), Of(b)),
        (Link::Cast(Element::Bool, x), _) => choose(Compare::Ne, [Of(x), zero, one, zero], is_int),
        (Link::Cast(Element::F32, x), false) | (Link::Cast(Element::I32, x), true) => two(Or, Of(x), zero),
        (Link::Cast(Element::I32, x), false) if from.is_short_integer() => two(ToInt, Of(x), zero),
        (Link::Cast(to, x), true) => {
            let [mask, sign] = match to {
                Element::F32 => [-1, 0],
                Element::U8 => [0xff, 0],
                Element::I8 => [0xff, 0x80],
                Element::I16 => [0xffff, 0x8000],
                _ => return None,
            };
            (ToFloat, [Of(x), int(mask), int(sign), zero])
        }
        _ => return None,
    })
}
