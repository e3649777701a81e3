//! The typed builder.

mod args;
mod calls;
mod control;
mod draft;
mod ops;
mod spec;
mod sym;

use std::cell::RefCell;

use pteron_runtime::{Bytes, DType, Element, Result, Tensor};

pub use args::Arg;
use draft::{Draft, Role};
pub use ops::{ConvOptions, Operand};
pub use spec::Spec;
pub use sym::{Dim, Sym};

use crate::model::{Allocation, Data, Method, Program};

/// Builds one method.
///
/// No call fails by itself. The first mistake, such as shapes that do not fit, is kept and returned by
/// [`finish`](Self::finish) or [`build`](Self::build).
pub struct MethodBuilder(RefCell<Draft>);

/// A tensor of a method that is being built. Its methods, and `+ - * /`, add instructions.
#[derive(Clone, Copy)]
pub struct Var<'m> {
    builder: &'m MethodBuilder,
    index: usize,
}

impl MethodBuilder {
    /// Starts a method.
    pub fn new(name: &str) -> Self {
        Self(RefCell::new(Draft::new(name)))
    }

    /// Adds a tensor input.
    pub fn input(&self, spec: Spec) -> Var<'_> {
        let input = self.tensor(spec, Role::Temporary, Data::None);
        self.0.borrow_mut().method.inputs.push(input.index);
        input
    }

    /// Adds an input that callers must give this value for, as the exporter does for a number or string.
    pub fn fixed_input<'m>(&'m self, value: impl Into<Arg<'m>>) -> Sym<'m> {
        let index = self.value_of(value.into());
        self.0.borrow_mut().method.inputs.push(index);
        Sym::new(self, index)
    }

    /// Adds a row-major constant.
    pub fn constant<T: Element>(&self, elements: &[T], shape: impl AsRef<[usize]>) -> Var<'_> {
        self.constant_bytes(Spec::new(T::DTYPE, shape), bytes_of(elements))
    }

    /// Adds a constant of any dtype and dim order, from its bytes in memory order.
    pub fn constant_bytes(&self, spec: Spec, bytes: impl Into<Bytes>) -> Var<'_> {
        self.tensor(spec, Role::Constant, Data::Stored(bytes.into()))
    }

    /// Adds a constant that a `.ptd` file holds under `key`.
    pub fn external(&self, spec: Spec, key: &str) -> Var<'_> {
        self.tensor(spec, Role::Constant, Data::External).named(key)
    }

    /// Adds a tensor that keeps its value from one run to the next. Change it with [`Var::assign`].
    pub fn state<T: Element>(&self, initial: &[T], shape: impl AsRef<[usize]>) -> Var<'_> {
        self.tensor(Spec::new(T::DTYPE, shape), Role::State, Data::Stored(bytes_of(initial).into()))
    }

    /// Adds state whose initial value is not stored. pteron starts it as zeros.
    pub fn zeroed_state(&self, spec: Spec) -> Var<'_> {
        self.tensor(spec, Role::State, Data::None)
    }

    /// Adds zeroed state at `offset` in arena 2, where the methods of a group share their buffers.
    pub fn shared_state(&self, spec: Spec, offset: u64) -> Var<'_> {
        self.tensor(spec, Role::Placed(Allocation { arena: 2, offset }), Data::None)
    }

    /// Adds a tensor for [`call_raw`](Self::call_raw) to write.
    pub fn empty(&self, spec: Spec) -> Var<'_> {
        self.tensor(spec, Role::Temporary, Data::None)
    }

    /// Plans the memory, and returns the method with these outputs. Join several with [`Program::new`].
    pub fn finish<'m>(&'m self, outputs: impl IntoIterator<Item = impl Into<Arg<'m>>>) -> Result<Method> {
        let outputs = outputs.into_iter().map(|output| self.value_of(output.into())).collect();
        self.0.borrow().clone().finish(outputs)
    }

    /// Like [`finish`](Self::finish), and writes a `.pte` file with this one method.
    pub fn build<'m>(&'m self, outputs: impl IntoIterator<Item = impl Into<Arg<'m>>>) -> Result<Vec<u8>> {
        Program::new([self.finish(outputs)?]).to_bytes()
    }

    fn tensor(&self, spec: Spec, role: Role, data: Data) -> Var<'_> {
        Var { builder: self, index: self.0.borrow_mut().tensor(spec, role, data) }
    }

    /// Keeps the error of an operator's inference, if it failed.
    fn check<T>(&self, operator: &str, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.0.borrow_mut().fail(operator, error)).ok()
    }

    /// Runs an operator's inference and calls. After a mistake, the result is a placeholder.
    fn attempt<'m>(&'m self, operator: &str, build: impl FnOnce() -> Result<Var<'m>>) -> Var<'m> {
        self.check(operator, build()).unwrap_or_else(|| self.empty(Spec::f32([])))
    }
}

impl<'m> Var<'m> {
    /// The builder that the tensor belongs to.
    pub fn builder(self) -> &'m MethodBuilder {
        self.builder
    }

    /// The tensor's index in [`Method::values`].
    pub fn index(self) -> usize {
        self.index
    }

    /// The tensor's type and shape.
    pub fn spec(self) -> Spec {
        self.builder.0.borrow().spec(self.index)
    }

    /// The sizes, or their upper bounds.
    pub fn shape(self) -> Vec<usize> {
        self.spec().shape
    }

    /// The type of the elements.
    pub fn dtype(self) -> DType {
        self.spec().dtype
    }

    /// Stores a name for the tensor in the file.
    pub fn named(self, name: &str) -> Self {
        if let Some(tensor) = self.builder.0.borrow_mut().method.tensor_mut(self.index) {
            tensor.name = Some(name.into());
        }
        self
    }
}

fn bytes_of<T: Element>(elements: &[T]) -> Vec<u8> {
    Tensor::new(elements, [elements.len()]).map(|tensor| tensor.bytes().to_vec()).unwrap_or_default()
}
