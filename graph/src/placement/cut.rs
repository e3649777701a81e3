//! Makes a graph of each stretch of nodes, with slots for the values that cross between them.

use std::collections::{HashMap, HashSet};

use pteron_partition::{Component, Node as Entry, split_by_tags};
use pteron_runtime::arena::Arena;
use pteron_runtime::plan::{Place, Plan, Region, Slot};
use pteron_runtime::{Buffer, DimOrder, Result, TensorInfo, error};

use super::Home;
use super::order::is_recipe;
use crate::{Graph, Node, Op, Part, ValueId};

/// The parts in order, each with its home.
///
/// The first is the host's, and may be empty: it brings inputs of other dim orders into row-major slots. The last
/// stores all the region's outputs, since the file may have planned one over an input that a part before it still
/// needs. It is the host's too, unless the last stretch makes them all and can store them itself.
pub(super) fn parts(
    whole: &Part,
    homes: &[Home],
    recipes: &[bool],
    plan: &mut Plan,
) -> Result<Vec<(Home, Part)>> {
    let graph = &whole.graph;
    // Each part reads its states and follows its recipes for itself.
    let placed = graph.nodes.iter().zip(homes);
    let placed = placed.filter(|(node, _)| !matches!(node.op, Op::Read(_)) && !is_recipe(node, recipes));
    let (nodes, homes): (Vec<&Node>, Vec<Home>) = placed.map(|(node, &home)| (node, home)).unzip();
    let crossing = |values: &[ValueId]| -> Vec<usize> {
        let crosses =
            |id: &&ValueId| graph[**id].constant.is_none() && graph[**id].state.is_none() && !recipes[id.0];
        values.iter().filter(crosses).map(|id| id.0).collect()
    };
    let given = graph.inputs.iter().zip(&whole.inputs);
    let permuted = given.clone().filter(|(_, slot)| plan.slots[**slot].order() != DimOrder::CONTIGUOUS);
    let mut entries = vec![Entry::new(Some(0), Vec::new(), permuted.map(|(id, _)| id.0).collect())];
    let mut stretches: Vec<Home> = vec![None];
    let ends =
        nodes.iter().map(|node| (&node.inputs[..], &node.outputs[..])).chain([(&graph.outputs[..], &[][..])]);
    let last = homes.chunk_by(|a, b| a == b).next_back().unwrap_or_default();
    let made =
        nodes[nodes.len() - last.len()..].iter().flat_map(|node| &node.outputs).collect::<HashSet<_>>();
    let is_direct =
        graph.outputs.iter().all(|output| made.contains(output)) && are_plain(&whole.outputs, plan);
    let storer = last.first().copied().flatten().filter(|_| is_direct);
    for ((reads, writes), home) in ends.zip(homes.iter().copied().chain([storer])) {
        if stretches.last() != Some(&home) {
            stretches.push(home);
        }
        entries.push(Entry::new(Some(stretches.len() - 1), crossing(reads), crossing(writes)));
    }
    let order: Vec<usize> = (0..stretches.len()).collect();
    let components = split_by_tags(&order, &entries, &[]).map_err(|cause| error!("{cause}"))?;

    let mut crossings = Crossings::new(&components, plan);
    crossings.slots.extend(given.map(|(&id, &slot)| (id, slot)));
    let mut parts = Vec::new();
    for component in &components {
        let mut part = Copier::new(graph, recipes, &crossings.slots, whole.workspace);
        // The first entry and the last stand for the region's two ends.
        for node in component.nodes.iter().filter_map(|entry| nodes.get(entry.checked_sub(1)?)) {
            part.node(node)?;
        }
        let is_last = component.tag + 1 == components.len();
        let results = if is_last {
            graph.outputs.clone()
        } else {
            component.outputs.iter().map(|&id| ValueId(id)).collect()
        };
        let mut part = part.finish(&results)?;
        part.outputs =
            if is_last { whole.outputs.clone() } else { crossings.pass(graph, component, plan)? };
        if !(part.graph.nodes.is_empty() && part.outputs.is_empty()) {
            parts.push((stretches[component.tag], part));
        }
    }
    Ok(parts)
}

/// Whether the slots are row-major and apart, so that one step can write them all.
fn are_plain(slots: &[usize], plan: &Plan) -> bool {
    let mut places = Vec::from_iter(slots.iter().map(|&slot| plan.slots[slot].place));
    pteron_runtime::sort(&mut places, Place::lt);
    slots.iter().all(|&slot| plan.slots[slot].order() == DimOrder::CONTIGUOUS)
        && places.iter().all(|place| place.len > 0)
        && places.windows(2).all(|pair| !pair[0].overlaps(&pair[1]))
}

/// The host memory that values wait in between parts.
struct Crossings {
    region: usize,
    arena: Arena,
    slots: HashMap<ValueId, usize>,
    /// The last part that reads each value.
    last_reader: HashMap<usize, usize>,
}

impl Crossings {
    fn new(components: &[Component<usize>], plan: &mut Plan) -> Self {
        let reads = components.iter().flat_map(|part| part.inputs.iter().map(|&value| (value, part.tag)));
        let (region, arena) = (plan.add_region(Region::Arena(0)), Arena::new(Buffer::ALIGN as u64));
        Self { region, arena, slots: HashMap::new(), last_reader: reads.collect() }
    }

    /// Gives slots to a part's outputs. Only then are its inputs freed, so that the two never overlap.
    fn pass(&mut self, graph: &Graph, part: &Component<usize>, plan: &mut Plan) -> Result<Vec<usize>> {
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
        let mut outputs = Vec::new();
        for id in part.outputs.iter().map(|&id| ValueId(id)) {
            let (value, len) = (&graph[id], graph[id].max_bytes());
            let info = TensorInfo::new(value.dtype, value.bounds(), DimOrder::CONTIGUOUS, value.dynamic)?;
            let mut slot = Slot::new(
                info,
                Place { region: self.region, offset: size(self.arena.take(len as u64)), len },
            );
            slot.origin = value.origin;
            outputs.push(plan.add_slot(slot));
            self.slots.insert(id, plan.slots.len() - 1);
        }
        plan.regions[self.region] = Region::Arena(size(self.arena.peak()));
        for id in part.inputs.iter().filter(|id| self.last_reader[id] == part.tag) {
            let place = self.slots.get(&ValueId(*id)).map(|&slot| plan.slots[slot].place);
            if let Some(place) = place.filter(|place| place.region == self.region) {
                self.arena.give_back(place.offset as u64, place.len as u64);
            }
        }
        Ok(outputs)
    }
}

/// Copies nodes into a graph of their own.
struct Copier<'a> {
    from: &'a Graph,
    recipes: &'a [bool],
    slots: &'a HashMap<ValueId, usize>,
    part: Part,
    values: HashMap<ValueId, ValueId>,
    /// The part's number for each state that it uses.
    states: HashMap<usize, usize>,
}

impl<'a> Copier<'a> {
    fn new(
        from: &'a Graph,
        recipes: &'a [bool],
        slots: &'a HashMap<ValueId, usize>,
        workspace: usize,
    ) -> Self {
        let mut graph = Graph::with_allowance(from.allowance);
        (graph.origin, graph.is_optimized) = (from.origin, from.is_optimized);
        let part = Part { graph, inputs: Vec::new(), outputs: Vec::new(), workspace };
        Self { from, recipes, slots, part, values: HashMap::new(), states: HashMap::new() }
    }

    fn state(&mut self, state: usize) -> usize {
        *self.states.entry(state).or_insert_with(|| {
            self.part.graph.states.push(self.from.states[state].clone());
            self.part.graph.states.len() - 1
        })
    }

    /// A value like `id`, which no node makes yet.
    fn twin(&mut self, id: ValueId) -> Result<ValueId> {
        let value = &self.from[id];
        let (state, twin) = (value.state.map(|state| self.state(state)), &mut self.part.graph);
        let new = twin.value(value.dtype, value.shape.clone(), value.dynamic)?;
        (twin.values[new.0].origin, twin.values[new.0].state) = (value.origin, state);
        self.values.insert(id, new);
        Ok(new)
    }

    fn read(&mut self, id: ValueId) -> Result<ValueId> {
        if let Some(&known) = self.values.get(&id) {
            return Ok(known);
        }
        if let Some(constant) = self.from[id].constant.as_deref() {
            return self.part.graph.constant(constant.clone());
        }
        if let Some(maker) = self.from[id].producer.filter(|_| self.recipes[id.0]) {
            self.node(&self.from.nodes[maker])?;
            let new = self.values[&id];
            self.part.graph.values[new.0].is_settled = true;
            return Ok(new);
        }
        let new = self.twin(id)?;
        match self.part.graph[new].state {
            Some(state) => self.part.graph.append(Op::Read(state), Vec::new(), vec![new]),
            None => {
                self.part.graph.inputs.push(new);
                self.part
                    .inputs
                    .push(*self.slots.get(&id).ok_or_else(|| error!("a value is used before it is made"))?);
            }
        }
        Ok(new)
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        self.part.graph.stand_for(node);
        let inputs = node.inputs.iter().map(|&input| self.read(input)).collect::<Result<_>>()?;
        let outputs = node.outputs.iter().map(|&output| self.twin(output)).collect::<Result<_>>()?;
        let op = if let Op::Write(state) = node.op { Op::Write(self.state(state)) } else { node.op.clone() };
        self.part.graph.push(Node { op, inputs, outputs, covers: node.covers.clone(), ..*node });
        Ok(())
    }

    fn finish(mut self, results: &[ValueId]) -> Result<Part> {
        for &result in results {
            let output = self.read(result)?;
            self.part.graph.output(output);
        }
        self.part.graph.sweep();
        Ok(self.part)
    }
}
