//! A method under construction.

use pteron_runtime::{DimOrder, Error, ErrorKind, MAX_RANK, Result, ensure, error};

use super::Spec;
use crate::model::{Allocation, Data, Dynamism, Instruction, Method, Tensor, Value};
use crate::planner::{self, Home};

/// What decides where a new tensor's bytes are.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Temporary,
    State,
    Constant,
    Placed(Allocation),
    /// Has the place of this value.
    StaticView(usize),
    /// Has no place, and is pointed at this value's bytes by `et_view`.
    View(usize),
}

#[derive(Clone, Default)]
pub(super) struct Draft {
    pub method: Method,
    error: Option<Error>,
    /// One for each value. A buffer is numbered after its first value.
    homes: Vec<Home>,
}

impl Draft {
    pub fn new(name: &str) -> Self {
        Self { method: Method::new(name), ..Self::default() }
    }

    pub fn fail(&mut self, what: &str, error: Error) {
        let Method { name, instructions, .. } = &self.method;
        let message = format_args!("{what}, at instruction {} of `{name}`: {error}", instructions.len());
        self.error.get_or_insert_with(|| Error::new(ErrorKind::InvalidInput, message));
    }

    pub fn push(&mut self, value: Value) -> usize {
        self.homes.push(Home::Elsewhere);
        self.method.push(value)
    }

    pub fn tensor(&mut self, spec: Spec, role: Role, data: Data) -> usize {
        let (mut tensor, size) = describe(&spec, data).unwrap_or_else(|error| {
            self.fail("a tensor", error);
            (Tensor::new(spec.dtype, []), 0)
        });
        let index = self.homes.len();
        let home = match role {
            Role::Temporary if spec.planned => Home::Buffer(index),
            Role::State if spec.planned => Home::State(index),
            Role::Temporary | Role::State | Role::Constant => Home::Elsewhere,
            Role::Placed(place) => {
                let sizes = &mut self.method.arena_sizes;
                sizes.resize(sizes.len().max(place.arena as usize + 1), 0);
                let end = &mut sizes[place.arena as usize];
                (*end, tensor.allocation) = (place.offset.saturating_add(size).max(*end), Some(place));
                Home::Elsewhere
            }
            Role::StaticView(base) => {
                if let Some(base) = self.method.tensor(base) {
                    tensor.allocation = base.allocation;
                    tensor.data = if base.is_constant() { base.data.clone() } else { Data::None };
                }
                self.homes[base]
            }
            Role::View(base) => self.homes[base].buffer().map_or(Home::Elsewhere, Home::View),
        };
        self.push(Value::Tensor(tensor));
        self.homes[index] = home;
        index
    }

    /// Whether the file says where the tensor's bytes are, so that a second value can say the same.
    pub fn has_fixed_place(&self, index: usize) -> bool {
        let stored = |tensor: &Tensor| tensor.allocation.is_some() || matches!(tensor.data, Data::Stored(_));
        matches!(self.homes[index], Home::Buffer(_) | Home::State(_))
            || self.method.tensor(index).is_some_and(stored)
    }

    pub fn spec(&self, index: usize) -> Spec {
        let Some(tensor) = self.method.tensor(index) else { return Spec::f32([]) };
        let order = DimOrder::new(tensor.dim_order.iter().map(|&axis| axis.into()));
        let spec =
            Spec::new(tensor.dtype, &tensor.shape).with_dim_order(order.unwrap_or(DimOrder::CONTIGUOUS));
        Spec { dynamic: tensor.dynamism != Dynamism::Static, ..spec }
    }

    /// Adds an instruction, and returns its position.
    pub fn emit(&mut self, instruction: Instruction) -> usize {
        self.method.instructions.push(instruction);
        self.method.instructions.len() - 1
    }

    pub fn finish(mut self, outputs: Vec<usize>) -> Result<Method> {
        if let Some(error) = self.error {
            return Err(error);
        }
        self.method.outputs = outputs;
        planner::plan(&mut self.method, &self.homes);
        Ok(self.method)
    }
}

/// The tensor, with no place yet, and its size in bytes.
fn describe(spec: &Spec, data: Data) -> Result<(Tensor, u64)> {
    let (shape, rank) = (&spec.shape, spec.shape.len());
    ensure!(rank <= MAX_RANK, "it has {rank} axes, but may have at most {MAX_RANK}");
    ensure!(spec.dim_order.axes(rank).all(|axis| axis < rank), "its dim order does not fit shape {shape:?}");
    let mut tensor = Tensor::new(spec.dtype, shape.clone());
    let size = tensor.byte_len().filter(|_| shape.iter().all(|&size| size <= i32::MAX as usize));
    let size = size.ok_or_else(|| error!("shape {shape:?} is too large"))?;
    if let Data::Stored(bytes) = &data {
        ensure!(bytes.len() == size, "shape {shape:?} takes {size} bytes, but {} were given", bytes.len());
    }
    tensor.dim_order = spec.dim_order.axes(rank).map(|axis| axis as u8).collect();
    tensor.dynamism = if spec.dynamic { Dynamism::Bounded } else { Dynamism::Static };
    tensor.data = data;
    Ok((tensor, size as u64))
}
