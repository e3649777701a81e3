//! Filling and sorting the loader's tables, in little code: the standard ways cost kilobytes for each type.

use alloc::vec::Vec;

use crate::Result;

/// An empty table with room for exactly `len` items.
pub(crate) fn with_room<T>(len: usize) -> Result<Vec<T>> {
    let mut table = Vec::new();
    table.try_reserve_exact(len)?;
    Ok(table)
}

/// All the items, or the first error.
pub(crate) fn collect<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut table = with_room(items.len())?;
    for item in items {
        let item = item?;
        // The length is exact. Saying so spares each kind of table the code to grow.
        assert!(table.len() < table.capacity());
        table.push(item);
    }
    Ok(table)
}

/// Heapsort. Equal items may change places.
pub fn sort<T>(items: &mut [T], is_less: impl Fn(&T, &T) -> bool) {
    let (mut unheaped, mut len) = (items.len() / 2, items.len());
    while len > 1 {
        if unheaped > 0 {
            unheaped -= 1;
        } else {
            len -= 1;
            items.swap(0, len);
        }
        let (heap, mut parent) = (&mut items[..len], unheaped);
        loop {
            let mut child = 2 * parent + 1;
            if child + 1 < len && is_less(&heap[child], &heap[child + 1]) {
                child += 1;
            }
            if child >= len || !is_less(&heap[parent], &heap[child]) {
                break;
            }
            heap.swap(parent, child);
            parent = child;
        }
    }
}

/// The names in order, each once.
pub(crate) fn distinct(mut names: Vec<&str>) -> Vec<&str> {
    sort(&mut names, |a, b| a < b);
    names.dedup();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_sequence_is_sorted() {
        for len in 0..=6u32 {
            for code in 0..len.pow(len) {
                let mut items: Vec<u32> = (0..len).map(|digit| code / len.pow(digit) % len).collect();
                let mut expected = items.clone();
                expected.sort();
                sort(&mut items, u32::lt);
                assert_eq!(items, expected);
            }
        }
    }

    #[test]
    fn a_table_that_cannot_be_allocated_is_an_error() {
        assert_eq!(with_room::<u64>(usize::MAX / 8).unwrap_err().kind(), crate::ErrorKind::Limit);
    }
}
