//! Computes at load what depends on constants alone.

use std::cell::Cell;

use pteron_runtime::{Buffer, Bytes, Result};

use crate::graph::{Constant, Graph, Node, Op, ValueId};
use crate::lower::standalone;
use crate::packed::Packer;

/// A result may take this many bytes even if its operands are tiny, as a mask or a table of positions does.
const ALLOWANCE: usize = 16 << 20;
/// The allowances of one graph add up to at most this, so that a small file cannot buy much time or memory.
const TOTAL_ALLOWANCE: usize = 128 << 20;
/// Parts of the names of operators whose time is not bounded by the size of their operands.
const COSTLY: [&str; 8] = ["conv", "mm", "linear", "pool", "dist", "fft", "attention", "sdpa"];

pub(super) struct Folder<'a> {
    packer: &'a Packer<'a>,
    allowance: Cell<usize>,
}

impl<'a> Folder<'a> {
    pub fn new(packer: &'a Packer) -> Self {
        Self { packer, allowance: Cell::new(TOTAL_ALLOWANCE) }
    }

    pub fn fold(&self, graph: &mut Graph, node: &Node) -> Option<ValueId> {
        let operands =
            node.inputs.iter().map(|&input| graph[input].constant.as_ref()).collect::<Option<Vec<_>>>()?;
        if node.outputs.iter().any(|&output| graph[output].dynamic) {
            return None;
        }
        let size =
            |values: &[ValueId]| values.iter().map(|&v| graph[v].max_bytes()).fold(0, usize::saturating_add);
        // Four times is what dequantising or widening takes. A broadcast constant counts as what it stores.
        let stored = operands.iter().map(|operand| operand.storage().len()).fold(0, usize::saturating_add);
        let excess = size(&node.outputs).saturating_sub(size(&node.inputs).min(stored).saturating_mul(4));
        let left = self.allowance.get().checked_sub(excess).filter(|_| excess <= ALLOWANCE)?;
        let results = match operands
            .first()
            .and_then(|first| rearranged(first, &node.op, &graph[*node.outputs.first()?].bounds()))
        {
            Some(result) => vec![result],
            None if is_cheap(&node.op) => {
                self.packer.charge(size(&node.outputs)).ok()?;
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
        let inputs =
            operands.iter().map(|&operand| alone.constant(operand.clone())).collect::<Result<_>>()?;
        let outputs =
            node.outputs.iter().map(|&v| alone.value(graph[v].dtype, graph[v].shape.clone(), false));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        alone.append(node.op.clone(), inputs, outputs.clone());
        outputs.into_iter().for_each(|output| alone.output(output));
        let mut method = standalone(alone, self.packer.options)?;
        let results = method.execute()?.iter().map(|result| {
            let tensor = result.as_tensor()?;
            Constant::new(Bytes::new(Buffer::copy_of(tensor.bytes())?), tensor.dtype(), tensor.shape())
        });
        results.collect()
    }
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

fn is_cheap(op: &Op) -> bool {
    match op {
        Op::Call(call) if call.has_effects() || call.has_variables() => false,
        op => !COSTLY.iter().chain(&["matmul"]).any(|part| op.name().contains(part)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{Unary, View};
    use crate::testing::{Builder, options};

    fn after_folding(build: fn(&mut Builder) -> ValueId) -> Vec<&'static str> {
        let options = options();
        let packer = Packer::new(&options);
        let folder = Folder::new(&packer);
        crate::testing::after(&[&|graph: &mut Graph, node: &Node| folder.fold(graph, node)], build)
    }

    #[test]
    fn rearranged_and_computed_weights_become_constants() {
        let names = after_folding(|b| {
            let (x, w) = (b.input(&[2, 12]), b.constant(&[5, 4, 3]));
            let w = b.op(Op::Permute(vec![2, 1, 0]), &[w]);
            let w = b.reshape(w, &[12, 5]);
            let w = b.unary(Unary::Tanh, w);
            b.op(Op::MatMul, &[x, w])
        });
        assert_eq!(names, ["matmul"]);
    }

    #[test]
    fn a_tiny_constant_is_not_blown_up() {
        let names = after_folding(|b| {
            let one = b.constant(&[1]);
            let many = b.op(Op::Gather(View::dense(&[1]).expand(&[ALLOWANCE / 2]).unwrap()), &[one]);
            b.op(Op::Mean(0..1), &[many])
        });
        assert_eq!(names, ["gather", "mean"]);
    }
}
