//! Hands a step its arguments: shared references to what it reads, exclusive ones to what it writes.
#![allow(unsafe_code)]

use core::cell::Cell;
use core::slice::from_raw_parts;

use super::memory::{IntList, Memory, Storage};
use crate::plan::{Access, Arg, Operand, Place, Slot};
use crate::{Error, Result, Scalar, ScalarOut, Tensor, TensorMut, Value, bail, ensure, error};

/// A method's tensors, borrowed for `'a` without saying yet which are read and which written.
#[derive(Clone, Copy)]
struct Tensors<'a> {
    regions: &'a [Storage],
    /// Raw, since a kernel holds several slots at once, some exclusively, and safe code would check that in each call.
    slots: *mut [Slot],
}

impl<'a> Tensors<'a> {
    #[inline]
    fn slot(self, index: usize) -> *mut Slot {
        assert!(index < self.slots.len());
        self.slots.cast::<Slot>().wrapping_add(index)
    }

    #[inline]
    fn bytes(self, place: Place) -> *mut [u8] {
        let all = match &self.regions[place.region] {
            Storage::Arena(buffer) => buffer.raw(),
            Storage::Constant(bytes) => core::ptr::from_ref::<[u8]>(bytes).cast_mut(),
        };
        // Linking has checked this. It is cheap to repeat, and keeps a mistake there from becoming a wild pointer.
        assert!(place.end() <= all.len());
        core::ptr::slice_from_raw_parts_mut(all.cast::<u8>().wrapping_add(place.offset), place.len)
    }

    /// # Safety
    /// The step must only read this slot.
    #[inline]
    unsafe fn read(self, index: usize) -> Tensor<'a> {
        // SAFETY: both pointers are in bounds, and nothing that the step writes overlaps what it reads.
        unsafe {
            let slot = &*self.slot(index);
            Tensor::of_slot(slot, &*self.bytes(slot.place))
        }
    }

    /// # Safety
    /// The step must write this slot, and no other result of this call for it may be alive.
    #[inline]
    unsafe fn write(self, index: usize) -> TensorMut<'a> {
        // SAFETY: both pointers are in bounds; a written slot is in an arena and overlaps no other argument.
        unsafe {
            let slot = &mut *self.slot(index);
            let bytes = &mut *self.bytes(slot.place);
            TensorMut::of_slot(slot, bytes)
        }
    }
}

/// The arguments of one call: inputs, then outputs, numbered together from 0.
pub struct Args<'a> {
    args: &'a [Arg],
    tensors: Tensors<'a>,
    /// Numbers are copied in and out of cells, so one may be both an input and an output without being staged.
    scalars: &'a [Cell<Option<Scalar>>],
    int_lists: &'a [IntList],
    /// Outputs before this one can no longer be taken, so none is taken twice.
    next_output: usize,
}

impl<'a> Args<'a> {
    /// # Safety
    /// `args` must be those of a kernel, delegate or routine step of the plan that `memory` was made for, after
    /// `aliasing::separate`.
    #[inline]
    pub(super) unsafe fn new(memory: &'a mut Memory, args: &'a [Arg]) -> Self {
        let Memory { regions, slots, scalars, int_lists } = memory;
        Self {
            args,
            tensors: Tensors { regions, slots: slots.as_mut_slice() },
            scalars,
            int_lists,
            next_output: 0,
        }
    }

    /// The number of inputs and outputs.
    pub fn len(&self) -> usize {
        self.args.len()
    }

    /// Whether there are no arguments.
    pub fn is_empty(&self) -> bool {
        self.args.is_empty()
    }

    /// An input of any kind but a list.
    pub fn value(&self, index: usize) -> Result<Value<'a>> {
        Ok(match self.operand(index)? {
            Operand::None => Value::None,
            Operand::Text(text) => Value::Text(text),
            Operand::Scalar(scalar) => self.scalars[*scalar].get().map_or(Value::None, Value::Scalar),
            _ => Value::Tensor(self.tensor(index)?),
        })
    }

    /// An input tensor.
    #[inline(always)]
    pub fn tensor(&self, index: usize) -> Result<Tensor<'a>> {
        let Some((slot, start)) = self.locate_input(index) else {
            return Err(self.mismatch(index, "an input tensor"));
        };
        // SAFETY: the pointer is to the bytes of a tensor that the step only reads.
        Ok(Tensor::of_slot(slot, unsafe { from_raw_parts(start, slot.byte_len()) }))
    }

    /// Two words come back in registers. A whole tensor would be stored in pieces and at once copied, which stalls.
    fn locate_input(&self, index: usize) -> Option<(&'a Slot, *const u8)> {
        let &Arg { operand: Operand::Tensor(slot), access: Access::Read } = self.args.get(index)? else {
            return None;
        };
        // SAFETY: the step only reads it.
        Some(unsafe { (&*self.tensors.slot(slot), self.tensors.read(slot).bytes().as_ptr()) })
    }

    /// An input number.
    #[inline]
    pub fn scalar(&self, index: usize) -> Result<Scalar> {
        match self.operand(index)? {
            Operand::Scalar(scalar) => {
                self.scalars[*scalar].get().ok_or_else(|| error!("argument {index} is None"))
            }
            _ => Err(self.mismatch(index, "a number")),
        }
    }

    /// An input list of integers.
    #[inline]
    pub fn ints(&self, index: usize) -> Result<&'a [i64]> {
        match self.operand(index)? {
            Operand::Ints(list) => Ok(&self.int_lists[*list].items),
            _ => Err(self.mismatch(index, "a list of integers")),
        }
    }

    /// Takes an output tensor. Outputs are taken in order, each at most once, and may all be held together.
    #[inline]
    pub fn output(&mut self, index: usize) -> Result<TensorMut<'a>> {
        match self.take(index)? {
            // SAFETY: the step writes it, and `take` gives each argument once.
            Operand::Tensor(slot) => Ok(unsafe { self.tensors.write(*slot) }),
            _ => Err(self.mismatch(index, "an output tensor")),
        }
    }

    /// Fills the output tensors that have not been taken, for tests that look for what a delegate leaves unwritten.
    #[doc(hidden)]
    pub fn fill_outputs(&mut self, byte: u8) {
        for arg in self.args.iter().skip(self.next_output).filter(|arg| arg.access == Access::Write) {
            // SAFETY: the step writes them, and none has been handed out.
            arg.operand.slots().for_each(|slot| unsafe { self.tensors.write(slot) }.bytes_mut().fill(byte));
        }
    }

    /// Takes an output that is a number, under the same rule as [`output`](Self::output).
    #[inline]
    pub fn scalar_output(&mut self, index: usize) -> Result<ScalarOut<'a>> {
        match self.take(index)? {
            Operand::Scalar(scalar) => Ok(ScalarOut(&self.scalars[*scalar])),
            _ => Err(self.mismatch(index, "an output number")),
        }
    }

    #[inline]
    fn take(&mut self, index: usize) -> Result<&'a Operand> {
        match self.args.get(index) {
            Some(arg) if arg.access != Access::Read => {
                ensure!(index >= self.next_output, "outputs must be taken in order, each once");
                self.next_output = index + 1;
                Ok(&arg.operand)
            }
            _ => Err(self.mismatch(index, "an output")),
        }
    }

    pub(crate) fn optional_tensors(&self, index: usize) -> Result<OptionalTensorList<'a>> {
        match self.args.get(index) {
            Some(Arg { operand: Operand::Tensors(slots), access: Access::Read }) => {
                Ok(OptionalTensorList { tensors: self.tensors, slots })
            }
            _ => Err(self.mismatch(index, "a list of input tensors")),
        }
    }

    pub(crate) fn tensors(&self, index: usize) -> Result<TensorList<'a>> {
        self.optional_tensors(index).map(TensorList)
    }

    pub(crate) fn outputs(&mut self, index: usize) -> Result<TensorListMut<'a>> {
        match self.take(index)? {
            Operand::Tensors(slots) => Ok(TensorListMut { tensors: self.tensors, slots }),
            _ => Err(self.mismatch(index, "a list of output tensors")),
        }
    }

    #[inline]
    pub(crate) fn operand(&self, index: usize) -> Result<&'a Operand> {
        self.args.get(index).map(|arg| &arg.operand).ok_or_else(|| self.mismatch(index, "there"))
    }

    #[inline]
    pub(crate) fn is_none(&self, index: usize) -> bool {
        match self.args.get(index).map(|arg| &arg.operand) {
            Some(Operand::Scalar(scalar)) => self.scalars[*scalar].get().is_none(),
            other => matches!(other, Some(Operand::None)),
        }
    }

    #[cold]
    pub(crate) fn mismatch(&self, index: usize, wanted: &str) -> Error {
        let Some(arg) = self.args.get(index) else {
            return error!("argument {index} is needed, but the call has only {}", self.args.len());
        };
        let role = if arg.access == Access::Read { "an input" } else { "an output" };
        error!("argument {index} should be {wanted}, but is {role}: {}", arg.operand.kind())
    }
}

/// A list of input tensors, some of which may be absent.
#[derive(Clone, Copy)]
pub struct OptionalTensorList<'a> {
    tensors: Tensors<'a>,
    slots: &'a [Option<usize>],
}

// SAFETY: the list only reads, and what it reads is not written while it lives.
unsafe impl Send for OptionalTensorList<'_> {}
// SAFETY: as above.
unsafe impl Sync for OptionalTensorList<'_> {}

impl<'a> OptionalTensorList<'a> {
    /// The number of entries.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The tensor at `index`, if there is one.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Tensor<'a>> {
        // SAFETY: a list is made only of an argument that the step reads.
        self.slots.get(index)?.map(|slot| unsafe { self.tensors.read(slot) })
    }

    /// Each entry.
    pub fn iter(&self) -> impl Iterator<Item = Option<Tensor<'a>>> + Clone + use<'a> {
        let list = *self;
        (0..self.len()).map(move |index| list.get(index))
    }
}

/// A list of input tensors.
#[derive(Clone, Copy)]
pub struct TensorList<'a>(OptionalTensorList<'a>);

impl<'a> TensorList<'a> {
    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no tensors.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The tensor at `index`, if the list is that long.
    pub fn get(&self, index: usize) -> Option<Tensor<'a>> {
        self.0.get(index)
    }

    /// Each tensor.
    pub fn iter(&self) -> impl Iterator<Item = Tensor<'a>> + Clone + use<'a> {
        self.0.iter().flatten()
    }
}

/// A list of output tensors.
pub struct TensorListMut<'a> {
    tensors: Tensors<'a>,
    slots: &'a [Option<usize>],
}

impl TensorListMut<'_> {
    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether there are no tensors.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The tensor at `index`, or an error if the program planned fewer results.
    pub fn get(&mut self, index: usize) -> Result<TensorMut<'_>> {
        let Some(&Some(slot)) = self.slots.get(index) else {
            bail!("there are more results than the {} that the program planned", self.len());
        };
        // SAFETY: the step writes it, the list was taken once, and the result borrows the list exclusively.
        Ok(unsafe { self.tensors.write(slot) })
    }
}
