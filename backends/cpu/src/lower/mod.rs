//! Turns a graph into steps of a plan.

mod joins;
mod kept;
mod lifetimes;

use pteron_compute::Isa;
use pteron_graph::{
    Argument, Call, Dim, Extent, Graph, Loading, Node, Op, Part, Size, ValueId, memory_bounds,
};
use pteron_runtime::arena::Arena;
use pteron_runtime::plan::{
    Access, Action, Arg, Lineage, NodeOrigin, Operand, Place, Plan, Region, Slot, Step,
};
use pteron_runtime::{Buffer, DimOrder, PRIM_KERNELS, Result, Scalar, TensorInfo, bail, error};

use self::kept::Kept;
use self::lifetimes::{Lifetimes, alias_offset};
use crate::packed::Packer;
use crate::routines::Turns;
use crate::{calls, constants, routines};

/// Whether a row-major tensor can stand for the slot. If not, its shape has to be permuted in each run.
fn is_addressable(slot: &Slot) -> bool {
    slot.order() == DimOrder::CONTIGUOUS || !slot.is_dynamic()
}

/// A size past the address space is refused when the plan is linked.
fn saturate(bytes: u64) -> usize {
    usize::try_from(bytes).unwrap_or(usize::MAX)
}

pub(crate) fn lower(part: Part, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>> {
    let Part { mut graph, inputs, outputs, workspace: region } = part;
    cx.charge_graph(&graph)?;
    graph.compact();
    graph.save_old_versions(|node| alias_offset(node).is_some())?;
    // Before concatenations lose the operands that are written in place.
    let kept = Kept::find(&graph);
    let lifetimes = Lifetimes::new(&mut graph, plan, &inputs, &outputs)?;
    let (lasting, kept) =
        kept.and_then(|kept| Some((kept.lasting(&graph, &lifetimes, plan, cx)?, kept))).unzip();
    let maker = |&output: &ValueId| Some(graph.nodes[graph[output].producer()?].lineage().main);
    let makers: Vec<_> = graph.outputs.iter().map(maker).collect();
    let nodes = std::mem::take(&mut graph.nodes);
    let mut emitter = Emitter {
        packer: Packer {
            cx,
            isa: Isa::current(),
            has_state: !graph.states.is_empty(),
            turns: Turns::new(&nodes),
        },
        kept,
        graph: &graph,
        plan,
        lifetimes,
        region,
        workspace: Arena::new(Buffer::ALIGN as u64),
        slots: vec![None; graph.value_count()],
        held: vec![None; graph.value_count()],
        steps: Vec::with_capacity(nodes.len()),
        origin: nodes.first().map_or(graph.origin, |node| node.origin),
    };
    for (&value, slot) in graph.inputs.iter().zip(inputs).filter(|(value, _)| graph[**value].uses() > 0) {
        emitter.load(value, slot)?;
    }
    emitter.keep(&lasting.unwrap_or_default())?;
    for (index, node) in nodes.into_iter().enumerate() {
        emitter.node(index, node)?;
    }
    for ((&value, slot), maker) in graph.outputs.iter().zip(outputs).zip(makers) {
        emitter.origin = maker.unwrap_or(emitter.origin);
        emitter.store(value, slot)?;
    }
    let Emitter { steps, workspace, .. } = emitter;
    if let Region::Arena(len) = &mut plan.regions[region] {
        *len = saturate(workspace.peak()).max(*len);
    }
    Ok(steps)
}

struct Emitter<'a> {
    packer: Packer<'a>,
    graph: &'a Graph,
    plan: &'a mut Plan,
    lifetimes: Lifetimes,
    kept: Option<Kept>,
    /// The plan's arena that the workspace lies in.
    region: usize,
    workspace: Arena,
    /// Each value's slot, once it has one.
    slots: Vec<Option<usize>>,
    /// The part of the workspace that each root holds.
    held: Vec<Option<Place>>,
    steps: Vec<Step>,
    origin: NodeOrigin,
}

impl Emitter<'_> {
    /// Adds a step that does none of the file's work by itself.
    fn emit(&mut self, action: Action, args: Vec<Arg>) {
        self.emit_for(Lineage { main: self.origin, covers: Vec::new() }, action, args);
    }

    fn emit_for(&mut self, lineage: Lineage, action: Action, args: Vec<Arg>) {
        self.steps.push(Step::new(action, args, self.origin.instruction).with_lineage(lineage));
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
        Ok(*self.slots[id.index()].insert(self.plan.add_slot(slot)))
    }

    /// Gives what must outlast a run an arena of its own, and adds the step that says whether it still holds.
    fn keep(&mut self, lasting: &[ValueId]) -> Result<()> {
        let Some(kept) = &self.kept else { return Ok(()) };
        let (graph, own) = (self.graph, self.graph.inputs[kept.input]);
        let others = graph.inputs.iter().copied().filter(|&input| input != own && graph[input].uses() > 0);
        let inputs = Vec::from_iter([own].into_iter().chain(others));
        let guard = kept.guard(&Vec::from_iter(inputs.iter().map(|&input| &graph[input])), self.packer.cx)?;
        let args = inputs
            .into_iter()
            .map(|input| Ok(Arg::read(Operand::Tensor(self.slot(input)?))))
            .collect::<Result<_>>()?;
        self.emit(guard, args);
        let arena = self.plan.add_region(Region::Arena(0));
        lasting.iter().try_for_each(|&id| {
            let place = self.plan.extend_arena(arena, graph[id].max_bytes());
            self.place(id, place).map(drop)
        })
    }

    /// The slot of a value that is about to be made.
    fn allocate(&mut self, id: ValueId) -> Result<usize> {
        if let Some(slot) = self.slots[id.index()] {
            return Ok(slot);
        }
        if let Some(start) = self.lifetimes.starts[id.index()] {
            let (whole, value) = (self.allocate(self.lifetimes.root[id.index()])?, &self.graph[id]);
            let place = self.plan.slots[whole].place;
            return self.place(
                id,
                Place { offset: place.offset + start * value.dtype.size(), len: value.max_bytes(), ..place },
            );
        }
        if let Some(output) = self.lifetimes.direct[id.index()] {
            let (slot, value) = (&self.plan.slots[output], &self.graph[id]);
            // With the shape of a dynamic view set afterwards, the output's own slot would lose this value's.
            let is_whole = slot.bounds() == value.bounds() && slot.origin == value.origin;
            if is_whole && slot.order() == DimOrder::CONTIGUOUS && self.lifetimes.is_output[id.index()] {
                return Ok(*self.slots[id.index()].insert(output));
            }
            return self.place(id, slot.place);
        }
        let len = self.graph[id].max_bytes();
        let place = Place { region: self.region, offset: saturate(self.workspace.take(len as u64)), len };
        self.held[id.index()] = Some(place);
        self.place(id, place)
    }

    /// The slot of a value that has been made, or of a constant.
    fn slot(&mut self, id: ValueId) -> Result<usize> {
        match (self.slots[id.index()], &self.graph[id].constant) {
            (Some(slot), _) => Ok(slot),
            (None, Some(constant)) => {
                if constant.contiguous().is_none() {
                    self.packer.cx.charge(self.graph[id].max_bytes())?;
                }
                let place = self.plan.add_constant(constants::dense(constant)?, constant.dtype())?;
                self.place(id, place)
            }
            (None, None) => bail!("a value is used before it is made"),
        }
    }

    fn load(&mut self, id: ValueId, input: usize) -> Result<()> {
        let slot = &self.plan.slots[input];
        if slot.order() == DimOrder::CONTIGUOUS {
            self.slots[id.index()] = Some(input);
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

    fn node(&mut self, index: usize, mut node: Node) -> Result<()> {
        self.origin = node.origin;
        if let Op::Read(state) = node.op {
            self.slots[node.outputs[0].index()] = Some(self.graph.states[state].slot);
        } else if let Some(offset) = alias_offset(&node) {
            let base = self.slot(node.inputs[0])?;
            self.alias(&node, base, offset)?;
        } else {
            self.compute(index, &mut node)?;
        }
        if let Some(kept) = self.kept.as_ref().filter(|kept| kept.ends.is_some_and(|[_, last]| last == index))
        {
            self.emit(kept.seal(), Vec::new());
        }
        for value in node.inputs.iter().chain(&node.outputs) {
            let root = self.lifetimes.root[value.index()].index();
            if let Some(place) = self.held[root].take_if(|_| self.lifetimes.last_use[root] == index) {
                self.workspace.give_back(place.offset as u64, place.len as u64);
            }
        }
        Ok(())
    }

    /// Emits the step that does a node, and takes the node's operation for it.
    fn compute(&mut self, index: usize, node: &mut Node) -> Result<()> {
        let (graph, lineage) = (self.graph, node.lineage());
        let inputs = node.inputs.iter().map(|&input| self.slot(input)).collect::<Result<Vec<_>>>()?;
        // The next version of a state is in the same slot.
        node.updates().for_each(|(old, new)| self.slots[new.index()] = self.slots[old.index()]);
        let outputs = node.outputs.iter().map(|&output| self.allocate(output)).collect::<Result<Vec<_>>>()?;
        if let Some(kept) = self
            .kept
            .as_ref()
            .filter(|kept| !kept.scalars.is_empty() && kept.ends.is_some_and(|[first, _]| first == index))
        {
            self.emit(
                kept.size_guard(),
                kept.scalars.iter().map(|&scalar| Arg::read(Operand::Scalar(scalar))).collect(),
            );
        }
        // A concatenation whose parts are all in place.
        if matches!(node.op, Op::Private(_)) && inputs.is_empty() {
            return Ok(());
        }
        if node.inputs.first().is_some_and(|&x| !routines::exists_for(&node.op, graph[x].dtype)) {
            node.op = Op::Call(calls::find(graph, node, self.packer.cx)?);
        }
        let (action, args) = match std::mem::replace(&mut node.op, Op::Copy) {
            Op::Call(call) => (Action::Kernel(call.kernel), self.arguments(call, &inputs, &outputs)),
            op => {
                let operands: Vec<_> = node.inputs.iter().map(|&input| &graph[input]).collect();
                let reads = inputs.into_iter().map(|slot| Arg::read(Operand::Tensor(slot)));
                let args = reads.chain([Arg::write(Operand::Tensor(outputs[0]))]).collect();
                (routines::prepare(op, &operands, &self.packer)?, args)
            }
        };
        let action = match self.kept.as_ref().filter(|kept| kept.has(index)) {
            Some(kept) => kept.wrap(action),
            None => action,
        };
        self.emit_for(lineage, action, args);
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
        self.emit_for(node.lineage(), Action::View, operands.map(Arg::read).into());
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

    fn arguments(&mut self, call: Call, inputs: &[usize], outputs: &[usize]) -> Vec<Arg> {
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
            Argument::Sizes(sizes) => {
                let scalars = sizes.into_iter().map(|size| match size {
                    Size::Fixed(size) => plan.add_scalar(Some(Scalar::Int(size))),
                    Size::Scalar(scalar) => scalar,
                });
                let scalars = scalars.collect();
                Arg::read(plan.add_int_list(scalars))
            }
            Argument::Updated { input, .. } => {
                Arg { operand: Operand::Tensor(inputs[input]), access: Access::Update }
            }
            Argument::Literal(operand) => Arg::read(operand),
            Argument::Variable(arg) => arg,
        });
        args.collect()
    }
}
