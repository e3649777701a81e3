//! What takes a file's bytes.

use pteron_schema::flatbuffers::{ForwardsUOffset, Vector};
use pteron_schema::pte;

use crate::Program;

/// A `.pte` file's bytes, by what they hold.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct FileSizes {
    /// The whole file.
    pub total: usize,
    /// Instructions, values and names.
    pub structure: usize,
    /// Constant tensors outside delegates.
    pub constants: usize,
    /// Initial values of mutable buffers.
    pub initial_values: usize,
    /// Delegates' payloads.
    pub payloads: usize,
    /// Weights that delegates find by name.
    pub named_data: usize,
    /// Padding, and anything that nothing refers to.
    pub padding: usize,
}

impl FileSizes {
    pub(crate) fn measure(program: &Program) -> Self {
        let (file, root) = (program.file(), program.root());
        // Each segment counts once, however often it is referred to.
        let mut left: alloc::vec::Vec<usize> = file.segments().iter().map(ExactSizeIterator::len).collect();
        let mut claim = |segments: &mut dyn Iterator<Item = u32>| {
            let sizes = segments.map(|index| left.get_mut(index as usize).map_or(0, core::mem::take));
            sizes.fold(0, usize::saturating_add)
        };
        let inline = |blobs: Option<Vector<ForwardsUOffset<pte::Blob>>>| {
            let sizes = blobs.unwrap_or_default().iter().map(|blob| blob.bytes().unwrap_or_default().len());
            sizes.fold(0, usize::saturating_add)
        };
        let (inline_constants, inline_payloads) =
            (inline(root.inline_constants()), inline(root.inline_payloads()));
        let delegates = program.methods().flat_map(|method| method.delegates().unwrap_or_default());
        let in_segments = delegates.filter_map(|d| d.payload()).filter(|payload| payload.location() == 1);
        let constants = root.constants().filter(|parts| parts.offsets().is_some_and(|all| !all.is_empty()));

        let total = file.bytes().len();
        let structure =
            file.flatbuffer_len().saturating_sub(inline_constants).saturating_sub(inline_payloads);
        let constants =
            inline_constants.saturating_add(claim(&mut constants.iter().map(|parts| parts.segment())));
        let initial_values =
            claim(&mut root.initial_values().unwrap_or_default().iter().map(|p| p.segment()));
        let payloads = inline_payloads.saturating_add(claim(&mut in_segments.map(|payload| payload.index())));
        let named_data =
            claim(&mut root.named_data().unwrap_or_default().iter().map(|entry| entry.segment()));
        let parts = [structure, constants, initial_values, payloads, named_data];
        let padding = parts.into_iter().fold(total, usize::saturating_sub);
        Self { total, structure, constants, initial_values, payloads, named_data, padding }
    }
}
