//! A tensor in a method's table.

use pteron_runtime::{Bytes, DType, element_count};

/// A tensor's type, shape and storage.
///
/// | `data` | With an `allocation` | Without |
/// |---|---|---|
/// | `None` | Planned | Unplanned: a caller's buffer, or a view |
/// | `Stored`, `External` | State with an initial value | A constant |
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tensor {
    /// The type of the elements.
    pub dtype: DType,
    /// The sizes in logical order, or their upper bounds.
    pub shape: Vec<usize>,
    /// The axes, from outermost to innermost in memory.
    pub dim_order: Vec<u8>,
    /// Whether the shape can change.
    pub dynamism: Dynamism,
    /// The place in the memory plan.
    pub allocation: Option<Allocation>,
    /// The bytes that the tensor starts with.
    pub data: Data,
    /// The name in the model, which is also the key in a `.ptd` file.
    pub name: Option<String>,
    /// 0 in every valid program.
    pub storage_offset: i32,
    /// 0 for the CPU, 1 for CUDA.
    pub device: i8,
}

impl Tensor {
    /// A static, row-major tensor with no storage.
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        let shape = shape.into();
        Self {
            dtype,
            dim_order: (0..shape.len()).map(|axis| axis as u8).collect(),
            shape,
            dynamism: Dynamism::Static,
            allocation: None,
            data: Data::None,
            name: None,
            storage_offset: 0,
            device: 0,
        }
    }

    /// The size in bytes at the bounds, unless it overflows.
    pub fn byte_len(&self) -> Option<usize> {
        element_count(&self.shape)?.checked_mul(self.dtype.size())
    }

    /// Whether the bytes come from a file and may not be written.
    pub fn is_constant(&self) -> bool {
        self.allocation.is_none() && !matches!(self.data, Data::None)
    }
}

/// Whether a tensor's shape can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dynamism {
    /// It cannot.
    Static = 0,
    /// It can, up to the stored sizes.
    Bounded = 1,
    /// It can without limit, which no runtime supports.
    Unbounded = 2,
}

/// A place in the memory plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Allocation {
    /// The arena, counted from 1.
    pub arena: u32,
    /// The offset in bytes.
    pub offset: u64,
}

/// Where a tensor's first contents are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Data {
    /// It has none.
    None,
    /// In the program, in memory order.
    Stored(Bytes),
    /// In a `.ptd` file, under the tensor's name.
    External,
}
