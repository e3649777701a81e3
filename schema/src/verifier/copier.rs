//! Copies a flatbuffer page by page as it is verified, so that the weights inside it are neither read nor copied.

use alloc::vec::Vec;
use core::ops::Range;

const PAGE: usize = 4096;

pub(super) struct Copier<'a> {
    source: &'a [u8],
    copy: &'a mut [u8],
    is_copied: Vec<bool>,
}

impl<'a> Copier<'a> {
    /// The two are equally long.
    pub fn new(source: &'a [u8], copy: &'a mut [u8]) -> Self {
        Self { source, is_copied: alloc::vec![false; copy.len().div_ceil(PAGE)], copy }
    }

    #[cold]
    fn fetch(&mut self, page: usize) {
        let range = page * PAGE..self.copy.len().min((page + 1) * PAGE);
        self.copy[range.clone()].copy_from_slice(&self.source[range]);
        self.is_copied[page] = true;
    }
}

impl super::Buffer for Copier<'_> {
    fn len(&self) -> usize {
        self.copy.len()
    }

    #[inline]
    fn read(&mut self, range: Range<usize>) -> Option<&[u8]> {
        self.copy.get(range.clone())?;
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            // Once only, and the copy is what gets checked: a second fetch could replace bytes that have passed.
            if !self.is_copied[page] {
                self.fetch(page);
            }
        }
        self.copy.get(range)
    }
}
