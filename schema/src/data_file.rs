//! The `.ptd` container, which holds weights outside a program.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use flatbuffers::{FlatBufferBuilder, ForwardsUOffset, Vector};

use crate::foreign::expect_identifier;
use crate::verifier::root;
use crate::verify::{field, range};
use crate::{FormatError, ptd};

/// One named run of bytes in a `.ptd` file.
#[derive(Clone, Debug)]
pub struct DataEntry {
    /// The name that programs ask for.
    pub key: String,
    /// Where the bytes lie in the file. A tensor may use only their start.
    pub range: Range<usize>,
    /// Absent for a delegate's blob.
    pub layout: Option<DataLayout>,
}

/// What kind of tensor a [`DataEntry`] holds.
#[derive(Clone, Debug)]
pub struct DataLayout {
    /// The element type's code.
    pub dtype: i8,
    /// Sizes, in logical order.
    pub sizes: Vec<i32>,
    /// Axes, from outermost to innermost in memory.
    pub dim_order: Vec<u8>,
}

/// Verifies a `.ptd` file, of ExecuTorch 0.6 or later, and lists its entries.
pub fn parse_data_file(file: &[u8]) -> Result<Vec<DataEntry>, FormatError> {
    expect_identifier(file, b"FT01", "an ExecuTorch data file")?;
    if file[range(file, 0, 8, 4)?] != *b"FH01" {
        return Err(FormatError::Damaged("it has no header"));
    }
    // The stored "offset" is the header's padded length: the flatbuffer starts at byte 0 all the same.
    let flatbuffer = &file[range(file, 0, 0, field(file, 16, 8)?.saturating_add(field(file, 24, 8)?))?];
    // A mapped file could change between the check and the reading. No weights lie in this part.
    let mut copy = Vec::new();
    let flatbuffer = if cfg!(target_os = "none") {
        flatbuffer
    } else {
        copy.try_reserve_exact(flatbuffer.len()).map_err(|_| FormatError::NoRoom)?;
        copy.extend_from_slice(flatbuffer);
        &copy
    };
    let base = field(file, 32, 8)?;
    let entry = |key: Option<&str>, segments: Segments, index: u32, skip: u64, layout| {
        let segments = segments.filter(|all| (index as usize) < all.len());
        let segment = segments.ok_or(FormatError::Damaged("an entry has no segment"))?.get(index as usize);
        let size = segment.size().checked_sub(skip).ok_or(FormatError::Damaged("a tensor is misplaced"))?;
        let range = range(file, base.saturating_add(skip), segment.offset(), size)?;
        Ok(DataEntry { key: key.unwrap_or_default().into(), range, layout })
    };

    if root_slots(flatbuffer)? <= 3 {
        let data = root::<ptd::Data>(flatbuffer)?;
        let entries = data.entries().unwrap_or_default().iter().map(|e| {
            let layout = e.layout().map(|l| layout(l.dtype(), l.sizes(), l.dim_order()));
            entry(e.key(), data.segments(), e.segment(), 0, layout)
        });
        return entries.collect();
    }
    let data = root::<ptd::OldData>(flatbuffer)?;
    let tensors = data.tensors().unwrap_or_default().iter().map(|t| {
        let layout = layout(t.dtype(), t.sizes(), t.dim_order());
        entry(t.key(), data.segments(), t.segment(), t.offset(), Some(layout))
    });
    let blobs = data.blobs().unwrap_or_default().iter();
    tensors.chain(blobs.map(|b| entry(b.key(), data.segments(), b.segment(), 0, None))).collect()
}

type Segments<'a> = Option<Vector<'a, ForwardsUOffset<ptd::Segment<'a>>>>;

fn layout(dtype: i8, sizes: Option<Vector<i32>>, dim_order: Option<Vector<u8>>) -> DataLayout {
    let sizes = sizes.unwrap_or_default().iter().collect();
    DataLayout { dtype, sizes, dim_order: dim_order.unwrap_or_default().bytes().into() }
}

/// How many fields the root table has room for: the only thing that tells 0.6's root from the later one.
fn root_slots(flatbuffer: &[u8]) -> Result<u64, FormatError> {
    let read = |offset, width| {
        field(flatbuffer, offset, width).map_err(|_| FormatError::Damaged("its root table is misplaced"))
    };
    let table = read(0, 4)?;
    let vtable = table.wrapping_add_signed(-i64::from(read(table, 4)? as i32));
    Ok(read(vtable, 2)?.saturating_sub(4) / 2)
}

/// A key, its bytes and their layout.
pub type NewEntry<'a> = (&'a str, &'a [u8], Option<DataLayout>);

/// Gives `write` the pieces of a `.ptd` file.
pub fn write_data_file<E>(
    entries: &[NewEntry],
    write: &mut dyn FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    const HEADER: usize = 48;
    const ALIGN: usize = 128;
    let (fbb, slot) = (&mut FlatBufferBuilder::new(), |field: u16| 4 + 2 * field);
    let (mut segments, mut tables, mut end) = (Vec::new(), Vec::new(), 0usize);
    for (index, (key, bytes, layout)) in entries.iter().enumerate() {
        let (offset, segment) = (end.next_multiple_of(ALIGN), fbb.start_table());
        fbb.push_slot_always(slot(0), offset as u64);
        fbb.push_slot_always(slot(1), bytes.len() as u64);
        segments.push(fbb.end_table(segment));
        end = offset + bytes.len();
        let layout = layout.as_ref().map(|DataLayout { dtype, sizes, dim_order }| {
            let (sizes, dim_order, layout) =
                (fbb.create_vector(sizes), fbb.create_vector(dim_order), fbb.start_table());
            fbb.push_slot_always(slot(0), *dtype);
            fbb.push_slot_always(slot(1), sizes);
            fbb.push_slot_always(slot(2), dim_order);
            fbb.end_table(layout)
        });
        let (key, entry) = (fbb.create_string(key), fbb.start_table());
        fbb.push_slot_always(slot(0), key);
        fbb.push_slot_always(slot(1), index as u32);
        layout.into_iter().for_each(|layout| fbb.push_slot_always(slot(2), layout));
        tables.push(fbb.end_table(entry));
    }
    let (segments, tables, root) =
        (fbb.create_vector(&segments), fbb.create_vector(&tables), fbb.start_table());
    fbb.push_slot_always(slot(1), segments);
    fbb.push_slot_always(slot(2), tables);
    let root = fbb.end_table(root);
    fbb.finish(root, Some("FT01"));

    // The header goes after the root's offset and the identifier, and moves the root by its own length.
    let flatbuffer = fbb.finished_data();
    let (root, base) = (
        field(flatbuffer, 0, 4).unwrap_or(0) as usize + HEADER,
        (flatbuffer.len() + HEADER).next_multiple_of(ALIGN),
    );
    let numbers = [HEADER, flatbuffer.len(), base, end, 0].map(|number| (number as u64).to_le_bytes());
    let start = [
        &(root as u32).to_le_bytes()[..],
        b"FT01FH01",
        &40u32.to_le_bytes(),
        numbers.as_flattened(),
        &flatbuffer[8..],
    ]
    .concat();
    let mut written = 0usize;
    [&start[..]].into_iter().chain(entries.iter().map(|entry| entry.1)).try_for_each(|bytes| {
        write(&[0; ALIGN][..written.next_multiple_of(ALIGN) - written])?;
        written = written.next_multiple_of(ALIGN) + bytes.len();
        write(bytes)
    })
}
