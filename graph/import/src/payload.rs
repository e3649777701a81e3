//! How a backend hands its payloads to the engine.

use std::any::Any;

use pteron_graph::{Graph, ValueId};
use pteron_runtime::{Args, Context, DType, Delegate, Result, bail};

/// A lowered submodule that can be written as operations of the graph.
pub trait Subgraph: Send + 'static {
    /// How many of a call's arguments are inputs.
    fn input_count(&self) -> usize;

    /// Adds the nodes of one call, and returns a value of each type in `outputs`.
    ///
    /// An input that is not a tensor is `None`. Axes are in memory order, in inputs and outputs alike.
    fn build(&self, graph: &mut Graph, inputs: &[Option<ValueId>], outputs: &[DType])
    -> Result<Vec<ValueId>>;
}

/// A delegate whose calls are replaced by its nodes. The backend must name the engine as its optimiser.
pub fn delegate(subgraph: impl Subgraph) -> Box<dyn Delegate> {
    Box::new(Inlined(Box::new(subgraph)))
}

struct Inlined(Box<dyn Subgraph>);

impl Delegate for Inlined {
    fn input_count(&self) -> usize {
        self.0.input_count()
    }

    fn execute(&mut self, _: &mut Context, _: &mut Args) -> Result<()> {
        bail!(Unsupported, "this delegate runs inside the engine; register its backend itself, not a wrapper")
    }
}

pub(crate) fn subgraph_of(delegate: &dyn Delegate) -> Option<&dyn Subgraph> {
    (delegate as &dyn Any).downcast_ref::<Inlined>().map(|inlined| &*inlined.0)
}
