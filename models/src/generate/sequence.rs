//! What a decoder's next token depends on.

use std::sync::Arc;

use crate::array::Array;

#[derive(Clone, Default)]
pub(crate) struct Sequence {
    pub tokens: Vec<u32>,
    /// The encoder's output, for a decoder that attends to one.
    pub source: Option<Arc<Array>>,
    /// Embeddings that stand in place of the tokens from some position on, in order.
    pub inserts: Vec<(usize, Arc<Array>)>,
}

impl Sequence {
    /// For how many positions the two are the same.
    pub fn shared(&self, other: &Self) -> usize {
        if self.source != other.source {
            return 0;
        }
        let same = self.inserts.iter().zip(&other.inserts).take_while(|(a, b)| a == b).count();
        let differing = [self, other].into_iter().filter_map(|one| Some(one.inserts.get(same)?.0));
        differing.fold(self.tokens.iter().zip(&other.tokens).take_while(|(a, b)| a == b).count(), usize::min)
    }

    /// Overwrites those rows of the embeddings from position `start` on that are inserted.
    pub fn insert_into(&self, embeddings: &mut Array, start: usize) {
        let count = embeddings.rows();
        let width = embeddings.bytes.len() / count.max(1);
        for (at, rows) in &self.inserts {
            let (first, end) = (start.max(*at), (start + count).min(at + rows.rows()));
            if first < end {
                let bytes = &rows.bytes[(first - at) * width..(end - at) * width];
                embeddings.bytes[(first - start) * width..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}
