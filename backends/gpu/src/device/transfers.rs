//! Submits work, waits for it, and reads what it made.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use pteron_runtime::Result;

use super::{Gpu, lost, wait};

/// Asked again and again during a wait. An error ends that.
pub(crate) type Patience<'a> = &'a dyn Fn() -> Result<()>;

/// Waits as long as it takes.
const PATIENT: Patience = &|| Ok(());

const PENDING: u8 = 0;
const DONE: u8 = 1;
const FAILED: u8 = 2;

/// Work that the device has been given.
pub(crate) struct Ticket {
    /// There is none if the submission failed, which the device has then reported.
    submission: Option<wgpu::SubmissionIndex>,
    outcome: Arc<AtomicU8>,
}

fn settle(outcome: &AtomicU8, has_succeeded: bool) {
    outcome.store(if has_succeeded { DONE } else { FAILED }, Ordering::Release);
    wait::wake();
}

impl Gpu {
    pub(crate) fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    pub(crate) fn submit(&self, encoder: wgpu::CommandEncoder) -> Ticket {
        let ticket = Ticket { submission: self.queue.submit([encoder.finish()]), outcome: Arc::default() };
        let outcome = ticket.outcome.clone();
        self.queue.on_submitted_work_done(move || settle(&outcome, true));
        ticket
    }

    pub(crate) fn wait(&self, ticket: &Ticket, patience: Patience) -> Result<()> {
        loop {
            self.ensure_sound()?;
            match ticket.outcome.load(Ordering::Acquire) {
                DONE => return Ok(()),
                PENDING if patience().map(|()| wait::pause(&self.device, &ticket.submission))? => {}
                _ => self.note(lost("it did not finish its work")),
            }
        }
    }

    /// Submits work that ends by filling the first `len` bytes of `staging`, and shows those to `reader`.
    pub(crate) fn finish<T>(
        &self,
        encoder: wgpu::CommandEncoder,
        (staging, len): (&wgpu::Buffer, usize),
        patience: Patience,
        reader: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let ticket = Ticket { submission: self.queue.submit([encoder.finish()]), outcome: Arc::default() };
        let (outcome, range) = (ticket.outcome.clone(), 0..len.max(4) as u64);
        staging.map_async(wgpu::MapMode::Read, range.clone(), move |mapped| settle(&outcome, mapped.is_ok()));
        let result = self.wait(&ticket, patience).and_then(|()| {
            let view = staging.get_mapped_range(range).map_err(lost)?;
            reader(&view[..len])
        });
        // This also withdraws a request that a cancelled run has left.
        staging.unmap();
        result
    }

    /// Shows `len` bytes of a buffer to `reader`. It allocates, so it is for traces and snapshots.
    pub(crate) fn read<T>(
        &self,
        (buffer, start, len): (&wgpu::Buffer, usize, usize),
        reader: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let (staging, mut encoder) = (self.catching(|| Ok(self.staging(len)))?, self.encoder());
        encoder.copy_buffer_to_buffer(buffer, start as u64, &staging, 0, len as u64);
        self.finish(encoder, (&staging, len), PATIENT, reader)
    }

    /// Fills the start of a buffer at load. It waits after much, so that the driver does not hold a second copy of a model.
    pub(crate) fn fill(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        const PORTION: usize = 16 << 20;
        for (index, portion) in bytes.chunks(PORTION).enumerate() {
            self.queue.write_buffer(buffer, (index * PORTION) as u64, portion);
            if self.unsent.fetch_add(portion.len(), Ordering::Relaxed) + portion.len() >= PORTION {
                self.unsent.store(0, Ordering::Relaxed);
                self.wait(&self.submit(self.encoder()), PATIENT)?;
            }
        }
        Ok(())
    }
}
