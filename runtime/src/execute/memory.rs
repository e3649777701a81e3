//! A method's values and the bytes behind them.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::Cell;

use crate::context::Headroom;
use crate::plan::{Arg, Operand, Place, Slot};
use crate::{Buffer, Bytes, Result, Scalar, Shape, Tensor, TensorMut, Value, bail, ensure};

pub(super) enum Storage {
    Arena(Buffer),
    Constant(Bytes),
}

impl Storage {
    #[inline]
    fn get(&self, place: Place) -> &[u8] {
        let all: &[u8] = match self {
            Self::Arena(buffer) => buffer,
            Self::Constant(bytes) => bytes,
        };
        &all[place.offset..place.end()]
    }

    /// Only empty places of constants are ever written.
    #[inline]
    fn get_mut(&mut self, place: Place) -> &mut [u8] {
        match self {
            Self::Arena(buffer) => &mut buffer[place.offset..place.end()],
            Self::Constant(_) => &mut [],
        }
    }
}

/// A file's list names scalars, which steps may change, and a kernel wants a slice. So the values are gathered here.
pub(super) struct IntList {
    pub scalars: Box<[usize]>,
    /// The scalars' values when a step that takes the list last started.
    pub items: Box<[i64]>,
}

pub(crate) struct Memory {
    pub(super) regions: Vec<Storage>,
    pub slots: Vec<Slot>,
    pub(super) scalars: Vec<Cell<Option<Scalar>>>,
    pub(super) int_lists: Vec<IntList>,
}

impl Memory {
    pub fn slot(&self, slot: usize) -> &Slot {
        &self.slots[slot]
    }

    pub fn bytes(&self, place: Place) -> &[u8] {
        self.regions[place.region].get(place)
    }

    pub fn bytes_mut(&mut self, place: Place) -> &mut [u8] {
        self.regions[place.region].get_mut(place)
    }

    pub fn holds(&self, byte: *const u8) -> bool {
        let holds = |buffer: &Buffer| byte.addr().wrapping_sub(buffer.raw().addr()) < buffer.raw().len();
        self.regions.iter().any(|region| matches!(region, Storage::Arena(buffer) if holds(buffer)))
    }

    pub fn is_arena(&self, region: usize) -> bool {
        matches!(self.regions[region], Storage::Arena(_))
    }

    pub fn arena_mut(&mut self, region: usize) -> Option<&mut Buffer> {
        match self.regions.get_mut(region)? {
            Storage::Arena(buffer) => Some(buffer),
            Storage::Constant(_) => None,
        }
    }

    pub fn tensor(&self, slot: usize) -> Tensor<'_> {
        let slot = &self.slots[slot];
        Tensor::of_slot(slot, self.bytes(slot.place))
    }

    pub fn tensor_mut(&mut self, slot: usize) -> TensorMut<'_> {
        let slot = &mut self.slots[slot];
        let bytes = self.regions[slot.place.region].get_mut(slot.place);
        TensorMut::of_slot(slot, bytes)
    }

    /// One tensor to write and another to read, unless they overlap.
    pub fn both(&mut self, target: usize, source: usize) -> Option<(TensorMut<'_>, Tensor<'_>)> {
        let [target, source] = self.slots.get_disjoint_mut([target, source]).ok()?;
        let (to, from) = (target.place, source.place);
        let (written, read) = if to.region != from.region {
            let [target, source] = self.regions.get_disjoint_mut([to.region, from.region]).ok()?;
            (target.get_mut(to), source.get(from))
        } else {
            let Storage::Arena(arena) = &mut self.regions[to.region] else { return None };
            let [written, read] =
                arena.get_disjoint_mut([to.offset..to.end(), from.offset..from.end()]).ok()?;
            (written, &*read)
        };
        Some((TensorMut::of_slot(target, written), Tensor::of_slot(source, read)))
    }

    pub fn set_scalar(&self, index: usize, value: Option<Scalar>) {
        self.scalars[index].set(value);
    }

    /// The value of an input or output. The loader refuses lists there.
    pub fn value<'a>(&'a self, operand: &'a Operand) -> Value<'a> {
        match operand {
            Operand::Tensor(slot) => Value::Tensor(self.tensor(*slot)),
            Operand::Scalar(index) => self.scalars[*index].get().map_or(Value::None, Value::Scalar),
            Operand::Text(text) => Value::Text(text),
            _ => Value::None,
        }
    }

    /// How far the tensors of a step are below their bounds.
    #[cold]
    pub(super) fn headroom(&self, args: &[Arg]) -> Headroom {
        let slots = args.iter().flat_map(|arg| arg.operand.slots()).map(|slot| &self.slots[slot]);
        slots.fold(Headroom::default(), |room, slot| {
            let most = slot.info().max_bytes();
            // Kernels widen an element to at most 16 bytes.
            let widened = (most / slot.dtype().size()).saturating_mul(16);
            Headroom {
                factor: room.factor.max(most.div_ceil(slot.byte_len().max(1))),
                cap: room.cap.max(widened),
            }
        })
    }

    /// Brings a list up to date with its scalars.
    pub(super) fn refresh(&mut self, list: usize) -> Result<()> {
        let IntList { scalars, items } = &mut self.int_lists[list];
        for (item, &scalar) in items.iter_mut().zip(&*scalars) {
            match self.scalars[scalar].get() {
                Some(whole @ (Scalar::Int(_) | Scalar::Bool(_))) => *item = whole.to_i64(),
                _ => bail!("a list of integers holds something else"),
            }
        }
        Ok(())
    }

    pub(super) fn view(&mut self, base: usize, sizes: usize, view: usize) -> Result<()> {
        let shape = Shape::of_view(&self.int_lists[sizes].items, self.tensor(base).numel())?;
        self.slots[view].resize(&shape)
    }

    /// Copies between tensors of one dtype and dim order, which may overlap.
    pub(super) fn copy(&mut self, source: usize, target: usize) -> Result<()> {
        // It fails only if the two are one slot, and then there is nothing to do.
        let Ok([source, target]) = self.slots.get_disjoint_mut([source, target]) else { return Ok(()) };
        target.resize(source.shape())?;
        ensure!(source.byte_len() == target.byte_len(), "the two tensors differ in dtype");
        let len = source.byte_len();
        // No `TensorMut` is involved, so the record that resets and snapshots go by is kept here.
        target.note_write(len);
        let (from, to) = (Place { len, ..source.place }, Place { len, ..target.place });
        if let Ok([source, target]) = self.regions.get_disjoint_mut([from.region, to.region]) {
            target.get_mut(to).copy_from_slice(source.get(from));
        } else if let Some(arena) = self.arena_mut(to.region) {
            arena.copy_within(from.offset..from.end(), to.offset);
        }
        Ok(())
    }
}
