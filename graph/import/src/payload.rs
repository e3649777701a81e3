//! How a backend hands its payloads to the engine, and what the tools can learn of them.

use std::any::Any;

use pteron_graph::{Constant, Graph, Value, ValueId};
use pteron_runtime::{Args, Bytes, CompileSpec, Context, DType, Delegate, Result, Scalar, bail};

use crate::Scope;

/// A lowered submodule that can be written as operations of the graph.
pub trait Subgraph: Send + 'static {
    /// How many of a call's arguments are inputs.
    fn input_count(&self) -> usize;

    /// Whether it sees a tensor's axes in the order that they lie in memory, rather than in PyTorch's.
    fn sees_memory_order(&self) -> bool {
        false
    }

    /// The tensors that it keeps from call to call.
    fn states(&self) -> Result<Vec<State>> {
        Ok(Vec::new())
    }

    /// Each kind of its operations that cannot be translated.
    fn lacks(&self) -> &[String] {
        &[]
    }

    /// Adds the nodes of one call. Returns a value for each output that is a tensor, and then each state's last version.
    fn build(&self, graph: &mut Graph, site: &Site) -> Result<Vec<ValueId>>;

    /// Does the same, and tells what it met.
    fn outline(&self, graph: &mut Graph, site: &Site) -> Result<Outline>;

    /// The kind of each node, as the format names it.
    fn node_names(&self) -> Vec<&str>;

    /// How many nodes, values and constants it lists. Translating it takes time in proportion.
    fn entry_count(&self) -> usize;

    /// The size of each constant, with its key if it is stored outside.
    fn constant_sizes(&self) -> Vec<(Option<&str>, u64)>;
}

/// Looks up named data. Where it gives `None`, zeros stand for the weights.
pub type Find<'a> = &'a dyn Fn(&str) -> Result<Option<Bytes>>;

/// Reads a payload, if its backend is one that there is an importer for.
pub fn open(
    backend: &str,
    bytes: Bytes,
    specs: &[CompileSpec],
    find: Find,
) -> Option<Result<Box<dyn Subgraph>>> {
    Some(match backend {
        crate::xnnpack::BACKEND => crate::xnnpack::open(bytes, specs, find),
        #[cfg(feature = "vulkan")]
        crate::vulkan::BACKEND => crate::vulkan::open(bytes, specs, find),
        #[cfg(feature = "coreml")]
        crate::coreml::BACKEND => crate::coreml::open(bytes, specs, find),
        #[cfg(feature = "mlx")]
        crate::mlx::BACKEND => crate::mlx::open(bytes, specs, find),
        _ => return None,
    })
}

/// A tensor that a payload keeps. The method holds it, as it does the file's own buffers.
pub struct State {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// What it holds after loading, unless that is zeros.
    pub first: Option<Bytes>,
}

/// One call of a payload.
pub struct Site<'a> {
    pub scope: &'a Scope<'a>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// The present version of each of [`Subgraph::states`].
    pub states: Vec<ValueId>,
    /// The largest bound of any axis of its arguments that may vary. It stands in where a size has no bound of its own.
    pub longest_axis: usize,
}

#[derive(Clone, Copy)]
pub enum Input {
    None,
    Tensor(ValueId),
    Number(Scalar),
    /// A scalar of the plan that changes while the method runs.
    Variable(usize),
}

#[derive(Clone, Copy)]
pub enum Output {
    Tensor(DType),
    /// A scalar of the plan.
    Variable(usize),
}

/// Where a value comes from.
#[derive(Clone, Copy)]
pub enum Source {
    /// This argument of the call.
    Argument(usize),
    /// The node at this position.
    Node(usize),
}

/// What the translation of one node read and made.
#[derive(Default)]
pub struct Sketch {
    /// The least and the greatest result, if it has either.
    pub clamp: Option<[f32; 2]>,
    pub sources: Vec<Source>,
    /// With their elements as they are stored.
    pub weights: Vec<Constant>,
    /// A quantised one has the type of its integers.
    pub results: Vec<Value>,
}

/// A payload's nodes as the file lists them, for drawings.
///
/// The graph alone would not do: a node that changes nothing leaves no trace there, and permutations merge.
pub struct Outline {
    pub nodes: Vec<Sketch>,
    /// One for each of the call's results. A constant has none.
    pub outputs: Vec<Option<Source>>,
}

/// A delegate whose calls are replaced by its nodes. The backend must name the engine as its optimiser.
pub fn delegate(subgraph: Box<dyn Subgraph>) -> Box<dyn Delegate> {
    Box::new(Inlined(subgraph))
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
