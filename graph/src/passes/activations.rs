//! Recognises activations that were exported as arithmetic: PReLU, SiLU, swish, hard sigmoid, hardswish and both GELUs.
//!
//! All but PReLU are products, so products are flattened first, and how the model grouped the factors does not matter.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use crate::{Binary, Compare, Graph, Math, Node, Op, Unary, ValueId};

/// A gate is `weight × g(x)`; times `x` it is the activation `gated`.
struct Gate {
    x: ValueId,
    weight: f32,
    gated: Unary,
}

pub fn recognise(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    if let (Op::Select, &[condition, x, scaled]) = (&node.op, &node.inputs[..]) {
        return prelu(graph, [condition, x, scaled], node.outputs[0]);
    }
    let mut product = Product::ONE;
    product.multiply_node(graph, &node.op, &node.inputs, 0)?;
    let is_whole = |gate: &Gate| close(product.coefficient * gate.weight, 1.0);
    let (function, x) = match product.factors[..] {
        [only] => {
            (Unary::HardSigmoid, gate(graph, only).filter(|g| g.gated == Unary::HardSwish && is_whole(g))?.x)
        }
        [a, b] => {
            let gating = |x, factor| {
                let found =
                    gate(graph, factor).filter(|gate| gate.x == x).or_else(|| swish(graph, x, factor));
                found.filter(is_whole)
            };
            gating(a, b).or_else(|| gating(b, a)).map(|gate| (gate.gated, gate.x))?
        }
        _ => return None,
    };
    graph.add(Op::Unary(function), &[x]).ok()
}

/// `where(x > 0, x, slopes × x)`. That multiplies a zero too, which only a positive, finite slope leaves as it is.
fn prelu(graph: &mut Graph, [condition, x, scaled]: [ValueId; 3], result: ValueId) -> Option<ValueId> {
    let (Op::Compare(Compare::Gt), &[tested, zero]) = graph.made_by(condition)? else { return None };
    let (Op::Binary(Binary::Mul, None), &[a, b]) = graph.made_only_for(scaled)? else { return None };
    let (_, slopes) = [(a, b), (b, a)].into_iter().find(|&(factor, _)| factor == x)?;
    (tested == x && graph.number(zero)? == 0.0).then_some(())?;
    let keeps_zero =
        |slope: &f32| slope.is_finite() && (slope.is_sign_positive() || !graph.shows_zero_signs(result));
    graph[slopes].constant.as_deref()?.floats().ok()?.iter().all(keeps_zero).then_some(())?;
    graph.add(Op::Binary(Binary::Prelu, None), &[x, slopes]).ok()
}

fn gate(graph: &Graph, value: ValueId) -> Option<Gate> {
    match graph.made_by(value)? {
        (Op::Unary(Unary::Sigmoid), &[x]) => return Some(Gate { x, weight: 1.0, gated: Unary::Silu }),
        (Op::Unary(Unary::HardSigmoid), &[x]) => {
            return Some(Gate { x, weight: 1.0, gated: Unary::HardSwish });
        }
        (Op::Unary(Unary::Clamp { min: 0.0, max: 6.0 }), &[shifted]) => {
            return Some(Gate { x: plus(graph, shifted, 3.0)?, weight: 6.0, gated: Unary::HardSwish });
        }
        _ => {}
    }
    match graph.made_by(plus(graph, value, 1.0)?)? {
        (Op::Unary(Unary::Erf), &[scaled]) => {
            Some(Gate { x: times(graph, scaled, FRAC_1_SQRT_2)?, weight: 2.0, gated: Unary::Gelu })
        }
        (Op::Unary(Unary::Tanh), &[scaled]) => {
            let sum = times(graph, scaled, FRAC_2_PI.sqrt())?;
            let (Op::Binary(Binary::Add, None), &[a, b]) = graph.made_by(sum)? else { return None };
            let is_cubic = |&(x, term): &(ValueId, ValueId)| {
                let product = Product::of(graph, term);
                product.factors == [x; 3] && close(product.coefficient, 0.044715)
            };
            let (x, _) = [(a, b), (b, a)].into_iter().find(is_cubic)?;
            Some(Gate { x, weight: 2.0, gated: Unary::GeluTanh })
        }
        _ => None,
    }
}

/// The gate that `value` is, if it is `sigmoid(slope × x)`.
fn swish(graph: &Graph, x: ValueId, value: ValueId) -> Option<Gate> {
    let (Op::Unary(Unary::Sigmoid), &[scaled]) = graph.made_by(value)? else { return None };
    let Product { coefficient: slope, factors } = Product::of(graph, scaled);
    (factors == [x] && slope.is_normal()).then_some(Gate { x, weight: 1.0, gated: Unary::Swish { slope } })
}

/// `x`, if `value` is `x + term`.
fn plus(graph: &Graph, value: ValueId, term: f32) -> Option<ValueId> {
    let (Op::Binary(Binary::Add, None), &[a, b]) = graph.made_by(value)? else { return None };
    [(a, b), (b, a)].into_iter().find(|&(_, other)| graph.number(other) == Some(term)).map(|(x, _)| x)
}

/// `x`, if `value` is `x × factor`.
fn times(graph: &Graph, value: ValueId, factor: f32) -> Option<ValueId> {
    let product = Product::of(graph, value);
    product
        .factors
        .first()
        .copied()
        .filter(|_| product.factors.len() == 1 && close(product.coefficient, factor))
}

/// Equal but for the rounding of a few constants.
fn close(a: f32, b: f32) -> bool {
    (a - b).abs() <= 4.0 * f32::EPSILON * b.abs()
}

struct Product {
    coefficient: f32,
    factors: Vec<ValueId>,
}

impl Product {
    const ONE: Self = Self { coefficient: 1.0, factors: Vec::new() };
    /// No activation nests its factors more deeply.
    const MAX_DEPTH: usize = 4;

    fn of(graph: &Graph, value: ValueId) -> Self {
        let mut product = Self::ONE;
        product.multiply(graph, value, 0);
        product
    }

    /// The activation's input has several uses, so flattening stops there.
    fn multiply(&mut self, graph: &Graph, value: ValueId, depth: usize) {
        let maker = graph.made_only_for(value).filter(|_| depth < Self::MAX_DEPTH);
        if let Some(number) = graph.number(value) {
            self.coefficient *= number;
        } else if maker.and_then(|(op, inputs)| self.multiply_node(graph, op, inputs, depth + 1)).is_none() {
            self.factors.push(value);
        }
    }

    /// `None`, with nothing changed, if the node is no product.
    fn multiply_node(&mut self, graph: &Graph, op: &Op, inputs: &[ValueId], depth: usize) -> Option<()> {
        match (op, inputs) {
            (Op::Binary(Binary::Mul, None), _) => inputs.iter().for_each(|&x| self.multiply(graph, x, depth)),
            (Op::Binary(Binary::Div, None), &[x, divisor]) => {
                self.coefficient /= graph.number(divisor)?;
                self.multiply(graph, x, depth);
            }
            (Op::Unary(Unary::Square), &[x]) => self.factors.extend([x; 2]),
            (Op::Math(Math::Pow), &[x, power]) if graph.number(power) == Some(3.0) => {
                self.factors.extend([x; 3])
            }
            _ => return None,
        }
        Some(())
    }
}
