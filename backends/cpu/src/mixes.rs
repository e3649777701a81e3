//! Finds weighted sums of takes along one axis, which is what the exporter makes of bicubic and trilinear resizing.

use std::sync::Arc;

use pteron_compute::{Isa, Mix};
use pteron_graph::passes::operators::positions;
use pteron_graph::{Binary, Dim, Graph, Node, Op, Private, Role, Shapes, ValueId};
use pteron_runtime::DType;

use crate::routines::Body;

const MOST_TAPS: usize = 16;
/// A factor, a difference, the mixes along two other axes, and a take.
const DEPTH: usize = 5;

#[derive(Clone, PartialEq)]
pub(crate) struct Mixed {
    axis: usize,
    /// For each term, every output's input and weight.
    taps: Vec<Vec<(usize, f32)>>,
}

/// An operand, the mix of it, and those along other axes that follow.
type Term = (ValueId, Mixed, Vec<Mixed>);

/// A value as a mix along `axis`, if it is one within `depth` operations.
fn term(graph: &Graph, value: ValueId, axis: usize, depth: usize) -> Option<Term> {
    let ((op, operands), depth) = (graph.made_by(value)?, depth.checked_sub(1)?);
    let x = *operands.first().filter(|&&x| !graph[x].dynamic && graph[x].rank() == graph[value].rank())?;
    match (op, op.private::<Mixed>()) {
        (_, Some(mixed)) if mixed.axis == axis => Some((x, mixed.clone(), Vec::new())),
        (_, Some(mixed)) => {
            term(graph, x, axis, depth).map(|(x, own, later)| (x, own, [later, vec![mixed.clone()]].concat()))
        }
        (&Op::Take(own), _) if own == axis => {
            let inputs = positions(graph, operands[1], graph[x].shape[axis].bound, false)?;
            Some((
                x,
                Mixed { axis, taps: vec![inputs.into_iter().map(|input| (input, 1.0)).collect()] },
                Vec::new(),
            ))
        }
        _ if graph[value].uses() > 1 || graph[value].shape != graph[x].shape => None,
        (Op::Binary(Binary::Mul, None), _) => {
            let (factors, len) = (&graph[operands[1]], graph[x].shape[axis].bound);
            let own = factors.shape.iter().rev().nth(graph[x].rank() - 1 - axis)?.bound;
            let factors = factors.constant.as_deref().filter(|_| [own, factors.count()] == [len; 2])?;
            let mut term = term(graph, x, axis, depth)?;
            let factors =
                factors.floats().ok().filter(|factors| factors.iter().all(|factor| factor.is_finite()))?;
            term.1
                .taps
                .iter_mut()
                .flat_map(|taps| taps.iter_mut().zip(&factors))
                .for_each(|(tap, factor)| tap.1 *= factor);
            Some(term)
        }
        (Op::Binary(Binary::Sub, None), _) => sum(graph, [x, operands[1]], -1.0, axis, depth),
        _ => None,
    }
}

/// `a + sign × b`. Taps on one input stay apart, so that an infinity there still gives NaN.
fn sum(graph: &Graph, [a, b]: [ValueId; 2], sign: f32, axis: usize, depth: usize) -> Option<Term> {
    (graph[a].shape == graph[b].shape).then_some(())?;
    let ((x, first, later), (other, mut both, other_later)) =
        (term(graph, a, axis, depth)?, term(graph, b, axis, depth)?);
    both.taps.iter_mut().flatten().for_each(|tap| tap.1 *= sign);
    both.taps.extend(first.taps);
    (is_same(graph, x, other, depth) && later == other_later && both.taps.len() <= MOST_TAPS)
        .then_some((x, both, later))
}

/// The exporter computes the table of a take anew for each term.
fn is_same(graph: &Graph, a: ValueId, b: ValueId, depth: usize) -> bool {
    let take = |value: ValueId| {
        let (&Op::Take(axis), &[x, indices]) = graph.made_by(value).filter(|_| depth > 0)? else {
            return None;
        };
        Some((
            x,
            (axis, graph[value].bounds(), positions(graph, indices, graph[x].shape[axis].bound, false)?),
        ))
    };
    a == b || take(a).zip(take(b)).is_some_and(|(a, b)| a.1 == b.1 && is_same(graph, a.0, b.0, depth - 1))
}

pub(crate) fn recognise(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Binary(Binary::Add, None), &[a, b]) = (&node.op, &node.inputs[..]) else { return None };
    let axes = (graph.is_fusable(node) && graph[a].count() > 0).then_some(0..graph[a].rank())?;
    let (x, first, later) = axes.rev().find_map(|axis| sum(graph, [a, b], 1.0, axis, DEPTH))?;
    [first].into_iter().chain(later).try_fold(x, |x, op| graph.add(Op::Private(Arc::new(op)), &[x]).ok())
}

impl Mixed {
    pub fn prepare(&self, isa: Isa) -> Body {
        let (axis, width) = (self.axis, self.taps.len());
        let taps = (0..self.taps[0].len()).flat_map(|output| self.taps.iter().map(move |term| term[output]));
        let (inputs, weights): (Vec<_>, Vec<_>) = taps.unzip();
        Box::new(move |cx, operands, out| {
            let (x, mix) = (operands.floats(0)?, Mix { width, inputs: &inputs, weights: &weights });
            let sizes = [operands.args.tensor(0)?.shape()[axis], out.shape()[axis + 1..].iter().product()];
            let mut scratch = cx.scratch(mix.scratch_len(x.len(), sizes, cx.threads().threads()))?;
            mix.run(isa, (x, sizes), bytemuck::cast_slice_mut(out.bytes_mut()), &mut scratch, cx.threads());
            Ok(())
        })
    }
}

impl Private for Mixed {
    fn name(&self) -> &'static str {
        "interpolate"
    }

    fn role(&self) -> Role {
        Role::Computes
    }

    fn result_type(&self, operands: &[DType]) -> Option<DType> {
        (operands == [DType::F32]).then_some(DType::F32)
    }

    fn infer(&self, _: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()> {
        *out.get_mut(self.axis)? = Dim::fixed(self.taps[0].len());
        Some(())
    }

    fn made_bytes(&self) -> usize {
        self.taps.iter().map(|term| size_of_val(&term[..])).sum()
    }
}
