//! Joins the importers to the targets.

use std::sync::Arc;

use pteron_cpu::Cpu;
use pteron_graph::{Loading, Part, Target, passes, place};
use pteron_import::regions::{self, Compiler};
use pteron_runtime::plan::{Optimizer, Plan, Step};

use crate::Result;

/// The optimiser that takes a method through the graph, to the CPU.
pub(crate) struct OnCpu;

/// The same, to these targets in order of preference. The CPU takes what they leave.
///
/// It is a type of its own, so that an application which names no target links no placement.
pub(crate) struct OnTargets(pub Vec<Arc<dyn Target>>);

impl Optimizer for OnCpu {
    fn prepare(&self, plan: &mut Plan) -> Result<()> {
        regions::prepare(plan)
    }

    fn optimize(&self, plan: &mut Plan, options: &pteron_runtime::Options) -> Result<()> {
        regions::rewrite(plan, &Loading::new(plan, options, &Cpu), self)
    }
}

impl Compiler for OnCpu {
    fn region(&self, mut part: Part, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>> {
        passes::optimize(&mut part.graph, cx);
        part.run_on(&Cpu, plan, cx)
    }
}

impl Optimizer for OnTargets {
    fn prepare(&self, plan: &mut Plan) -> Result<()> {
        regions::prepare(plan)
    }

    fn optimize(&self, plan: &mut Plan, options: &pteron_runtime::Options) -> Result<()> {
        regions::rewrite(plan, &Loading::new(plan, options, &Cpu), self)
    }
}

impl Compiler for OnTargets {
    fn region(&self, mut part: Part, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>> {
        passes::optimize(&mut part.graph, cx);
        place(part, &self.0, plan, cx)
    }
}
