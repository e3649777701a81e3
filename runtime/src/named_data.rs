//! Bytes that programs and delegates find by name, in the `.pte` or in `.ptd` files.

use alloc::string::String;
use alloc::vec::Vec;

use pteron_schema::DataLayout;

use crate::program::unreadable;
use crate::{Bytes, Result, bail, table};

#[derive(Clone)]
pub(crate) struct NamedEntry {
    pub key: String,
    pub bytes: Bytes,
    pub layout: Option<DataLayout>,
    pub is_from_data_file: bool,
}

/// The entries are in the order of their keys.
#[derive(Clone, Default)]
pub(crate) struct NamedData(Vec<NamedEntry>);

impl NamedData {
    pub fn new(mut entries: Vec<NamedEntry>) -> Result<Self> {
        table::sort(&mut entries, |a, b| a.key < b.key);
        if let Some(pair) = entries.windows(2).find(|pair| pair[0].key == pair[1].key) {
            bail!(InvalidInput, "weight \"{}\" is given twice; pass each .ptd file once", pair[0].key);
        }
        Ok(Self(entries))
    }

    pub fn get(&self, key: &str) -> Option<&NamedEntry> {
        self.0.get(self.0.binary_search_by(|entry| entry.key.as_str().cmp(key)).ok()?)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|entry| entry.key.as_str())
    }

    /// With the entries of a `.ptd` file too. `name` is what errors call it.
    pub fn with_file(mut self, file: &Bytes, name: &str) -> Result<Self> {
        let entries = pteron_schema::parse_data_file(file).map_err(|why| unreadable(name, why))?;
        self.0.try_reserve_exact(entries.len())?;
        self.0.extend(entries.into_iter().map(|entry| NamedEntry {
            key: entry.key,
            bytes: file.slice(entry.range).unwrap_or_default(),
            layout: entry.layout,
            is_from_data_file: true,
        }));
        Self::new(self.0)
    }
}
