//! The engine's graph: values that are written once, and nodes in execution order.
//!
//! Every value is dense and row-major. Layouts are explicit [`Op::Permute`] nodes, which passes move and cancel.

mod attention;
mod call;
mod constant;
mod dim;
mod infer;
mod op;
mod rewrite;
mod signed_zeros;
mod view;
mod weights;

use std::collections::HashMap;
use std::ops::Index;

pub use attention::{Attention, Heads, Layout};
pub use call::{Argument, Call};
pub use constant::Constant;
pub use dim::{Dim, Extent};
pub(crate) use infer::broadcast;
pub use op::{Conv, Linear, Norm, Op, Pad, Pairing, Slice};
pub use pteron_compute::{Binary, ConvShape, Pool, Unary, Window};
use pteron_runtime::{DType, MAX_RANK, Origin, Result, element_count, ensure};
pub(crate) use rewrite::Rule;
pub use view::View;
pub use weights::Weights;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub(crate) usize);

#[derive(Clone, Debug)]
pub struct Value {
    pub dtype: DType,
    pub shape: Vec<Dim>,
    /// Whether the shape is settled only when the method runs.
    pub dynamic: bool,
    pub constant: Option<Constant>,
    /// The file's value that this one equals, for traces.
    pub origin: Option<Origin>,
    /// Whether a result of the graph can depend on the sign of its zeros.
    shows_zero_signs: bool,
    /// How often live nodes and the graph's outputs name it.
    uses: usize,
    producer: Option<usize>,
    /// What a rule has put in its place.
    replacement: Option<ValueId>,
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

    /// Whether the two have the same bounds. Their shapes can still differ: a size that drops to 1 is broadcast.
    pub fn has_bounds_of(&self, other: &Self) -> bool {
        self.shape.iter().map(|dim| dim.bound).eq(other.shape.iter().map(|dim| dim.bound))
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    /// Exactly one, except for [`Op::Call`].
    pub outputs: Vec<ValueId>,
    /// The instruction of the file that the node does, or is part of.
    pub instruction: usize,
}

pub struct Graph {
    values: Vec<Value>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<ValueId>,
    pub(crate) outputs: Vec<ValueId>,
    /// What new nodes are attributed to.
    pub(crate) instruction: usize,
    /// Equal constants are one value, so that what is computed from them can be shared.
    constants: HashMap<Vec<u8>, ValueId>,
    /// The bytes of numbers that were made at load: in constants, and in nodes.
    made_bytes: [usize; 2],
    /// The most that those may add up to. A file can name one vector in many nodes, each of which copies it.
    allowance: usize,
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
    pub(crate) fn with_allowance(allowance: usize) -> Self {
        let (values, nodes, inputs, outputs, constants) = Default::default();
        Self { values, nodes, inputs, outputs, instruction: 0, constants, made_bytes: [0; 2], allowance }
    }

    /// The bytes of the numbers that importers and rules have made, and that the graph still holds.
    pub(crate) fn made_bytes(&self) -> usize {
        self.made_bytes[0].saturating_add(self.made_bytes[1])
    }

    fn ensure_allowance(&self, more: usize) -> Result<()> {
        let fits = more == 0 || self.made_bytes().saturating_add(more) <= self.allowance;
        ensure!(fits, Limit, "the layers' parameters take over {} bytes; raise `max_memory`", self.allowance);
        Ok(())
    }

    /// A value that no node makes yet. Its size in bytes is known to fit `isize`.
    pub(crate) fn value(&mut self, dtype: DType, shape: Vec<Dim>, dynamic: bool) -> Result<ValueId> {
        let bounds: Vec<usize> = shape.iter().map(|dim| dim.bound).chain([dtype.size()]).collect();
        ensure!(shape.len() <= MAX_RANK, Unsupported, "a tensor may have at most {MAX_RANK} axes");
        ensure!(element_count(&bounds).is_some(), Limit, "a tensor of shape {shape:?} is too large");
        let (constant, origin, producer, replacement) = (None, None, None, None);
        let (shows_zero_signs, uses) = (true, 0);
        self.values.push(Value {
            dtype,
            shape,
            dynamic,
            constant,
            origin,
            shows_zero_signs,
            uses,
            producer,
            replacement,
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
        let mut key = Vec::new();
        constant.identify(&mut key);
        if let Some(&known) = self.constants.get(&key) {
            return Ok(known);
        }
        self.ensure_allowance(constant.made_bytes())?;
        self.made_bytes[0] += constant.made_bytes();
        let value = self.value(constant.dtype(), Dim::of_bounds(constant.shape(), false), false)?;
        self.values[value.0].constant = Some(constant);
        self.constants.insert(key, value);
        Ok(value)
    }

    /// A constant of no axes.
    pub fn scalar(&mut self, value: f32) -> Result<ValueId> {
        self.constant(Constant::of_floats(&[value], &[])?)
    }

    /// Appends a node, if its operands have types and shapes that the operation accepts.
    pub fn add(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        let dtype = op.result_type(&inputs.iter().map(|&input| self[input].dtype).collect::<Vec<_>>())?;
        let shapes: Vec<&[Dim]> = inputs.iter().map(|&input| &self[input].shape[..]).collect();
        let mut shape = Vec::new();
        op.infer(&shapes, &mut shape)?;
        let dynamic = shape.iter().any(|dim| !dim.is_fixed())
            || (!matches!(op, Op::Reshape(_)) && inputs.iter().any(|&input| self[input].dynamic));
        self.ensure_allowance(op.made_bytes())?;
        self.made_bytes[1] += op.made_bytes();
        let output = self.value(dtype, shape, dynamic)?;
        self.append(op, inputs.into(), vec![output]);
        Ok(output)
    }

    /// Appends a node that makes the given values.
    pub(crate) fn append(&mut self, op: Op, inputs: Vec<ValueId>, outputs: Vec<ValueId>) {
        inputs.iter().for_each(|input| self.values[input.0].uses += 1);
        self.push(Node { op, inputs, outputs, instruction: self.instruction });
    }

    fn push(&mut self, node: Node) {
        node.outputs.iter().for_each(|output| self.values[output.0].producer = Some(self.nodes.len()));
        self.nodes.push(node);
    }

    /// `value` with the given fixed shape.
    pub fn reshape(&mut self, value: ValueId, shape: &[usize]) -> Result<ValueId> {
        self.add(Op::Reshape(Dim::of_bounds(shape, false)), &[value])
    }

    /// `value` with axes of size 1 added or dropped: each of `axes` is one of its own, or else a new one.
    pub fn regroup(
        &mut self,
        value: ValueId,
        axes: impl IntoIterator<Item = Option<usize>>,
    ) -> Result<ValueId> {
        let shape = axes.into_iter().map(|axis| axis.map_or(Dim::ONE, |axis| self.size_of(value, axis)));
        self.add(Op::Reshape(shape.collect()), &[value])
    }

    /// How a reshape of `value` names the size of one of its axes.
    pub(crate) fn size_of(&self, value: ValueId, axis: usize) -> Dim {
        let dim = self[value].shape[axis];
        if dim.is_fixed() { dim } else { Dim { extent: Extent::Axis(axis), ..dim } }
    }

    /// `value` converted to `dtype`.
    pub fn cast(&mut self, value: ValueId, dtype: DType) -> Result<ValueId> {
        if self[value].dtype == dtype { Ok(value) } else { self.add(Op::Cast(dtype), &[value]) }
    }

    /// The value whose axis `j` is axis `axes[j]` of `value`. Successive permutations merge.
    pub fn permute(&mut self, value: ValueId, axes: &[usize]) -> Result<ValueId> {
        let fits = axes.len() == self[value].rank() && infer::is_permutation(axes);
        let (source, axes) = match self.made_by(value) {
            Some((Op::Permute(first), &[source])) if fits => {
                (source, axes.iter().map(|&a| first[a]).collect())
            }
            _ => (value, axes.to_vec()),
        };
        if fits && axes.is_sorted() { Ok(source) } else { self.add(Op::Permute(axes), &[source]) }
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

    /// The number that a float constant of one element holds.
    pub fn number(&self, value: ValueId) -> Option<f32> {
        self[value].constant.as_ref().filter(|_| self[value].count() == 1)?.uniform()
    }

    /// Says that `value` is number `id` inside the payload of the present instruction.
    pub fn label_inside(&mut self, value: ValueId, id: usize) {
        self.label(value, Origin::new(id, Some(self.instruction)));
    }

    /// Records which of the file's values this one equals. What it is a permutation of learns it too.
    pub(crate) fn label(&mut self, value: ValueId, origin: Origin) {
        self.values[value.0].origin.get_or_insert(origin);
        if let Some((Op::Permute(axes), &[source])) = self.made_by(value) {
            let outer: Vec<usize> = origin.axes.axes(axes.len()).collect();
            let mut inner = origin;
            let order = pteron_runtime::DimOrder::new(inverse(axes).into_iter().map(|axis| outer[axis]));
            inner.axes = order.unwrap_or(origin.axes);
            self.values[source.0].origin.get_or_insert(inner);
        }
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }
}

/// The permutation that undoes `axes`.
pub fn inverse(axes: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; axes.len()];
    axes.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}
