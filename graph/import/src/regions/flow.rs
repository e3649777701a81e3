//! Finds the write that each read of a plan sees, block by block, and the writes that outlive their block.

use std::collections::{HashMap, HashSet};

use pteron_runtime::ledger::Ledger;
use pteron_runtime::plan::{Access, Action, Operand, Place, Plan, Region, Step};

/// One write of a tensor, or one shaping of a view. They are numbered in program order.
pub(super) struct Definition {
    /// `None` for an input of the method.
    pub step: Option<usize>,
    pub slot: usize,
    /// Whether the step changes the slot in place.
    pub is_update: bool,
    /// For a view, the definition of its base, if that is in the same block.
    base: Option<usize>,
}

/// Where a read finds its data.
#[derive(Clone, Copy)]
pub(super) struct Source {
    /// The latest definition in the block that it depends on.
    pub newest: Option<usize>,
    /// Whether it reads that definition whole, and nothing else.
    pub exact: bool,
}

#[derive(Default)]
pub(super) struct StepFlow {
    /// One for each tensor that the step reads, in order. A view's result is not among them.
    pub sources: Vec<Source>,
    /// Every definition that it depends on.
    pub reads: Vec<usize>,
    /// One for each tensor that the step writes, in order.
    pub writes: Vec<usize>,
    /// How many of those there are, up to the last that anything reads.
    pub needed: usize,
    pub starts_block: bool,
}

pub(super) struct Flow {
    pub definitions: Vec<Definition>,
    pub steps: Vec<StepFlow>,
    /// The definitions that are outputs, or that another block or run may read.
    pub results: Vec<usize>,
}

/// The tensors that a step reads.
pub(super) fn read_slots(step: &Step) -> impl Iterator<Item = usize> + '_ {
    let count = if matches!(step.action, Action::View) { 1 } else { usize::MAX };
    step.slots().filter(|(_, access)| *access != Access::Write).map(|(slot, _)| slot).take(count)
}

/// The tensors that a step changes in place. They are among both those that it reads and those that it writes.
pub(super) fn updated_slots(step: &Step) -> impl Iterator<Item = usize> + '_ {
    step.args.iter().filter(|arg| arg.access == Access::Update).flat_map(|arg| arg.operand.slots())
}

/// The tensors that a step writes or shapes.
pub(super) fn written_slots(step: &Step) -> impl Iterator<Item = usize> + '_ {
    let is_view = matches!(step.action, Action::View);
    let slots = step.slots().enumerate();
    slots
        .filter(move |(i, (_, access))| *access != Access::Read || (is_view && *i > 0))
        .map(|(_, (slot, _))| slot)
}

/// `None` if the memory plan is so tangled that following it would take more than linear time.
pub(super) fn analyse(plan: &Plan) -> Option<Flow> {
    let mut starts = vec![false; plan.steps.len() + 1];
    for (position, step) in plan.steps.iter().enumerate() {
        if let Action::JumpFalse(destination) = step.action {
            (starts[destination], starts[position + 1]) = (true, true);
        }
    }
    let operands = plan.steps.iter().map(|step| step.slots().count()).sum::<usize>() + plan.outputs.len();
    let mut walk = Walk { plan, fuel: 4096 + 32 * operands, seen: Seen::default() };
    for slot in plan.inputs.iter().flat_map(Operand::slots) {
        walk.write(None, slot, false);
    }
    let mut steps = Vec::with_capacity(plan.steps.len());
    for (position, step) in plan.steps.iter().enumerate() {
        let mut flow = StepFlow { starts_block: starts[position], ..StepFlow::default() };
        walk.end_block_if(flow.starts_block);
        for slot in read_slots(step) {
            flow.sources.push(walk.read(slot, &mut flow.reads)?);
        }
        let updated: Vec<usize> = updated_slots(step).collect();
        flow.writes.extend(written_slots(step).map(|slot| match step.action {
            Action::View => walk.shape(position, slot, flow.sources.first().and_then(|base| base.newest)),
            _ => walk.write(Some(position), slot, updated.contains(&slot)),
        }));
        steps.push(flow);
    }
    walk.end_block_if(starts[plan.steps.len()]);
    let mut results = Vec::new();
    for slot in plan.outputs.iter().flat_map(Operand::slots) {
        walk.read(slot, &mut results)?;
    }
    walk.end_block_if(true);
    walk.add_escapes(&mut results)?;
    let mut is_read = vec![false; walk.seen.definitions.len()];
    steps
        .iter()
        .flat_map(|step| &step.reads)
        .chain(&results)
        .for_each(|&definition| is_read[definition] = true);
    for step in &mut steps {
        step.needed =
            step.writes.iter().rposition(|&definition| is_read[definition]).map_or(0, |last| last + 1);
    }
    Some(Flow { definitions: walk.seen.definitions, steps, results })
}

struct Walk<'a> {
    plan: &'a Plan,
    fuel: usize,
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    definitions: Vec<Definition>,
    /// The writes of this block.
    bytes: Ledger<usize>,
    /// Who last shaped each view or empty tensor, in this block.
    shapes: HashMap<usize, usize>,
    /// The shapes that some block reads before it sets them.
    exposed_shapes: HashSet<usize>,
    /// What was left of `bytes` and `shapes` at the end of each block.
    surviving_bytes: Vec<(Place, usize)>,
    surviving_shapes: Vec<usize>,
}

impl Walk<'_> {
    fn write(&mut self, step: Option<usize>, slot: usize, is_update: bool) -> usize {
        let (definition, place) = (self.seen.definitions.len(), self.plan.slots[slot].place);
        self.seen.definitions.push(Definition { step, slot, is_update, base: None });
        self.seen.bytes.write(place, definition);
        if place.len == 0 {
            self.seen.shapes.insert(slot, definition);
        } else {
            self.seen.shapes.remove(&slot);
        }
        definition
    }

    fn shape(&mut self, step: usize, slot: usize, base: Option<usize>) -> usize {
        self.seen.definitions.push(Definition { step: Some(step), slot, is_update: false, base });
        self.seen.shapes.insert(slot, self.seen.definitions.len() - 1);
        self.seen.definitions.len() - 1
    }

    /// Adds what a read of `slot` depends on to `reads`.
    fn read(&mut self, slot: usize, reads: &mut Vec<usize>) -> Option<Source> {
        let (plan, first) = (self.plan, reads.len());
        let place = plan.slots[slot].place;
        reads.extend(self.seen.bytes.writers(place));
        self.fuel = self.fuel.checked_sub(reads.len() - first)?;
        let (newest, whole) = (reads[first..].iter().copied().max(), self.seen.bytes.whole(place));
        if whole.is_none() && matches!(plan.regions[place.region], Region::Arena(_)) {
            self.seen.bytes.read(place);
        }
        let shaper = self.seen.shapes.get(&slot).copied();
        self.add_chain(shaper, reads)?;
        if shaper > newest {
            return Some(Source { newest: shaper, exact: true });
        }
        let writer = whole.map(|only| self.seen.definitions[only].slot);
        if writer != Some(slot) {
            self.seen.exposed_shapes.insert(slot);
        }
        let exact = writer.is_some_and(|writer| {
            let (from, to) = (&plan.slots[writer], &plan.slots[slot]);
            let is_static_view = !from.is_dynamic() && !to.is_dynamic() && from.dtype() == to.dtype();
            writer == slot || (is_static_view && from.info().max_bytes() == to.info().max_bytes())
        });
        Some(Source { newest, exact })
    }

    /// Adds a definition and those of its bases: a view can be shaped again only if they are.
    fn add_chain(&mut self, mut next: Option<usize>, chain: &mut Vec<usize>) -> Option<()> {
        while let Some(definition) = next {
            self.fuel = self.fuel.checked_sub(1)?;
            chain.push(definition);
            next = self.seen.definitions[definition].base;
        }
        Some(())
    }

    fn end_block_if(&mut self, ends: bool) {
        if ends {
            self.seen.bytes.forget(|place, definition| self.seen.surviving_bytes.push((place, definition)));
            self.seen.surviving_shapes.extend(std::mem::take(&mut self.seen.shapes).into_values());
        }
    }

    fn add_escapes(&mut self, results: &mut Vec<usize>) -> Option<()> {
        let Seen { bytes: Ledger { exposed, .. }, surviving_bytes, .. } = &mut self.seen;
        self.plan.state.iter().flatten().for_each(|&place| exposed.insert(place, ()));
        let escaping =
            surviving_bytes.iter().filter(|(place, _)| exposed.overlapping(*place).next().is_some());
        results.extend(escaping.map(|(_, definition)| definition));
        for definition in std::mem::take(&mut self.seen.surviving_shapes) {
            if self.seen.exposed_shapes.contains(&self.seen.definitions[definition].slot) {
                self.add_chain(Some(definition), results)?;
            }
        }
        Some(())
    }
}
