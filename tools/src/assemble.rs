//! Makes a new method from some of another's instructions, and plans its memory afresh.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use pteron::{DType, Result};
use pteron_builder::planner::{self, Home};

use crate::flow::{Flow, Origin, VIEW, operator_of};
use crate::model::{Allocation, Data, Delegate, Instruction, Method, Pieces, Program, Tensor, Value};

/// A method under construction, in which each value has a [`Home`].
pub struct Draft {
    pub method: Method,
    homes: Vec<Home>,
}

impl Draft {
    pub fn new(name: &str) -> Self {
        Self { method: Method::new(name), homes: Vec::new() }
    }

    pub fn push(&mut self, value: Value, home: Home) -> usize {
        self.homes.push(home);
        self.method.push(value)
    }

    /// Adds a value like this one, but with no contents. A tensor gets a buffer of its own.
    pub fn push_blank(&mut self, mut value: Value) -> usize {
        let Value::Tensor(tensor) = &mut value else { return self.push(value, Home::Elsewhere) };
        tensor.data = Data::None;
        self.push(value, Home::Buffer(self.spare_buffer()))
    }

    /// A buffer number that no other value has. They count down, so that callers can count up.
    pub fn spare_buffer(&self) -> usize {
        usize::MAX - self.homes.len()
    }

    pub fn call(&mut self, operator: &str, args: Vec<usize>) {
        self.method.instructions.push(Instruction::Kernel { operator: operator.into(), args });
    }

    pub fn call_delegate(&mut self, delegate: Delegate, args: Vec<usize>) {
        let Method { instructions, delegates, .. } = &mut self.method;
        instructions.push(Instruction::Delegate { delegate: delegates.len(), args, scratch: Vec::new() });
        delegates.push(delegate);
    }

    pub fn finish(mut self) -> Method {
        planner::plan(&mut self.method, &self.homes);
        // Scratch is needed during one call only, so all calls share the end of the arena.
        let Method { instructions, arena_sizes, .. } = &mut self.method;
        let start = arena_sizes.get(1).copied().unwrap_or(0);
        for instruction in instructions {
            let Instruction::Delegate { scratch, .. } = instruction else { continue };
            let mut offset = start;
            for (place, size) in scratch {
                *place = Allocation { arena: 1, offset };
                offset = offset.saturating_add(size.saturating_add(15) & !15);
                arena_sizes.resize(arena_sizes.len().max(2), 0);
                arena_sizes[1] = arena_sizes[1].max(offset);
            }
        }
        self.method
    }
}

/// A delegate whose payload stays in pieces until the program is written.
pub fn delegate_of(backend: &str, payload: Pieces) -> Delegate {
    let mut delegate = Delegate::new(backend, Vec::new());
    delegate.pieces = Some(payload);
    delegate
}

/// Joins each such payload, for a program that is handed out as data.
pub fn join_payloads(program: &mut Program) -> Result<()> {
    for delegate in program.methods.iter_mut().flat_map(|method| &mut method.delegates) {
        if let Some(pieces) = delegate.pieces.take() {
            delegate.processed = Some(pieces.to_vec()?.into());
        }
    }
    Ok(())
}

/// Copies values and instructions from a method whose flow has been checked.
pub struct Assembler<'a> {
    pub draft: Draft,
    /// From the source's value indices to the new ones.
    pub values: HashMap<usize, usize>,
    /// The state buffers that arrive as inputs here.
    pub borrowed_state: Cow<'a, BTreeSet<usize>>,
    /// Whether tensors that the source leaves to the caller stay unplanned.
    pub keeps_unplanned: bool,
    source: &'a Method,
    flow: &'a Flow,
    delegates: HashMap<usize, usize>,
}

impl<'a> Assembler<'a> {
    pub fn new(name: &str, source: &'a Method, flow: &'a Flow) -> Self {
        let (values, borrowed_state, delegates) = Default::default();
        Self {
            draft: Draft::new(name),
            values,
            borrowed_state,
            keeps_unplanned: false,
            source,
            flow,
            delegates,
        }
    }

    /// The new index of a value, which is copied when it is first asked for.
    pub fn import(&mut self, value: usize) -> usize {
        if let Some(&known) = self.values.get(&value) {
            return known;
        }
        let Some(mut copy) = self.source.values.get(value).cloned() else { return Value::ABSENT };
        let mut home = Home::Elsewhere;
        match &mut copy {
            Value::IntList(items) | Value::TensorList(items) | Value::OptionalTensorList(items) => {
                items.iter_mut().for_each(|item| *item = self.import(*item));
            }
            Value::Tensor(tensor) => home = self.house(value, tensor),
            _ => {}
        }
        let index = self.draft.push(copy, home);
        self.values.insert(value, index);
        // A view of state does not carry the initial value.
        if let Some(buffer) = self.flow.buffer_of[value].map(|buffer| &self.flow.buffers[buffer])
            && buffer.origin == Origin::Earlier
        {
            self.import(buffer.value);
        }
        index
    }

    fn house(&mut self, value: usize, tensor: &mut Tensor) -> Home {
        let Some(buffer) = self.flow.buffer_of[value].filter(|_| !tensor.is_constant()) else {
            tensor.allocation = None;
            return Home::Elsewhere;
        };
        let is_state =
            self.flow.buffers[buffer].origin == Origin::Earlier && !self.borrowed_state.contains(&buffer);
        match tensor.allocation.map(|place| place.arena as usize) {
            None if self.keeps_unplanned => Home::Elsewhere,
            // Other methods may share it, by its place.
            Some(arena @ 2..) if is_state => {
                let (sizes, size) = (&mut self.draft.method.arena_sizes, self.source.arena_sizes.get(arena));
                let Some(&size) = size else { return Home::State(buffer) };
                sizes.resize(sizes.len().max(arena + 1), 16);
                sizes[arena] = size;
                Home::Elsewhere
            }
            _ if is_state => Home::State(buffer),
            _ => {
                tensor.data = Data::None;
                Home::Buffer(buffer)
            }
        }
    }

    /// Gives a value bytes of its own, whatever it shares in the source. Returns its new index.
    pub fn detach(&mut self, value: usize) -> usize {
        let index = self.draft.push_blank(self.source.values[value].clone());
        self.values.insert(value, index);
        index
    }

    /// Copies an instruction, and returns its new position. A jump keeps its old destination.
    pub fn copy(&mut self, at: usize) -> usize {
        let mut instruction = self.source.instructions[at].clone();
        match &mut instruction {
            Instruction::Kernel { args, .. } | Instruction::Delegate { args, .. } => {
                args.iter_mut().for_each(|arg| *arg = self.import(*arg));
            }
            Instruction::Move { source, target } => {
                (*source, *target) = (self.import(*source), self.import(*target))
            }
            Instruction::JumpFalse { condition: value, .. } | Instruction::Free { value } => {
                *value = self.import(*value);
            }
            _ => {}
        }
        let Draft { method, homes } = &mut self.draft;
        if let Instruction::Delegate { delegate, .. } = &mut instruction {
            *delegate = *self.delegates.entry(*delegate).or_insert_with(|| {
                method.delegates.push(self.source.delegates[*delegate].clone());
                method.delegates.len() - 1
            });
        }
        if let (Some(VIEW), &[base, _, view]) =
            (operator_of(&instruction), &*Vec::from_iter(instruction.operands()))
            && let Some(tensor) = method.tensor_mut(view)
        {
            (tensor.allocation, homes[view]) =
                (None, homes[base].buffer().map_or(Home::Elsewhere, Home::View));
        }
        method.instructions.push(instruction);
        method.instructions.len() - 1
    }

    /// The new index of a value that is about to be an output. ExecuTorch wants a view to have an allocation then.
    pub fn export(&mut self, value: usize) -> usize {
        let index = self.import(value);
        if let Home::View(buffer) = self.draft.homes[index] {
            self.draft.homes[index] = Home::Buffer(buffer);
        }
        index
    }

    /// Puts a computed scalar in a 0-d tensor, since ExecuTorch takes no scalar input that varies.
    pub fn wrap(&mut self, value: usize, dtype: DType) -> usize {
        let (scalar, wrapper) = (self.import(value), self.wrapper(dtype));
        self.draft.call("aten::scalar_tensor.out", vec![scalar, wrapper, wrapper]);
        wrapper
    }

    pub fn wrapper(&mut self, dtype: DType) -> usize {
        self.draft.push_blank(Value::Tensor(Tensor::new(dtype, [])))
    }

    /// Sets a scalar from a [`wrapper`](Self::wrapper).
    pub fn unwrap(&mut self, wrapper: usize, value: usize) {
        let scalar = self.import(value);
        self.draft.call("aten::_local_scalar_dense", vec![wrapper, scalar]);
    }
}
