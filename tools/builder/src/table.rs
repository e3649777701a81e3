//! Writes tables by field number, for those with fields that ExecuTorch needs and our schemas leave out.

use pteron_schema::flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};

pub(crate) type Offset = WIPOffset<UnionWIPOffset>;

/// One field of a table.
pub(crate) enum Field {
    Absent,
    Short(i16),
    Word(u32),
    Child(Offset),
}

impl<T> From<WIPOffset<T>> for Field {
    fn from(offset: WIPOffset<T>) -> Self {
        Self::Child(WIPOffset::new(offset.value()))
    }
}

/// Writes a table with these fields, in the schema's order.
pub(crate) fn table<T>(fbb: &mut FlatBufferBuilder, fields: impl IntoIterator<Item = Field>) -> WIPOffset<T> {
    let start = fbb.start_table();
    for (field, slot) in fields.into_iter().zip((4..).step_by(2)) {
        match field {
            Field::Absent => {}
            Field::Short(value) => fbb.push_slot_always(slot, value),
            Field::Word(value) => fbb.push_slot_always(slot, value),
            Field::Child(offset) => fbb.push_slot_always(slot, offset),
        }
    }
    WIPOffset::new(fbb.end_table(start).value())
}
