//! Finds weighted sums of takes along one axis, which is what the exporter makes of bicubic resizing.

use std::sync::Arc;

use pteron_compute::{Isa, Mix};
use pteron_graph::passes::operators::positions;
use pteron_graph::{Binary, Dim, Graph, Node, Op, Private, Role, Shapes, ValueId};
use pteron_runtime::DType;

use crate::routines::Body;

const MOST_TAPS: usize = 16;

#[derive(Clone, PartialEq)]
pub(crate) struct Mixed {
    axis: usize,
    /// For each term, every output's input and weight.
    taps: Vec<Vec<(usize, f32)>>,
}

/// An operand, the mix of it, and one along another axis that follows.
type Term = (ValueId, Mixed, Option<Mixed>);

fn mixed(graph: &Graph, value: ValueId) -> Option<(Mixed, ValueId)> {
    graph.made_by(value).and_then(|(op, operands)| Some((op.private::<Mixed>()?.clone(), operands[0])))
}

fn term(graph: &Graph, value: ValueId) -> Option<Term> {
    let (op, operands) = graph.made_only_for(value)?;
    if let Some((last, x)) = mixed(graph, value) {
        return Some(mixed(graph, x).map_or((x, last.clone(), None), |(first, x)| (x, first, Some(last))));
    }
    let (Op::Binary(Binary::Mul, None), &[taken, factors]) = (op, operands) else { return None };
    let (later, source) = mixed(graph, taken).map_or((None, taken), |(later, x)| (Some(later), x));
    let (&Op::Take(axis), &[x, indices]) = graph.made_by(source)? else { return None };
    let inputs = positions(graph, indices, graph[x].shape[axis].bound, false)?;
    let own = graph[factors].shape.iter().rev().nth(graph[x].rank() - 1 - axis)?.bound;
    let fits = graph[indices].rank() == 1
        && !graph[x].dynamic
        && [own, graph[factors].count()] == [inputs.len(); 2]
        && graph[value].shape == graph[taken].shape
        && later.as_ref().is_none_or(|later| later.axis != axis);
    let weights = graph[factors].constant.as_ref().filter(|_| fits)?.numbers().ok()?;
    let taps = inputs.into_iter().zip(weights.into_iter().map(|weight| weight.to_f64() as f32)).collect();
    Some((x, Mixed { axis, taps: vec![taps] }, later))
}

/// The exporter computes the table of a take anew for each term.
fn is_same(graph: &Graph, a: ValueId, b: ValueId) -> bool {
    let take = |value: ValueId| {
        let (&Op::Take(axis), &[x, indices]) = graph.made_by(value)? else { return None };
        Some((x, axis, graph[value].bounds(), positions(graph, indices, graph[x].shape[axis].bound, false)?))
    };
    a == b || take(a).is_some_and(|taken| Some(taken) == take(b))
}

pub(crate) fn recognise(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Binary(Binary::Add, None), &[a, b]) = (&node.op, &node.inputs[..]) else { return None };
    if !graph.is_fusable(node) || graph[a].shape != graph[b].shape || graph[a].count() == 0 {
        return None;
    }
    let ((x, mut sum, later), other) = (term(graph, a)?, term(graph, b)?);
    sum.taps.extend(other.1.taps);
    if !is_same(graph, x, other.0)
        || (sum.axis, &later) != (other.1.axis, &other.2)
        || sum.taps.len() > MOST_TAPS
    {
        return None;
    }
    [sum].into_iter().chain(later).try_fold(x, |x, op| graph.add(Op::Private(Arc::new(op)), &[x]).ok())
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
