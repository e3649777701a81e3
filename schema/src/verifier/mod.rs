//! Verifies a flatbuffer by walking a description of its tables.
//!
//! flatc writes a function for each table, and for a program those would take a third of the flash that the whole
//! runtime may. This makes the same checks, and `tests.rs` holds the two against each other.

mod copier;
#[cfg(test)]
mod tests;

use core::ops::Range;

use flatbuffers::Follow;

use crate::FormatError;

/// A table's fields, by their slots in its vtable. They are constants, so no table can contain itself.
pub(crate) type Fields = &'static [Field];

#[derive(Clone, Copy)]
pub(crate) enum Field {
    /// Deprecated, or the second slot of a union.
    Unread,
    /// A number of this many bytes.
    Number(u8),
    Numbers(u8),
    /// Bytes that are only located, and never read as structure.
    Blob,
    Text,
    Table(Fields),
    Tables(Fields),
    /// The number of a member, counted from 1. The next slot has its table.
    Union(&'static [Fields]),
}

/// A table that a flatbuffer starts with. Only `generated/fields.rs` implements it.
pub(crate) trait Root {
    const FIELDS: Fields;
}

/// Verifies a flatbuffer and returns its root.
#[allow(unsafe_code)]
pub(crate) fn root<'a, T: 'a + Follow<'a> + Root>(buffer: &'a [u8]) -> Result<T::Inner, FormatError> {
    verify(buffer, T::FIELDS)?;
    // SAFETY: `T`'s accessors and fields come from one schema, so all that they can read has just been checked.
    Ok(unsafe { flatbuffers::root_unchecked::<T>(buffer) })
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Outside,
    Text,
    Inconsistent,
}

impl From<Fault> for FormatError {
    fn from(fault: Fault) -> Self {
        Self::Damaged(match fault {
            Fault::Outside => "a table points past its end",
            Fault::Text => "a name in it is not valid text",
            Fault::Inconsistent => "its tables are inconsistent",
        })
    }
}

/// Verifies a flatbuffer where it is. With `copy`, which is as long and holds zeros, it verifies that instead, after
/// filling in all that an accessor can read but the blobs.
pub(crate) fn check(buffer: &[u8], copy: Option<&mut [u8]>, fields: Fields) -> Result<(), FormatError> {
    Ok(match copy {
        Some(copy) => verify(copier::Copier::new(buffer, copy), fields),
        None => verify(buffer, fields),
    }?)
}

fn verify(buffer: impl Buffer, fields: Fields) -> Result<(), Fault> {
    let len = buffer.len();
    Verifier { buffer, tables_left: len / 2, bytes_left: len.saturating_mul(16) }.table(0, fields)
}

/// The bytes that are being verified. Those that have been read once stay as they are.
trait Buffer {
    fn len(&self) -> usize;
    fn read(&mut self, range: Range<usize>) -> Option<&[u8]>;
}

impl Buffer for &[u8] {
    fn len(&self) -> usize {
        <[u8]>::len(self)
    }

    fn read(&mut self, range: Range<usize>) -> Option<&[u8]> {
        self.get(range)
    }
}

/// Tables may be shared, so a few bytes can describe a huge tree. The allowances grow with the buffer, which keeps
/// this check, and any walk over the result, linear in its size.
struct Verifier<B> {
    buffer: B,
    tables_left: usize,
    bytes_left: usize,
}

impl<B: Buffer> Verifier<B> {
    /// `len` bytes at `start`, which must be a multiple of `align`, a power of two.
    fn bytes(&mut self, start: usize, len: usize, align: usize) -> Result<&[u8], Fault> {
        if start & (align - 1) != 0 {
            return Err(Fault::Inconsistent);
        }
        let bytes = self.buffer.read(start..start.saturating_add(len)).ok_or(Fault::Outside)?;
        self.bytes_left = self.bytes_left.checked_sub(len).ok_or(Fault::Inconsistent)?;
        Ok(bytes)
    }

    /// An unsigned number of up to four bytes.
    fn number(&mut self, position: usize, width: usize) -> Result<usize, Fault> {
        let bytes = self.bytes(position, width, width)?;
        Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    /// Where the offset at `position` points.
    fn follow(&mut self, position: usize) -> Result<usize, Fault> {
        Ok(self.number(position, 4)?.saturating_add(position))
    }

    /// The start and the bytes of the vector that `position` points to.
    fn vector(&mut self, position: usize, width: usize) -> Result<(usize, &[u8]), Fault> {
        let header = self.follow(position)?;
        let (count, start) = (self.number(header, 4)?, header + 4);
        // Older writers do not align an empty vector of 8-byte numbers.
        let align = if count == 0 { 1 } else { width };
        Ok((start, self.bytes(start, count.saturating_mul(width), align)?))
    }

    /// Checks the table that `position` points to.
    fn table(&mut self, position: usize, fields: Fields) -> Result<(), Fault> {
        let table = self.follow(position)?;
        let back = self.number(table, 4)? as i32;
        let vtable = table.checked_sub_signed(back as isize).filter(|&vtable| vtable < self.buffer.len());
        let vtable = vtable.ok_or(Fault::Outside)?;
        let vtable_len = self.number(vtable, 2)?;
        if vtable_len % 2 != 0 {
            return Err(Fault::Inconsistent);
        }
        self.bytes(vtable, vtable_len, 1)?;
        self.tables_left = self.tables_left.checked_sub(1).ok_or(Fault::Inconsistent)?;

        let locate = |verifier: &mut Self, slot: usize| -> Result<Option<usize>, Fault> {
            // A vtable starts with two sizes. One from an older writer is shorter, and the fields past its end are
            // absent.
            let entry = 4 + 2 * slot;
            let offset = if entry < vtable_len { verifier.number(vtable + entry, 2)? } else { 0 };
            Ok((offset > 0).then_some(table + offset))
        };
        for (slot, &field) in fields.iter().enumerate() {
            match field {
                Field::Unread => {}
                Field::Union(members) => match (locate(self, slot)?, locate(self, slot + 1)?) {
                    (None, None) => {}
                    (Some(kind), Some(position)) => {
                        // No accessor reads a member of an unknown kind.
                        if let Some(member) = members.get(self.number(kind, 1)?.wrapping_sub(1)) {
                            self.table(position, member)?;
                        }
                    }
                    _ => return Err(Fault::Inconsistent),
                },
                _ => {
                    if let Some(position) = locate(self, slot)? {
                        self.field(position, field)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn field(&mut self, position: usize, field: Field) -> Result<(), Fault> {
        match field {
            Field::Unread | Field::Union(_) => Ok(()),
            Field::Number(width) => self.bytes(position, width.into(), width.into()).map(drop),
            Field::Numbers(width) => self.vector(position, width.into()).map(drop),
            // Firmware copies nothing, and this way takes less flash.
            Field::Blob if cfg!(target_os = "none") => self.field(position, Field::Numbers(1)),
            // Only its bounds are checked. Reading it would make the copier fetch every page of the weights.
            Field::Blob => {
                let header = self.follow(position)?;
                let len = self.number(header, 4)?;
                if len > self.buffer.len() - header - 4 {
                    return Err(Fault::Outside);
                }
                self.bytes_left = self.bytes_left.checked_sub(len).ok_or(Fault::Inconsistent)?;
                Ok(())
            }
            Field::Text => {
                let (start, text) = self.vector(position, 1)?;
                let (end, is_utf8) = (start + text.len(), str::from_utf8(text).is_ok());
                // The accessors make a `str` of it unchecked. They need no final zero, but flatc's verifier does.
                let is_valid = is_utf8 && matches!(self.buffer.read(end..end + 1), Some([0]));
                if is_valid { Ok(()) } else { Err(Fault::Text) }
            }
            Field::Table(fields) => self.table(position, fields),
            Field::Tables(fields) => {
                let (start, offsets) = self.vector(position, 4)?;
                (0..offsets.len() / 4).try_for_each(|index| self.table(start + 4 * index, fields))
            }
        }
    }
}
