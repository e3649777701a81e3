//! Reads a flatbuffer by field number, checking each access.
//!
//! It is for payloads that are read once, at load. MLX's has 137 kinds of table, and generated accessors for them would
//! be larger than the whole importer.

use alloc::string::String;

use crate::FormatError;
use crate::verify::{field, range};

type Result<T> = core::result::Result<T, FormatError>;

const OUTSIDE: FormatError = FormatError::Damaged("a table points past its end");

/// A number as a flatbuffer stores it.
pub trait Number: Copy {
    /// Its bytes.
    const WIDTH: u64;
    /// The number with these low bits.
    fn of(bits: u64) -> Self;
}

macro_rules! numbers {
    ($($type:ty, $width:literal, $bits:ident => $value:expr;)+) => {$(
        impl Number for $type {
            const WIDTH: u64 = $width;

            fn of($bits: u64) -> Self {
                $value
            }
        }
    )+};
}

numbers! {
    bool, 1, bits => bits != 0;
    u8, 1, bits => bits as u8;
    i8, 1, bits => bits as i8;
    u32, 4, bits => bits as u32;
    i32, 4, bits => bits as i32;
    u64, 8, bits => bits;
    i64, 8, bits => bits as i64;
    f32, 4, bits => f32::from_bits(bits as u32);
    f64, 8, bits => f64::from_bits(bits);
}

/// One table. Tables may be shared, so whoever walks them must bound the work.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    bytes: &'a [u8],
    start: u64,
}

impl<'a> Table<'a> {
    /// The root of a flatbuffer.
    pub fn root(bytes: &'a [u8]) -> Result<Self> {
        Self { bytes, start: 0 }.follow(0)
    }

    fn read(&self, position: u64, width: u64) -> Result<u64> {
        field(self.bytes, position, width).map_err(|_| OUTSIDE)
    }

    fn follow(&self, position: u64) -> Result<Self> {
        Ok(Self { start: position + self.read(position, 4)?, ..*self })
    }

    /// Where a field is, unless it is absent.
    fn locate(&self, id: usize) -> Result<Option<u64>> {
        let back = i64::from(self.read(self.start, 4)? as i32);
        let (vtable, entry) = (self.start.checked_add_signed(-back).ok_or(OUTSIDE)?, 4 + 2 * id as u64);
        let offset = if entry < self.read(vtable, 2)? { self.read(vtable + entry, 2)? } else { 0 };
        Ok((offset > 0).then_some(self.start + offset))
    }

    /// A field that is a number, or a struct of one.
    pub fn number<T: Number>(&self, id: usize) -> Result<Option<T>> {
        self.locate(id)?.map(|position| self.read(position, T::WIDTH).map(T::of)).transpose()
    }

    /// A field that is a table.
    pub fn table(&self, id: usize) -> Result<Option<Self>> {
        self.locate(id)?.map(|position| self.follow(position)).transpose()
    }

    /// Where a vector's items start, and their bytes. An absent one is empty.
    fn vector(&self, id: usize, width: u64) -> Result<(u64, &'a [u8])> {
        let Some(Self { start, .. }) = self.table(id)? else { return Ok((0, &[])) };
        let items = range(self.bytes, start, 4, self.read(start, 4)? * width).map_err(|_| OUTSIDE)?;
        Ok((start + 4, &self.bytes[items]))
    }

    /// A field that is a vector of numbers.
    pub fn numbers<T: Number>(&self, id: usize) -> Result<impl ExactSizeIterator<Item = T> + use<'a, T>> {
        let items = self.vector(id, T::WIDTH)?.1.chunks_exact(T::WIDTH as usize);
        Ok(items.map(|bytes| T::of(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))))
    }

    /// A field that is a vector of tables.
    pub fn tables(&self, id: usize) -> Result<impl ExactSizeIterator<Item = Self> + use<'a>> {
        let (bytes, start) = (self.bytes, self.vector(id, 4)?.0);
        let each = self.numbers::<u32>(id)?.enumerate();
        Ok(each
            .map(move |(index, offset)| Self { bytes, start: start + 4 * index as u64 + u64::from(offset) }))
    }

    /// A field that is a string of at most `limit` bytes.
    pub fn text(&self, id: usize, limit: usize) -> Result<String> {
        let bytes = self.vector(id, 1)?.1;
        let text = (bytes.len() <= limit).then(|| String::from_utf8(bytes.into()).ok()).flatten();
        text.ok_or(FormatError::Damaged("a name in it is not valid text, or is too long"))
    }
}
