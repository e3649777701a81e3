//! A program, opened from a file or from memory.

use std::path::Path;

use crate::sharing::Ledger;
use crate::{Bytes, FileSizes, Method, MethodGroup, MethodMeta, Options, Result, file};

/// A verified `.pte` program. It is immutable, cheap to clone, and can be shared between threads.
#[derive(Clone)]
pub struct Program {
    inner: pteron_runtime::Program,
    ledger: Ledger,
}

impl Program {
    fn new(inner: pteron_runtime::Program) -> Self {
        Self { inner, ledger: Ledger::default() }
    }

    /// Maps a file and verifies it. Weights are read in place, when they are first needed.
    ///
    /// Once the file has been written to, loads and runs fail. Renaming another over it, or deleting it, is harmless.
    /// If it might be cut short in the middle of a run, which kills the process, use [`read`](Self::read).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::named(file::map(path)?, &path.to_string_lossy())
    }

    /// Reads a file into memory and verifies it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::named(file::read(path)?, &path.to_string_lossy())
    }

    /// Verifies a program in memory: a `Vec<u8>`, a `&'static [u8]`, or [`Bytes`] over any other owner.
    ///
    /// The bytes need no alignment. A weight that is misaligned is copied; the others are read in place.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        pteron_runtime::Program::new(bytes).map(Self::new)
    }

    /// As [`from_bytes`](Self::from_bytes), with the name by which errors refer to the file. It is for bindings.
    #[doc(hidden)]
    pub fn named(bytes: Bytes, name: &str) -> Result<Self> {
        pteron_runtime::Program::named(bytes, name).map(Self::new)
    }

    /// The same for [`with_data_bytes`](Self::with_data_bytes).
    #[doc(hidden)]
    pub fn with_named_data(self, bytes: Bytes, name: &str) -> Result<Self> {
        Ok(Self { inner: self.inner.with_data(bytes, name)?, ..self })
    }

    /// Adds the weights in a `.ptd` file, which is mapped as by [`open`](Self::open).
    pub fn with_data(self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        self.with_named_data(file::map(path)?, &path.to_string_lossy())
    }

    /// Adds the weights in a `.ptd` file that is in memory.
    pub fn with_data_bytes(self, bytes: impl Into<Bytes>) -> Result<Self> {
        self.with_named_data(bytes.into(), "the data")
    }

    /// The names of the methods, in the file's order.
    pub fn method_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.inner.method_names()
    }

    /// A method's signature and needs. It takes no kernel, backend or data file, and allocates no arena.
    pub fn meta(&self, method: &str) -> Result<MethodMeta> {
        self.inner.meta(method)
    }

    /// Loads a method with the default [`Options`]. Each call gives an independent instance; packed weights are
    /// shared between them.
    ///
    /// It fails if the method was exported to share buffers with another that is loaded: see
    /// [`method_group`](Self::method_group).
    pub fn method(&self, name: &str) -> Result<Method> {
        self.method_with(name, &Options::new())
    }

    /// Loads a method.
    pub fn method_with(&self, name: &str, options: &Options) -> Result<Method> {
        let method = options.load(&[name], |options| self.inner.method(name, options))?;
        self.ledger.admit(std::slice::from_ref(&method)).map(|()| method)
    }

    /// Loads methods that were exported with `share_mutable_buffers`, over one copy of those buffers.
    pub fn method_group(&self, names: &[&str], options: &Options) -> Result<MethodGroup> {
        let group = options.load(names, |options| self.inner.method_group(names, options))?;
        self.ledger.admit(group.methods()).map(|()| group)
    }

    /// The keys of the named data in the file, and in the data files added so far.
    pub fn data_keys(&self) -> impl Iterator<Item = &str> {
        self.inner.data_keys()
    }

    pub(crate) fn file_entry(&self, key: &str) -> Option<(Bytes, Option<pteron_schema::DataLayout>)> {
        self.inner.file_entry(key)
    }

    pub(crate) fn data(&self, key: &str) -> Option<crate::Bytes> {
        self.inner.data(key)
    }

    /// The positions that every KV cache of the method has room for, if it has a cache. It is for `pteron-models`.
    #[doc(hidden)]
    pub fn cache_length(&self, method: &str) -> Result<Option<usize>> {
        crate::kv_cache::length(self.inner.bytes(), method)
    }

    /// What takes the file's bytes.
    pub fn file_sizes(&self) -> FileSizes {
        self.inner.file_sizes()
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.inner.fmt(f)
    }
}
