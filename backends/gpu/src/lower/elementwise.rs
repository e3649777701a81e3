//! Functions of elements, as expressions.

use pteron_graph::{Binary, Compare, Constant, Math, Node, Op, Unary, ValueId};
use pteron_runtime::{DType, Result, Scalar, bail, ensure};

use super::jobs::{Draft, narrowed};
use super::{Lowering, Store};
use crate::lanes::Lane;
use crate::shader::Expr;

impl Lowering<'_> {
    pub(super) fn elementwise(&mut self, node: &Node) -> Result<()> {
        let result = self.result(node)?;
        let mut draft = self.draft(self.job(result, None, Expr::First), &node.inputs);
        draft.job.expr = match node.op {
            Op::Quantize(..) | Op::Dequantize => self.conversion(node, &mut draft)?,
            _ => self.function(node, &mut draft)?,
        };
        match node.op {
            Op::Copy | Op::Select | Op::Compare(_) | Op::Cast(_) => self.offer(node.outputs[0], draft.job),
            _ => self.compute(node, draft.job),
        }
    }

    fn function(&mut self, node: &Node, draft: &mut Draft) -> Result<Expr> {
        let mut terms =
            node.inputs.iter().map(|&input| self.term(draft, input)).collect::<Result<Vec<_>>>()?;
        let last = node.inputs[node.inputs.len() - 1];
        let (dtype, lane) = (self.graph[last].dtype, Lane::of(self.graph[last].dtype)?);
        let is_logical = match node.op {
            Op::Binary(function, _) => {
                matches!(function, Binary::Add | Binary::Mul | Binary::Min | Binary::Max)
            }
            Op::Math(function) => matches!(function, Math::Not | Math::And | Math::Or | Math::Xor),
            ref op => !matches!(op, Op::Unary(_)),
        };
        ensure!(dtype != DType::Bool || is_logical, Unsupported, "the GPU has none for this type");
        match node.op {
            Op::Unary(function) => unary(function, dtype, terms.remove(0)),
            Op::Binary(function, then) => activated(Expr::call(function.name(), lane, terms)?, then),
            Op::Math(Math::Not) if dtype == DType::Bool => {
                Expr::call("equal", lane, [terms.remove(0), Expr::number(lane, Scalar::Int(0))])
            }
            Op::Math(Math::Round | Math::Trunc) if lane != Lane::Real => Ok(terms.remove(0)),
            Op::Math(function) => {
                let divides =
                    matches!(function, Math::Remainder | Math::Fmod | Math::FloorDiv | Math::TruncDiv);
                // Dividing by zero is an error, which only the CPU can give.
                let is_safe = |divisor: Scalar| (1..=i32::MAX.into()).contains(&divisor.to_i64());
                ensure!(
                    !divides || lane == Lane::Real || self.graph.element(last).is_some_and(is_safe),
                    Unsupported,
                    "the GPU divides integers only by a positive constant"
                );
                Expr::call(function.name(), lane, terms)
            }
            Op::Compare(relation) => {
                if matches!(relation, Compare::Gt | Compare::Ge) {
                    terms.reverse();
                }
                let name = match relation {
                    Compare::Eq => "equal",
                    Compare::Ne => "unequal",
                    Compare::Lt | Compare::Gt => "less",
                    Compare::Le | Compare::Ge => "at_most",
                };
                Expr::call(name, lane, terms)
            }
            Op::Select => Expr::call("select", lane, terms),
            Op::Cast(to) => cast(terms.remove(0), lane, to),
            _ => Ok(terms.remove(0)),
        }
    }

    /// Quantising and dequantising, with parameters that broadcast.
    fn conversion(&mut self, node: &Node, draft: &mut Draft) -> Result<Expr> {
        let (x, real) = (&self.graph[node.inputs[0]], Lane::Real);
        let broadcasts = |&parameter: &ValueId| {
            let mut sizes = self.graph[parameter].shape.iter().zip(&x.shape);
            sizes.all(|(own, size)| own.bound == 1 || own == size)
        };
        ensure!(
            node.inputs[1..].iter().all(broadcasts),
            Unsupported,
            "the GPU has groups of scales only in weights"
        );
        let mut terms =
            node.inputs.iter().map(|&input| self.real_term(draft, input)).collect::<Result<Vec<_>>>()?;
        let (mut rest, scale, x) = (terms.split_off(2).into_iter(), terms.remove(1), terms.remove(0));
        if let Op::Quantize(_, range) = &node.op {
            // The CPU too multiplies by the reciprocal.
            let factor = match scale {
                Expr::Number(_, [bits, _]) => Expr::real(f32::from_bits(bits).recip()),
                scale => Expr::call("reciprocal", real, [scale])?,
            };
            let [low, high] = [range.start(), range.end()].map(|&bound| Expr::real(bound as f32));
            let offset = rest.next().unwrap_or(Expr::real(0.0));
            return Expr::call(
                "quantize",
                real,
                [Expr::call("multiply", real, [x, factor])?, offset, low, high],
            );
        }
        let centred =
            rest.next().into_iter().try_fold(x, |x, offset| Expr::call("subtract", real, [x, offset]))?;
        let scaled = Expr::call("multiply", real, [centred, scale])?;
        rest.try_fold(scaled, |scaled, term| Expr::call("add", real, [scaled, term]))
    }

    /// A term as f32. Constants may have types that the device lacks.
    fn real_term(&mut self, draft: &mut Draft, value: ValueId) -> Result<Expr> {
        let own = &self.graph[value];
        match self.graph.element(value) {
            Some(number) => Ok(Expr::number(Lane::Real, number)),
            None if own.constant.is_some() => {
                self.fresh(&own.bounds(), DType::F32, |_| Store::Reals(value)).map(Expr::Load)
            }
            None => cast(self.term(draft, value)?, Lane::of(own.dtype)?, DType::F32),
        }
    }
}

pub(super) fn unary(function: Unary, dtype: DType, x: Expr) -> Result<Expr> {
    let lane = Lane::of(dtype)?;
    let settings = match function {
        Unary::Floor | Unary::Ceil if lane != Lane::Real => return Ok(x),
        Unary::Clamp { min, max } if lane != Lane::Real => {
            let mut bounds =
                [("maximum", min), ("minimum", max)].into_iter().filter(|(_, bound)| bound.is_finite());
            return bounds.try_fold(x, |x, (name, bound)| match Scalar::Int(bound as i64) {
                bound if Constant::encode(bound, dtype).is_some() => {
                    Expr::call(name, lane, [x, Expr::number(lane, bound)])
                }
                _ => bail!(Unsupported, "a bound does not fit {dtype}"),
            });
        }
        Unary::Clamp { min, max } => vec![min, max],
        Unary::Swish { slope } | Unary::LeakyRelu { slope } | Unary::Elu { alpha: slope } => vec![slope],
        _ => Vec::new(),
    };
    Expr::call(
        function.name(),
        lane,
        Vec::from_iter([x].into_iter().chain(settings.into_iter().map(Expr::real))),
    )
}

/// Floats, after a layer's activation if it has one.
pub(super) fn activated(x: Expr, function: Option<Unary>) -> Result<Expr> {
    function.into_iter().try_fold(x, |x, function| unary(function, DType::F32, x))
}

pub(super) fn cast(x: Expr, from: Lane, to: DType) -> Result<Expr> {
    let converted = match (from, Lane::of(to)?) {
        _ if to == DType::Bool => return Expr::call("truth", from, [x]),
        (from, to) if from == to => x,
        (_, Lane::Real) => Expr::call("real", from, [x])?,
        (_, Lane::Long) => Expr::call("long", from, [x])?,
        (_, Lane::Whole) => Expr::call("whole", Lane::Long, [cast(x, from, DType::I64)?])?,
    };
    narrowed(converted, to)
}
