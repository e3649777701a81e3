//! Finds the buffer that a value belongs to, from where the memory plan puts it.

use pteron_runtime::plan::Place;

use super::Walk;
use crate::flow::access::Access;
use crate::flow::structure::place_of;
use crate::flow::{Buffer, Origin};

impl Walk<'_> {
    /// The buffer of a value that is read.
    pub(super) fn bind(&mut self, value: usize, access: Access) -> usize {
        if let Some(buffer) = self.flow.buffer_of[value] {
            return buffer;
        }
        // A loop's carried tensor is filled in bytes that a dead tensor of the same shape may have left.
        let is_leftover = |base: usize| {
            access == Access::Fill
                && self.same_shape(value, base)
                && self.flow.buffers[base].origin != Origin::Earlier
        };
        let buffer = self.viewed(value).filter(|&base| !is_leftover(base)).unwrap_or_else(|| {
            let is_constant =
                self.method.tensor(value).is_some_and(|t| t.is_constant() || t.byte_len() == Some(0));
            let buffer =
                self.add_buffer(value, if is_constant { Origin::Constant } else { Origin::Earlier }, None);
            self.flow.buffers[buffer].is_filled = access == Access::Fill;
            buffer
        });
        self.flow.buffer_of[value] = Some(buffer);
        buffer
    }

    /// The buffer that a value is a static view of: it has exactly that one's bytes, and its dtype.
    pub(super) fn viewed(&self, value: usize) -> Option<usize> {
        let dtype = |value| self.method.tensor(value).map(|tensor| tensor.dtype);
        self.places
            .whole(self.place(value)?)
            .filter(|&base| dtype(self.flow.buffers[base].value) == dtype(value))
    }

    pub(super) fn state_at(&self, value: usize) -> Option<usize> {
        let is_state = |buffer: &Buffer| buffer.origin == Origin::Earlier && !buffer.is_filled;
        self.viewed(value).filter(|&buffer| is_state(&self.flow.buffers[buffer]))
    }

    pub(super) fn same_shape(&self, value: usize, buffer: usize) -> bool {
        let shape = |value| self.method.tensor(value).map(|tensor| &tensor.shape);
        shape(value) == shape(self.flow.buffers[buffer].value)
    }

    pub(super) fn place(&self, value: usize) -> Option<Place> {
        place_of(self.method.tensor(value)?)
    }

    pub(super) fn add_buffer(&mut self, value: usize, origin: Origin, maker: Option<usize>) -> usize {
        let (buffer, mut clash) = (self.flow.buffers.len(), None);
        if let Some(place) = self.place(value) {
            for other in self.places.writers(place) {
                let other = &mut self.flow.buffers[other];
                clash = Some(other.value).filter(|_| origin == Origin::Earlier);
                if other.origin == Origin::Earlier {
                    other.clash = Some(value);
                }
            }
            self.places.write(place, buffer);
        }
        let def = self.add_def(value, buffer, maker);
        self.flow.buffers.push(Buffer { value, origin, first: def, latest: def, is_filled: false, clash });
        self.flow.buffer_of[value] = Some(buffer);
        buffer
    }
}
