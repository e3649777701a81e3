//! pteron's CPU target. It serves pteron's own crates and changes with them: it is not part of the stable API.
//!
//! 1. `legalise` brings a graph into the forms that the kernels have: f32 activations, unsigned bytes (`quant`), fused
//!    layers (`blocks`), element-wise `chains`, merged `copies`, and attention that watches its `cache`.
//! 2. `lower` plans the workspace and makes a step of each node. `routines` packs the weights and runs the vector
//!    kernels; for what those lack, `calls` finds a standard operator's kernel.
#![forbid(unsafe_code)]

mod blocks;
mod cache;
mod calls;
mod chains;
mod compressed;
mod constants;
mod copies;
mod legalise;
mod lower;
mod mixes;
mod packed;
mod quant;
mod routines;
mod rows;
#[cfg(test)]
mod tests;

use pteron_graph::{Graph, Loading, Node, Part, Target};
use pteron_runtime::Result;
use pteron_runtime::plan::{Plan, Step};

/// The processor that the interpreter runs on. It is the host: it takes every node that no other target does.
pub struct Cpu;

impl Target for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn supports(&self, _: &Graph, _: &Node) -> bool {
        true
    }

    fn legalise(&self, part: &mut Graph, cx: &Loading) -> Result<()> {
        legalise::legalise(part, cx)
    }

    fn compile(&self, part: Part, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>> {
        lower::lower(part, plan, cx)
    }
}
