//! Rearrangements, which only change where the host says that the elements are.

use pteron_graph::{Dim, Extent, Node, Op, Size, Slice, ValueId};
use pteron_runtime::{Result, Shape, bail, ensure, error};

use super::{ArrayId, Lowering, Order};
use crate::array::{Array, volume};

/// Whether a node's result may lie in the store of its first operand.
pub(crate) fn is_view(node: &Node) -> bool {
    match &node.op {
        Op::Call(call) => {
            matches!(call.name(), "slice_copy.Tensor_out" | "select_copy.int_out" | "expand_copy.out")
        }
        op => {
            matches!(op, Op::Reshape(_) | Op::Permute(_) | Op::Broadcast(_) | Op::Slice(_) | Op::Strided(_))
        }
    }
}

/// The numbers that give a reshape's or a broadcast's sizes, with -1 for those that its operand does.
fn numbers_of(sizes: impl Iterator<Item = Dim>) -> Vec<Size> {
    let number = |dim: Dim| match dim.extent {
        Extent::Fixed => Size::Fixed(dim.bound as i64),
        Extent::Scalar(scalar) => Size::Scalar(scalar),
        Extent::Axis(_) | Extent::Unknown => Size::Fixed(-1),
    };
    sizes.map(number).collect()
}

impl Lowering<'_> {
    pub(super) fn reshape(&mut self, node: &Node, sizes: &[Dim]) -> Result<()> {
        let (x, id) = (node.inputs[0], node.outputs[0]);
        let (array, found) = (self.array(x)?, &self.graph[id].shape);
        let sizes = Vec::from_iter(
            sizes.iter().zip(found).map(|(&own, &found)| if found.is_fixed() { found } else { own }),
        );
        let job = self.waiting.remove(&array);
        let (base, order) = match self.order_after(x, array, &sizes) {
            Some(order) => (array, order),
            None => (self.dense(x)?, Order::Dense),
        };
        let numbers = numbers_of(sizes.iter().copied());
        let view = self.define(id, Some((base, order)), (&[base], &numbers), move |arrays, numbers| {
            let mut wanted = [0; pteron_runtime::MAX_RANK];
            for ((wanted, dim), &number) in wanted.iter_mut().zip(&sizes).zip(numbers) {
                *wanted =
                    if let Extent::Axis(axis) = dim.extent { arrays[0].shape()[axis] as i64 } else { number };
            }
            let shape = Shape::of_view(&wanted[..sizes.len()], arrays[0].count())?;
            arrays[0]
                .reshape(&shape)
                .ok_or_else(|| error!("shape {:?} has no view of {shape:?}", arrays[0].shape()))
        })?;
        self.entries[view.0].is_aligned = self.entry(base).is_aligned;
        // A job goes on waiting, for the user of the reshape.
        job.map_or(Ok(()), |job| self.offer(id, super::Job { is_reshaped: true, ..job }))
    }

    /// What is known of a reshape's strides, if strides can express it in every run.
    fn order_after(&self, x: ValueId, array: ArrayId, sizes: &[Dim]) -> Option<Order> {
        let (entry, bounds) = (self.entry(array), Vec::from_iter(sizes.iter().map(|dim| dim.bound)));
        let fixed = sizes.iter().rev().take_while(|dim| dim.is_fixed()).count();
        let old =
            (0..self.graph[x].rank()).map(|axis| self.graph.size_of(x, axis)).filter(|dim| *dim != Dim::ONE);
        match entry.order {
            Order::Dense => Some(Order::Dense),
            Order::Rows(len) if (1..=fixed).any(|count| volume(&bounds[bounds.len() - count..]) == len) => {
                Some(Order::Rows(len))
            }
            _ if entry.is_known && fixed == sizes.len() => {
                let known = &self.schedule.arrays[array.0];
                (known.count() == volume(&bounds)).then(|| known.reshape(&bounds))?.map(|_| Order::Any)
            }
            // Only axes of size 1 come or go.
            _ => old.eq(sizes.iter().copied().filter(|dim| *dim != Dim::ONE)).then_some(Order::Any),
        }
    }

    pub(super) fn view(&mut self, node: &Node) -> Result<()> {
        let (x, id) = (node.inputs[0], node.outputs[0]);
        match node.op.clone() {
            Op::Permute(axes) => {
                let base = self.stored(x)?;
                let rule = move |arrays: &[Array], _: &[i64]| Ok(arrays[0].permute(axes.iter().copied()));
                self.define(id, Some((base, Order::Any)), (&[base], &[]), rule).map(drop)
            }
            Op::Slice(Slice { axis, start, end, step }) => {
                self.slice(node, axis, [start, end].map(Size::Fixed), step)
            }
            Op::Broadcast(sizes) => self.expand(node, &numbers_of(sizes.into_iter())),
            Op::Strided(view) => {
                let base = self.dense(x)?;
                let rule = move |arrays: &[Array], _: &[i64]| {
                    let axes =
                        view.shape.iter().zip(&view.strides).map(|(&size, &stride)| (size, stride as i64));
                    Ok(Array::of_axes(arrays[0].offset + view.offset as i64, axes))
                };
                self.define(id, Some((base, Order::Any)), (&[base], &[]), rule).map(drop)
            }
            _ => bail!("it is no view"),
        }
    }

    pub(super) fn slice(&mut self, node: &Node, axis: usize, ends: [Size; 2], step: usize) -> Result<()> {
        let (base, shape) = (self.stored(node.inputs[0])?, &self.graph[node.outputs[0]].shape);
        let order = match (self.entry(base).order, step) {
            (Order::Dense, 1) if shape[..axis].iter().all(|dim| *dim == Dim::ONE) => Order::Dense,
            (Order::Dense, 1) if shape[axis..].iter().all(|dim| dim.is_fixed()) => {
                Order::Rows(shape[axis..].iter().map(|dim| dim.bound).product())
            }
            _ => Order::Any,
        };
        let rule = move |arrays: &[Array], ends: &[i64]| {
            let (start, len) =
                Slice { axis, start: ends[0], end: ends[1], step }.resolve(arrays[0].shape()[axis]);
            Ok(arrays[0].slice(axis, start, len, step))
        };
        self.define(node.outputs[0], Some((base, order)), (&[base], &ends), rule).map(drop)
    }

    /// One index of an axis, which is dropped.
    pub(super) fn pick(&mut self, node: &Node, axis: usize, index: Size) -> Result<()> {
        let base = self.stored(node.inputs[0])?;
        let rule = move |arrays: &[Array], numbers: &[i64]| {
            let (index, size) = (numbers[0], arrays[0].shape()[axis]);
            let position =
                usize::try_from(if index < 0 { index + size as i64 } else { index }).unwrap_or(size);
            ensure!(position < size, "index {index} is out of range for axis {axis}, of size {size}");
            Ok(arrays[0].slice(axis, position, 1, 1).splice(axis, 1, []))
        };
        self.define(node.outputs[0], Some((base, Order::Any)), (&[base], &[index]), rule).map(drop)
    }

    /// A size of -1 keeps the operand's.
    pub(super) fn expand(&mut self, node: &Node, sizes: &[Size]) -> Result<()> {
        let base = self.stored(node.inputs[0])?;
        let rule = |arrays: &[Array], sizes: &[i64]| {
            let (own, mut shape) = (arrays[0].shape(), Shape::default());
            for (axis, &size) in sizes.iter().enumerate() {
                let kept =
                    (axis + own.len()).checked_sub(sizes.len()).filter(|_| size == -1).map(|axis| own[axis]);
                let size = kept.or(usize::try_from(size).ok());
                shape.push(size.ok_or_else(|| error!("shape {own:?} cannot be expanded to {sizes:?}"))?)?;
            }
            arrays[0].broadcast(&shape)
        };
        self.define(node.outputs[0], Some((base, Order::Any)), (&[base], sizes), rule).map(drop)
    }
}
