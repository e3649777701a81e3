//! Joins the importers to the targets.

use std::sync::{Arc, Mutex, PoisonError};

use pteron_cpu::Cpu;
use pteron_graph::{Loading, Part, Stretch, Target, passes, place};
use pteron_import::regions::{self, Compiler};
use pteron_runtime::plan::{Operand, Optimizer, Place, Plan, Step};

use crate::Result;

/// The optimiser that takes a method through the graph, to the CPU.
pub(crate) struct OnCpu;

/// The same, to these targets in order of preference. The CPU takes what they leave.
///
/// It is a type of its own, so that an application which names no target links no placement.
pub(crate) struct OnTargets {
    pub targets: Vec<Arc<dyn Target>>,
    pub report: Option<Report>,
    /// With this, the targets may keep a group's shared state. It gets the places of what the host still uses of that.
    pub shared_on_host: Option<Arc<Mutex<Vec<Place>>>>,
}

/// Where placement lists the stretches that it makes.
pub(crate) type Report = Arc<Mutex<Vec<Stretch>>>;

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
        regions::rewrite(plan, &Loading::new(plan, options, &Cpu), self)?;
        if let Some(on_host) = &self.shared_on_host {
            let used = plan.steps.iter().flat_map(|step| step.slots().map(|(slot, _)| slot));
            let used = used.chain(plan.inputs.iter().chain(&plan.outputs).flat_map(Operand::slots));
            let mut on_host = on_host.lock().unwrap_or_else(PoisonError::into_inner);
            on_host.extend(used.filter_map(|slot| plan.shared_place(slot)));
        }
        Ok(())
    }
}

impl Compiler for OnTargets {
    fn moves_shared_state(&self) -> bool {
        self.shared_on_host.is_some()
    }

    fn region(&self, mut part: Part, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>> {
        passes::optimize(&mut part.graph, cx);
        let mut report =
            self.report.as_ref().map(|report| report.lock().unwrap_or_else(PoisonError::into_inner));
        place(part, &self.targets, plan, cx, report.as_deref_mut())
    }
}
