//! Norms over the channels or the pixels of an image, which as operations can follow its layout.

use pteron_runtime::DType;

use super::tensor;
use crate::{Call, Dim, Graph, GroupNorm, Node, Op, ValueId};

/// More channels than this get no vectors of ones and zeros.
const MAX_CHANNELS: usize = 1 << 16;

/// A group norm, or an instance norm, which is exported as a batch norm of one item by its own statistics.
pub(super) fn groups(graph: &mut Graph, call: &Call, inputs: &[ValueId]) -> Option<ValueId> {
    let x = &graph[inputs[0]];
    let &[batch, Dim { bound: channels @ 1..=MAX_CHANNELS, .. }, _, ..] = &x.shape[..] else { return None };
    let size = |position: usize| usize::try_from(call.number(position)?.to_i64()).ok();
    let (groups, epsilon) = if call.name() == "native_group_norm.out" {
        let sizes = [batch.bound, channels, x.count().checked_div(batch.bound * channels)?];
        let agree =
            (3..).zip(sizes).all(|(position, own)| size(position).map_or(x.dynamic, |given| given == own));
        (size(6).filter(|_| agree)?, call.number(7)?)
    } else {
        // Without weights, nothing says how many channels a dynamic image has.
        let is_known = x.shape[1].is_fixed() || inputs.len() > 1;
        (Some(channels).filter(|_| is_known && batch.bound == 1)?, call.number(5)?)
    };
    let numbers = |position: usize, absent: f32| match tensor(call, inputs, position) {
        Some(vector) => {
            graph[vector].constant.as_deref().filter(|vector| vector.shape() == [channels])?.floats().ok()
        }
        None => Some(vec![absent; channels]),
    };
    if inputs.iter().any(|&input| graph[input].dtype != DType::F32) {
        return None;
    }
    let (gamma, beta, epsilon) = (numbers(1, 1.0)?, numbers(2, 0.0)?, epsilon.to_f64() as f32);
    let norm = GroupNorm { is_planar: true, groups, epsilon, gamma, beta, activation: None };
    graph.add(Op::GroupNorm(Box::new(norm)), &inputs[..1]).ok()
}

/// The rule for a softmax over an axis that was the last before a permutation.
pub fn softmax(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Call(call), &[x]) = (&node.op, &node.inputs[..]) else { return None };
    let (Op::Permute(axes), &[source]) = graph.made_by(x).filter(|_| call.name() == "_softmax.out")? else {
        return None;
    };
    let (axes, axis) = (axes.clone(), call.number(1)?.to_i64());
    let axis = usize::try_from(if axis < 0 { axis + axes.len() as i64 } else { axis }).ok()?;
    let fits = axes.get(axis)? + 1 == axes.len() && graph[x].dtype == DType::F32;
    let rows = fits.then(|| graph.add(Op::Softmax, &[source]).ok())??;
    graph.permute(rows, &axes).ok()
}
