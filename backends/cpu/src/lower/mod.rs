//! Turns a graph into steps of a plan.

mod lifetimes;
mod standalone;
mod workspace;

use pteron_runtime::plan::{Action, Arg, Operand, Place, Plan, Region, Slot, Step};
use pteron_runtime::{DimOrder, Options, PRIM_KERNELS, Result, Scalar, TensorInfo, bail, error};

use self::lifetimes::{Lifetimes, alias_offset};
pub(crate) use self::standalone::standalone;
use self::workspace::Workspace;
use crate::graph::{Argument, Call, Dim, Extent, Graph, Node, Op, ValueId};
use crate::packed::Packer;
use crate::routines;

/// A step keeps its node's numbers twice: with its shape rules, and with its kernel.
const COPIES: usize = 2;

/// A slot's bounds, in the order that its axes lie in memory.
pub(crate) fn memory_bounds(slot: &Slot) -> Vec<usize> {
    slot.order().axes(slot.bounds().len()).map(|axis| slot.bounds()[axis]).collect()
}

/// Whether a row-major tensor can stand for the slot. If not, its shape has to be permuted in each run.
fn is_addressable(slot: &Slot) -> bool {
    slot.order() == DimOrder::CONTIGUOUS || !slot.is_dynamic()
}

/// Lowers the graphs of one method. They run one after another, so they share a workspace.
pub(crate) struct Lowering<'a> {
    pub packer: Packer<'a>,
    arena: usize,
}

impl<'a> Lowering<'a> {
    pub fn new(plan: &mut Plan, options: &'a Options) -> Self {
        Self { packer: Packer::new(options), arena: plan.add_region(Region::Arena(0)) }
    }

    /// An empty graph that can hold as much as the memory limit will let it keep.
    pub fn graph(&self) -> Graph {
        let limit = usize::try_from(self.packer.options.limits.max_memory).unwrap_or(usize::MAX);
        Graph::with_allowance(limit.saturating_sub(self.packer.used()) / (2 * COPIES))
    }

    /// The steps that compute the slots `outputs` from the slots `inputs`. Outputs are stored in order.
    pub fn lower(
        &self,
        mut graph: Graph,
        plan: &mut Plan,
        inputs: &[usize],
        outputs: &[usize],
    ) -> Result<Vec<Step>> {
        self.packer.keep_room_for(graph.value_count())?;
        self.packer.charge(graph.made_bytes().saturating_mul(COPIES))?;
        let lifetimes = Lifetimes::new(&mut graph, plan, inputs, outputs)?;
        let nodes = std::mem::take(&mut graph.nodes);
        let mut emitter = Emitter {
            lowering: self,
            graph: &graph,
            plan,
            lifetimes,
            workspace: Workspace::default(),
            slots: vec![None; graph.value_count()],
            held: vec![None; graph.value_count()],
            steps: Vec::with_capacity(nodes.len()),
            instruction: nodes.first().map_or(graph.instruction, |node| node.instruction),
        };
        for (&value, &slot) in graph.inputs.iter().zip(inputs).filter(|(value, _)| graph[**value].uses() > 0)
        {
            emitter.load(value, slot)?;
        }
        for (index, node) in nodes.into_iter().enumerate() {
            emitter.node(index, node)?;
        }
        for (&value, &slot) in graph.outputs.iter().zip(outputs) {
            emitter.store(value, slot)?;
        }
        let Emitter { steps, workspace, .. } = emitter;
        if let Region::Arena(len) = &mut plan.regions[self.arena] {
            *len = workspace.peak.max(*len);
        }
        Ok(steps)
    }
}

struct Emitter<'a> {
    lowering: &'a Lowering<'a>,
    graph: &'a Graph,
    plan: &'a mut Plan,
    lifetimes: Lifetimes,
    workspace: Workspace,
    /// Each value's slot, once it has one.
    slots: Vec<Option<usize>>,
    /// The part of the workspace that each root holds.
    held: Vec<Option<Place>>,
    steps: Vec<Step>,
    instruction: usize,
}

impl Emitter<'_> {
    fn emit(&mut self, action: Action, args: Vec<Arg>) {
        self.steps.push(Step { action, args, instruction: self.instruction });
    }

    fn copy(&mut self, action: Action, source: usize, target: usize) {
        self.emit(action, vec![Arg::read(Operand::Tensor(source)), Arg::write(Operand::Tensor(target))]);
    }

    /// Gives `id` a new slot at `place`.
    fn place(&mut self, id: ValueId, place: Place) -> Result<usize> {
        let value = &self.graph[id];
        let info = TensorInfo::new(value.dtype, value.bounds(), DimOrder::CONTIGUOUS, value.dynamic)?;
        let mut slot = Slot::new(info, place);
        slot.origin = value.origin;
        Ok(*self.slots[id.0].insert(self.plan.add_slot(slot)))
    }

    fn allocate(&mut self, id: ValueId) -> Result<usize> {
        if let Some(output) = self.lifetimes.direct[id.0] {
            let (slot, value) = (&self.plan.slots[output], &self.graph[id]);
            // With the shape of a dynamic view set afterwards, the output's own slot would lose this value's.
            let is_whole = slot.bounds() == value.bounds() && slot.origin == value.origin;
            if is_whole && slot.order() == DimOrder::CONTIGUOUS && self.lifetimes.is_output[id.0] {
                return Ok(*self.slots[id.0].insert(output));
            }
            return self.place(id, slot.place);
        }
        let len = self.graph[id].max_bytes();
        let place = Place { region: self.lowering.arena, offset: self.workspace.take(len), len };
        self.held[id.0] = Some(place);
        self.place(id, place)
    }

    /// The slot of a value that has been made, or of a constant.
    fn slot(&mut self, id: ValueId) -> Result<usize> {
        match (self.slots[id.0], &self.graph[id].constant) {
            (Some(slot), _) => Ok(slot),
            (None, Some(constant)) => {
                if !constant.view().is_contiguous() {
                    self.lowering.packer.charge(self.graph[id].max_bytes())?;
                }
                let place = self.plan.add_constant(constant.dense()?, constant.dtype())?;
                self.place(id, place)
            }
            (None, None) => bail!("a value is used before it is made"),
        }
    }

    fn load(&mut self, id: ValueId, input: usize) -> Result<()> {
        let slot = &self.plan.slots[input];
        if slot.order() == DimOrder::CONTIGUOUS {
            self.slots[id.0] = Some(input);
        } else if is_addressable(slot) {
            self.place(id, slot.place)?;
        } else {
            let copy = self.allocate(id)?;
            self.copy(routines::relabel(), input, copy);
        }
        Ok(())
    }

    fn store(&mut self, id: ValueId, output: usize) -> Result<()> {
        let source = self.slot(id)?;
        let (from, to) = (&self.plan.slots[source], &self.plan.slots[output]);
        let is_static = !from.is_dynamic() && !to.is_dynamic();
        if source == output || (is_static && from.place == to.place && from.bounds() == memory_bounds(to)) {
            return Ok(());
        }
        let action = if to.order() == DimOrder::CONTIGUOUS { Action::Move } else { routines::relabel() };
        self.copy(action, source, output);
        Ok(())
    }

    fn node(&mut self, index: usize, node: Node) -> Result<()> {
        self.instruction = node.instruction;
        let inputs = node.inputs.iter().map(|&input| self.slot(input)).collect::<Result<Vec<_>>>()?;
        if let Some(offset) = alias_offset(&node) {
            self.alias(&node, inputs[0], offset)?;
        } else {
            let outputs =
                node.outputs.iter().map(|&output| self.allocate(output)).collect::<Result<Vec<_>>>()?;
            match node.op {
                Op::Call(call) => self.call(call, &inputs, &outputs),
                op => {
                    let operands: Vec<_> = node.inputs.iter().map(|&input| &self.graph[input]).collect();
                    let action = routines::prepare(op, &operands, &self.lowering.packer)?;
                    let reads = inputs.into_iter().map(|slot| Arg::read(Operand::Tensor(slot)));
                    self.emit(action, reads.chain([Arg::write(Operand::Tensor(outputs[0]))]).collect());
                }
            }
        }
        for value in node.inputs.iter().chain(&node.outputs) {
            let root = self.lifetimes.root[value.0].0;
            if let Some(place) = self.held[root].take_if(|_| self.lifetimes.last_use[root] == index) {
                self.workspace.give_back(place.offset, place.len);
            }
        }
        Ok(())
    }

    fn alias(&mut self, node: &Node, base: usize, offset: usize) -> Result<()> {
        let (value, mut place) = (&self.graph[node.outputs[0]], self.plan.slots[base].place);
        if !value.dynamic && !self.graph[node.inputs[0]].dynamic {
            (place.offset, place.len) = (place.offset + offset * value.dtype.size(), value.max_bytes());
            return self.place(node.outputs[0], place).map(drop);
        }
        let Op::Reshape(wanted) = &node.op else { bail!("only a static tensor can be gathered from") };
        let view = self.place(node.outputs[0], place)?;
        let size = |(wanted, found): (&Dim, &Dim)| match wanted.extent {
            _ if found.is_fixed() => Ok(self.number(found.bound as i64)),
            Extent::Scalar(scalar) => Ok(scalar),
            Extent::Axis(axis) => self.measure(base, axis),
            _ => Ok(self.number(-1)),
        };
        let sizes = wanted.iter().zip(&value.shape).map(size).collect::<Result<_>>()?;
        let operands = [Operand::Tensor(base), self.plan.add_int_list(sizes), Operand::Tensor(view)];
        self.emit(Action::View, operands.map(Arg::read).into());
        Ok(())
    }

    fn number(&mut self, number: i64) -> usize {
        self.plan.add_scalar(Some(Scalar::Int(number)))
    }

    /// A scalar that gets the size of an axis of a slot.
    fn measure(&mut self, slot: usize, axis: usize) -> Result<usize> {
        let kernel = PRIM_KERNELS.iter().find(|kernel| kernel.name() == "aten::sym_size.int");
        let (kernel, axis, size) =
            (kernel.ok_or_else(|| error!("sizes cannot be read"))?, self.number(axis as i64), self.number(0));
        let reads = [Operand::Tensor(slot), Operand::Scalar(axis)].map(Arg::read);
        self.emit(Action::Kernel(*kernel), [&reads[..], &[Arg::write(Operand::Scalar(size))]].concat());
        Ok(size)
    }

    fn call(&mut self, call: Call, inputs: &[usize], outputs: &[usize]) {
        let plan = &mut *self.plan;
        let args = call.args.into_iter().map(|argument| match argument {
            Argument::Input(index) => Arg::read(Operand::Tensor(inputs[index])),
            Argument::Output(index) => Arg::write(Operand::Tensor(outputs[index])),
            Argument::Inputs(list) => Arg::read(Operand::Tensors(
                list.iter().map(|index| index.map(|index| inputs[index])).collect(),
            )),
            Argument::Outputs(list) => {
                Arg::write(Operand::Tensors(list.iter().map(|&i| Some(outputs[i])).collect()))
            }
            Argument::Number(number) => Arg::read(Operand::Scalar(plan.add_scalar(Some(number)))),
            Argument::Ints(items) => {
                let scalars = items.iter().map(|&item| plan.add_scalar(Some(Scalar::Int(item)))).collect();
                Arg::read(plan.add_int_list(scalars))
            }
            Argument::Literal(operand) => Arg::read(operand),
            Argument::Variable(arg) => arg,
        });
        let args = args.collect();
        self.emit(Action::Kernel(call.kernel), args);
    }
}
