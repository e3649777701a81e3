//! Joins the importers to the targets.

use std::sync::Arc;

use pteron_cpu::Cpu;
use pteron_graph::{Loading, Part, Target, passes, place};
use pteron_import::regions::{self, Compiler, FirstValues};
use pteron_import::xnnpack;
use pteron_runtime::plan::{Optimizer, Plan, Step};

use crate::{Backend, Bytes, CompileSpec, Delegate, InitContext, Result};

/// The optimiser that takes a method through the graph, to the CPU.
struct OnCpu;

/// The same, to these targets in order of preference. The CPU takes what they leave.
///
/// It is a type of its own, so that an application which names no target links no placement.
pub(crate) struct OnTargets(pub Vec<Arc<dyn Target>>);

impl Optimizer for OnCpu {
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
    fn optimize(&self, plan: &mut Plan, options: &pteron_runtime::Options) -> Result<()> {
        regions::rewrite(plan, &Loading::new(plan, options, &Cpu), self)
    }
}

impl Compiler for OnTargets {
    fn movable_state(&self, plan: &Plan, runs: &[usize]) -> FirstValues {
        regions::movable_state(plan, runs)
    }

    fn region(&self, mut part: Part, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>> {
        passes::optimize(&mut part.graph, cx);
        place(part, &self.0, plan, cx)
    }
}

/// Runs what ExecuTorch's XNNPACK partitioner delegated.
///
/// Registering it also brings in the engine, which merges payloads with the instructions around them.
#[derive(Clone, Copy, Debug, Default)]
pub struct XnnpackBackend;

impl Backend for XnnpackBackend {
    fn id(&self) -> &str {
        xnnpack::BACKEND
    }

    fn init(&self, cx: &mut InitContext, processed: Bytes, _: &[CompileSpec]) -> Result<Box<dyn Delegate>> {
        let mut payload = xnnpack::Payload::parse(processed)?;
        payload.find_data(&|key| cx.named_data(key))?;
        Ok(pteron_import::delegate(payload))
    }

    fn optimizer(&self) -> Option<&'static dyn Optimizer> {
        Some(&OnCpu)
    }
}
