//! A second target, as small as one can be: a few functions on `Vec<f32>`, and state in memory of its own.

use std::collections::{BTreeMap, HashMap};

use pteron::{Args, Context, DType, Delegate, Result, Scalar, bail, ensure};
use pteron_graph::{Binary, Graph, Loading, Node, Op, Part, Target, Unary, ValueId, delegate_of};
use pteron_runtime::plan::{Arg, Operand, Plan, Step};

pub struct Tiny {
    pub name: &'static str,
    /// Which of the operations that it can run it takes.
    pub takes: fn(&Op) -> bool,
    /// The fewest nodes that are worth a call.
    pub least: usize,
}

impl Default for Tiny {
    fn default() -> Self {
        Self { name: "tiny", takes: |_| true, least: 1 }
    }
}

impl Target for Tiny {
    fn name(&self) -> &str {
        self.name
    }

    fn supports(&self, graph: &Graph, node: &Node) -> bool {
        let values = || node.inputs.iter().chain(&node.outputs).map(|&id| &graph[id]);
        let can_run = match node.op {
            Op::Unary(Unary::Tanh | Unary::Sin | Unary::Square) | Op::Copy | Op::Read(_) | Op::Write(_) => {
                true
            }
            // It cannot broadcast.
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, None) => {
                values().all(|value| !value.dynamic && value.has_bounds_of(&graph[node.outputs[0]]))
            }
            _ => false,
        };
        can_run && values().all(|value| value.dtype == DType::F32) && (self.takes)(&node.op)
    }

    fn pays(&self, _: &Graph, nodes: &[Node]) -> bool {
        nodes.len() >= self.least
    }

    /// It has no square, but it has a product.
    fn legalise(&self, part: &mut Graph, _: &Loading) -> Result<()> {
        part.rewrite(&[&|graph: &mut Graph, node: &Node| {
            let (Op::Unary(Unary::Square), &[x]) = (&node.op, &node.inputs[..]) else { return None };
            graph.add(Op::Binary(Binary::Mul, None), &[x, x]).ok()
        }]);
        Ok(())
    }

    fn compile(&self, part: Part, plan: &mut Plan, _: &Loading) -> Result<Vec<Step>> {
        let (machine, action) = delegate_of::<Machine>(plan, self.name)?;
        for state in &part.graph.states {
            let Some(first) = &state.first else { bail!("it was given state that must stay on the host") };
            machine.first.insert(state.slot, first.floats()?);
        }
        machine.reset()?;
        let (number, instruction) = (machine.parts.len(), part.graph.origin.instruction);
        machine.parts.push(part.graph);
        let number = Arg::read(Operand::Scalar(plan.add_scalar(Some(Scalar::Int(number as i64)))));
        let reads = part.inputs.into_iter().map(|slot| Arg::read(Operand::Tensor(slot)));
        let writes = part.outputs.into_iter().map(|slot| Arg::write(Operand::Tensor(slot)));
        Ok(vec![Step::new(action, [number].into_iter().chain(reads).chain(writes).collect(), instruction)])
    }
}

/// All that the target has of one method. A call's first argument says which part to run.
#[derive(Default)]
struct Machine {
    parts: Vec<Graph>,
    /// By the slot that each state would have on the host, which is how the parts of a method know it as the same.
    first: BTreeMap<usize, Vec<f32>>,
    states: BTreeMap<usize, Vec<f32>>,
}

type Array = (Vec<usize>, Vec<f32>);

impl Delegate for Machine {
    fn input_count(&self) -> usize {
        0
    }

    fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
        let (graph, mut values) = (&self.parts[args.scalar(0)?.to_i64() as usize], HashMap::new());
        for (position, &input) in graph.inputs.iter().enumerate() {
            let tensor = args.tensor(1 + position)?;
            values.insert(input, (tensor.shape().to_vec(), tensor.to_vec()?));
        }
        let get = |values: &HashMap<ValueId, Array>, id: ValueId| match &graph[id].constant {
            Some(constant) => Ok((constant.shape().to_vec(), constant.floats()?)),
            None => Result::<_>::Ok(values[&id].clone()),
        };
        for node in &graph.nodes {
            let operands = node.inputs.iter().map(|&id| get(&values, id)).collect::<Result<Vec<_>>>()?;
            let each = |function: fn(f32, f32) -> f32| {
                let ((shape, a), (_, b)) = (&operands[0], &operands[operands.len() - 1]);
                (shape.clone(), a.iter().zip(b).map(|(&a, &b)| function(a, b)).collect())
            };
            let result: Array = match node.op {
                Op::Unary(Unary::Tanh) => each(|x, _| x.tanh()),
                Op::Unary(Unary::Sin) => each(|x, _| x.sin()),
                Op::Binary(Binary::Add, None) => each(|a, b| a + b),
                Op::Binary(Binary::Sub, None) => each(|a, b| a - b),
                Op::Binary(Binary::Mul, None) => each(|a, b| a * b),
                Op::Copy => each(|x, _| x),
                Op::Read(state) => {
                    (graph.states[state].shape.clone(), self.states[&graph.states[state].slot].clone())
                }
                Op::Write(state) => {
                    self.states.insert(graph.states[state].slot, operands[1].1.clone());
                    each(|_, new| new)
                }
                _ => bail!("it was given a {}", node.op.name()),
            };
            values.insert(node.outputs[0], result);
        }
        for (position, &output) in graph.outputs.iter().enumerate() {
            let ((shape, numbers), mut tensor) =
                (get(&values, output)?, args.output(1 + graph.inputs.len() + position)?);
            tensor.resize(&shape)?;
            tensor.as_mut_slice()?.copy_from_slice(&numbers);
        }
        Ok(())
    }

    fn save_state(&self) -> Result<Vec<u8>> {
        Ok(self.states.values().flatten().flat_map(|number| number.to_le_bytes()).collect())
    }

    fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        ensure!(
            state.len() == self.save_state()?.len(),
            InvalidInput,
            "the saved state is of another method"
        );
        let numbers = self.states.values_mut().flatten();
        numbers.zip(state.as_chunks().0).for_each(|(number, &bytes)| *number = f32::from_le_bytes(bytes));
        Ok(())
    }

    fn reset(&mut self) -> Result<()> {
        self.states.clone_from(&self.first);
        Ok(())
    }
}
