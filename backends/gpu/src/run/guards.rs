//! For tests: fills every intermediate buffer with a mark, and checks that a run has left it beyond each result.
//!
//! The mark is a NaN, so an element that is read from there, or is never written, shows in the results too.

use std::collections::BTreeMap;

use pteron_runtime::{Result, ensure};

use crate::device::Gpu;
use crate::lower::StoreId;

/// What each buffer is lengthened by. A write that is further out is dropped, or lands on the last word.
pub(crate) const GUARD_BYTES: usize = 256;
const MARK: u8 = 0xff;

/// By store: its buffer, and how far its result reaches in this run. Outside tests there are none.
pub(crate) struct Guards(BTreeMap<usize, (wgpu::Buffer, usize)>);

impl Guards {
    pub fn new(buffers: impl Iterator<Item = (usize, wgpu::Buffer)>) -> Self {
        Self(buffers.map(|(store, buffer)| (store, (buffer, 0))).collect())
    }

    pub(super) fn set(&mut self, gpu: &Gpu) -> Result<()> {
        self.0.values_mut().try_for_each(|(buffer, end)| {
            *end = buffer.size() as usize - GUARD_BYTES;
            gpu.fill(buffer, &vec![MARK; buffer.size() as usize])
        })
    }

    pub(super) fn note_result(&mut self, store: StoreId, bytes: usize) {
        self.0.entry(store.0).and_modify(|(_, end)| *end = bytes);
    }

    pub(super) fn check(&self, gpu: &Gpu) -> Result<()> {
        self.0.values().try_for_each(|&(ref buffer, end)| {
            gpu.read((buffer, end, buffer.size() as usize - end), |bytes| {
                ensure!(bytes.iter().all(|&byte| byte == MARK), "a kernel has written past its {end} bytes");
                Ok(())
            })
        })
    }
}
