//! Copies of a method's state.

use alloc::vec::Vec;

use super::{Health, PAGE, is_zero};
use crate::plan::Place;
use crate::{Method, Result, ensure, error, table};

/// A copy of a method's state, from [`Method::snapshot`].
pub struct Snapshot {
    /// The state's places, as the file planned them.
    layout: Vec<Place>,
    /// What is not zero: the number of a place, an offset in that and a length.
    pages: Vec<[usize; 3]>,
    /// The pages' contents, one after another.
    bytes: Vec<u8>,
    delegates: Vec<Vec<u8>>,
    draws: u64,
}

impl Snapshot {
    /// The size of the copy, in bytes. State that was never written takes none.
    pub fn byte_len(&self) -> usize {
        self.delegates.iter().map(Vec::len).sum::<usize>() + self.bytes.len()
    }

    /// For a delegate that wraps a method, and must give its state as bytes. Not a storage format.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes =
            table::with_room(self.byte_len() + 8 * (3 + 3 * self.pages.len() + self.delegates.len()))?;
        bytes.extend(self.draws.to_le_bytes());
        let numbers = [self.pages.len()].into_iter().chain(self.pages.iter().flatten().copied());
        bytes.extend(numbers.flat_map(|number| (number as u64).to_le_bytes()));
        for part in [&self.bytes].into_iter().chain(&self.delegates) {
            bytes.extend((part.len() as u64).to_le_bytes());
            bytes.extend_from_slice(part);
        }
        Ok(bytes)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    #[doc(hidden)]
    pub fn from_bytes(method: &Method, mut bytes: &[u8]) -> Result<Self> {
        fn take<'a>(rest: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
            rest.split_off(..len).ok_or_else(|| error!(InvalidInput, "the saved state is too short"))
        }
        let number =
            |rest: &mut &[u8]| take(rest, 8).map(|le| u64::from_le(bytemuck::pod_read_unaligned(le)));
        let size = |rest: &mut &[u8]| number(rest).map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        let part = |rest: &mut &[u8]| -> Result<Vec<u8>> {
            let part = size(rest).and_then(|len| take(rest, len))?;
            let mut copy = table::with_room(part.len())?;
            copy.extend_from_slice(part);
            Ok(copy)
        };
        let rest = &mut bytes;
        let draws = number(rest)?;
        let pages = (0..size(rest)?).map(|_| Ok([size(rest)?, size(rest)?, size(rest)?]));
        let (pages, bytes) = (pages.collect::<Result<_>>()?, part(rest)?);
        let delegates = table::collect(method.interpreter.delegates.iter().map(|_| part(rest)))?;
        Ok(Self { layout: method.state_layout().into(), pages, bytes, delegates, draws })
    }
}

impl Method {
    /// Compaction moves the places, and differently with and without the optimiser. Comparing the file's own lets a
    /// snapshot pass between such instances.
    fn state_layout(&self) -> &[Place] {
        let planned = self.state.found.get().map(|found| &found.places[..]);
        planned.filter(|places| !places.is_empty()).unwrap_or_else(|| self.state_places())
    }

    fn place_of(&self, [index, offset, len]: [usize; 3]) -> Place {
        let place = self.state_places()[index];
        Place { offset: place.offset + offset, len, ..place }
    }

    /// Copies the method's state, such as a KV cache. Activations are left out.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.ensure_unspoiled()?;
        let (interpreter, mut pages) = (&self.interpreter, Vec::new());
        for (index, part) in self.written_parts() {
            let start = part.offset - self.state_places()[index].offset;
            let all = interpreter.memory.bytes(part).chunks(PAGE).enumerate();
            pages.try_reserve(all.len())?;
            let kept = all.filter(|(_, page)| !is_zero(page));
            pages.extend(kept.map(|(number, page)| [index, start + number * PAGE, page.len()]));
        }
        let mut bytes = table::with_room(pages.iter().map(|[.., len]| len).sum())?;
        pages.iter().for_each(|&page| bytes.extend_from_slice(interpreter.memory.bytes(self.place_of(page))));
        Ok(Snapshot {
            layout: self.state_layout().into(),
            pages,
            bytes,
            delegates: interpreter.delegates.iter().map(|(_, d)| d.save_state()).collect::<Result<_>>()?,
            draws: interpreter.resources.draws.get(),
        })
    }

    /// Goes back to a snapshot of this method, or of another instance of it. Like a [`reset`](Self::reset), it
    /// withdraws a cancellation that came too late.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        // Checked before anything is cleared, so that a wrong snapshot leaves the state as it was.
        self.ensure_fits(snapshot)?;
        self.clear_state();
        self.resume_state(snapshot)
    }

    pub(crate) fn ensure_fits(&self, snapshot: &Snapshot) -> Result<()> {
        let Snapshot { layout, pages, bytes, delegates, .. } = snapshot;
        let is_inside = |&[index, offset, len]: &[usize; 3]| {
            layout.get(index).is_some_and(|place| offset.saturating_add(len) <= place.len)
        };
        ensure!(
            layout == self.state_layout()
                && delegates.len() == self.interpreter.delegates.len()
                && pages.iter().all(is_inside)
                && pages.iter().fold(0, |sum, [.., len]| len.saturating_add(sum)) == bytes.len(),
            InvalidInput,
            "the snapshot does not fit `{}`; it was taken from another method",
            self.meta.name
        );
        Ok(())
    }

    /// The second half of a restore.
    pub(crate) fn resume_state(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.state.restored = table::collect(snapshot.pages.iter().map(|&page| Ok(self.place_of(page))))?;
        let (interpreter, mut start) = (&mut self.interpreter, 0);
        for &place in &self.state.restored {
            interpreter.memory.bytes_mut(place).copy_from_slice(&snapshot.bytes[start..][..place.len]);
            start += place.len;
        }
        interpreter.resources.draws.set(snapshot.draws);
        let mut delegates = interpreter.delegates.iter_mut().zip(&snapshot.delegates);
        delegates.try_for_each(|((_, delegate), state)| delegate.restore_state(state))?;
        self.state.health = Health::Sound;
        Ok(())
    }
}
