//! A target that takes nothing, and notes what it is offered: the graph as any processor gets it.

use std::sync::{Arc, Mutex};

use pteron::{DType, Options, Program, Result, bail};
use pteron_graph::{Graph, Loading, Node, Op, Part, Target};
use pteron_runtime::plan::{Plan, Step};

/// Each node of a region, with the type of its first result.
pub type Region = Vec<(Op, Option<DType>)>;

#[derive(Default)]
struct Spy(Mutex<Vec<Region>>);

impl Target for Spy {
    fn name(&self) -> &str {
        "spy"
    }

    fn supports(&self, graph: &Graph, node: &Node) -> bool {
        if std::ptr::eq(node, &graph.nodes[0]) {
            let note =
                |node: &Node| (node.op.clone(), node.outputs.first().map(|&output| graph[output].dtype));
            self.0.lock().unwrap().push(graph.nodes.iter().map(note).collect());
        }
        false
    }

    fn legalise(&self, _: &mut Graph, _: &Loading) -> Result<()> {
        bail!("it takes nothing")
    }

    fn compile(&self, _: Part, _: &mut Plan, _: &Loading) -> Result<Vec<Step>> {
        bail!("it takes nothing")
    }
}

/// The regions of `forward` that have any node, after the passes.
pub fn regions(program: &Program) -> Vec<Region> {
    let spy = Arc::new(Spy::default());
    program.method_with("forward", &Options::new().target(spy.clone())).unwrap();
    std::mem::take(&mut spy.0.lock().unwrap())
}
