//! A program as plain data.
//!
//! Nothing here checks what indices and sizes mean: [`Program::to_bytes`] writes what it is given, so a test can
//! make an invalid program. A `usize` is stored in the file's signed type, which makes `usize::MAX` a -1.

mod pieces;
mod read;
mod segments;
mod tensor;
mod write;

use std::sync::Arc;

use pteron_runtime::{Bytes, Result, error};

pub use pieces::Pieces;
pub use tensor::{Allocation, Data, Dynamism, Tensor};

/// The contents of a `.pte` file. Clones share their weights.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Program {
    /// The methods.
    pub methods: Vec<Method>,
    /// Bytes that delegates find by key.
    pub named_data: Vec<(String, Bytes)>,
}

impl Program {
    /// A program with these methods.
    pub fn new(methods: impl IntoIterator<Item = Method>) -> Self {
        Self { methods: methods.into_iter().collect(), named_data: Vec::new() }
    }

    /// Reads a `.pte` file. Weights stay in `file`. Stack traces and device indices are dropped.
    pub fn read(file: impl Into<Bytes>) -> Result<Self> {
        Self::read_named(file, "the program")
    }

    /// Like [`read`](Self::read), with the name by which errors refer to the file.
    pub fn read_named(file: impl Into<Bytes>, name: &str) -> Result<Self> {
        read::program(file.into(), name)
    }

    /// Writes a `.pte` file, as ExecuTorch 1.x lays it out. Equal weights are stored once.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.to_pieces()?.to_vec()
    }

    /// Lays out the same file as [`to_bytes`](Self::to_bytes), and copies no weight.
    pub fn to_pieces(&self) -> Result<Pieces> {
        write::program(self)
    }

    /// The method with this name.
    pub fn method(&self, name: &str) -> Result<&Method> {
        self.methods.iter().find(|method| method.name == name).ok_or_else(|| {
            let names: Vec<&str> = self.methods.iter().map(|method| &*method.name).collect();
            error!(NotFound, "the program has no method `{name}` (it has: {})", names.join(", "))
        })
    }
}

/// A table of values, and the instructions that work on it. Everything names a value by its index.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Method {
    /// The name.
    pub name: String,
    /// How the inputs and the outputs were nested in Python, as the exporter encoded it. Both may be empty.
    pub nesting: [String; 2],
    /// The values.
    pub values: Vec<Value>,
    /// The values that the caller sets.
    pub inputs: Vec<usize>,
    /// The values that the caller gets.
    pub outputs: Vec<usize>,
    /// The instructions.
    pub instructions: Vec<Instruction>,
    /// The lowered submodules.
    pub delegates: Vec<Delegate>,
    /// The bytes in each arena. Entry 0 is unused.
    pub arena_sizes: Vec<u64>,
}

impl Method {
    /// An empty method.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), arena_sizes: vec![0], ..Self::default() }
    }

    /// Adds a value, and returns its index.
    pub fn push(&mut self, value: Value) -> usize {
        self.values.push(value);
        self.values.len() - 1
    }

    /// The value with this index, if it exists and is a tensor.
    pub fn tensor(&self, index: usize) -> Option<&Tensor> {
        match self.values.get(index) {
            Some(Value::Tensor(tensor)) => Some(tensor),
            _ => None,
        }
    }

    /// Like [`tensor`](Self::tensor), to edit it.
    pub fn tensor_mut(&mut self, index: usize) -> Option<&mut Tensor> {
        match self.values.get_mut(index) {
            Some(Value::Tensor(tensor)) => Some(tensor),
            _ => None,
        }
    }
}

/// An entry in a method's table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// Python's `None`.
    None,
    /// An integer, or a slot for a scalar result of any type.
    Int(i64),
    /// A truth value.
    Bool(bool),
    /// A float.
    Double(f64),
    /// A string.
    Text(String),
    /// A tensor.
    Tensor(Tensor),
    /// The indices of `Int` values: not the numbers themselves.
    IntList(Vec<usize>),
    /// Floats.
    DoubleList(Vec<f64>),
    /// Truth values.
    BoolList(Vec<bool>),
    /// The indices of tensors.
    TensorList(Vec<usize>),
    /// The indices of tensors or of `None` values. [`Value::ABSENT`] also stands for no tensor.
    OptionalTensorList(Vec<usize>),
}

impl Value {
    /// The item of an [`OptionalTensorList`](Self::OptionalTensorList) that names no value.
    pub const ABSENT: usize = usize::MAX;

    /// The indices that a list holds. Empty for any other value.
    pub fn items(&self) -> &[usize] {
        match self {
            Self::IntList(items) | Self::TensorList(items) | Self::OptionalTensorList(items) => items,
            _ => &[],
        }
    }
}

/// One step of a method.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Instruction {
    /// Calls an operator.
    Kernel {
        /// Its name, such as `aten::add.out`.
        operator: Arc<str>,
        /// Values in the order of its schema. Most calls end with the results again.
        args: Vec<usize>,
    },
    /// Calls one of the method's delegates.
    Delegate {
        /// Its position among the method's delegates.
        delegate: usize,
        /// Its inputs, then its outputs.
        args: Vec<usize>,
        /// The places and sizes of its planned scratch memory.
        scratch: Vec<(Allocation, u64)>,
    },
    /// Gives `target` the value of `source`.
    Move {
        /// The value that is read.
        source: usize,
        /// The value that is written.
        target: usize,
    },
    /// Goes on at instruction `destination` if `condition` is false.
    JumpFalse {
        /// A bool, or a tensor of bools that must all hold.
        condition: usize,
        /// The position of an instruction.
        destination: usize,
    },
    /// Gives up an unplanned tensor's memory.
    Free {
        /// The tensor.
        value: usize,
    },
}

impl Instruction {
    /// The values that the instruction names. It does not look inside lists.
    pub fn operands(&self) -> impl Iterator<Item = usize> + '_ {
        let (args, others) = match self {
            Self::Kernel { args, .. } | Self::Delegate { args, .. } => (&args[..], [None, None]),
            Self::Move { source, target } => (&[][..], [Some(*source), Some(*target)]),
            Self::JumpFalse { condition: value, .. } | Self::Free { value } => {
                (&[][..], [Some(*value), None])
            }
        };
        args.iter().copied().chain(others.into_iter().flatten())
    }
}

/// A lowered submodule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Delegate {
    /// The id of the backend that runs it.
    pub backend: String,
    /// What the backend's ahead-of-time half wrote. Only an invalid program has none.
    pub processed: Option<Bytes>,
    /// The settings that it was lowered with. Only an invalid program has no list.
    pub specs: Option<Vec<(String, Bytes)>>,
    /// Written in place of `processed`, so that a nested program need not be held whole.
    #[doc(hidden)]
    pub pieces: Option<Pieces>,
}

impl Delegate {
    /// A submodule with no compile specs.
    pub fn new(backend: &str, processed: impl Into<Bytes>) -> Self {
        Self {
            backend: backend.into(),
            processed: Some(processed.into()),
            specs: Some(Vec::new()),
            pieces: None,
        }
    }

    /// Adds a compile spec.
    #[must_use]
    pub fn with_spec(mut self, key: &str, value: impl Into<Vec<u8>>) -> Self {
        self.specs.get_or_insert_default().push((key.into(), value.into().into()));
        self
    }
}
