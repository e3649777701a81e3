//! Follows data by byte range, for the state search, the importer and the tools. Not part of the stable API.
//!
//! Value numbers will not do: a static view is only a second tensor at the same offset, and dead tensors' bytes are
//! reused.

use crate::plan::Place;
pub use crate::prim::COPY_ROW;
use crate::ranges::RangeMap;

/// Whether an operator is in place, but ignores what was there. Loops fill their carries and results with these.
pub fn fills(operator: &str) -> bool {
    ["aten::copy_", COPY_ROW].contains(&operator)
}

/// Is told of writes and reads in program order. Its user chooses what stands for a writer.
#[derive(Default)]
pub struct Ledger<T> {
    /// Who last wrote each byte, and how long that write was.
    latest: RangeMap<(T, usize)>,
    /// The bytes that were read before they were written.
    pub exposed: RangeMap<()>,
}

impl<T: Copy> Ledger<T> {
    pub fn write(&mut self, place: Place, writer: T) {
        self.latest.insert(place, (writer, place.len));
    }

    /// Whether all of `place` has been written. If not, it is exposed.
    pub fn read(&mut self, place: Place) -> bool {
        let is_written = self.latest.covers(place);
        if !is_written {
            self.exposed.insert(place, ());
        }
        is_written
    }

    /// The last writers of the bytes of `place`, one for each range.
    pub fn writers(&self, place: Place) -> impl Iterator<Item = T> + '_ {
        self.latest.overlapping(place).map(|(_, (writer, _))| writer)
    }

    /// Who wrote exactly these bytes, if they are all still as written.
    pub fn whole(&self, place: Place) -> Option<T> {
        let (found, (writer, len)) = self.latest.overlapping(place).next()?;
        (found == place && len == place.len).then_some(writer)
    }

    /// Forgets the writes, which prove nothing where a jump may land. `keep` is given what was left of each.
    pub fn forget(&mut self, mut keep: impl FnMut(Place, T)) {
        core::mem::take(&mut self.latest).iter().for_each(|(place, (writer, _))| keep(place, writer));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_is_whole_only_if_it_is_all_of_one_write() {
        let (place, mut ledger) = (|offset, len| Place { region: 1, offset, len }, Ledger::default());
        ledger.write(place(0, 20), 'a');
        ledger.write(place(10, 20), 'b');
        let reads = [place(0, 10), place(0, 20), place(10, 20), place(10, 5)];
        assert_eq!(reads.map(|place| ledger.whole(place)), [None, None, Some('b'), None]);
        assert!(reads.into_iter().all(|place| ledger.read(place)) && !ledger.read(place(25, 6)));
        assert!(ledger.exposed.iter().eq([(place(25, 6), ())]));
    }
}
