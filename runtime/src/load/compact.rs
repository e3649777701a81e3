//! Cuts the pages that no step touches out of the arenas, so that they are neither allocated nor counted.
//!
//! The file plans for every instruction at its bounds. Once steps are fused, most of that can be unused.

use alloc::vec::Vec;

use crate::plan::{Operand, Place, Plan, Region};

/// Only whole pages go, so each tensor keeps its alignment and its place in the caches.
const PAGE: usize = 4096;

/// The arena `fixed` is left as it is.
pub(super) fn drop_unused(plan: &mut Plan, fixed: Option<usize>) {
    let movable = |(index, region): (usize, &Region)| match region {
        Region::Arena(len) if *len > PAGE && Some(index) != fixed => Some(*len),
        _ => None,
    };
    let old_lens: Vec<Option<usize>> = plan.regions.iter().enumerate().map(movable).collect();
    let old_len = |place: &Place| old_lens.get(place.region).copied().flatten();

    let mut is_used = alloc::vec![false; plan.slots.len()];
    let named = plan.steps.iter().flat_map(|step| &step.args).map(|arg| &arg.operand);
    named
        .chain(&plan.inputs)
        .chain(&plan.outputs)
        .flat_map(Operand::slots)
        .for_each(|slot| is_used[slot] = true);
    let used = plan.slots.iter().zip(&is_used).filter(|(_, is_used)| **is_used).map(|(slot, _)| &slot.place);
    let mut pages = Vec::new();
    // The initial values are part of the state.
    for place in used.chain(plan.state.iter().flatten()).filter(|place| place.len > 0) {
        match old_len(place) {
            // Linking names what is wrong.
            Some(len) if place.offset.checked_add(place.len).is_none_or(|end| end > len) => return,
            Some(len) => {
                let offset = place.offset / PAGE * PAGE;
                let end = place.end().checked_next_multiple_of(PAGE).unwrap_or(len).min(len);
                pages.push(Place { offset, len: end - offset, ..*place });
            }
            None => {}
        }
    }
    crate::sort(&mut pages, Place::lt);

    // Each stretch that stays, with its new offset.
    let (mut kept, mut new_lens) = (Vec::<(Place, usize)>::new(), alloc::vec![0; old_lens.len()]);
    for part in pages {
        let new_len = &mut new_lens[part.region];
        match kept.last_mut().filter(|(last, _)| last.region == part.region && part.offset <= last.end()) {
            Some((last, start)) => {
                last.len = last.len.max(part.end() - last.offset);
                *new_len = *start + last.len;
            }
            None => {
                kept.push((part, *new_len));
                *new_len += part.len;
            }
        }
    }

    let relocate = |place: &mut Place| match old_len(place) {
        Some(_) if place.len == 0 => place.offset = 0,
        Some(_) => {
            let after =
                kept.partition_point(|(part, _)| (part.region, part.offset) <= (place.region, place.offset));
            let (part, start) = kept[after - 1];
            place.offset = start + (place.offset - part.offset);
        }
        None => {}
    };
    for (slot, is_used) in plan.slots.iter_mut().zip(is_used) {
        if is_used {
            relocate(&mut slot.place);
        } else if old_len(&slot.place).is_some() {
            slot.retire();
        }
    }
    plan.state.iter_mut().flatten().chain(plan.initial.iter_mut().map(|(place, _)| place)).for_each(relocate);
    for (index, len) in new_lens.into_iter().enumerate().filter(|(index, _)| old_lens[*index].is_some()) {
        plan.regions[index] = Region::Arena(len);
    }
}
