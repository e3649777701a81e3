//! Computes at load what depends on constants alone.

use std::cell::Cell;

use pteron_runtime::{Buffer, Bytes, DType, Result};

use super::bind;
use crate::{Constant, Graph, Loading, Node, Op, Role, ValueId, standalone};

/// A result may take this many bytes even if its operands are tiny, as a mask or a table of positions does.
const ALLOWANCE: usize = 16 << 20;
/// The allowances of one graph add up to at most this, so that a small file cannot buy much time or memory.
const TOTAL_ALLOWANCE: usize = 128 << 20;
/// A product takes a byte of allowance for this many multiplications.
const WORK_PER_BYTE: usize = 16;

pub struct Folder<'a> {
    cx: &'a Loading<'a>,
    allowance: Cell<usize>,
}

/// Whether the node makes f32 of what may be a layer's weights: bytes, or a matrix of 16-bit floats.
///
/// That is not folded. Layers take such weights as they are stored, and a target decides about the rest.
pub fn widens_weights(graph: &Graph, node: &Node) -> bool {
    let Some(x) = node.inputs.first().map(|&x| &graph[x]).filter(|x| x.constant.is_some()) else {
        return false;
    };
    match node.op {
        Op::Dequantize | Op::Lookup => x.dtype.size() == 1,
        Op::Cast(DType::F32) => x.is_narrow() && x.shape.iter().filter(|dim| dim.bound > 1).count() > 1,
        _ => false,
    }
}

impl<'a> Folder<'a> {
    pub fn new(cx: &'a Loading) -> Self {
        Self { cx, allowance: Cell::new(TOTAL_ALLOWANCE) }
    }

    pub fn fold(&self, graph: &mut Graph, node: &Node) -> Option<ValueId> {
        if node.inputs.iter().any(|&input| graph[input].constant.is_none()) || widens_weights(graph, node) {
            return None;
        }
        let operands =
            node.inputs.iter().map(|&input| graph[input].constant.as_deref()).collect::<Option<Vec<_>>>()?;
        if node.outputs.iter().any(|&output| graph[output].dynamic) {
            return None;
        }
        let size =
            |values: &[ValueId]| values.iter().map(|&v| graph[v].max_bytes()).fold(0, usize::saturating_add);
        // Four times is what dequantising or widening takes. A broadcast constant counts as what it stores.
        let stored = operands.iter().map(|operand| operand.storage().len()).fold(0, usize::saturating_add);
        let excess = size(&node.outputs).saturating_sub(size(&node.inputs).min(stored).saturating_mul(4));
        let work = multiplications(graph, node);
        let excess = excess.saturating_add(work.unwrap_or(0) / WORK_PER_BYTE);
        let left = self.allowance.get().checked_sub(excess).filter(|_| excess <= ALLOWANCE)?;
        let results = match operands
            .first()
            .and_then(|first| rearranged(first, &node.op, &graph[*node.outputs.first()?].bounds()))
        {
            Some(result) => vec![result],
            None if matches!(node.op, Op::Dequantize) => {
                vec![bind::dequantize(graph, &node.op, &node.inputs).ok()?]
            }
            // The time that another heavy operation takes is not bounded by the size of the file.
            None if node.op.is_pure() && (node.op.role() < Role::Heavy || work.is_some()) => {
                self.cx.charge(size(&node.outputs)).ok()?;
                // What fails here is left to fail when it runs, where the error names the instruction.
                self.evaluate(graph, node, &operands).ok()?
            }
            None => return None,
        };
        self.allowance.set(left);
        for (&old, result) in node.outputs.iter().zip(results) {
            let new = graph.constant(result).ok()?;
            graph.replace(old, new);
        }
        None
    }

    fn evaluate(&self, graph: &Graph, node: &Node, operands: &[&Constant]) -> Result<Vec<Constant>> {
        let mut alone = Graph::default();
        alone.stand_for(node);
        let inputs =
            operands.iter().map(|&operand| alone.constant(operand.clone())).collect::<Result<_>>()?;
        let outputs =
            node.outputs.iter().map(|&v| alone.value(graph[v].dtype, graph[v].shape.clone(), false));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        alone.append(node.op.clone(), inputs, outputs.clone());
        outputs.into_iter().for_each(|output| alone.output(output));
        let mut method = standalone(alone, self.cx)?;
        let results = method.execute()?.iter().map(|result| {
            let tensor = result.as_tensor()?;
            Constant::new(Bytes::new(Buffer::copy_of(tensor.bytes())?), tensor.dtype(), tensor.shape())
        });
        results.collect()
    }
}

/// The work of a product, such as the projection of a table of relative positions. `None` for anything else.
fn multiplications(graph: &Graph, node: &Node) -> Option<usize> {
    let (Op::Linear(_) | Op::MatMul) = node.op else { return None };
    Some(graph[node.outputs[0]].count().saturating_mul(graph[node.inputs[0]].shape.last()?.bound))
}

/// The result of an operation that needs only other strides. Weights that are permuted at run time take this way.
fn rearranged(x: &Constant, op: &Op, shape: &[usize]) -> Option<Constant> {
    let view = x.view();
    x.with_view(match op {
        Op::Copy => view.clone(),
        Op::Reshape(_) => view.reshape(shape)?,
        Op::Permute(axes) => view.permute(axes),
        Op::Slice(slice) => {
            let (start, len) = slice.resolve(view.shape[slice.axis]);
            view.slice(slice.axis, start, len, slice.step)
        }
        _ => return None,
    })
}
