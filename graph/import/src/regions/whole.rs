//! Imports a whole method as one graph, for a tool that writes it in another format.
//!
//! Such a graph is a function of the method's inputs alone. Where the method is not, the import notes why and goes on,
//! so that a tool can list every obstacle at once.

use std::collections::BTreeMap;

use pteron_graph::{Argument, Constant, Dim, Graph, Op, ValueId, memory_bounds};
use pteron_runtime::plan::{Access, Action, Arg, Place, Plan, Region, Slot, Step};
use pteron_runtime::ranges::RangeMap;
use pteron_runtime::{
    Args, Bytes, Context, Delegate, Error, ErrorKind, Ignored, Kernel, Registry, Result, bail, ensure, error,
    kernel,
};

use super::flow::{self, StepFlow, read_slots, written_slots};
use super::import::Importer;
use super::tags::{is_payload, single_assignments};
use crate::Scope;

/// What an [`Op::Call`] calls where the file calls a delegate that is no [`Subgraph`](crate::Subgraph). The node's
/// origin tells which. Nothing is known of what it does, so like a random kernel's its calls are never dropped.
pub const DELEGATE: Kernel = kernel!("delegate", never_runs).random();
/// A last step that reads the outputs, so that they are followed like any other operands.
const RETURN: Kernel = kernel!("return", never_runs);

fn never_runs(_: &mut Context, _: Ignored) -> Result<()> {
    bail!(Unsupported, "the method was decoded to be read, and cannot run")
}

/// Stands in a plan for a delegate that is left to the caller.
pub struct Opaque {
    pub input_count: usize,
}

impl Delegate for Opaque {
    fn input_count(&self) -> usize {
        self.input_count
    }

    fn execute(&mut self, cx: &mut Context, _: &mut Args) -> Result<()> {
        never_runs(cx, Ignored)
    }
}

pub struct Whole {
    /// Its inputs and outputs are the method's tensors, with their axes in logical order. It has no state: a call
    /// that changes a tensor in place takes it as an input, and has its new contents as a further, last argument.
    pub graph: Graph,
    /// One for each of the method's outputs. `Input` counts the graph's outputs.
    pub outputs: Vec<Argument>,
    /// Each instruction that was left out, and why; `None` stands for the outputs. No node makes their results.
    pub obstacles: Vec<(Option<usize>, Error)>,
}

/// Imports a plan that no optimiser has touched, into a graph that may grow to `max_values`. It uses up the steps.
pub fn import(plan: &mut Plan, registry: &Registry, graph: Graph, max_values: usize) -> Result<Whole> {
    let mut obstacles = straighten(plan);
    let flow =
        flow::analyse(plan).ok_or_else(|| error!(Limit, "the memory plan is too tangled to follow"))?;
    let (plan, variable) = (&*plan, plan.variable_scalars());
    let scope = Scope::of_plan(registry, plan, &variable);
    let mut import = Import::new(plan, Importer::new(plan, &variable, &scope, graph));
    for (definition, input) in flow.definitions.iter().enumerate().filter(|(_, made)| made.step.is_none()) {
        let value = import.stand_in(definition, input.slot)?;
        import.importer.graph.inputs.push(value);
    }
    let mut outputs = Vec::new();
    for ((step, uses), is_settled) in plan.steps.iter().zip(&flow.steps).zip(single_assignments(plan)) {
        let is_return = std::ptr::eq(step, &plan.steps[plan.steps.len() - 1]);
        match import.step(step, uses, is_settled) {
            Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
            Err(error) => {
                obstacles.push((Some(step.instruction).filter(|_| !is_return), error));
                for (&definition, slot) in uses.writes.iter().zip(written_slots(step)) {
                    import.stand_in(definition, slot)?;
                }
            }
            Ok(()) if is_return => outputs = take_outputs(&mut import.importer.graph),
            Ok(()) => {}
        }
        let fits = import.importer.graph.value_count() <= max_values;
        ensure!(fits, Limit, "`{}` would take a graph of over {max_values} values", plan.name);
    }
    let mut graph = import.importer.graph;
    // What only feeds an obstacle looks unused, but the caller may have more to say about it.
    if obstacles.is_empty() {
        graph.sweep();
    }
    Ok(Whole { graph, outputs, obstacles })
}

/// Leaves the plan with no jumps, updates or opaque delegates, and ends it with [`RETURN`]. Returns the jumps.
fn straighten(plan: &mut Plan) -> Vec<(Option<usize>, Error)> {
    let mut jumps = Vec::new();
    for mut step in std::mem::take(&mut plan.steps) {
        match step.action {
            Action::JumpFalse(_) => {
                jumps.push((Some(step.instruction), control_flow()));
                continue;
            }
            Action::Delegate(_) if !is_payload(&step, plan) => step.action = Action::Kernel(DELEGATE),
            _ => {}
        }
        for index in 0..step.args.len() {
            if step.args[index].access == Access::Update {
                step.args[index].access = Access::Read;
                step.args.push(Arg::write(step.args[index].operand.clone()));
            }
        }
        plan.steps.push(step);
    }
    let outputs = plan.outputs.iter().cloned().map(Arg::read).collect();
    plan.steps.push(Step::new(Action::Kernel(RETURN), outputs, usize::MAX));
    jumps
}

fn control_flow() -> Error {
    error!(Unsupported, "branches and loops are not translated")
}

/// Makes the graph's outputs of what its last node, a call of [`RETURN`], takes.
fn take_outputs(graph: &mut Graph) -> Vec<Argument> {
    let Some(last) = graph.nodes.pop() else { return Vec::new() };
    graph.outputs = last.inputs;
    if let Op::Call(call) = last.op { call.args } else { Vec::new() }
}

struct Import<'a> {
    plan: &'a Plan,
    importer: Importer<'a>,
    /// The first values of the buffers that the method never writes. To it they are constants.
    unchanged: BTreeMap<Place, Bytes>,
}

impl<'a> Import<'a> {
    fn new(plan: &'a Plan, importer: Importer<'a>) -> Self {
        let mut written = RangeMap::default();
        let writes = plan.steps.iter().flat_map(Step::slots).filter(|(_, access)| *access == Access::Write);
        writes.for_each(|(slot, _)| written.insert(plan.slots[slot].place, ()));
        let unchanged = plan.initial.iter().filter(|(place, _)| written.overlapping(*place).next().is_none());
        Self { plan, importer, unchanged: unchanged.cloned().collect() }
    }

    /// Gives a definition a value that no node makes, and returns that in logical order.
    fn stand_in(&mut self, definition: usize, index: usize) -> Result<ValueId> {
        let slot = &self.plan.slots[index];
        let value = planned(&mut self.importer.graph, slot, slot.bounds())?;
        let stored = self.importer.in_memory_order(index, value)?;
        self.importer.defined.insert(definition, (index, stored));
        Ok(value)
    }

    fn step(&mut self, step: &Step, uses: &StepFlow, is_settled: bool) -> Result<()> {
        if matches!(step.action, Action::Move) {
            return Err(control_flow());
        }
        ensure!(is_settled, Unsupported, "it changes a number that is already in use");
        for (slot, source) in read_slots(step).zip(&uses.sources) {
            match source.newest {
                None => self.read_from_outside(slot)?,
                Some(_) => {
                    ensure!(source.exact, Unsupported, "it reads a tensor that another was written over")
                }
            }
        }
        match (self.importer.step(step, Some(uses)), &step.action) {
            // The shape rules cannot always tell that a view has its planned bounds. A call takes the plan's word.
            (Err(error), Action::View) => {
                let kernel = *Registry::new().kernel("executorch_prim::et_view.default").ok_or(error)?;
                let mut args = step.args.clone();
                args[2].access = Access::Write;
                self.importer.step(&Step::new(Action::Kernel(kernel), args, step.instruction), Some(uses))
            }
            (Ok(()), Action::Delegate(_)) => {
                uses.writes.iter().try_for_each(|&made| self.restore_bounds(made))
            }
            (result, _) => result,
        }
    }

    /// Finds the constant that a slot holds before the method has written it.
    fn read_from_outside(&mut self, index: usize) -> Result<()> {
        let slot = &self.plan.slots[index];
        let bytes = match &self.plan.regions[slot.place.region] {
            _ if slot.place.len == 0 => Some(Bytes::default()),
            Region::Constant(bytes) => bytes.slice(slot.place.offset..slot.place.end()),
            Region::Arena(_) => self.unchanged.get(&slot.place).cloned(),
        };
        let bytes = bytes.ok_or_else(|| error!(Unsupported, "it uses state, which lasts from run to run"))?;
        let value =
            self.importer.graph.constant(Constant::new(bytes, slot.dtype(), &memory_bounds(slot))?)?;
        self.importer.live_in.insert(self.importer.key(index), value);
        Ok(())
    }

    /// Gives a payload's dynamic result the bounds that the program planned. With others, the instructions that
    /// follow would not fit their own plans, and would all stay calls.
    fn restore_bounds(&mut self, definition: usize) -> Result<()> {
        let Some((slot, value)) = self.importer.defined.get_mut(&definition) else { return Ok(()) };
        let (slot, graph) = (&self.plan.slots[*slot], &mut self.importer.graph);
        if graph[*value].bounds() != memory_bounds(slot) {
            let copy = planned(graph, slot, &memory_bounds(slot))?;
            graph.append(Op::Copy, vec![std::mem::replace(value, copy)], vec![copy]);
        }
        Ok(())
    }
}

fn planned(graph: &mut Graph, slot: &Slot, bounds: &[usize]) -> Result<ValueId> {
    graph.value(slot.dtype(), Dim::of_bounds(bounds, slot.is_dynamic()), slot.is_dynamic())
}
