//! What the payload's numbers hold, and an instruction's fields as its rule reads them.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use foldhash::HashMap;
use pteron_runtime::{DType, Result, Scalar, bail, ensure, error};
use pteron_schema::{Number, Table};

use super::{Slot, dtype_of, operators};
use crate::array::{Array, Builder, Int, Item, Named, damaged, natural};

pub(super) struct Frame<'b, 'p> {
    pub b: &'b Builder<'b>,
    pub root: Table<'p>,
    pub held: RefCell<HashMap<Slot, Named<'b>>>,
    states: Range<usize>,
    forbids_state: Cell<bool>,
    /// How many instructions that run chains are under way.
    pub depth: Cell<usize>,
}

impl<'b, 'p> Frame<'b, 'p> {
    pub fn new(b: &'b Builder<'b>, root: Table<'p>, states: Range<usize>) -> Self {
        Self { b, root, held: RefCell::default(), states, forbids_state: false.into(), depth: 0.into() }
    }

    /// Returns whether it was forbidden before.
    pub fn forbid_state(&self, forbids: bool) -> bool {
        self.forbids_state.replace(forbids)
    }

    pub fn hold(&self, slot: Slot, named: Named<'b>) {
        self.held.borrow_mut().insert(slot, named);
    }

    fn state(&self, slot: Slot) -> Option<usize> {
        let Slot::Tensor(id) = slot else { return None };
        self.states.contains(&id).then(|| id - self.states.start)
    }

    pub fn named(&self, slot: Slot) -> Result<Named<'b>> {
        match (self.state(slot), self.held.borrow().get(&slot), slot) {
            (Some(state), held, _) => {
                Ok(Named { item: self.b.state(state)?.into(), source: held.and_then(|held| held.source) })
            }
            (_, Some(held), _) => Ok(held.clone()),
            (.., Slot::Tensor(id)) => bail!(InvalidFile, "tensor {id} is read before it is made"),
            (.., Slot::Int(id)) => bail!(InvalidFile, "integer {id} is read before it is made"),
        }
    }

    pub fn get(&self, slot: Slot) -> Result<Item<'b>> {
        Ok(self.b.read(&self.named(slot)?))
    }

    /// `id` is what traces call the value.
    pub fn set(&self, slot: Slot, item: Item<'b>, id: Option<usize>) -> Result<()> {
        if let Some(state) = self.state(slot) {
            ensure!(
                !self.forbids_state.get(),
                Unsupported,
                "it writes a buffer at load, or in one branch of a condition"
            );
            self.b.set_state(state, item.tensor()?)?;
        }
        self.hold(slot, self.b.result(item, id));
        Ok(())
    }

    pub fn run(&self, name: &str, fields: Table<'p>, position: Option<usize>) -> Result<()> {
        let rule = operators::find(name).ok_or_else(|| error!(Unsupported, "pteron does not run {name}"))?;
        let node = Node { b: self.b, frame: self, fields };
        match rule {
            operators::Rule::Tensor(result, rule) => {
                self.set(node.tensor_slot(result)?, rule(&node)?.into(), position)
            }
            operators::Rule::Unary(op) => {
                self.set(node.tensor_slot(1)?, op.apply(node.tensor(0)?)?.into(), position)
            }
            operators::Rule::Binary(op) => {
                self.set(node.tensor_slot(2)?, node.tensor(0)?.with(op, node.tensor(1)?)?.into(), position)
            }
            operators::Rule::Int(result, rule) => {
                self.set(Slot::Int(node.id(result)?), Item::Int(rule(&node)?), None)
            }
            operators::Rule::Other(rule) => rule(&node),
        }
    }
}

/// One instruction. Its fields are known by their ids.
pub(super) struct Node<'b, 'f> {
    pub b: &'b Builder<'b>,
    pub frame: &'f Frame<'b, 'f>,
    pub fields: Table<'f>,
}

impl<'b, 'f> Node<'b, 'f> {
    pub fn number<T: Number>(&self, field: usize, absent: T) -> Result<T> {
        Ok(self.fields.number(field).map_err(damaged)?.unwrap_or(absent))
    }

    /// An i32 that is 0 if it is absent.
    pub fn whole(&self, field: usize) -> Result<i64> {
        self.number(field, 0i32).map(i64::from)
    }

    pub fn size(&self, field: usize, absent: i32) -> Result<usize> {
        natural(self.number(field, absent)?.into())
    }

    pub fn float(&self, field: usize, absent: f32) -> Result<f64> {
        self.number(field, absent).map(f64::from)
    }

    pub fn flag(&self, field: usize) -> Result<bool> {
        self.number(field, false)
    }

    pub fn text(&self, field: usize) -> Result<String> {
        self.fields.text(field, 64).map_err(damaged)
    }

    pub fn dtype(&self, field: usize) -> Result<Option<DType>> {
        self.fields.number::<i8>(field).map_err(damaged)?.map(|code| dtype_of(code.into())).transpose()
    }

    /// The same, for a field that is left out where it is 0.
    pub fn needed_dtype(&self, field: usize) -> Result<DType> {
        Ok(self.dtype(field)?.unwrap_or(DType::U8))
    }

    pub fn wholes(&self, field: usize) -> Result<Vec<i64>> {
        let numbers = self.fields.numbers::<i32>(field).map_err(damaged)?;
        self.b.spend(numbers.len()).map(|()| numbers.map(i64::from).collect())
    }

    fn id(&self, field: usize) -> Result<usize> {
        let id = self.fields.number::<u32>(field).map_err(damaged)?;
        Ok(id.ok_or_else(|| error!(InvalidFile, "it lacks its field {field}"))? as usize)
    }

    fn tensor_slot(&self, field: usize) -> Result<Slot> {
        self.id(field).map(Slot::Tensor)
    }

    pub fn slots(&self, field: usize) -> Result<Vec<Slot>> {
        Ok(self.wholes(field)?.into_iter().map(|id| Slot::Tensor(id as u32 as usize)).collect())
    }

    pub fn tensor(&self, field: usize) -> Result<Array<'b>> {
        self.frame.get(self.tensor_slot(field)?)?.tensor()
    }

    fn has(&self, field: usize) -> Result<bool> {
        Ok(self.fields.number::<u32>(field).map_err(damaged)?.is_some())
    }

    pub fn optional(&self, field: usize) -> Result<Option<Array<'b>>> {
        self.has(field)?.then(|| self.tensor(field)).transpose()
    }

    pub fn tensors(&self, field: usize) -> Result<Vec<Array<'b>>> {
        self.slots(field)?.into_iter().map(|slot| self.frame.get(slot)?.tensor()).collect()
    }

    /// The first operand, and the axis of it that a field names.
    pub fn along(&self, field: usize) -> Result<(Array<'b>, usize)> {
        let x = self.tensor(0)?;
        Ok((x, x.axis(self.whole(field)?)?))
    }

    /// A field that is a table of alternatives.
    pub fn inner(&self, field: usize) -> Result<Self> {
        let fields = self.fields.table(field).map_err(damaged)?;
        Ok(Self { fields: fields.ok_or_else(|| error!(InvalidFile, "it lacks its field {field}"))?, ..*self })
    }

    /// What the integer with the number in a field holds, if there is that field.
    pub fn variable(&self, field: usize) -> Result<Option<Item<'b>>> {
        self.has(field)?.then(|| self.frame.get(Slot::Int(self.id(field)?))).transpose()
    }

    /// This table, as a literal or an integer's number.
    pub fn either<T: Number + Default>(&self, literal: fn(T) -> Scalar) -> Result<Item<'b>> {
        match self.flag(2)? {
            true => self.frame.get(Slot::Int(self.id(1)?)),
            false => Ok(literal(self.number(0, T::default())?).into()),
        }
    }

    pub fn int(&self, field: usize) -> Result<Int> {
        self.inner(field)?.either(Scalar::Int)?.int()
    }

    pub fn ints(&self, field: usize) -> Result<Vec<Int>> {
        let tables = self.fields.tables(field).map_err(damaged)?;
        self.b.spend(tables.len())?;
        tables.map(|fields| Self { fields, ..*self }.either(Scalar::Int)?.int()).collect()
    }
}
