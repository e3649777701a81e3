//! The arguments of an instruction that stayed a call in the graph, as a rule sees them.

use std::collections::HashMap;
use std::ops::Deref;

use pteron::{DType, Result, Scalar, bail, ensure, error};
use pteron_graph::{self as source, Argument, Dim};
use pteron_runtime::plan::{self, Access};

use super::graph::{Graph, Wire};
use super::indexing::Size;
use super::math::wide;

/// The numbers that are computed at run time, by their index among a plan's scalars.
pub type Scalars<'g> = HashMap<usize, Wire<'g>>;

/// Arguments are numbered as in the operator's schema. Those that its kernel ignores are None.
pub struct Call<'g> {
    pub graph: &'g Graph,
    pub args: &'g [Argument],
    /// The tensors that it reads. One that is empty counts as absent.
    pub inputs: Vec<Option<Operand<'g>>>,
    pub scalars: Scalars<'g>,
    /// The first result. For a scalar, a 0-d tensor.
    pub out: Planned<'g>,
}

#[derive(Clone, Copy)]
pub struct Planned<'g> {
    pub dtype: DType,
    pub shape: &'g [Dim],
}

/// A tensor argument.
#[derive(Clone, Copy)]
pub struct Operand<'g> {
    pub wire: Wire<'g>,
    pub shape: &'g [Dim],
}

impl<'g> Deref for Operand<'g> {
    type Target = Wire<'g>;

    fn deref(&self) -> &Wire<'g> {
        &self.wire
    }
}

impl<'g> Operand<'g> {
    pub fn rank(self) -> usize {
        self.shape.len()
    }

    pub fn axis(self, axis: i64) -> Result<usize> {
        position(axis, self.rank())
    }

    /// The size of an axis that exists.
    pub fn size(self, axis: usize) -> Size<'g> {
        let dim = self.shape[axis];
        if dim.is_fixed() { Size::Fixed(dim.bound as i64) } else { Size::Computed(self.wire.size(axis)) }
    }

    /// An axis that exists, with what is known of its size.
    pub fn dim(self, axis: usize) -> (usize, Dim) {
        (axis, self.shape[axis])
    }

    pub fn sizes(self) -> Vec<Size<'g>> {
        (0..self.rank()).map(|axis| self.size(axis)).collect()
    }

    pub fn bounds(self) -> Vec<usize> {
        self.shape.iter().map(|dim| dim.bound).collect()
    }
}

pub fn fixed_shape(shape: &[Dim]) -> Result<Vec<usize>> {
    ensure!(shape.iter().all(|dim| dim.is_fixed()), "it needs static shapes");
    Ok(shape.iter().map(|dim| dim.bound).collect())
}

/// The position of an axis that may be counted from the end.
pub fn position(axis: i64, rank: usize) -> Result<usize> {
    let position = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    position
        .filter(|&position| position < rank)
        .ok_or_else(|| error!("a tensor of rank {rank} has no axis {axis}"))
}

/// The dtype of a tensor that can hold the number.
pub fn type_of(number: Scalar) -> DType {
    match number {
        Scalar::Bool(_) => DType::Bool,
        Scalar::Int(_) => DType::I64,
        Scalar::Double(_) => DType::F64,
    }
}

/// The scalars of the plan that a call reads.
pub fn scalars_read(call: &source::Call) -> impl Iterator<Item = usize> {
    call.args.iter().flat_map(|argument| {
        let sizes = if let Argument::Sizes(sizes) = argument { &sizes[..] } else { &[] };
        let listed = sizes.iter().filter_map(|size| match size {
            source::Size::Scalar(scalar) => Some(*scalar),
            source::Size::Fixed(_) => None,
        });
        listed.chain(scalar_read(argument))
    })
}

fn scalar_read(argument: &Argument) -> Option<usize> {
    match argument {
        Argument::Variable(plan::Arg { operand: plan::Operand::Scalar(scalar), access: Access::Read }) => {
            Some(*scalar)
        }
        _ => None,
    }
}

impl<'g> Call<'g> {
    /// The type to compute the first result in.
    pub fn dtype(&self) -> DType {
        wide(self.out.dtype)
    }

    pub fn is_none(&self, index: usize) -> bool {
        matches!(self.args.get(index), None | Some(Argument::Literal(plan::Operand::None)))
    }

    pub fn tensor(&self, index: usize) -> Result<Operand<'g>> {
        self.optional(index).ok_or_else(|| error!("argument {index} is not a tensor"))
    }

    pub fn optional(&self, index: usize) -> Option<Operand<'g>> {
        if let Argument::Input(input) = self.args.get(index)? { self.inputs[*input] } else { None }
    }

    pub fn tensors(&self, index: usize) -> Vec<Option<Operand<'g>>> {
        let Some(Argument::Inputs(list)) = self.args.get(index) else { return Vec::new() };
        list.iter().map(|&input| self.inputs[input?]).collect()
    }

    /// A tensor or a number, in the type of the computation.
    pub fn input(&self, index: usize) -> Result<Wire<'g>> {
        self.input_as(index, self.dtype())
    }

    pub fn optional_input(&self, index: usize) -> Result<Option<Wire<'g>>> {
        (!self.is_none(index)).then(|| self.input(index)).transpose()
    }

    pub fn input_as(&self, index: usize, dtype: DType) -> Result<Wire<'g>> {
        match self.computed(index) {
            Some(wire) => Ok(wire.cast(dtype)),
            None => Ok(self.graph.scalar(self.literal(index)?, dtype)),
        }
    }

    /// The dtype of a tensor or a number.
    pub fn type_of(&self, index: usize) -> Option<DType> {
        self.computed(index).map(|wire| wire.dtype).or_else(|| self.literal(index).ok().map(type_of))
    }

    /// A tensor, or a number that is computed at run time.
    pub fn computed(&self, index: usize) -> Option<Wire<'g>> {
        let number = || self.scalars.get(&scalar_read(self.args.get(index)?)?).copied();
        self.optional(index).map(|tensor| tensor.wire).or_else(number)
    }

    pub fn literal(&self, index: usize) -> Result<Scalar> {
        match self.args.get(index) {
            Some(Argument::Number(number)) => Ok(*number),
            _ => bail!("argument {index} must be a constant number"),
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
        if let Some(Argument::Literal(plan::Operand::Text(text))) = self.args.get(index) { text } else { "" }
    }

    pub fn floats(&self, index: usize) -> &[f64] {
        if let Some(Argument::Literal(plan::Operand::Doubles(items))) = self.args.get(index) {
            items
        } else {
            &[]
        }
    }

    pub fn size(&self, index: usize) -> Result<Size<'g>> {
        match self.computed(index) {
            Some(wire) => Ok(Size::Computed(wire.cast(DType::I64))),
            None => self.int(index).map(Size::Fixed),
        }
    }

    /// A list of integers. One number counts as a list, and None as an empty one.
    pub fn sizes(&self, index: usize) -> Result<Vec<Size<'g>>> {
        let size = |size: &source::Size| match size {
            source::Size::Fixed(size) => Size::Fixed(*size),
            source::Size::Scalar(scalar) => Size::Computed(self.scalars[scalar].cast(DType::I64)),
        };
        Ok(match self.args.get(index) {
            Some(Argument::Ints(items)) => items.iter().copied().map(Size::Fixed).collect(),
            Some(Argument::Sizes(sizes)) => sizes.iter().map(size).collect(),
            _ if self.is_none(index) => Vec::new(),
            _ => vec![self.size(index)?],
        })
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
}
