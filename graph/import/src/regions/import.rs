//! Turns steps into a graph.

use foldhash::HashMap;
use pteron_graph::{
    Argument, Call, Constant, Dim, Graph, Op, Part, Size, State, ValueId, inverse, memory_bounds,
};
use pteron_runtime::plan::{Access, Action, Arg, NodeOrigin, Operand, Place, Plan, Region, Slot, Step};
use pteron_runtime::{DimOrder, Kernel, Result, Scalar, bail, ensure, error};

use super::flow::{StepFlow, read_slots, written_slots};
use crate::aten::{Instruction, planned_sizes};
use crate::payload::subgraph_of;
use crate::{Input, Output, Scope, Site};

/// What a tensor from outside is known by: its place, type, size and, if it is dynamic, slot. So static views of one
/// tensor are one input, and passes can see what they share.
type Key = (Place, u8, usize, Option<usize>);

pub(super) struct Importer<'a> {
    plan: &'a Plan,
    variable: &'a [bool],
    scope: &'a Scope<'a>,
    pub graph: Graph,
    /// The slots behind the graph's inputs and outputs.
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    pub live_in: HashMap<Key, ValueId>,
    states: HashMap<Key, usize>,
    /// The slot and value of each definition so far. Values have their axes in memory order.
    pub defined: HashMap<usize, (usize, ValueId)>,
}

impl<'a> Importer<'a> {
    pub fn new(plan: &'a Plan, variable: &'a [bool], scope: &'a Scope, graph: Graph) -> Self {
        scope.resume(plan);
        let (inputs, outputs, live_in, states, defined) = Default::default();
        Self { plan, variable, scope, graph, inputs, outputs, live_in, states, defined }
    }

    /// Says, before any step is added, that one of them updates this slot in place.
    pub fn declare_state(&mut self, slot: usize, first: Option<Constant>) {
        let (plan, key, states) = (self.plan, self.key(slot), &mut self.graph.states);
        self.states.entry(key).or_insert_with(|| {
            states.push(State {
                dtype: plan.slots[slot].dtype(),
                shape: plan.slots[slot].bounds().into(),
                slot,
                first,
            });
            states.len() - 1
        });
    }

    /// Adds a step. Without `flow` it reads only from outside, and its results are definitions 0, 1 and so on.
    pub fn step(&mut self, step: &Step, flow: Option<&StepFlow>) -> Result<()> {
        let origin = NodeOrigin { instruction: step.instruction, node: None };
        (self.graph.origin, self.graph.may_widen) = (origin, false);
        let source = |index: usize| flow.and_then(|flow| flow.sources[index].newest);
        let reads =
            read_slots(step).enumerate().map(|(index, slot)| Ok((slot, self.read(slot, source(index))?)));
        let reads = reads.collect::<Result<Vec<_>>>()?;
        let (slots, start): (Vec<usize>, _) = (written_slots(step).collect(), self.graph.nodes.len());
        let results = match &step.action {
            Action::Kernel(kernel) => {
                self.call(*kernel, &step.args, &reads, &slots, flow.map_or(slots.len(), |flow| flow.needed))?
            }
            Action::View => vec![self.view(&step.args[1], reads[0], slots[0])?],
            Action::Delegate(index) => self.payload(*index, &step.args, &reads, &slots)?,
            _ => bail!("the step is not the engine's"),
        };
        // A payload has credited each of its own nodes.
        if !matches!(step.action, Action::Delegate(_)) {
            self.graph.credit(start);
        }
        for (index, (slot, value)) in slots.into_iter().zip(results).enumerate() {
            if let Some(mut origin) = self.plan.slots[slot].origin {
                origin.axes = self.plan.slots[slot].order();
                self.graph.label(value, origin);
            }
            self.defined.insert(flow.map_or(index, |flow| flow.writes[index]), (slot, value));
        }
        Ok(())
    }

    /// Makes a definition the graph's next output.
    pub fn export(&mut self, definition: usize) -> Result<()> {
        let (slot, value) = *self.defined.get(&definition).ok_or_else(|| error!("a result is missing"))?;
        self.graph.output(value);
        self.outputs.push(slot);
        Ok(())
    }

    pub fn finish(mut self, workspace: usize) -> Part {
        self.graph.sweep();
        Part { graph: self.graph, inputs: self.inputs, outputs: self.outputs, workspace }
    }

    pub fn key(&self, index: usize) -> Key {
        let slot = &self.plan.slots[index];
        (slot.place, slot.dtype() as u8, slot.info().max_bytes(), slot.is_dynamic().then_some(index))
    }

    fn read(&mut self, index: usize, definition: Option<usize>) -> Result<ValueId> {
        let slot = &self.plan.slots[index];
        match definition.and_then(|definition| self.defined.get(&definition)) {
            Some(&(writer, value)) if writer == index => return Ok(value),
            Some(&(_, value)) => return self.graph.reshape(value, &memory_bounds(slot)),
            None => {}
        }
        let (key, bounds) = (self.key(index), memory_bounds(slot));
        let value =
            match (self.live_in.get(&key), self.states.get(&key), &self.plan.regions[slot.place.region]) {
                (Some(&known), ..) => known,
                (_, Some(&state), _) => self.graph.read_state(state)?,
                (.., Region::Constant(bytes)) if !slot.is_dynamic() => {
                    let bytes = bytes.slice(slot.place.offset..slot.place.end()).unwrap_or_default();
                    self.graph.constant(Constant::new(bytes, slot.dtype(), &bounds)?)?
                }
                _ => {
                    self.inputs.push(index);
                    self.graph.input(slot.dtype(), &bounds, slot.is_dynamic())?
                }
            };
        self.live_in.insert(key, value);
        if self.graph[value].bounds() == bounds { Ok(value) } else { self.graph.reshape(value, &bounds) }
    }

    fn in_logical_order(&mut self, (slot, value): (usize, ValueId)) -> Result<ValueId> {
        match &self.plan.slots[slot] {
            slot if slot.order() == DimOrder::CONTIGUOUS => Ok(value),
            slot => self.graph.permute(value, &inverse(&axes(slot))),
        }
    }

    pub fn in_memory_order(&mut self, slot: usize, value: ValueId) -> Result<ValueId> {
        match &self.plan.slots[slot] {
            slot if slot.order() == DimOrder::CONTIGUOUS => Ok(value),
            slot => self.graph.permute(value, &axes(slot)),
        }
    }

    fn view(&mut self, sizes: &Arg, base: (usize, ValueId), view: usize) -> Result<ValueId> {
        let (base, slot) = (self.in_logical_order(base)?, &self.plan.slots[view]);
        let Operand::Ints(list) = sizes.operand else { bail!("a view has no sizes") };
        let shape = planned_sizes(&self.sizes(list), slot.bounds(), slot.is_dynamic());
        let shape = shape.ok_or_else(|| error!("a view has other sizes than are planned"))?;
        let value = self.graph.add(Op::Reshape(shape), &[base])?;
        let found = &self.graph[value];
        ensure!(
            found.bounds() == slot.bounds() && found.dtype == slot.dtype(),
            "a view differs from its plan"
        );
        self.in_memory_order(view, value)
    }

    fn payload(
        &mut self,
        index: usize,
        args: &[Arg],
        reads: &[(usize, ValueId)],
        slots: &[usize],
    ) -> Result<Vec<ValueId>> {
        let subgraph =
            subgraph_of(&*self.plan.delegates[index].1).ok_or_else(|| error!("it has no graph"))?;
        let plan = self.plan;
        // Where axes of size 1 make both orders the same bytes, XNNPACK's exporter takes the logical one.
        let is_logical = |slot: usize| {
            !subgraph.sees_memory_order() || plan.slots[slot].order().is_row_major(plan.slots[slot].bounds())
        };
        let as_exported = |&read: &(usize, ValueId)| {
            if is_logical(read.0) { self.in_logical_order(read) } else { Ok(read.1) }
        };
        let mut values = reads.iter().map(as_exported).collect::<Result<Vec<_>>>()?.into_iter();
        let tensors = args.iter().flat_map(|arg| arg.operand.slots()).map(|slot| &plan.slots[slot]);
        let longest_axis =
            tensors.filter(|slot| slot.is_dynamic()).flat_map(Slot::bounds).fold(1, |a, &b| b.max(a));
        let (inputs, outputs, states) = Default::default();
        let mut site = Site { scope: self.scope, inputs, outputs, states, longest_axis };
        for arg in args {
            match (&arg.operand, arg.access) {
                (Operand::Tensor(_), Access::Read) => site.inputs.extend(values.next().map(Input::Tensor)),
                (Operand::Tensor(_), Access::Update) => site.states.extend(values.next()),
                (&Operand::Tensor(slot), _) => site.outputs.push(Output::Tensor(plan.slots[slot].dtype())),
                (&Operand::Scalar(scalar), Access::Read) => {
                    site.inputs.push(self.number(scalar).map_or(Input::Variable(scalar), Input::Number));
                }
                (&Operand::Scalar(scalar), _) => site.outputs.push(Output::Variable(scalar)),
                (Operand::None, Access::Read) => site.inputs.push(Input::None),
                _ => bail!(InvalidFile, "its arguments must be tensors or numbers"),
            }
        }
        let origin = self.graph.origin;
        self.graph.may_widen = true;
        let results = subgraph.build(&mut self.graph, &site)?;
        self.graph.origin = origin;
        let result = |(&slot, mut value): (&usize, ValueId)| {
            let (found, bounds) = (&self.graph[value], plan.slots[slot].bounds());
            let has_axes = if subgraph.sees_memory_order() {
                found.bounds() == bounds
            } else {
                found.rank() == bounds.len()
            };
            if is_logical(slot) && has_axes {
                value = self.in_memory_order(slot, value)?;
            }
            self.fit(value, slot)
        };
        slots.iter().zip(results).map(result).collect()
    }

    /// Holds a payload's result to what the program planned for it.
    fn fit(&mut self, value: ValueId, slot: usize) -> Result<ValueId> {
        let (slot, found) = (&self.plan.slots[slot], &self.graph[value]);
        let planned = memory_bounds(slot);
        if slot.is_dynamic() && found.rank() == planned.len() || (!found.dynamic && found.bounds() == planned)
        {
            return Ok(value);
        }
        // Payloads have no tensors without axes, and old ones keep axes of size 1 that the program dropped.
        let squeezed = |sizes: &[usize]| sizes.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
        ensure!(
            found.dynamic || squeezed(&found.bounds()) == squeezed(&planned),
            InvalidFile,
            "a result has shape {:?}, but the program planned {planned:?}",
            found.shape
        );
        let dim =
            |&size: &usize| if slot.is_dynamic() && size > 1 { Dim::unknown(size) } else { Dim::fixed(size) };
        self.graph.add(Op::Reshape(planned.iter().map(dim).collect()), &[value])
    }

    /// The results of a kernel's call. Those after the first `needed` may be left out.
    fn call(
        &mut self,
        kernel: Kernel,
        args: &[Arg],
        reads: &[(usize, ValueId)],
        slots: &[usize],
        needed: usize,
    ) -> Result<Vec<ValueId>> {
        let inputs = reads.iter().map(|&read| self.in_logical_order(read)).collect::<Result<Vec<_>>>()?;
        let (mut next_input, mut next_output) = (0.., 0..);
        let call = Call {
            kernel,
            args: args.iter().map(|arg| self.argument(arg, &mut next_input, &mut next_output)).collect(),
        };
        let planned = |&index: &usize| {
            let slot = &self.plan.slots[index];
            self.graph.value(
                slot.dtype(),
                Dim::of_bounds(slot.bounds(), slot.is_dynamic()),
                slot.is_dynamic(),
            )
        };
        let mut outputs = slots.iter().map(planned).collect::<Result<Vec<_>>>()?;
        for argument in &call.args {
            if let Argument::Updated { input, output } = *argument {
                let state =
                    self.graph[inputs[input]].state.ok_or_else(|| error!("it updates what is no state"))?;
                outputs[output] = self.graph.version(state)?;
            }
        }
        let instruction =
            &mut Instruction { graph: &mut self.graph, call: &call, inputs: &inputs, outputs: &outputs };
        match instruction.translate(needed) {
            Some(results) => outputs = results,
            None => self.graph.append(Op::Call(call), inputs, outputs.clone()),
        }
        slots.iter().zip(outputs).map(|(&slot, value)| self.in_memory_order(slot, value)).collect()
    }

    fn argument(
        &self,
        arg: &Arg,
        inputs: &mut impl Iterator<Item = usize>,
        outputs: &mut impl Iterator<Item = usize>,
    ) -> Argument {
        match (&arg.operand, arg.access) {
            (Operand::Tensor(_), Access::Read) => Argument::Input(inputs.next().unwrap_or_default()),
            (Operand::Tensor(_), Access::Update) => Argument::Updated {
                input: inputs.next().unwrap_or_default(),
                output: outputs.next().unwrap_or_default(),
            },
            (Operand::Tensor(_), _) => Argument::Output(outputs.next().unwrap_or_default()),
            (Operand::Tensors(slots), Access::Read) => {
                Argument::Inputs(slots.iter().map(|slot| slot.and_then(|_| inputs.next())).collect())
            }
            (Operand::Tensors(slots), _) => Argument::Outputs(outputs.take(slots.len()).collect()),
            (Operand::Scalar(scalar), _) => {
                self.number(*scalar).map_or_else(|| Argument::Variable(arg.clone()), Argument::Number)
            }
            (Operand::Ints(list), _) => {
                let items = self.plan.int_lists[*list].iter().map(|&scalar| self.whole_number(scalar));
                items
                    .collect::<Option<_>>()
                    .map_or_else(|| Argument::Sizes(self.sizes(*list)), Argument::Ints)
            }
            (literal, _) => Argument::Literal(literal.clone()),
        }
    }

    fn sizes(&self, list: usize) -> Vec<Size> {
        let size = |&scalar: &usize| self.whole_number(scalar).map_or(Size::Scalar(scalar), Size::Fixed);
        self.plan.int_lists[list].iter().map(size).collect()
    }

    /// What a scalar holds, if that never changes.
    fn number(&self, scalar: usize) -> Option<Scalar> {
        self.plan.scalars[scalar].filter(|_| !self.variable[scalar])
    }

    fn whole_number(&self, scalar: usize) -> Option<i64> {
        self.number(scalar).filter(|number| !matches!(number, Scalar::Double(_))).map(Scalar::to_i64)
    }
}

fn axes(slot: &Slot) -> Vec<usize> {
    slot.order().axes(slot.bounds().len()).collect()
}
