//! Arrays in the manner of NumPy, whose operations add nodes to a graph. Payloads that list such operations are
//! translated with them.
//!
//! Each operation infers its result's shape, and becomes the graph's own where there is one, or else a call of a
//! standard kernel. Sizes that only a run can tell are [`Int`]s.
//!
//! Arrays are computed in f32 or f64, in i64, in bytes or in bools. The 16-bit floats and narrow indices in these
//! payloads are there to suit a device, and PyTorch's results are the ones to match. Weights stay as they are stored.

mod arithmetic;
mod attention;
mod call;
mod indexing;
mod ints;
mod layers;
mod movement;
mod payload;
mod reductions;
mod windows;

use std::cell::{Cell, RefCell};

use foldhash::HashMap;
use pteron_graph::{Argument, BYTES_PER_NODE, Constant, Dim, Graph, Op, ValueId};
use pteron_runtime::{Bytes, DType, Result, Scalar, ensure, error};

pub(crate) use self::attention::Attention;
pub(crate) use self::call::{Item, items};
pub(crate) use self::ints::Int;
pub(crate) use self::layers::Convolution;
pub(crate) use self::movement::Edge;
pub(crate) use self::payload::{Body, Data, Inventory, Kept, Named, Payload, damaged, tidy};
pub(crate) use self::windows::Windows;
use crate::{Scope, Sketch};

/// A vector of up to this many elements is converted at once, so that every rule sees it as a constant.
const SHORT_VECTOR: usize = 1 << 16;

/// What some integers are known to be: a small array's elements, or with an axis, its size there.
type Subject = (ValueId, Option<usize>);

pub(crate) struct Builder<'s> {
    graph: RefCell<Graph>,
    scope: &'s Scope<'s>,
    longest_axis: usize,
    /// The present version of each state.
    states: RefCell<Vec<ValueId>>,
    /// How many values memory has been found for.
    room: Cell<usize>,
    /// The scalar that holds each integer which a kernel has needed.
    scalars: RefCell<HashMap<Int, usize>>,
    known: RefCell<HashMap<Subject, Vec<Int>>>,
    /// How some arrays were made, where a later operation can do better by knowing.
    notes: RefCell<HashMap<ValueId, Note>>,
    sketches: Option<RefCell<Vec<Sketch>>>,
}

#[derive(Clone)]
enum Note {
    /// The start of `whole` along an axis, up to `end`.
    Prefix { whole: ValueId, axis: usize, end: Int },
    /// A copy of `base` with `part` in it, from `start` on along an axis.
    Edit { base: ValueId, part: ValueId, axis: usize, start: Int, step: i64 },
}

#[derive(Clone, Copy)]
pub(crate) struct Array<'b> {
    pub b: &'b Builder<'b>,
    id: ValueId,
}

impl PartialEq for Array<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// The type that elements of `dtype` are computed in.
pub(crate) fn working(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::I16 | DType::U16 | DType::I32 | DType::U32 | DType::U64 => DType::I64,
        other => other,
    }
}

impl<'b> Builder<'b> {
    fn array(&'b self, id: ValueId) -> Array<'b> {
        Array { b: self, id }
    }

    /// Counts work against the payload's allowance, and leaves room for the graph's tables to double.
    pub fn spend(&self, work: usize) -> Result<()> {
        let count = self.graph.borrow().value_count();
        if count >= self.room.get() {
            self.room.set(count + count / 2 + 256);
            pteron_runtime::ensure_room(self.room.get().saturating_mul(BYTES_PER_NODE))?;
        }
        self.scope.spend(work)
    }

    pub fn op(&'b self, op: Op, inputs: &[Array]) -> Result<Array<'b>> {
        self.spend(1 + inputs.len() / 4)?;
        let inputs = Vec::from_iter(inputs.iter().map(|input| input.id));
        Ok(self.array(self.graph.borrow_mut().add(op, &inputs)?))
    }

    /// A constant with the type that it is stored in.
    pub fn stored(&'b self, constant: Constant) -> Result<Array<'b>> {
        Ok(self.array(self.graph.borrow_mut().constant(constant)?))
    }

    /// A constant, in the type to compute in.
    pub fn constant(&'b self, constant: Constant) -> Result<Array<'b>> {
        self.stored(constant)?.widened()
    }

    /// Checks, before they are made, that the graph can hold so many more bytes.
    pub fn ensure_allowance(&self, bytes: usize) -> Result<()> {
        self.graph.borrow().ensure_allowance(bytes)?;
        pteron_runtime::ensure_room(bytes.saturating_mul(2))
    }

    /// A constant of these numbers, converted as PyTorch would. `dtype` must be one to compute in.
    pub fn numbers(&'b self, numbers: &[Scalar], dtype: DType, shape: &[usize]) -> Result<Array<'b>> {
        self.spend(1 + numbers.len() / 1024)?;
        self.stored(Constant::made(encode(numbers, dtype)?, dtype, shape)?)
    }

    /// One number, with no axes.
    pub fn number(&'b self, number: Scalar, dtype: DType) -> Result<Array<'b>> {
        self.numbers(&[number], dtype, &[])
    }

    pub fn state(&'b self, index: usize) -> Result<Array<'b>> {
        let version = self.states.borrow().get(index).copied();
        version
            .map(|id| self.array(id))
            .ok_or_else(|| error!(Unsupported, "it uses state, which lasts from run to run"))
    }

    /// Makes `contents` what a state holds. If they are the state with a part replaced, only that part is written.
    pub fn set_state(&'b self, index: usize, contents: Array<'b>) -> Result<()> {
        let old = self.state(index)?;
        if contents == old {
            return Ok(());
        }
        if let Some(items) = contents.as_edit_of(old)? {
            return self.call("index_put_", &items, &[]).map(drop);
        }
        let contents = contents.cast(old.dtype())?.reshape_to(&old.bounds())?;
        let new = self.graph.borrow_mut().write_state(old.id, contents.id);
        self.states.borrow_mut()[index] =
            new.ok_or_else(|| error!(InvalidFile, "it writes what is no state"))?;
        Ok(())
    }
}

/// The bytes of numbers as elements of a type to compute in.
fn encode(numbers: &[Scalar], dtype: DType) -> Result<Bytes> {
    let mut bytes = Vec::with_capacity(numbers.len() * dtype.size());
    for number in numbers {
        match dtype {
            DType::F32 => bytes.extend((number.to_f64() as f32).to_le_bytes()),
            DType::F64 => bytes.extend(number.to_f64().to_le_bytes()),
            DType::I64 => bytes.extend(number.to_i64().to_le_bytes()),
            DType::U8 | DType::I8 => bytes.push(number.to_i64() as u8),
            DType::Bool => bytes.push((number.to_f64() != 0.0).into()),
            _ => return Err(error!(Unsupported, "it computes in {dtype}")),
        }
    }
    pteron_runtime::Buffer::copy_of(&bytes).map(Bytes::new)
}

impl<'b> Array<'b> {
    pub fn dtype(self) -> DType {
        self.b.graph.borrow()[self.id].dtype
    }

    pub fn rank(self) -> usize {
        self.b.graph.borrow()[self.id].rank()
    }

    pub fn dims(self) -> Vec<Dim> {
        self.b.graph.borrow()[self.id].shape.clone()
    }

    pub fn bounds(self) -> Vec<usize> {
        self.b.graph.borrow()[self.id].bounds()
    }

    /// The number of elements, at the bounds.
    pub fn count(self) -> usize {
        self.b.graph.borrow()[self.id].count()
    }

    pub fn is_dynamic(self) -> bool {
        self.b.graph.borrow()[self.id].dynamic
    }

    /// An axis, which may be counted from the end.
    pub fn axis(self, axis: i64) -> Result<usize> {
        position(axis, self.rank())
    }

    pub fn dim(self, axis: i64) -> Result<Dim> {
        Ok(self.dims()[self.axis(axis)?])
    }

    /// The size of an axis that must not vary.
    pub fn fixed_size(self, axis: i64) -> Result<usize> {
        let dim = self.dim(axis)?;
        ensure!(
            dim.is_fixed(),
            Unsupported,
            "axis {axis} of {:?} varies; export with a fixed size there",
            self.dims()
        );
        Ok(dim.bound)
    }

    pub fn op(self, op: Op) -> Result<Self> {
        self.b.op(op, &[self])
    }

    /// The operation that makes it, and its operands.
    pub fn maker(self) -> Option<(Op, Vec<Self>)> {
        let graph = self.b.graph.borrow();
        let (op, inputs) = graph.made_by(self.id)?;
        Some((op.clone(), inputs.iter().map(|&id| self.b.array(id)).collect()))
    }

    /// The constant that it is, or was widened from.
    pub fn source(self) -> Option<Constant> {
        let graph = self.b.graph.borrow();
        match graph.made_by(self.id) {
            Some((&Op::Cast(to), &[stored])) if working(graph[stored].dtype) == to => {
                graph[stored].constant.as_deref().cloned()
            }
            _ => graph[self.id].constant.as_deref().cloned(),
        }
    }

    /// The same, for what must be one.
    pub fn weights(self) -> Result<Constant> {
        self.source()
            .ok_or_else(|| error!(Unsupported, "its quantised weights and their scales must be constants"))
    }

    /// What it holds, if it is a constant of one element.
    pub fn number(self) -> Option<Scalar> {
        self.b.graph.borrow().element(self.id)
    }

    /// In the type to compute in.
    pub fn widened(self) -> Result<Self> {
        self.cast(self.dtype())
    }

    /// In the type that elements of `dtype` are computed in.
    pub fn cast(self, dtype: DType) -> Result<Self> {
        let dtype = working(dtype);
        if self.dtype() == dtype {
            return Ok(self);
        }
        let is_short =
            self.count() <= SHORT_VECTOR && self.bounds().iter().filter(|&&size| size > 1).count() <= 1;
        let constant = self.b.graph.borrow()[self.id].constant.as_deref().cloned().filter(|_| is_short);
        match constant.and_then(|constant| constant.numbers().ok()) {
            Some(numbers) => self.b.numbers(&numbers, dtype, &self.bounds()),
            None => self.op(Op::Cast(dtype)),
        }
    }

    /// The same, where the model itself asks for the type: a 16-bit float is then rounded.
    pub fn convert(self, dtype: DType) -> Result<Self> {
        match dtype {
            DType::F16 | DType::BF16 => self.cast(DType::F32)?.op(Op::Cast(dtype))?.widened(),
            _ => self.cast(dtype),
        }
    }

    /// As floats, which integers become in most functions.
    pub fn float(self) -> Result<Self> {
        if self.dtype().is_float() { Ok(self) } else { self.cast(DType::F32) }
    }

    fn note(self) -> Option<Note> {
        self.b.notes.borrow().get(&self.id).cloned()
    }

    fn noted(self, note: Note) -> Self {
        self.b.notes.borrow_mut().insert(self.id, note);
        self
    }

    /// If it is `base` with some elements replaced: the arguments with which `index_put_` does that in place.
    fn as_edit_of(self, base: Self) -> Result<Option<Vec<Item<'b>>>> {
        if let Some(Note::Edit { base: edited, part, axis, start, step }) = self.note()
            && edited == base.id
        {
            let part = self.b.array(part);
            let end = start.add(&part.size(axis)?.times(step)?)?;
            let mut indices = vec![None; axis];
            indices.push(Some(self.b.arange(&start, &end, &step.into())?));
            return Ok(Some(items![base, indices, part, false].into()));
        }
        let Some((Op::Call(call), inputs)) = self.maker() else { return Ok(None) };
        Ok(match &call.args[..] {
            [_, Argument::Inputs(list), Argument::Input(values), Argument::Number(adds), _]
                if call.name() == "index_put.out" && inputs[0] == base =>
            {
                let indices = Vec::from_iter(list.iter().map(|index| index.map(|index| inputs[index])));
                Some(items![base, indices, inputs[*values], *adds].into())
            }
            _ => None,
        })
    }
}

/// One of `count` positions, which may be counted from the end.
pub(crate) fn position(index: i64, count: usize) -> Result<usize> {
    crate::aten::position(index, count)
        .ok_or_else(|| error!(InvalidFile, "there is no axis {index} among {count}"))
}

/// A number that cannot be negative.
pub(crate) fn natural(number: i64) -> Result<usize> {
    let fits = usize::try_from(number).ok().filter(|&number| number <= i32::MAX as usize);
    fits.ok_or_else(|| error!(InvalidFile, "{number} is no valid size"))
}
