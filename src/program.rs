//! A program, opened from a file or from memory.

use std::path::Path;

use crate::{Bytes, FileSizes, Method, MethodGroup, MethodMeta, Options, Result, file};

/// A verified `.pte` program. It is immutable, cheap to clone, and can be shared between threads.
#[derive(Clone, Debug)]
pub struct Program(pteron_runtime::Program);

impl Program {
    /// Maps a file and verifies it. Weights are read in place, when they are first needed.
    ///
    /// The file must not change while the program, or a method of it, lives. If it might, use [`read`](Self::read).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        pteron_runtime::Program::named(file::map(path)?, &path.to_string_lossy()).map(Self)
    }

    /// Reads a file into memory and verifies it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        pteron_runtime::Program::named(file::read(path)?, &path.to_string_lossy()).map(Self)
    }

    /// Verifies a program in memory: a `Vec<u8>`, a `&'static [u8]`, or [`Bytes`] over any other owner.
    ///
    /// The bytes need no alignment. A weight that is misaligned is copied; the others are read in place.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        pteron_runtime::Program::new(bytes).map(Self)
    }

    /// Adds the weights in a `.ptd` file, which is mapped as by [`open`](Self::open).
    pub fn with_data(self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        self.0.with_data(file::map(path)?, &path.to_string_lossy()).map(Self)
    }

    /// Adds the weights in a `.ptd` file that is in memory.
    pub fn with_data_bytes(self, bytes: impl Into<Bytes>) -> Result<Self> {
        self.0.with_data(bytes, "the data").map(Self)
    }

    /// The names of the methods, in the file's order.
    pub fn method_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.method_names()
    }

    /// A method's signature and needs. It takes no kernel, backend or data file, and allocates no arena.
    pub fn meta(&self, method: &str) -> Result<MethodMeta> {
        self.0.meta(method)
    }

    /// Loads a method with the default [`Options`]. Each call gives an independent instance; packed weights are
    /// shared between them.
    pub fn method(&self, name: &str) -> Result<Method> {
        self.method_with(name, &Options::new())
    }

    /// Loads a method.
    pub fn method_with(&self, name: &str, options: &Options) -> Result<Method> {
        options.load(&[name], |options| self.0.method(name, options))
    }

    /// Loads methods that were exported with `share_mutable_buffers`, over one copy of those buffers.
    pub fn method_group(&self, names: &[&str], options: &Options) -> Result<MethodGroup> {
        options.load(names, |options| self.0.method_group(names, options))
    }

    /// The keys of the named data in the file, and in the data files added so far.
    pub fn data_keys(&self) -> impl Iterator<Item = &str> {
        self.0.data_keys()
    }

    /// The whole file, for pteron's own crates that read a program's instructions.
    #[doc(hidden)]
    pub fn bytes(&self) -> &Bytes {
        self.0.bytes()
    }

    /// What takes the file's bytes.
    pub fn file_sizes(&self) -> FileSizes {
        self.0.file_sizes()
    }
}
