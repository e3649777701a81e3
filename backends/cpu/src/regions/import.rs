//! Turns steps into a graph.

use std::collections::{BTreeMap, HashMap};

use pteron_runtime::plan::{Access, Action, Arg, Operand, Place, Plan, Region, Slot, Step};
use pteron_runtime::{DimOrder, Kernel, Result, Scalar, bail, ensure, error};

use super::flow::{StepFlow, read_slots, written_slots};
use crate::aten;
use crate::delegate::subgraph_of;
use crate::graph::{Argument, Call, Constant, Dim, Extent, Graph, Op, ValueId, broadcast, inverse};
use crate::lower::memory_bounds;

pub(super) struct Importer<'a> {
    plan: &'a Plan,
    variable: &'a [bool],
    graph: Graph,
    /// The slot behind each of the graph's inputs.
    inputs: Vec<usize>,
    /// By place, type, size and, for a dynamic tensor, slot.
    live_in: BTreeMap<(Place, u8, usize, Option<usize>), ValueId>,
    /// The slot and value of each definition so far. Values have their axes in memory order.
    defined: HashMap<usize, (usize, ValueId)>,
}

impl<'a> Importer<'a> {
    pub fn new(plan: &'a Plan, variable: &'a [bool], graph: Graph) -> Self {
        let (inputs, live_in, defined) = Default::default();
        Self { plan, variable, graph, inputs, live_in, defined }
    }

    /// Adds a step. Without `flow` it reads only from outside, and its results are definitions 0, 1 and so on.
    pub fn step(&mut self, step: &Step, flow: Option<&StepFlow>) -> Result<()> {
        self.graph.instruction = step.instruction;
        let source = |index: usize| flow.and_then(|flow| flow.sources[index].newest);
        let reads =
            read_slots(step).enumerate().map(|(index, slot)| Ok((slot, self.read(slot, source(index))?)));
        let reads = reads.collect::<Result<Vec<_>>>()?;
        let slots: Vec<usize> = written_slots(step).collect();
        let results = match &step.action {
            Action::Kernel(kernel) => match self.reshaping(*kernel, &step.args, &reads, &slots) {
                Some(view) => vec![view],
                None => self.call(*kernel, &step.args, &reads, &slots)?,
            },
            Action::View => vec![self.view(self.sizes(&step.args, slots[0])?, reads[0], slots[0])?],
            Action::Delegate(index) => self.payload(*index, &step.args, &reads, &slots)?,
            _ => bail!("the step is not the engine's"),
        };
        for (index, (slot, value)) in slots.into_iter().zip(results).enumerate() {
            if let Some(mut origin) = self.plan.slots[slot].origin {
                origin.axes = self.plan.slots[slot].order();
                self.graph.label(value, origin);
            }
            self.defined.insert(flow.map_or(index, |flow| flow.writes[index]), (slot, value));
        }
        Ok(())
    }

    /// Makes a definition the graph's next output, and returns the slot that it belongs in.
    pub fn export(&mut self, definition: usize) -> Result<usize> {
        let (slot, value) = *self.defined.get(&definition).ok_or_else(|| error!("a result is missing"))?;
        self.graph.output(value);
        Ok(slot)
    }

    /// The graph, and the slot behind each of its inputs.
    pub fn finish(mut self) -> (Graph, Vec<usize>) {
        self.graph.sweep();
        (self.graph, self.inputs)
    }

    fn read(&mut self, index: usize, definition: Option<usize>) -> Result<ValueId> {
        let slot = &self.plan.slots[index];
        match definition.and_then(|definition| self.defined.get(&definition)) {
            Some(&(writer, value)) if writer == index => return Ok(value),
            Some(&(_, value)) => return self.graph.reshape(value, &memory_bounds(slot)),
            None => {}
        }
        // Static views of one tensor are one input, so that passes can see what they share.
        let key =
            (slot.place, slot.dtype() as u8, slot.info().max_bytes(), slot.is_dynamic().then_some(index));
        match self.live_in.get(&key) {
            Some(&value) if self.graph[value].bounds() == memory_bounds(slot) => return Ok(value),
            Some(&value) => return self.graph.reshape(value, &memory_bounds(slot)),
            None => {}
        }
        let value = match &self.plan.regions[slot.place.region] {
            Region::Constant(bytes) if !slot.is_dynamic() => {
                let bytes = bytes.slice(slot.place.offset..slot.place.end()).unwrap_or_default();
                self.graph.constant(Constant::new(bytes, slot.dtype(), &memory_bounds(slot))?)?
            }
            _ => {
                self.inputs.push(index);
                self.graph.input(slot.dtype(), &memory_bounds(slot), slot.is_dynamic())?
            }
        };
        self.live_in.insert(key, value);
        Ok(value)
    }

    fn in_logical_order(&mut self, (slot, value): (usize, ValueId)) -> Result<ValueId> {
        match &self.plan.slots[slot] {
            slot if slot.order() == DimOrder::CONTIGUOUS => Ok(value),
            slot => self.graph.permute(value, &inverse(&axes(slot))),
        }
    }

    fn in_memory_order(&mut self, slot: usize, value: ValueId) -> Result<ValueId> {
        match &self.plan.slots[slot] {
            slot if slot.order() == DimOrder::CONTIGUOUS => Ok(value),
            slot => self.graph.permute(value, &axes(slot)),
        }
    }

    /// The sizes in `args[1]` of a view's or an expansion's result. Some may be known only when the method runs.
    fn sizes(&self, args: &[Arg], result: usize) -> Result<Vec<Dim>> {
        let Some(&Operand::Ints(list)) = args.get(1).map(|arg| &arg.operand) else {
            bail!("a view has no sizes")
        };
        let (sizes, slot) = (&self.plan.int_lists[list], &self.plan.slots[result]);
        ensure!(sizes.len() == slot.bounds().len(), "a view has the wrong number of sizes");
        let dim = |(&scalar, &bound): (&usize, &usize)| match self.whole_number(scalar) {
            None => Ok(Dim { bound, extent: Extent::Scalar(scalar) }),
            Some(-1) if slot.is_dynamic() => Ok(Dim::unknown(bound)),
            Some(size) if size == -1 || usize::try_from(size) == Ok(bound) => Ok(Dim::fixed(bound)),
            Some(size) => bail!("a view has size {size}, where {bound} is planned"),
        };
        sizes.iter().zip(slot.bounds()).map(dim).collect()
    }

    fn view(&mut self, shape: Vec<Dim>, base: (usize, ValueId), view: usize) -> Result<ValueId> {
        let (base, slot) = (self.in_logical_order(base)?, &self.plan.slots[view]);
        let value = self.graph.add(Op::Reshape(shape), &[base])?;
        let found = &self.graph[value];
        ensure!(
            found.bounds() == slot.bounds() && found.dtype == slot.dtype(),
            "a view differs from its plan"
        );
        self.in_memory_order(view, value)
    }

    /// A view for a copy that only gives a dynamic tensor new sizes. An expansion is one if no size that drops to 1
    /// could be broadcast by it.
    fn reshaping(
        &mut self,
        kernel: Kernel,
        args: &[Arg],
        reads: &[(usize, ValueId)],
        slots: &[usize],
    ) -> Option<ValueId> {
        let (&[base], &[result]) = (reads, slots) else { return None };
        let (from, to) = (&self.plan.slots[base.0], &self.plan.slots[result]);
        let expands = kernel.name() == "aten::expand_copy.out" && from.bounds() == to.bounds();
        if !from.is_dynamic() || !(expands || kernel.name() == "aten::view_copy.out") {
            return None;
        }
        let mut shape = self.sizes(args, result).ok()?;
        if expands {
            let x = self.in_logical_order(base).ok()?;
            for (axis, dim) in shape.iter_mut().enumerate() {
                if dim.extent == Extent::Unknown {
                    *dim = self.graph.size_of(x, axis);
                } else if !self.graph[x].shape[axis].stays_under(*dim) {
                    return None;
                }
            }
        }
        self.view(shape, base, result).ok()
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
        // Where axes of size 1 make both orders the same bytes, the exporter takes the logical one.
        let plan = self.plan;
        let is_logical = |slot: usize| plan.slots[slot].order().is_row_major(plan.slots[slot].bounds());
        let as_exported = |&read: &(usize, ValueId)| {
            if is_logical(read.0) { self.in_logical_order(read) } else { Ok(read.1) }
        };
        let (mut inputs, mut values) =
            (Vec::new(), reads.iter().map(as_exported).collect::<Result<Vec<_>>>()?.into_iter());
        for arg in args {
            match (&arg.operand, arg.access) {
                (Operand::Tensor(_), Access::Read) => inputs.push(values.next()),
                (Operand::Tensor(_), _) => {}
                (Operand::Scalar(_) | Operand::None, Access::Read) => inputs.push(None),
                _ => bail!(InvalidFile, "its arguments must be tensors, or numbers among the inputs"),
            }
        }
        let dtypes: Vec<_> = slots.iter().map(|&slot| self.plan.slots[slot].dtype()).collect();
        let results = subgraph.build(&mut self.graph, &inputs, &dtypes)?;
        let result = |(&slot, mut value): (&usize, ValueId)| {
            if is_logical(slot) && self.graph[value].bounds() == plan.slots[slot].bounds() {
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

    fn call(
        &mut self,
        kernel: Kernel,
        args: &[Arg],
        reads: &[(usize, ValueId)],
        slots: &[usize],
    ) -> Result<Vec<ValueId>> {
        let inputs = reads.iter().map(|&read| self.in_logical_order(read)).collect::<Result<Vec<_>>>()?;
        let (mut next_input, mut next_output) = (0.., 0..);
        let arguments = args.iter().map(|arg| self.argument(arg, &mut next_input, &mut next_output));
        let call = Call { kernel, args: arguments.collect() };
        let planned = |&index: &usize| {
            let slot = &self.plan.slots[index];
            let has_bounds = |shape: &Vec<Dim>| shape.iter().map(|dim| &dim.bound).eq(slot.bounds());
            let known = slot.is_dynamic().then(|| self.result_shape(&call, args, &inputs, index)).flatten();
            let shape =
                known.filter(has_bounds).unwrap_or_else(|| Dim::of_bounds(slot.bounds(), slot.is_dynamic()));
            self.graph.value(slot.dtype(), shape, slot.is_dynamic())
        };
        let mut outputs = slots.iter().map(planned).collect::<Result<Vec<_>>>()?;
        // Claiming now, and not only as a pass, lets what is known of each axis flow on.
        let claimed = match outputs[..] {
            [only] => aten::claim(&mut self.graph, &call, &inputs, &outputs).filter(|&value| {
                let (found, planned) = (&self.graph[value], &self.graph[only]);
                found.dtype == planned.dtype
                    && found.has_bounds_of(planned)
                    && (planned.dynamic || !found.dynamic)
            }),
            _ => None,
        };
        match claimed {
            Some(value) => outputs[0] = value,
            None => self.graph.append(Op::Call(call), inputs, outputs.clone()),
        }
        slots.iter().zip(outputs).map(|(&slot, value)| self.in_memory_order(slot, value)).collect()
    }

    /// What is known of the sizes of a call's dynamic result, for the calls that lie inside attention.
    fn result_shape(&self, call: &Call, args: &[Arg], inputs: &[ValueId], slot: usize) -> Option<Vec<Dim>> {
        match call.name() {
            "expand_copy.out" => {
                let mut shape = self.sizes(args, slot).ok()?;
                for (dim, own) in shape.iter_mut().rev().zip(self.graph[*inputs.first()?].shape.iter().rev())
                {
                    *dim = if dim.extent == Extent::Unknown { *own } else { *dim };
                }
                Some(shape)
            }
            "where.self_out" | "masked_fill.Scalar_out" => {
                inputs.iter().try_fold(Vec::new(), |all, &input| {
                    let mut shape = Vec::new();
                    broadcast(&all, &self.graph[input].shape, &mut shape).map(|()| shape)
                })
            }
            _ => None,
        }
    }

    fn argument(
        &self,
        arg: &Arg,
        inputs: &mut impl Iterator<Item = usize>,
        outputs: &mut impl Iterator<Item = usize>,
    ) -> Argument {
        let variable = || Argument::Variable(arg.clone());
        match (&arg.operand, arg.access) {
            (Operand::Tensor(_), Access::Read) => Argument::Input(inputs.next().unwrap_or_default()),
            (Operand::Tensor(_), _) => Argument::Output(outputs.next().unwrap_or_default()),
            (Operand::Tensors(slots), Access::Read) => {
                Argument::Inputs(slots.iter().map(|slot| slot.and_then(|_| inputs.next())).collect())
            }
            (Operand::Tensors(slots), _) => Argument::Outputs(outputs.take(slots.len()).collect()),
            (Operand::Scalar(scalar), _) => self.number(*scalar).map_or_else(variable, Argument::Number),
            (Operand::Ints(list), _) => {
                let items = self.plan.int_lists[*list].iter().map(|&scalar| self.whole_number(scalar));
                items.collect::<Option<_>>().map_or_else(variable, Argument::Ints)
            }
            (literal, _) => Argument::Literal(literal.clone()),
        }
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
