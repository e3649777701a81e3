//! What the GPU keeps of one method between runs. As a delegate, it takes part in resets and snapshots.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use pteron_graph::{Constant, State};
use pteron_runtime::{Args, Context, Delegate, Result, bail, ensure, error};

use crate::device::{Gpu, lock};
use crate::lanes::{Lane, widen};

/// A snapshot leaves out the pages that are zero.
const PAGE: usize = 4096;

/// Whether a run has changed state.
#[derive(Default)]
pub(crate) struct Updates {
    run: usize,
    pub has_any: bool,
}

impl Updates {
    /// The same for this run.
    pub fn of_run(&mut self, run: usize) -> &mut bool {
        self.has_any &= std::mem::replace(&mut self.run, run) == run;
        &mut self.has_any
    }
}

struct Kept {
    buffer: wgpu::Buffer,
    first: Constant,
}

#[derive(Default)]
pub(crate) struct Machine {
    gpu: Option<Arc<Gpu>>,
    /// By the slot that each would have on the host, which is how the parts of a method know it as the same.
    states: BTreeMap<usize, Kept>,
    pub scratch: Vec<wgpu::Buffer>,
    pub updates: Arc<Mutex<Updates>>,
}

impl Machine {
    /// A state's buffer. For the first to ask, `make` gives one of so many bytes.
    pub fn state(
        &mut self,
        gpu: &Arc<Gpu>,
        state: &State,
        make: impl FnOnce(usize) -> Result<wgpu::Buffer>,
    ) -> Result<wgpu::Buffer> {
        if let Some(kept) = self.states.get(&state.slot) {
            return Ok(kept.buffer.clone());
        }
        let first = state
            .first
            .clone()
            .ok_or_else(|| error!("the GPU was given state that must stay on the host"))?;
        let bytes = first.view().count() * Lane::of(state.dtype)?.bytes();
        let kept = Kept { buffer: make(bytes)?, first };
        kept.start(gpu)?;
        self.gpu = Some(gpu.clone());
        Ok(self.states.entry(state.slot).or_insert(kept).buffer.clone())
    }

    /// The device, once all state is zero there.
    fn cleared(&self) -> Result<Option<&Gpu>> {
        let Some(gpu) = &self.gpu else { return Ok(None) };
        gpu.ensure_sound()?;
        let mut encoder = gpu.encoder();
        self.states.values().for_each(|kept| encoder.clear_buffer(&kept.buffer, 0, None));
        gpu.submit(encoder);
        Ok(Some(gpu))
    }
}

impl Kept {
    /// Writes the first value over zeros.
    fn start(&self, gpu: &Gpu) -> Result<()> {
        if self.first.reach().iter().all(|&byte| byte == 0) {
            return Ok(());
        }
        gpu.fill(&self.buffer, widen(&self.first.dense()?, self.first.dtype(), &mut Vec::new())?)
    }
}

impl Delegate for Machine {
    fn input_count(&self) -> usize {
        0
    }

    fn execute(&mut self, _: &mut Context, _: &mut Args) -> Result<()> {
        bail!("the GPU's steps are routines")
    }

    /// For each state its size, then a byte for each page that says whether that follows, then those pages.
    fn save_state(&self) -> Result<Vec<u8>> {
        let mut saved = Vec::new();
        for (Kept { buffer, .. }, gpu) in self.states.values().zip(self.gpu.iter().cycle()) {
            gpu.read((buffer, 0, buffer.size() as usize), |bytes| {
                let flags =
                    Vec::from_iter(bytes.chunks(PAGE).map(|page| u8::from(*page != [0; PAGE][..page.len()])));
                saved
                    .try_reserve(8 + flags.len() + PAGE * flags.iter().filter(|&&flag| flag != 0).count())?;
                saved.extend(buffer.size().to_le_bytes().iter().chain(&flags));
                let pages = bytes.chunks(PAGE).zip(flags).filter(|(_, flag)| *flag != 0);
                pages.for_each(|(page, _)| saved.extend_from_slice(page));
                Ok(())
            })?;
        }
        Ok(saved)
    }

    fn restore_state(&mut self, mut saved: &[u8]) -> Result<()> {
        let foreign =
            || error!(InvalidInput, "the snapshot was taken from a method with other state on the GPU");
        let mut pages = Vec::new();
        for Kept { buffer, .. } in self.states.values() {
            let size = buffer.size() as usize;
            saved = saved.strip_prefix(&buffer.size().to_le_bytes()).ok_or_else(foreign)?;
            let flags = saved.split_off(..size.div_ceil(PAGE)).ok_or_else(foreign)?;
            // Neighbouring pages are written together.
            let mut start = 0;
            for run in flags.chunk_by(|a, b| a == b) {
                let len = (run.len() * PAGE).min(size - start);
                if run[0] != 0 {
                    pages.push((buffer, start, saved.split_off(..len).ok_or_else(foreign)?));
                }
                start += len;
            }
        }
        ensure!(saved.is_empty(), InvalidInput, "{}", foreign());
        let Some(gpu) = self.cleared()? else { return Ok(()) };
        pages
            .into_iter()
            .for_each(|(buffer, start, bytes)| gpu.queue.write_buffer(buffer, start as u64, bytes));
        gpu.submit(gpu.encoder());
        gpu.ensure_sound()
    }

    fn wrote_state(&self) -> bool {
        lock(&self.updates).has_any
    }

    fn reset(&mut self) -> Result<()> {
        let Some(gpu) = self.cleared()? else { return Ok(()) };
        self.states.values().try_for_each(|kept| kept.start(gpu))
    }
}
