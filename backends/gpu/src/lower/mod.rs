//! Turns the nodes of a part into a [`Schedule`].
//!
//! A rearrangement only gives an array other strides. Any other node becomes a job, which waits for its one user, so
//! that element-wise work and the copy into a cache or a concatenation become the end of the kernel before them.
//!
//! Lowering is also what says whether a node is supported: it is tried alone, and an error is the objection.

mod attention;
mod calls;
mod depthwise;
mod elementwise;
mod images;
mod indexing;
mod jobs;
mod llama;
mod movement;
mod preludes;
mod products;
mod reductions;
mod schedule;
mod tiling;
mod views;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use pteron_graph::{Dim, Graph, Node, Op, Role, Size, ValueId};
use pteron_runtime::plan::Lineage;
use pteron_runtime::{DType, Result, bail, ensure};

use self::jobs::Job;
pub(crate) use self::schedule::*;
pub(crate) use self::views::is_view;
use crate::array::{Array, MAX_AXES};
use crate::device::Abilities;
use crate::lanes::Lane;

/// What is known at load of an array's strides.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// Row-major, at any offset.
    Dense,
    /// Dense rows of this length, at one distance from each other.
    Rows(usize),
    Any,
}

#[derive(Clone, Copy)]
struct Entry {
    store: StoreId,
    dtype: DType,
    order: Order,
    /// The most elements that it can have.
    capacity: usize,
    /// Whether it is the same in every run, and so is in the schedule already.
    is_known: bool,
    /// Whether its offset is a multiple of 4 in every run.
    is_aligned: bool,
}

struct Lowering<'a> {
    graph: &'a Graph,
    abilities: &'a Abilities,
    /// For each value, whether it is made of constants, and whether a 16-bit one must be rounded. Both may be empty.
    recipes: Vec<bool>,
    must_round: Vec<bool>,
    schedule: Schedule,
    entries: Vec<Entry>,
    values: HashMap<ValueId, ArrayId>,
    /// The stores of the states, by their numbers, and of the faults.
    states: HashMap<usize, StoreId>,
    faults: Option<StoreId>,
    has_updated: bool,
    /// The indices that a stage has held to a range.
    checked: HashSet<(ValueId, Range<i64>)>,
    /// The jobs that wait for their user, by the array that each makes.
    waiting: BTreeMap<ArrayId, Job>,
    /// What the next stage starts with.
    actions: Vec<Action>,
    /// Of the node in hand.
    lineage: Lineage,
    name: &'static str,
}

/// Why a node cannot be lowered, if it cannot.
pub(crate) fn check(graph: &Graph, node: &Node, abilities: &Abilities) -> Result<()> {
    Lowering::new(graph, abilities).node(node)
}

pub(crate) fn lower(graph: &Graph, abilities: &Abilities) -> Result<Schedule> {
    let (recipes, must_round) = (pteron_graph::recipes(graph), must_round(graph));
    let mut lowering = Lowering { recipes, must_round, ..Lowering::new(graph, abilities) };
    for (index, &input) in graph.inputs.iter().enumerate() {
        let array = lowering.root(input, |bytes| Store::Input(index, bytes))?;
        lowering.schedule.inputs.push(lowering.crossing(array));
    }
    for node in &graph.nodes {
        if !node.outputs.first().is_some_and(|output| lowering.recipes[output.index()]) {
            lowering.node(node)?;
        }
    }
    for &output in &graph.outputs {
        let array = lowering.dense(output)?;
        lowering.schedule.outputs.push(lowering.crossing(array));
    }
    lowering.stage(Work::Download, Lineage { main: lowering.lineage.main, covers: Vec::new() });
    Ok(lowering.schedule)
}

/// The values that reach one of PyTorch's own operators, which must see them as their type holds them.
fn must_round(graph: &Graph) -> Vec<bool> {
    let mut all = vec![false; graph.value_count()];
    for node in graph.nodes.iter().rev() {
        let passes_on =
            node.op.role() <= Role::Moves && node.outputs.iter().any(|output| all[output.index()]);
        let is_exact = !node.may_widen || passes_on || node.updates().next().is_some();
        node.inputs.iter().for_each(|input| all[input.index()] |= is_exact);
    }
    all
}

impl<'a> Lowering<'a> {
    fn new(graph: &'a Graph, abilities: &'a Abilities) -> Self {
        let (recipes, must_round, schedule, entries, values, states, faults, waiting, actions, lineage) =
            Default::default();
        let (has_updated, name) = (false, "");
        Self {
            graph,
            abilities,
            recipes,
            must_round,
            schedule,
            entries,
            values,
            states,
            faults,
            has_updated,
            checked: HashSet::new(),
            waiting,
            actions,
            lineage,
            name,
        }
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        (self.lineage, self.name) = (node.lineage(), node.op.name());
        if node.updates().next().is_some() {
            self.finish_readers_of_state()?;
        }
        match &node.op {
            Op::Unary(_) | Op::Binary(..) | Op::Math(_) | Op::Compare(_) | Op::Select | Op::Cast(_) => {
                self.elementwise(node)
            }
            Op::Quantize(..) | Op::Dequantize | Op::Copy => self.elementwise(node),
            Op::Reshape(sizes) => self.reshape(node, sizes),
            Op::Permute(_) | Op::Broadcast(_) | Op::Slice(_) | Op::Strided(_) => self.view(node),
            Op::Fill(number, _) => self.fill_like(node, *number),
            Op::Pad(pad) => self.pad(node, pad),
            Op::Concat(axis) => self.concat(node, *axis),
            Op::Take(axis) => self.take(node, *axis),
            Op::Gather(axis) => self.gather(node, *axis),
            Op::Scatter { axis, adds } => self.scatter(node, *axis, *adds),
            Op::Reduce(kind, axes) => self.reduce(node, *kind, axes.clone()),
            Op::Pool(kind, window, then) => self.pool(node, Some(*kind), *window, *then),
            Op::ArgMaxPool(window) => self.pool(node, None, *window, None),
            Op::MatMul => self.matmul(node),
            Op::Filter(filter) => self.filter(node, filter),
            Op::Linear(_) | Op::Conv(_) | Op::ConvTranspose(..) => self.layer(node),
            Op::Gate(function) => self.gate(node, *function),
            Op::Resize(_, aligns_corners) => self.resize(node, *aligns_corners),
            Op::Softmax => self.softmax(node, self.graph[node.inputs[0]].rank() - 1, false),
            Op::Norm(norm) => self.norm(node, norm),
            Op::GroupNorm(norm) => self.group_norm(node, norm),
            Op::Rotate(pairing) => self.rotate(node, *pairing),
            Op::Attention(attention) => self.attention(node, attention),
            Op::Read(_) => self.array(node.outputs[0]).map(drop),
            Op::Write(_) => self.write_state(node),
            Op::Call(call) => self.call(node, call),
            // Palettes of constants are recipes.
            Op::Lookup | Op::Private(_) => bail!(Unsupported, "the GPU has no kernel for it"),
        }
    }

    fn stage(&mut self, work: Work, lineage: Lineage) {
        self.schedule.stages.push(Stage { actions: std::mem::take(&mut self.actions), work, lineage });
    }

    fn culprit(&self) -> Culprit {
        (self.lineage.main.instruction, self.name)
    }

    fn store(&mut self, store: Store) -> StoreId {
        self.schedule.stores.push(store);
        StoreId(self.schedule.stores.len() - 1)
    }

    fn faults(&mut self) -> StoreId {
        let faults = self.faults.unwrap_or_else(|| self.store(Store::Faults));
        *self.faults.insert(faults)
    }

    fn add(&mut self, entry: Entry, array: Array) -> ArrayId {
        self.entries.push(entry);
        self.schedule.arrays.push(array);
        ArrayId(self.entries.len() - 1)
    }

    fn entry(&self, array: ArrayId) -> Entry {
        self.entries[array.0]
    }

    fn lane(&self, array: ArrayId) -> Lane {
        // No array of another type is ever added.
        Lane::of(self.entry(array).dtype).unwrap_or(Lane::Real)
    }

    /// What a kernel binds to read an array.
    fn source(&self, array: ArrayId) -> (StoreId, Lane) {
        (self.entry(array).store, self.lane(array))
    }

    fn crossing(&self, array: ArrayId) -> Crossing {
        let Entry { store, dtype, capacity, .. } = self.entry(array);
        Crossing { array, store, dtype, capacity }
    }

    /// The bytes of a buffer for so many elements, if the device can bind one.
    fn room(&self, count: usize, dtype: DType) -> Result<usize> {
        let (bytes, limit) = (count.saturating_mul(Lane::of(dtype)?.bytes()), self.abilities.binding_bytes);
        ensure!(
            bytes <= limit,
            Unsupported,
            "a tensor takes {bytes} bytes, and the GPU's buffers hold {limit}"
        );
        Ok(bytes)
    }

    /// A dense array in a new store.
    fn fresh(
        &mut self,
        shape: &[usize],
        dtype: DType,
        store: impl FnOnce(usize) -> Store,
    ) -> Result<ArrayId> {
        let array = Array::dense(shape)?;
        let store = self.store(store(self.room(array.count(), dtype)?));
        Ok(self.add(
            Entry {
                store,
                dtype,
                order: Order::Dense,
                capacity: array.count(),
                is_known: true,
                is_aligned: true,
            },
            array,
        ))
    }

    /// The array of a value that no node of the part makes.
    fn root(&mut self, id: ValueId, store: impl FnOnce(usize) -> Store) -> Result<ArrayId> {
        let value = &self.graph[id];
        let array = self.fresh(&value.bounds(), value.dtype, store)?;
        self.entries[array.0].is_known = !value.dynamic;
        self.values.insert(id, array);
        Ok(array)
    }

    fn is_constant(&self, value: ValueId) -> bool {
        self.graph[value].constant.is_some() || self.recipes.get(value.index()) == Some(&true)
    }

    /// A value's array. Its elements may not have been computed: see [`stored`](Self::stored).
    fn array(&mut self, value: ValueId) -> Result<ArrayId> {
        match (self.values.get(&value), self.graph[value].state) {
            (Some(&array), _) => Ok(array),
            // Every version lies in the same store.
            (_, Some(state)) => {
                let array = self.root(value, |_| Store::State(state))?;
                self.entries[array.0].store =
                    *self.states.entry(state).or_insert(self.entries[array.0].store);
                Ok(array)
            }
            _ if self.is_constant(value) => self.root(value, |_| Store::Constant(value)),
            // Only a node that is tried alone has operands that nothing has made.
            _ => self.root(value, Store::Scratch),
        }
    }

    /// An array that a rule gives: now if all that it needs is known, and otherwise in each run.
    fn derive(
        &mut self,
        entry: Entry,
        from: &[ArrayId],
        numbers: &[Size],
        mut rule: impl FnMut(&[Array], &[i64]) -> Result<Array> + Send + 'static,
    ) -> Result<ArrayId> {
        let known =
            from.iter().map(|&array| self.entry(array).is_known.then(|| self.schedule.arrays[array.0]));
        let fixed =
            numbers.iter().map(|size| if let Size::Fixed(number) = size { Some(*number) } else { None });
        if let (Some(arrays), Some(numbers)) =
            (known.collect::<Option<Vec<_>>>(), fixed.collect::<Option<Vec<_>>>())
        {
            let array = rule(&arrays, &numbers)?;
            let order = if array.is_contiguous() { Order::Dense } else { entry.order };
            return Ok(
                self.add(Entry { order, is_known: true, is_aligned: array.offset % 4 == 0, ..entry }, array)
            );
        }
        let (array, culprit) =
            (self.add(Entry { is_known: false, ..entry }, Array::default()), self.culprit());
        let (from, numbers, rule) = (from.into(), numbers.into(), Box::new(rule));
        self.actions.push(Action::Derive { array, from, numbers, rule, culprit });
        Ok(array)
    }

    /// Another look at the store of the first array, which only kernels see.
    fn look(
        &mut self,
        from: &[ArrayId],
        numbers: &[Size],
        rule: impl FnMut(&[Array], &[i64]) -> Result<Array> + Send + 'static,
    ) -> Result<ArrayId> {
        self.derive(
            Entry { order: Order::Any, is_aligned: false, ..self.entry(from[0]) },
            from,
            numbers,
            rule,
        )
    }

    /// The array of a node's result, in a store of its own or as a view of another array. It is held to what the graph
    /// has planned, so that it fits any buffer that is sized by that.
    fn define(
        &mut self,
        id: ValueId,
        view: Option<(ArrayId, Order)>,
        (from, numbers): (&[ArrayId], &[Size]),
        mut rule: impl FnMut(&[Array], &[i64]) -> Result<Array> + Send + 'static,
    ) -> Result<ArrayId> {
        let value = &self.graph[id];
        let (bounds, capacity, dtype, is_dynamic) =
            (value.bounds(), value.count(), value.dtype, value.dynamic);
        ensure!(bounds.len() <= MAX_AXES, Unsupported, "a tensor has more than {MAX_AXES} axes");
        let bytes = self.room(capacity, dtype)?;
        let (store, order) = match view {
            Some((base, order)) => (self.entry(base).store, order),
            None => (self.store(Store::Scratch(bytes)), Order::Dense),
        };
        let checked = move |arrays: &[Array], numbers: &[i64]| {
            let array = rule(arrays, numbers)?;
            let (shape, most) = (array.shape(), if is_dynamic { "at most " } else { "" });
            let fits = if is_dynamic {
                shape.len() == bounds.len() && array.count() <= capacity
            } else {
                shape == bounds
            };
            ensure!(fits, "the result has shape {shape:?}, but the program planned {most}{bounds:?}");
            Ok(array)
        };
        let array = self.derive(
            Entry { store, dtype, order, capacity, is_known: false, is_aligned: view.is_none() },
            from,
            numbers,
            checked,
        )?;
        self.values.insert(id, array);
        Ok(array)
    }

    /// The array of a node's result, by the graph's own rule.
    fn result(&mut self, node: &Node) -> Result<ArrayId> {
        let from = node.inputs.iter().map(|&input| self.shape_only(input)).collect::<Result<Vec<_>>>()?;
        self.define(node.outputs[0], None, (&from, &[]), inference(node.op.clone()))
    }

    /// An array with a value's shape. A constant's elements need not fit the device for that.
    fn shape_only(&mut self, value: ValueId) -> Result<ArrayId> {
        if !self.graph[value].is_settled || self.graph[value].dynamic || self.values.contains_key(&value) {
            return self.array(value);
        }
        let (array, store) = (Array::dense(&self.graph[value].bounds())?, self.store(Store::Scratch(0)));
        Ok(self.add(
            Entry {
                store,
                dtype: DType::F32,
                order: Order::Dense,
                capacity: 0,
                is_known: true,
                is_aligned: true,
            },
            array,
        ))
    }
}

/// The rule that gives a dense array of an operation's shape.
fn inference(op: Op) -> impl FnMut(&[Array], &[i64]) -> Result<Array> + Send + 'static {
    let (mut operands, mut result) = (Vec::<Vec<Dim>>::new(), Vec::with_capacity(2 * MAX_AXES));
    move |arrays, _| {
        operands.resize_with(arrays.len(), || Vec::with_capacity(MAX_AXES));
        for (dims, array) in operands.iter_mut().zip(arrays) {
            dims.clear();
            dims.extend(array.shape().iter().map(|&size| Dim::fixed(size)));
        }
        op.infer(&&operands[..], &mut result)?;
        ensure!(result.len() <= MAX_AXES, Unsupported, "a tensor has more than {MAX_AXES} axes");
        Ok(Array::of_axes(0, result.iter().map(|dim| (dim.bound, 0))).packed())
    }
}
