//! An instruction's arguments, as a rule sees them.

use std::collections::HashMap;
use std::ops::Deref;

use pteron::{DType, Result, Scalar, bail, ensure, error};

use super::graph::{Graph, Wire};
use super::indexing::Size;
use super::math::wide;
use crate::model::{Dynamism, Method, Tensor, Value};

/// Arguments are numbered as in the operator's schema.
pub struct Call<'g> {
    pub graph: &'g Graph,
    pub method: &'g Method,
    pub args: &'g [usize],
    /// The tensors and computed scalars that the instruction reads, by value.
    pub wires: HashMap<usize, Wire<'g>>,
    /// The first result. For a scalar, a 0-d tensor.
    pub out: Tensor,
}

/// A tensor argument.
#[derive(Clone, Copy)]
pub struct Operand<'g> {
    pub wire: Wire<'g>,
    pub info: &'g Tensor,
}

impl<'g> Deref for Operand<'g> {
    type Target = Wire<'g>;

    fn deref(&self) -> &Wire<'g> {
        &self.wire
    }
}

impl<'g> Operand<'g> {
    pub fn rank(self) -> usize {
        self.info.shape.len()
    }

    pub fn axis(self, axis: i64) -> Result<usize> {
        position(axis, self.rank())
    }

    /// The size of an axis that exists.
    pub fn size(self, axis: usize) -> Size<'g> {
        match self.info.dynamism {
            Dynamism::Static => Size::Fixed(self.info.shape[axis] as i64),
            _ => Size::Computed(self.shape().gather(0, Size::Fixed(axis as i64).wire(self.graph))),
        }
    }

    pub fn sizes(self) -> Vec<Size<'g>> {
        (0..self.rank()).map(|axis| self.size(axis)).collect()
    }

    pub fn fixed_shape(self) -> Result<&'g [usize]> {
        ensure!(self.info.dynamism == Dynamism::Static, "it needs static shapes");
        Ok(&self.info.shape)
    }
}

/// The position of an axis that may be counted from the end.
pub fn position(axis: i64, rank: usize) -> Result<usize> {
    let position = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    position
        .filter(|&position| position < rank)
        .ok_or_else(|| error!("a tensor of rank {rank} has no axis {axis}"))
}

impl<'g> Call<'g> {
    /// The type to compute the first result in.
    pub fn dtype(&self) -> DType {
        wide(self.out.dtype)
    }

    pub fn value(&self, index: usize) -> &'g Value {
        self.args.get(index).map_or(&Value::None, |&value| &self.method.values[value])
    }

    pub fn is_none(&self, index: usize) -> bool {
        matches!(self.value(index), Value::None) && self.computed(index).is_none()
    }

    pub fn tensor(&self, index: usize) -> Result<Operand<'g>> {
        self.optional(index).ok_or_else(|| error!("argument {index} is not a tensor"))
    }

    pub fn optional(&self, index: usize) -> Option<Operand<'g>> {
        self.operand(*self.args.get(index)?)
    }

    pub fn tensors(&self, index: usize) -> Vec<Option<Operand<'g>>> {
        self.value(index).items().iter().map(|&value| self.operand(value)).collect()
    }

    /// A tensor or a number, in the type of the computation.
    pub fn input(&self, index: usize) -> Result<Wire<'g>> {
        self.input_as(index, self.dtype())
    }

    pub fn input_as(&self, index: usize, dtype: DType) -> Result<Wire<'g>> {
        match self.computed(index) {
            Some(wire) => Ok(wire.cast(dtype)),
            None => Ok(self.graph.scalar(self.literal(index)?, dtype)),
        }
    }

    /// A tensor, or a number that is computed at run time.
    pub fn computed(&self, index: usize) -> Option<Wire<'g>> {
        self.wires.get(self.args.get(index)?).copied()
    }

    pub fn literal(&self, index: usize) -> Result<Scalar> {
        match self.value(index) {
            _ if self.computed(index).is_some() => bail!("argument {index} must be a constant"),
            Value::Int(int) => Ok(Scalar::Int(*int)),
            Value::Bool(flag) => Ok(Scalar::Bool(*flag)),
            Value::Double(double) => Ok(Scalar::Double(*double)),
            _ => bail!("argument {index} is not a number"),
        }
    }

    pub fn int(&self, index: usize) -> Result<i64> {
        Ok(self.literal(index)?.to_i64())
    }

    pub fn float(&self, index: usize) -> Result<f64> {
        Ok(self.literal(index)?.to_f64())
    }

    pub fn flag(&self, index: usize) -> Result<bool> {
        Ok(self.int(index)? != 0)
    }

    pub fn text(&self, index: usize) -> &str {
        if let Value::Text(text) = self.value(index) { text } else { "" }
    }

    pub fn size(&self, index: usize) -> Result<Size<'g>> {
        self.size_of(*self.args.get(index).ok_or_else(|| error!("argument {index} is missing"))?)
    }

    /// A list of integers. One number counts as a list, and None as an empty one.
    pub fn sizes(&self, index: usize) -> Result<Vec<Size<'g>>> {
        match self.value(index) {
            Value::Int(_) => Ok(vec![self.size(index)?]),
            list => list.items().iter().map(|&value| self.size_of(value)).collect(),
        }
    }

    pub fn ints(&self, index: usize) -> Result<Vec<i64>> {
        let fixed = self.sizes(index)?.into_iter().map(Size::fixed);
        fixed.collect::<Option<_>>().ok_or_else(|| error!("argument {index} must be a constant"))
    }

    /// The positions of a list of axes. A 0-d tensor has none, though PyTorch lets it name one.
    pub fn axes(&self, index: usize, of: Operand) -> Result<Vec<usize>> {
        self.ints(index)?.into_iter().filter(|_| of.rank() > 0).map(|axis| of.axis(axis)).collect()
    }

    /// A setting for each of `count` spatial axes, of which the file may give one for all.
    pub fn window(&self, index: usize, count: usize, least: usize) -> Result<Vec<usize>> {
        let items = self.ints(index)?;
        let in_range = items.iter().all(|item| (least as i64..=1 << 15).contains(item));
        ensure!(in_range && (items.len() == 1 || items.len() == count), "argument {index} is out of range");
        Ok(items.iter().cycle().take(count).map(|&item| item as usize).collect())
    }

    fn size_of(&self, value: usize) -> Result<Size<'g>> {
        match (self.wires.get(&value), self.method.values.get(value)) {
            (Some(wire), _) => Ok(Size::Computed(wire.cast(DType::I64))),
            (None, Some(Value::Int(int))) => Ok(Size::Fixed(*int)),
            _ => bail!("value {value} is not an integer"),
        }
    }

    fn operand(&self, value: usize) -> Option<Operand<'g>> {
        Some(Operand { wire: *self.wires.get(&value)?, info: self.method.tensor(value)? })
    }
}
