//! Finds where each tensor's bytes are.

use pteron_schema::pte;

use super::lookup;
use super::placement::UNPLACED;
use crate::plan::{Place, Plan, Region, Slot};
use crate::{Bytes, DimOrder, InitContext, Origin, Program, Result, TensorInfo, ensure, error};

/// The name under which a `.ptd` file holds the tensor, if one does.
pub(crate) fn external_key<'a>(tensor: pte::Tensor<'a>) -> Option<&'a str> {
    tensor.extra().filter(|extra| extra.location() == 1).map(|extra| extra.name().unwrap_or_default())
}

/// Whether the exporter left it to the runtime to find room for the tensor.
pub(crate) fn is_unplanned(tensor: pte::Tensor) -> bool {
    tensor.allocation().is_none() && tensor.data_index() == 0 && external_key(tensor).is_none()
}

/// Adds a slot for value number `value`. The plan's first `arenas` regions are the file's.
#[inline(never)]
pub(super) fn decode(
    cx: &InitContext,
    tensor: pte::Tensor,
    value: usize,
    arenas: usize,
    plan: &mut Plan,
) -> Result<usize> {
    let info = TensorInfo::read(tensor)?;
    let (len, rank, limit) = (info.max_bytes(), info.shape.len(), cx.options.limits.max_rank);
    ensure!(rank <= limit, Limit, "it has {rank} axes, but `max_rank` is {limit}");
    let place = match (tensor.allocation().filter(|_| len > 0), stored_bytes(cx.program, tensor, &info)?) {
        (Some(allocation), initial) => {
            let place = planned(allocation, len, &plan.regions[..arenas])?;
            if let Some(bytes) = initial {
                cx.budget.memory.take(len)?;
                plan.initial.push((place, bytes));
            }
            place
        }
        (None, Some(bytes)) => {
            // A constant is read in place, and so is free, unless it has to be copied to be aligned.
            if !bytes.as_ptr().addr().is_multiple_of(info.dtype.align()) {
                cx.budget.memory.take(len)?;
            }
            plan.add_constant(bytes, info.dtype)?
        }
        (None, None) => UNPLACED,
    };
    let mut slot = Slot::new(info, place);
    slot.origin = Some(Origin::new(value, None));
    Ok(plan.add_slot(slot))
}

fn planned(allocation: pte::Allocation, len: usize, arenas: &[Region]) -> Result<Place> {
    let region = allocation.arena() as usize;
    let offset = u64::from(allocation.offset_low()) | u64::from(allocation.offset_high()) << 32;
    let size = match arenas.get(region) {
        Some(Region::Arena(size)) => *size,
        _ => 0,
    };
    ensure!(
        offset.saturating_add(len as u64) <= size as u64,
        InvalidFile,
        "its {len} bytes at offset {offset} do not fit in arena {region}, which has {size}"
    );
    Ok(Place { region, offset: offset as usize, len })
}

/// The bytes of a constant, or a planned tensor's initial value.
fn stored_bytes(program: &Program, tensor: pte::Tensor, info: &TensorInfo) -> Result<Option<Bytes>> {
    let (root, index) = (program.root(), tensor.data_index());
    let part_of = |parts: pte::SegmentParts| {
        let segment = program.segment(parts.segment())?;
        let offset = lookup(parts.offsets().unwrap_or_default(), index, "constant")?;
        let rest = usize::try_from(offset).ok().and_then(|offset| segment.slice(offset..segment.len()));
        rest.ok_or_else(|| error!(InvalidFile, "constant {index} starts past the end of its segment"))
    };
    // Index 0 means that nothing is stored. Constants are in a segment if the file has one, and otherwise inside the
    // flatbuffer.
    let available = if let Some(key) = external_key(tensor) {
        external(program, key, info)?
    } else if index == 0 || info.max_bytes() == 0 {
        return Ok(None);
    } else if tensor.allocation().is_some() {
        part_of(lookup(root.initial_values().unwrap_or_default(), 0, "segment of initial values")?)?
    } else if let Some(parts) =
        root.constants().filter(|parts| !parts.offsets().unwrap_or_default().is_empty())
    {
        part_of(parts)?
    } else {
        program.inline(lookup(root.inline_constants().unwrap_or_default(), index, "constant")?.bytes())
    };
    let (needed, present) = (info.max_bytes(), available.len());
    let short = || error!(InvalidFile, "it needs {needed} bytes, but only {present} are stored");
    available.slice(0..needed).map(Some).ok_or_else(short)
}

fn external(program: &Program, key: &str, info: &TensorInfo) -> Result<Bytes> {
    let entry = program.data_entry(key)?;
    let matches = entry.layout.as_ref().is_none_or(|layout| {
        i64::from(layout.dtype) == info.dtype as i64
            && layout.sizes.iter().map(|&size| size as usize).eq(info.shape.iter().copied())
            && DimOrder::new(layout.dim_order.iter().map(|&axis| axis.into())) == Some(info.dim_order)
    });
    ensure!(
        matches && entry.bytes.len() >= info.max_bytes(),
        InvalidInput,
        "weight \"{key}\" in the .ptd file is not {info}; pass the .ptd that was exported with this program"
    );
    Ok(entry.bytes.clone())
}
