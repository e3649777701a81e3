//! A method under construction, with the lifetimes of its tensors.
//!
//! Step 0 is when inputs are set, and instruction `i` is step `i + 1`.

use pteron_runtime::{DimOrder, Error, ErrorKind, MAX_RANK, Result, ensure, error};

use super::Spec;
use crate::model::{Allocation, Data, Dynamism, Instruction, Method, Tensor, Value};
use crate::planner::{self, Lifetime};

/// What decides where a new tensor's bytes are.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Input,
    Temporary,
    State,
    Constant,
    Placed(Allocation),
    /// Has the place of this value.
    StaticView(usize),
    /// Has no place, and is pointed at this value's bytes by `et_view`.
    View(usize),
}

#[derive(Clone)]
struct Loop {
    start: usize,
    /// Buffers from before the loop that it uses, which every iteration needs.
    carried: Vec<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Draft {
    pub method: Method,
    error: Option<Error>,
    buffers: Vec<Lifetime>,
    /// For each value, the buffer that holds it, and whether the file should say so.
    homes: Vec<Option<(usize, bool)>>,
    loops: Vec<Loop>,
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
        self.homes.push(None);
        self.method.push(value)
    }

    pub fn tensor(&mut self, spec: Spec, role: Role, data: Data) -> usize {
        let (mut tensor, size) = describe(&spec, data).unwrap_or_else(|error| {
            self.fail("a tensor", error);
            (Tensor::new(spec.dtype, []), 0)
        });
        let mut buffer = |first, last| {
            self.buffers.push(Lifetime { size, first, last });
            Some((self.buffers.len() - 1, true))
        };
        let home = match role {
            Role::Input | Role::Temporary | Role::State if !spec.planned => None,
            Role::Input => buffer(0, 0),
            Role::Temporary => buffer(usize::MAX, 0),
            Role::State => buffer(0, usize::MAX),
            Role::Constant => None,
            Role::Placed(place) => {
                let sizes = &mut self.method.arena_sizes;
                sizes.resize(sizes.len().max(place.arena as usize + 1), 0);
                let end = &mut sizes[place.arena as usize];
                (*end, tensor.allocation) = (place.offset.saturating_add(size).max(*end), Some(place));
                None
            }
            Role::StaticView(base) => {
                if let Some(base) = self.method.tensor(base) {
                    tensor.allocation = base.allocation;
                    tensor.data = if base.is_constant() { base.data.clone() } else { Data::None };
                }
                self.homes[base]
            }
            Role::View(base) => self.homes[base].map(|(buffer, _)| (buffer, false)),
        };
        let index = self.push(Value::Tensor(tensor));
        self.homes[index] = home;
        index
    }

    /// Whether the file says where the tensor's bytes are, so that a second value can say the same.
    pub fn has_fixed_place(&self, index: usize) -> bool {
        let stored = |tensor: &Tensor| tensor.allocation.is_some() || matches!(tensor.data, Data::Stored(_));
        matches!(self.homes[index], Some((_, true))) || self.method.tensor(index).is_some_and(stored)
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
        let position = self.method.instructions.len();
        match &instruction {
            Instruction::Kernel { args, .. } | Instruction::Delegate { args, .. } => self.touch(args),
            Instruction::Move { source, target } => self.touch(&[*source, *target]),
            Instruction::JumpFalse { condition: value, .. } | Instruction::Free { value } => {
                self.touch(&[*value])
            }
        }
        self.method.instructions.push(instruction);
        position
    }

    /// Keeps these values alive for the next instruction.
    fn touch(&mut self, values: &[usize]) {
        let step = self.method.instructions.len() + 1;
        let all = values.iter().flat_map(|value| self.method.values[*value].items().iter().chain([value]));
        for (index, _) in all.filter_map(|&value| *self.homes.get(value)?) {
            let buffer = &mut self.buffers[index];
            (buffer.first, buffer.last) = (buffer.first.min(step), buffer.last.max(step));
            if let Some(outermost) = self.loops.iter_mut().find(|open| buffer.first < open.start) {
                outermost.carried.push(index);
            }
        }
    }

    /// Makes a tensor that a loop fills live from before the innermost loop.
    pub fn hoist(&mut self, value: usize) {
        if let (Some((buffer, _)), Some(open)) = (self.homes[value], self.loops.last()) {
            self.buffers[buffer].first = open.start - 1;
        }
    }

    /// Returns the position of the loop's first instruction.
    pub fn open_loop(&mut self) -> usize {
        let position = self.method.instructions.len();
        self.loops.push(Loop { start: position + 1, carried: Vec::new() });
        position
    }

    pub fn close_loop(&mut self) {
        for index in self.loops.pop().into_iter().flat_map(|closed| closed.carried) {
            self.buffers[index].last = self.buffers[index].last.max(self.method.instructions.len());
        }
    }

    pub fn finish(mut self, outputs: Vec<usize>) -> Result<Method> {
        if let Some(error) = self.error {
            return Err(error);
        }
        self.touch(&outputs);
        // ExecuTorch's move copies no bytes, so its source must live as long as its target.
        for instruction in self.method.instructions.iter().rev() {
            if let Instruction::Move { source, target } = *instruction
                && let (Some((source, _)), Some((target, _))) = (self.homes[source], self.homes[target])
            {
                self.buffers[source].last = self.buffers[source].last.max(self.buffers[target].last);
            }
        }
        let (offsets, len) = planner::place(&self.buffers);
        let mut method = Method { outputs, ..self.method };
        for (index, home) in self.homes.into_iter().enumerate() {
            if let (Some((buffer, true)), Some(tensor)) = (home, method.tensor_mut(index)) {
                tensor.allocation = Some(Allocation { arena: 1, offset: offsets[buffer] });
            }
        }
        if !self.buffers.is_empty() {
            method.arena_sizes.resize(method.arena_sizes.len().max(2), 0);
            // ExecuTorch takes an empty arena's null address for a missing buffer.
            method.arena_sizes[1] = len.max(planner::ALIGN);
        }
        Ok(method)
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
