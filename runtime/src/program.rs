//! A verified `.pte` file.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use pteron_schema::{FormatError, ProgramFile, pte};

use crate::error::List;
use crate::execute::Given;
use crate::hosted::{HOSTED, IfHosted};
use crate::load::{self, Budget};
use crate::mapped::MappedFiles;
use crate::named_data::{NamedData, NamedEntry};
use crate::plan::Plan;
use crate::{Bytes, FileSizes, InitContext, Method, MethodGroup, MethodMeta, Options, Result, error, table};

/// A verified program. It is immutable, cheap to clone, and can be shared between threads.
#[derive(Clone)]
pub struct Program {
    file: Arc<ProgramFile<Bytes>>,
    name: Arc<str>,
    data: Arc<NamedData>,
    /// The methods' positions, in the order of their names.
    by_name: IfHosted<Arc<[u32]>>,
    mapped: MappedFiles,
    /// The program that this one is nested in, whose named data it sees.
    outer: Option<Arc<Program>>,
}

impl Program {
    /// Verifies a `.pte` file. Its weights are read in place, so `bytes` is kept.
    pub fn new(bytes: impl Into<Bytes>) -> Result<Self> {
        Self::named(bytes, "the program")
    }

    /// Like [`new`](Self::new), with the name by which errors refer to the file.
    #[inline(never)]
    pub fn named(bytes: impl Into<Bytes>, name: &str) -> Result<Self> {
        let file = ProgramFile::parse(bytes.into()).map_err(|why| unreadable(name, why))?;
        let (by_name, mut mapped) = (IfHosted::new(|| sort_by_name(file.root())), MappedFiles::default());
        mapped.add(file.bytes());
        let (file, name) = (Arc::new(file), name.into());
        let mut program = Self { file, name, data: Arc::default(), by_name, mapped, outer: None };
        let entries = program.root().named_data().unwrap_or_default().iter().map(|entry| {
            let key = entry.key().unwrap_or_default().into();
            Ok(NamedEntry {
                key,
                bytes: program.segment(entry.segment())?,
                layout: None,
                is_from_data_file: false,
            })
        });
        let data = table::collect(entries).and_then(|entries| {
            NamedData::new(entries).map_err(|_| error!(InvalidFile, "two weights have the same name"))
        });
        program.data = Arc::new(data.map_err(|error| program.damaged(error))?);
        Ok(program)
    }

    /// Adds the weights in a `.ptd` file. `name` is what errors call it.
    pub fn with_data(mut self, bytes: impl Into<Bytes>, name: &str) -> Result<Self> {
        let bytes = bytes.into();
        self.data = Arc::new(Arc::unwrap_or_clone(self.data).with_file(&bytes, name)?);
        self.mapped.add(&bytes);
        Ok(self)
    }

    /// The names of the methods, in the file's order.
    pub fn method_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.methods().map(|method| method.name().unwrap_or_default())
    }

    /// A method's signature and needs. It takes no kernel, backend or data file, and allocates no arena.
    pub fn meta(&self, method: &str) -> Result<MethodMeta> {
        MethodMeta::read(self, self.find(method)?).map_err(|error| self.damaged(error))
    }

    /// Verifies a method, resolves its operators, initialises its delegates and allocates its memory.
    pub fn method(&self, name: &str, options: &Options) -> Result<Method> {
        self.load(name, options, None, false)
    }

    /// Like [`method`](Self::method), with the arenas in `memory` and not on the heap. It is for firmware.
    ///
    /// `memory` may have any alignment and contents, and is not given back. If it is too short, the error says
    /// how many bytes are needed. The loader's tables, kernels' scratch memory and delegates still use the heap.
    pub fn method_in(&self, name: &str, options: &Options, memory: &'static mut [u8]) -> Result<Method> {
        self.load(name, options, Some(memory), false)
    }

    pub(crate) fn load(&self, name: &str, options: &Options, given: Given, in_group: bool) -> Result<Method> {
        self.mapped.check()?;
        let budget = &Budget::new(options, self.file.bytes().len());
        let cx = &mut InitContext { program: self, options, budget, depth: 0, backend: "" };
        let mut loaded = load::load(cx, name, given, in_group);
        if HOSTED {
            let mut mapped = self.mapped.clone();
            options.weight_cache.iter().filter_map(|cache| cache.file()).for_each(|file| mapped.add(&file));
            // A change explains any other error too.
            mapped.check()?;
            if let Ok(method) = &mut loaded {
                method.mapped = mapped;
                let stream = self
                    .data
                    .get(pteron_schema::RANDOM_STREAM_KEY)
                    .and_then(|entry| entry.bytes.first_chunk());
                method.interpreter.resources.seed ^=
                    crate::context::mix(stream.map_or(0, |&bytes| u64::from_le_bytes(bytes)));
            }
        }
        loaded
    }

    /// Decodes a method for a tool to read: it is checked, but not optimised, and has no memory.
    ///
    /// No backend is asked for `delegates`, and `weights` take the place of the named data.
    #[doc(hidden)]
    pub fn plan(
        &self,
        name: &str,
        options: &Options,
        delegates: load::Delegates,
        weights: Vec<(String, Bytes)>,
    ) -> Result<Plan> {
        let entries = weights.into_iter().map(|(key, bytes)| NamedEntry {
            key,
            bytes,
            layout: None,
            is_from_data_file: false,
        });
        let program = &Self { data: Arc::new(NamedData::new(entries.collect())?), ..self.clone() };
        let budget = &Budget::new(options, self.file.bytes().len());
        load::plan(&mut InitContext { program, options, budget, depth: 0, backend: "" }, name, delegates)
    }

    /// Loads methods that share their mutable buffers.
    pub fn method_group(&self, names: &[&str], options: &Options) -> Result<MethodGroup> {
        MethodGroup::load(self, names, options)
    }

    /// The keys of the named data in the file, and in the data files added so far.
    pub fn data_keys(&self) -> impl Iterator<Item = &str> {
        self.data.keys()
    }

    /// The whole file.
    #[doc(hidden)]
    pub fn bytes(&self) -> &Bytes {
        self.file.bytes()
    }

    /// What takes the file's bytes.
    pub fn file_sizes(&self) -> FileSizes {
        FileSizes::measure(self)
    }

    pub(crate) fn file(&self) -> &ProgramFile<Bytes> {
        &self.file
    }

    pub(crate) fn root(&self) -> pte::Program<'_> {
        self.file.root()
    }

    pub(crate) fn methods(&self) -> impl Iterator<Item = pte::Method<'_>> + Clone {
        self.root().methods().unwrap_or_default().iter()
    }

    pub(crate) fn find(&self, name: &str) -> Result<pte::Method<'_>> {
        let is_named = |method: &pte::Method| method.name() == Some(name);
        let found = match self.by_name.get() {
            Some(sorted) => {
                let method =
                    |&position: &u32| self.root().methods().unwrap_or_default().get(position as usize);
                let first = sorted.partition_point(|position| method(position).name() < Some(name));
                sorted.get(first).map(method).filter(is_named)
            }
            None => self.methods().find(is_named),
        };
        found.ok_or_else(|| {
            error!(NotFound, "{} has no method `{name}` (it has: {})", self.name, List(self.method_names()))
        })
    }

    pub(crate) fn segment(&self, index: u32) -> Result<Bytes> {
        let range = self.file.segments().get(index as usize);
        let bytes = range.and_then(|range| self.file.bytes().slice(range.clone()));
        bytes.ok_or_else(|| error!(InvalidFile, "there is no segment {index}"))
    }

    /// A handle on bytes that are stored inside the flatbuffer.
    pub(crate) fn inline(&self, bytes: Option<pteron_schema::flatbuffers::Vector<u8>>) -> Bytes {
        self.file.bytes().slice(self.file.locate(bytes.unwrap_or_default().bytes())).unwrap_or_default()
    }

    /// The bytes stored under a key, in the program or one of its data files.
    #[doc(hidden)]
    pub fn data(&self, key: &str) -> Option<Bytes> {
        self.data.get(key).map(|entry| entry.bytes.clone())
    }

    /// What a data file stores under a key.
    #[doc(hidden)]
    pub fn file_entry(&self, key: &str) -> Option<(Bytes, Option<pteron_schema::DataLayout>)> {
        self.data
            .get(key)
            .filter(|entry| entry.is_from_data_file)
            .map(|entry| (entry.bytes.clone(), entry.layout.clone()))
    }

    pub(crate) fn data_entry(&self, key: &str) -> Result<&NamedEntry> {
        match (self.data.get(key), &self.outer) {
            (Some(entry), _) => Ok(entry),
            (None, Some(outer)) => outer.data_entry(key),
            (None, None) => Err(error!(
                NotFound,
                "weight \"{key}\" is stored outside {}; pass its .ptd file with --data (in code, `with_data`)",
                self.name
            )),
        }
    }

    pub(crate) fn nested(&self, bytes: Bytes) -> Result<Self> {
        Ok(Self { outer: Some(Arc::new(self.clone())), ..Self::named(bytes, "the nested program")? })
    }

    /// Names the file, and the cure, in an error about its contents.
    pub(crate) fn damaged(&self, error: crate::Error) -> crate::Error {
        match error.kind() {
            crate::ErrorKind::InvalidFile if cfg!(not(pteron_brief_errors)) => {
                error!(InvalidFile, "{} is damaged: {error}; download or export it again", self.name)
            }
            _ => error,
        }
    }
}

/// Of two methods with one name, the earlier comes first.
fn sort_by_name(root: pte::Program) -> Arc<[u32]> {
    let methods = root.methods().unwrap_or_default();
    let mut positions: Vec<u32> = (0..methods.len() as u32).collect();
    table::sort(&mut positions, |&a, &b| {
        (methods.get(a as usize).name(), a) < (methods.get(b as usize).name(), b)
    });
    positions.into()
}

pub(crate) fn unreadable(name: &str, why: FormatError) -> crate::Error {
    match why {
        FormatError::NoRoom if HOSTED => error!(Limit, "{name} {why}"),
        _ => error!(InvalidFile, "{name} {why}"),
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Program({}: {})", self.name, List(self.method_names()))
    }
}
