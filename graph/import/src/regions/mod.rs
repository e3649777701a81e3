//! Cuts a method into regions, and replaces the steps of each by those that its graph is compiled to.

mod flow;
mod import;
mod inputs;
mod payloads;
mod state;
mod tags;
pub mod whole;

use pteron_graph::{BYTES_PER_NODE, Loading, Part};
use pteron_partition::{Node, split_by_tags};
use pteron_runtime::plan::{Action, Plan, Region, Step};
use pteron_runtime::{ErrorKind, Result, error};

use self::flow::Flow;
use self::import::Importer;
use self::state::{FirstValues, movable_state};
use self::tags::Tag;
use crate::Scope;

/// What makes steps of the graphs.
pub trait Compiler {
    /// Whether it may be offered state that other methods of a group use too. It must then see that they all agree.
    fn moves_shared_state(&self) -> bool {
        false
    }

    /// The steps of a whole region.
    fn region(&self, part: Part, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>>;
}

/// Consecutive steps that have one tag.
struct Run {
    tag: Tag,
    len: usize,
    /// The definitions that are needed afterwards.
    live: Vec<usize>,
}

/// What [`Optimizer::prepare`](pteron_runtime::plan::Optimizer::prepare) must do for [`rewrite`].
pub fn prepare(plan: &mut Plan) -> Result<()> {
    payloads::ensure_supported(plan)?;
    payloads::declare_state(plan)
}

/// Rewrites a plan's steps. With [`optimize`](pteron_runtime::Options::optimize) off, it only opens each payload.
pub fn rewrite(plan: &mut Plan, cx: &Loading, compiler: &dyn Compiler) -> Result<()> {
    pteron_runtime::ensure_room(plan.steps.len().saturating_mul(BYTES_PER_NODE))?;
    if cx.options.optimize {
        inputs::set_apart(plan);
    }
    let flow = if cx.options.optimize { flow::analyse(plan) } else { None };
    let runs = match &flow {
        Some(flow) => split(plan, flow)?,
        None => vec![Run { tag: Tag::Interpreter(0), len: plan.steps.len(), live: Vec::new() }],
    };
    let variable = plan.variable_scalars();
    let mut rewriter = Rewriter {
        cx,
        compiler,
        scope: Scope::of_plan(&cx.options.registry, plan, &variable),
        variable,
        movable: movable_state(
            plan,
            &Vec::from_iter(runs.iter().map(|run| run.len)),
            compiler.moves_shared_state(),
        ),
        workspace: plan.add_region(Region::Arena(0)),
        steps: Vec::with_capacity(plan.steps.len()),
        moved: Vec::with_capacity(plan.steps.len() + 1),
    };
    let mut old = std::mem::take(&mut plan.steps).into_iter();
    for run in runs {
        let steps: Vec<Step> = old.by_ref().take(run.len).collect();
        if let (Tag::Graph(start), Some(flow)) = (run.tag, &flow) {
            let delegates = plan.delegates.len();
            match rewriter.region(plan, &steps, start, flow, &run.live) {
                Ok(()) => continue,
                Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
                // The plain path either works or names the instruction at fault.
                Err(error) => log::warn!("{} steps of `{}` stay as they are: {error}", run.len, plan.name),
            }
            plan.delegates.truncate(delegates);
        }
        steps.into_iter().try_for_each(|step| rewriter.plain(plan, step))?;
    }
    plan.weight_bytes = cx.used();
    rewriter.moved.push(rewriter.steps.len());
    plan.set_steps(rewriter.steps, &rewriter.moved);
    Ok(())
}

fn split(plan: &Plan, flow: &Flow) -> Result<Vec<Run>> {
    let tags = tags::assign(plan, flow);
    let node =
        |(&tag, step): (&Tag, &flow::StepFlow)| Node::new(Some(tag), step.reads.clone(), step.writes.clone());
    let nodes: Vec<_> = tags.iter().zip(&flow.steps).map(node).collect();
    let mut order = tags;
    order.dedup();
    let components = split_by_tags(&order, &nodes, &flow.results).map_err(|cause| error!("{cause}"))?;
    Ok(components
        .into_iter()
        .map(|part| Run { tag: part.tag, len: part.nodes.len(), live: part.outputs })
        .collect())
}

struct Rewriter<'a> {
    cx: &'a Loading<'a>,
    compiler: &'a dyn Compiler,
    scope: Scope<'a>,
    /// Which of the file's scalars change while the method runs.
    variable: Vec<bool>,
    movable: FirstValues,
    /// Regions run one after another, so they share it.
    workspace: usize,
    steps: Vec<Step>,
    /// Where each old step went.
    moved: Vec<usize>,
}

impl Rewriter<'_> {
    /// Compiles the steps that start at position `start`. After an error no step has been added.
    fn region(
        &mut self,
        plan: &mut Plan,
        steps: &[Step],
        start: usize,
        flow: &Flow,
        live: &[usize],
    ) -> Result<()> {
        self.cx.keep_room_for(steps.len())?;
        let mut importer = Importer::new(plan, &self.variable, &self.scope, self.cx.graph());
        for slot in steps.iter().flat_map(flow::updated_slots) {
            importer.declare_state(slot, self.movable.get(&slot).cloned());
        }
        for (step, uses) in steps.iter().zip(&flow.steps[start..]) {
            importer.step(step, Some(uses))?;
        }
        let mut views = Vec::new();
        for definition in live.iter().copied() {
            let step = &steps[flow.definitions[definition].step.unwrap_or(start) - start];
            match step.action {
                // A view's bytes are its base's, so what is left to do for one is to shape it.
                Action::View => views.push(Step::new(Action::View, step.args.clone(), step.instruction)),
                // An update has been made in place.
                _ if flow.definitions[definition].is_update => {}
                _ => importer.export(definition)?,
            }
        }
        let part = importer.finish(self.workspace);
        self.scope.settle(plan);
        self.cx.keep_room_for(part.graph.value_count())?;
        let compiled = self.compiler.region(part, plan, self.cx)?;
        if let Some((first, last)) = steps.first().zip(steps.last()) {
            let (first, last) = (first.instruction, last.instruction);
            log::debug!("instructions {first} to {last} of `{}` are one region", plan.name);
        }
        self.moved.extend(steps.iter().map(|_| self.steps.len()));
        self.steps.extend(compiled.into_iter().chain(views));
        Ok(())
    }

    /// Keeps a step as it is, or opens its payload.
    fn plain(&mut self, plan: &mut Plan, step: Step) -> Result<()> {
        self.moved.push(self.steps.len());
        if !tags::is_payload(&step, plan) {
            self.steps.push(step);
            return Ok(());
        }
        let compiled = self.payload(plan, &step).map_err(|error| {
            let (backend, method) = (step.name(&plan.delegates), &plan.name);
            error.within(format_args!("instruction {} ({backend}) of `{method}`", step.instruction))
        })?;
        self.steps.extend(compiled);
        Ok(())
    }

    /// The steps of one payload, node by node. They are the oracle for the others, and what is left if those fail.
    fn payload(&mut self, plan: &mut Plan, step: &Step) -> Result<Vec<Step>> {
        let mut importer = Importer::new(plan, &self.variable, &self.scope, self.cx.graph());
        flow::updated_slots(step).for_each(|slot| importer.declare_state(slot, None));
        importer.step(step, None)?;
        // What it updates comes last, and is already in place.
        let results = flow::written_slots(step).count() - flow::updated_slots(step).count();
        (0..results).try_for_each(|result| importer.export(result))?;
        let part = importer.finish(self.workspace);
        self.scope.settle(plan);
        part.run_on(self.cx.host, plan, self.cx)
    }
}
