//! Bytes that programs and delegates find by name, in the `.pte` or in `.ptd` files.

use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;
use alloc::string::String;

use pteron_schema::DataLayout;

use crate::{Bytes, Result, bail, error};

#[derive(Clone)]
pub(crate) struct NamedEntry {
    pub bytes: Bytes,
    pub layout: Option<DataLayout>,
}

#[derive(Clone, Default)]
pub(crate) struct NamedData(BTreeMap<String, NamedEntry>);

impl NamedData {
    pub fn get(&self, key: &str) -> Option<&NamedEntry> {
        self.0.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn insert(&mut self, key: String, entry: NamedEntry) -> Result<()> {
        match self.0.entry(key) {
            Entry::Vacant(vacant) => vacant.insert(entry),
            Entry::Occupied(taken) => {
                bail!(InvalidInput, "weight \"{}\" is given twice; pass each .ptd file once", taken.key())
            }
        };
        Ok(())
    }

    /// Adds the entries of a `.ptd` file. `name` is what errors call it.
    pub fn add_file(&mut self, file: &Bytes, name: &str) -> Result<()> {
        let entries =
            pteron_schema::parse_data_file(file).map_err(|why| error!(InvalidFile, "{name} {why}"))?;
        entries.into_iter().try_for_each(|entry| {
            let bytes = file.slice(entry.range).unwrap_or_default();
            self.insert(entry.key, NamedEntry { bytes, layout: entry.layout })
        })
    }
}
