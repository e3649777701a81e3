//! The block of uniforms that a dispatch reads. All sizes are there, so that a new length compiles nothing.

use crate::array::{Array, MAX_AXES};

/// The entries of a table, each of four words.
pub(crate) const TABLE: usize = 1 + MAX_AXES;

/// A block has its tables, and then a word for each `p.NAME` in its shader.
#[derive(Default)]
pub(crate) struct Fields {
    pub tables: usize,
    /// Sorted.
    pub names: Vec<String>,
}

impl Fields {
    pub fn of(text: &str, tables: usize) -> Self {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let names = text.split(|c| !is_word(c) && c != '.').filter_map(|path| path.strip_prefix("p."));
        let mut names = Vec::from_iter(names.filter(|name| *name != "tables").map(String::from));
        names.sort_unstable();
        names.dedup();
        Self { tables, names }
    }

    pub fn declaration(&self) -> String {
        let words: String = self.names.iter().map(|name| format!("    {name}: u32,\n")).collect();
        format!(
            "const TABLE = {TABLE}u;\nstruct Parameters {{\n    tables: array<vec4<u32>, {}>,\n{words}}}\n\
             @group(0) @binding(0) var<uniform> p: Parameters;\n",
            self.tables * TABLE
        )
    }

    pub fn word_count(&self) -> usize {
        4 * TABLE * self.tables + self.names.len().next_multiple_of(4)
    }
}

/// What a kernel needs to run once.
#[derive(Clone, Copy, Default)]
pub(crate) struct Launch {
    pub groups: usize,
    /// About how many operations that is.
    pub work: u64,
    /// Whether those are the multiplications of a product.
    pub multiplies: bool,
}

pub(crate) struct Parameters<'a> {
    pub fields: &'a Fields,
    pub words: &'a mut [u32],
}

impl Parameters<'_> {
    /// Sets a word, if this variant of the shader has it.
    pub fn word(&mut self, name: &str, word: u32) -> &mut Self {
        if let Ok(index) = self.fields.names.binary_search_by(|own| own.as_str().cmp(name)) {
            self.words[4 * TABLE * self.fields.tables + index] = word;
        }
        self
    }

    /// A size that does not fit is that of an empty tensor, for which nothing is launched.
    pub fn size(&mut self, name: &str, size: usize) -> &mut Self {
        self.word(name, size as u32)
    }

    /// An offset or a stride.
    pub fn step(&mut self, name: &str, step: i64) -> &mut Self {
        self.word(name, step as u32)
    }

    pub fn real(&mut self, name: &str, number: f32) -> &mut Self {
        self.word(name, number.to_bits())
    }

    pub fn entry(&mut self, table: usize, index: usize, words: [u32; 4]) {
        self.words[4 * (TABLE * table + index)..][..4].copy_from_slice(&words);
    }

    /// Fills a table for the shaders' `walk`, with up to three arrays of one shape.
    pub fn walk(&mut self, table: usize, arrays: &[Array]) -> &mut Self {
        let each = |word: &dyn Fn(&Array) -> i64, last: usize| {
            let [a, b, c] = [0, 1, 2].map(|index| arrays.get(index).map_or(0, word) as u32);
            [a, b, c, last as u32]
        };
        let (mut rank, mut last) = (0, [0u32; 4]);
        for (axis, &size) in arrays[0].shape().iter().enumerate().rev().filter(|(_, size)| **size != 1) {
            let next = each(&|array| array.strides()[axis], size);
            if rank > 0 && (0..3).all(|index| next[index] == last[index].wrapping_mul(last[3])) {
                last[3] = last[3].wrapping_mul(next[3]);
            } else {
                (rank, last) = (rank + 1, next);
            }
            self.entry(table, rank, last);
        }
        if rank == 0 {
            self.entry(table, 1, [0, 0, 0, 1]);
        }
        self.entry(table, 0, each(&|array| array.offset, rank.max(1)));
        self
    }

    /// The launch of a kernel with an invocation for each of `count` elements, which takes `steps`.
    pub fn each(&mut self, count: usize, steps: usize) -> Launch {
        self.size("count", count);
        let work = (count as u64).saturating_mul(steps as u64);
        Launch { groups: count.div_ceil(super::THREADS), work, multiplies: false }
    }
}
