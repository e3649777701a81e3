//! Cuts a method into regions, and replaces the steps of each by those of its optimised graph.

mod flow;
mod import;
mod tags;

use pteron_partition::{Node, split_by_tags};
use pteron_runtime::plan::{Action, Optimizer, Plan, Step};
use pteron_runtime::{ErrorKind, Options, Result, error};

use self::flow::Flow;
use self::import::Importer;
use self::tags::Tag;
use crate::lower::Lowering;
use crate::passes;

/// The optimiser that brings the CPU engine into a method.
///
/// With [`Options::optimize`] off it only lowers each payload on its own, node by node.
pub struct Engine;

/// Consecutive steps that have one tag.
struct Run {
    tag: Tag,
    len: usize,
    /// The definitions that are needed afterwards.
    live: Vec<usize>,
}

impl Optimizer for Engine {
    fn optimize(&self, plan: &mut Plan, options: &Options) -> Result<()> {
        pteron_runtime::ensure_room(plan.steps.len().saturating_mul(crate::BYTES_PER_NODE))?;
        let flow = if options.optimize { flow::analyse(plan) } else { None };
        let runs = match &flow {
            Some(flow) => split(plan, flow)?,
            None => vec![Run { tag: Tag::Interpreter(0), len: plan.steps.len(), live: Vec::new() }],
        };
        let mut rewriter = Rewriter {
            variable: plan.variable_scalars(),
            lowering: Lowering::new(plan, options),
            steps: Vec::with_capacity(plan.steps.len()),
            moved: Vec::with_capacity(plan.steps.len() + 1),
        };
        let mut old = std::mem::take(&mut plan.steps).into_iter();
        for run in runs {
            let steps: Vec<Step> = old.by_ref().take(run.len).collect();
            if let (Tag::Engine(start), Some(flow)) = (run.tag, &flow) {
                match rewriter.region(plan, &steps, start, flow, &run.live) {
                    Ok(()) => continue,
                    Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
                    // The plain path either works or names the instruction at fault.
                    Err(error) => {
                        log::warn!("{} steps of `{}` stay as they are: {error}", run.len, plan.name)
                    }
                }
            }
            steps.into_iter().try_for_each(|step| rewriter.plain(plan, step))?;
        }
        plan.weight_bytes = rewriter.lowering.packer.used();
        rewriter.moved.push(rewriter.steps.len());
        plan.set_steps(rewriter.steps, &rewriter.moved);
        Ok(())
    }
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
    /// Which of the file's scalars change while the method runs.
    variable: Vec<bool>,
    lowering: Lowering<'a>,
    steps: Vec<Step>,
    /// Where each old step went.
    moved: Vec<usize>,
}

impl Rewriter<'_> {
    /// Optimises the steps that start at position `start`. After an error nothing has been added.
    fn region(
        &mut self,
        plan: &mut Plan,
        steps: &[Step],
        start: usize,
        flow: &Flow,
        live: &[usize],
    ) -> Result<()> {
        self.lowering.packer.keep_room_for(steps.len())?;
        let mut importer = Importer::new(plan, &self.variable, self.lowering.graph());
        for (step, uses) in steps.iter().zip(&flow.steps[start..]) {
            importer.step(step, Some(uses))?;
        }
        // A view's bytes are its base's, so what is left to do for one is to shape it.
        let (mut outputs, mut views) = (Vec::new(), Vec::new());
        for &definition in live {
            let step = &steps[flow.definitions[definition].step.unwrap_or(start) - start];
            match step.action {
                Action::View => views.push(Step { action: Action::View, args: step.args.clone(), ..*step }),
                _ => outputs.push(importer.export(definition)?),
            }
        }
        let (mut graph, inputs) = importer.finish();
        self.lowering.packer.keep_room_for(graph.value_count())?;
        passes::optimize(&mut graph, &self.lowering.packer);
        let lowered = self.lowering.lower(graph, plan, &inputs, &outputs)?;
        self.moved.extend(steps.iter().map(|_| self.steps.len()));
        self.steps.extend(lowered.into_iter().chain(views));
        Ok(())
    }

    /// Keeps a step as it is, or lowers its payload without passes.
    fn plain(&mut self, plan: &mut Plan, step: Step) -> Result<()> {
        self.moved.push(self.steps.len());
        if !tags::is_payload(&step, plan) {
            self.steps.push(step);
            return Ok(());
        }
        let lowered = self.payload(plan, &step).map_err(|error| {
            let (backend, method) = (step.name(&plan.delegates), &plan.name);
            error.within(format_args!("instruction {} ({backend}) of `{method}`", step.instruction))
        })?;
        self.steps.extend(lowered);
        Ok(())
    }

    fn payload(&mut self, plan: &mut Plan, step: &Step) -> Result<Vec<Step>> {
        let mut importer = Importer::new(plan, &self.variable, self.lowering.graph());
        importer.step(step, None)?;
        let results = 0..flow::written_slots(step).count();
        let outputs = results.map(|result| importer.export(result)).collect::<Result<Vec<_>>>()?;
        let (graph, inputs) = importer.finish();
        self.lowering.lower(graph, plan, &inputs, &outputs)
    }
}
