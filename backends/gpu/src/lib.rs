//! pteron's GPU target, on wgpu. It serves pteron's own crates and changes with them: it is not part of the stable API.
//!
//! 1. `lower` turns a part into kernels, fusing as it goes, and into rules that give every shape and stride on the host.
//! 2. `link` makes the buffers, pipelines and bind groups, all at load.
//! 3. `run` has a step for each kernel, which only records it. The last step of a part waits, and reads the results.

mod array;
mod cost;
mod device;
mod lanes;
mod link;
mod lower;
mod run;
mod shader;
mod weights;

use std::sync::{Arc, Mutex, OnceLock};

use pteron_graph::passes::{attention_views, siblings};
use pteron_graph::{Graph, Loading, Node, Part, Target, Value, Weights};
use pteron_runtime::plan::{Place, Plan, Step};
use pteron_runtime::{DType, Error, Result};

pub use self::device::{Abilities, Adapter, Gpu, Kind, TILES, Tiles, adapters};
use self::weights::Matrix;

/// A GPU, for one load.
pub struct GpuTarget {
    gpu: Arc<Gpu>,
    /// Whether it takes all that it supports, however small.
    pub takes_all: bool,
    /// At first the device's own.
    pub abilities: Abilities,
    /// Whether each run checks that no kernel has written past its result. It is slow, and is for tests.
    pub has_guards: bool,
    failure: OnceLock<Error>,
    /// The state that the methods of a group share, by its place on the host.
    shared: Mutex<Vec<(Place, DType, wgpu::Buffer)>>,
}

impl GpuTarget {
    /// One that takes what pays.
    pub fn new(gpu: Arc<Gpu>) -> Self {
        Self {
            abilities: gpu.abilities(),
            gpu,
            takes_all: false,
            has_guards: false,
            failure: OnceLock::new(),
            shared: Mutex::default(),
        }
    }

    /// Fails if it could not compile a part. The engine leaves such a region to the interpreter, which whoever asked for
    /// a GPU does not want.
    pub fn ensure_compiled(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    /// Whether each shared state that it keeps is one tensor to all methods, and lies in none of the host's places.
    pub fn has_alone(&self, on_host: &[Place]) -> bool {
        let shared = device::lock(&self.shared);
        shared.iter().enumerate().all(|(index, (place, ..))| {
            !shared[..index].iter().map(|other| &other.0).chain(on_host).any(|other| other.overlaps(place))
        })
    }

    fn noting<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| _ = self.failure.set(error.clone()))
    }
}

impl Target for GpuTarget {
    fn name(&self) -> &str {
        "gpu"
    }

    fn supports(&self, graph: &Graph, node: &Node) -> bool {
        lower::check(graph, node, &self.abilities).is_ok()
    }

    fn objection(&self, graph: &Graph, node: &Node) -> Option<String> {
        lower::check(graph, node, &self.abilities).err().map(|error| error.to_string())
    }

    fn pays(&self, graph: &Graph, nodes: &[Node]) -> bool {
        nodes.iter().any(|node| !node.outputs.is_empty()) && (self.takes_all || cost::pays(graph, nodes))
    }

    fn legalise(&self, part: &mut Graph, _: &Loading) -> Result<()> {
        let limit = self.abilities.binding_bytes;
        let fits = |weights: &Weights, x: &Value| {
            let rows = x.count() / weights.shape()[1];
            let is_packable = Matrix::of_layer(weights).is_ok_and(|matrix| matrix.pieces(limit).is_ok());
            is_packable && rows.saturating_mul(weights.outputs()) <= limit / 4
        };
        let gate = |graph: &mut Graph, node: &Node| {
            graph.is_fusable(node).then(|| siblings::gate(graph, node, &fits))?
        };
        part.rewrite(&[&gate, &attention_views::write_in_place]);
        siblings::merge(part, &fits);
        self.noting(part.save_old_versions(lower::is_view))
    }

    fn compile(&self, part: Part, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>> {
        self.ensure_compiled()?;
        cx.charge_graph(&part.graph)?;
        let schedule = self.noting(lower::lower(&part.graph, &self.abilities))?;
        self.noting(self.gpu.catching(|| link::link(self, &part, schedule, plan, cx)))
    }
}
