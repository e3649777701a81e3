//! Values that are written once, and nodes in execution order.
//!
//! Every value is dense and row-major. Layouts are explicit [`Op::Permute`] nodes, which passes move and cancel.

use std::ops::Index;

use foldhash::HashMap;
use pteron_runtime::plan::NodeOrigin;
use pteron_runtime::{DType, MAX_RANK, Origin, Result, element_count, ensure};

use crate::lineage::Work;
use crate::{Constant, Dim, Op, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub(crate) usize);

impl ValueId {
    /// Its place in a table of [`Graph::value_count`] entries.
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Clone, Debug)]
pub struct Value {
    pub dtype: DType,
    pub shape: Vec<Dim>,
    /// Whether the shape is settled only when the method runs.
    pub dynamic: bool,
    /// Boxed, since rules leave many values behind that have none.
    pub constant: Option<Box<Constant>>,
    /// The file's value that this one equals, for traces.
    pub origin: Option<Origin>,
    /// The entry of [`Graph::states`] that it is a version of.
    pub state: Option<usize>,
    /// Whether it depends on constants alone, so that folding may make it one.
    pub is_settled: bool,
    /// Whether a result of the graph can depend on the sign of its zeros.
    pub(crate) shows_zero_signs: bool,
    /// How often live nodes and the graph's outputs name it.
    pub(crate) uses: usize,
    pub(crate) producer: Option<usize>,
    /// What a rule has put in its place.
    pub(crate) replacement: Option<ValueId>,
}

impl Value {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn bounds(&self) -> Vec<usize> {
        self.shape.iter().map(|dim| dim.bound).collect()
    }

    /// The number of elements, at the bounds.
    pub fn count(&self) -> usize {
        self.shape.iter().map(|dim| dim.bound).product()
    }

    pub fn max_bytes(&self) -> usize {
        self.count() * self.dtype.size()
    }

    pub fn uses(&self) -> usize {
        self.uses
    }

    /// The position of the node that makes it.
    pub fn producer(&self) -> Option<usize> {
        self.producer
    }

    /// Whether it is f16 or bf16.
    pub fn is_narrow(&self) -> bool {
        matches!(self.dtype, DType::F16 | DType::BF16)
    }

    /// Whether the two have the same bounds. Their shapes can still differ: a size that drops to 1 is broadcast.
    pub fn has_bounds_of(&self, other: &Self) -> bool {
        self.shape.iter().map(|dim| dim.bound).eq(other.shape.iter().map(|dim| dim.bound))
    }

    /// Whether it can stand where `planned` is expected.
    pub fn fits(&self, planned: &Self) -> bool {
        self.dtype == planned.dtype && self.has_bounds_of(planned) && (planned.dynamic || !self.dynamic)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    /// Exactly one, except for [`Op::Call`].
    pub outputs: Vec<ValueId>,
    /// The work in the file that it was made for. Errors name its instruction.
    pub origin: NodeOrigin,
    /// The work in the file that it does, the heaviest first. There is none in a node that only serves another.
    pub covers: Vec<Work>,
    /// Whether a 16-bit result may be kept more precise than its type, until an [`Op::Cast`] rounds it.
    ///
    /// Payloads name a type to store values in, and their own runtimes fuse as they like. PyTorch rounds after every
    /// operator, and a model can depend on that, so its instructions are never widened or fused.
    pub may_widen: bool,
}

pub struct Graph {
    pub(crate) values: Vec<Value>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub states: Vec<State>,
    /// The [`Node::origin`] of new nodes.
    pub origin: NodeOrigin,
    /// The [`Node::may_widen`] of new nodes.
    pub may_widen: bool,
    /// Whether the passes have been over it. If not, a target too does no more than it must, so that there is a plain
    /// path to check the other against.
    pub is_optimized: bool,
    /// Equal constants are one value, so that what is computed from them can be shared.
    constants: HashMap<Vec<u8>, ValueId>,
    /// The bytes of numbers that were made at load: in constants, and in nodes.
    pub(crate) made_bytes: [usize; 2],
    /// The most that those may add up to. A file can name one vector in many nodes, each of which copies it.
    pub(crate) allowance: usize,
}

impl Default for Graph {
    fn default() -> Self {
        Self::with_allowance(usize::MAX)
    }
}

impl Index<ValueId> for Graph {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }
}

impl Graph {
    /// An empty graph that holds at most this many bytes of numbers that are not the file's.
    pub fn with_allowance(allowance: usize) -> Self {
        let (values, nodes, inputs, outputs, states, origin, constants) = Default::default();
        let (may_widen, is_optimized, made_bytes) = (false, false, [0; 2]);
        Self {
            values,
            nodes,
            inputs,
            outputs,
            states,
            origin,
            may_widen,
            is_optimized,
            constants,
            made_bytes,
            allowance,
        }
    }

    /// The bytes of the numbers that importers and rules have made, and that the graph still holds.
    pub fn made_bytes(&self) -> usize {
        self.made_bytes[0].saturating_add(self.made_bytes[1])
    }

    /// Checks, before they are made, that the graph can hold more such bytes.
    pub fn ensure_allowance(&self, more: usize) -> Result<()> {
        let fits = more == 0 || self.made_bytes().saturating_add(more) <= self.allowance;
        ensure!(fits, Limit, "the layers' parameters take over {} bytes; raise `max_memory`", self.allowance);
        Ok(())
    }

    /// A value that no node makes yet. Its size in bytes is known to fit `isize`.
    pub fn value(&mut self, dtype: DType, shape: Vec<Dim>, dynamic: bool) -> Result<ValueId> {
        ensure!(shape.len() <= MAX_RANK, Unsupported, "a tensor may have at most {MAX_RANK} axes");
        let mut bounds = [dtype.size(); MAX_RANK + 1];
        bounds.iter_mut().zip(&shape).for_each(|(bound, dim)| *bound = dim.bound);
        let fits = element_count(&bounds[..=shape.len()]).is_some();
        ensure!(fits, Limit, "a tensor of shape {shape:?} is too large");
        self.values.push(Value {
            dtype,
            shape,
            dynamic,
            constant: None,
            origin: None,
            state: None,
            is_settled: false,
            shows_zero_signs: true,
            uses: 0,
            producer: None,
            replacement: None,
        });
        Ok(ValueId(self.values.len() - 1))
    }

    pub fn input(&mut self, dtype: DType, bounds: &[usize], dynamic: bool) -> Result<ValueId> {
        let value = self.value(dtype, Dim::of_bounds(bounds, dynamic), dynamic)?;
        self.inputs.push(value);
        Ok(value)
    }

    pub fn output(&mut self, value: ValueId) {
        self.values[value.0].uses += 1;
        self.outputs.push(value);
    }

    pub fn constant(&mut self, constant: Constant) -> Result<ValueId> {
        let mut key = Vec::with_capacity(128);
        constant.identify(&mut key);
        if let Some(&known) = self.constants.get(&key) {
            return Ok(known);
        }
        self.ensure_allowance(constant.made_bytes())?;
        self.made_bytes[0] += constant.made_bytes();
        let value = self.value(constant.dtype(), Dim::of_bounds(constant.shape(), false), false)?;
        (self.values[value.0].constant, self.values[value.0].is_settled) = (Some(constant.into()), true);
        self.constants.insert(key, value);
        Ok(value)
    }

    /// Appends a node, if its operands have types and shapes that the operation accepts.
    pub fn add(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        let dtype = op.result_type(&inputs.iter().map(|&input| self[input].dtype).collect::<Vec<_>>())?;
        let mut shape = Vec::new();
        op.infer(&(&*self, inputs), &mut shape)?;
        // A reshape to fixed sizes is how a dynamic value becomes static: each run checks it.
        let dynamic = shape.iter().any(|dim| !dim.is_fixed())
            || (!matches!(op, Op::Reshape(_)) && inputs.iter().any(|&input| self[input].dynamic));
        self.ensure_allowance(op.made_bytes())?;
        self.made_bytes[1] += op.made_bytes();
        let output = self.value(dtype, shape, dynamic)?;
        self.append(op, inputs.into(), vec![output]);
        Ok(output)
    }

    /// Appends a node that makes the given values. It is for the operations that have no shape rule.
    pub fn append(&mut self, op: Op, inputs: Vec<ValueId>, outputs: Vec<ValueId>) {
        inputs.iter().for_each(|input| self.values[input.0].uses += 1);
        let is_settled = op.is_pure() && inputs.iter().all(|&input| self[input].is_settled);
        outputs.iter().for_each(|output| self.values[output.0].is_settled = is_settled);
        self.push(Node {
            op,
            inputs,
            outputs,
            origin: self.origin,
            covers: Vec::new(),
            may_widen: self.may_widen,
        });
    }

    pub(crate) fn push(&mut self, node: Node) {
        node.outputs.iter().for_each(|output| self.values[output.0].producer = Some(self.nodes.len()));
        self.nodes.push(node);
    }

    /// Makes new nodes stand for `node`.
    pub fn stand_for(&mut self, node: &Node) {
        (self.origin, self.may_widen) = (node.origin, node.may_widen);
    }

    /// The operation that makes `value`, and its operands.
    pub fn made_by(&self, value: ValueId) -> Option<(&Op, &[ValueId])> {
        let node = &self.nodes[self[value].producer?];
        Some((&node.op, &node.inputs))
    }

    /// As [`made_by`](Self::made_by), if the value has one use: the node can then be fused into its user.
    pub fn made_only_for(&self, value: ValueId) -> Option<(&Op, &[ValueId])> {
        self.made_by(value).filter(|_| self[value].uses == 1)
    }

    /// Whether a node computes in floats that a fused kernel may round differently.
    pub fn is_fusable(&self, node: &Node) -> bool {
        let result = node.outputs.first().map(|&output| &self[output]);
        result.is_some_and(|result| result.dtype == DType::F32 || (node.may_widen && result.is_narrow()))
    }

    /// Forgets the values that rules have left behind, and numbers the others anew. They are most of a graph's memory,
    /// which a target that packs weights would otherwise hold at its peak.
    pub fn compact(&mut self) {
        let (mut numbers, mut old) = (vec![None; self.values.len()], std::mem::take(&mut self.values));
        let named = self.nodes.iter_mut().flat_map(|node| node.inputs.iter_mut().chain(&mut node.outputs));
        for id in self.inputs.iter_mut().chain(named).chain(&mut self.outputs) {
            *id = *numbers[id.0].get_or_insert_with(|| {
                let value = &mut old[id.0];
                let (shape, constant) = (std::mem::take(&mut value.shape), value.constant.take());
                self.values.push(Value { shape, constant, replacement: None, ..*value });
                ValueId(self.values.len() - 1)
            });
        }
        self.constants = HashMap::default();
        self.nodes.shrink_to_fit();
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    pub fn value_ids(&self) -> impl Iterator<Item = ValueId> + use<> {
        (0..self.values.len()).map(ValueId)
    }
}
