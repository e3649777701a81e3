//! Keeps what follows from one input and constants alone, for as long as that input's bytes stay the same. A decoder's
//! projections of its encoder's output are that.
//!
//! A run that repeats all the other inputs too is done in full. It is a benchmark's, and should time the model's work.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pteron_graph::{Argument, Extent, Graph, Loading, Op, ValueId};
use pteron_runtime::plan::{Access, Action, Arg, Operand, Plan, Region, Routine};
use pteron_runtime::{Args, Context, Event, MAX_RANK, Result, Value};

use super::lifetimes::{Lifetimes, alias_offset};
use crate::routines::products;

/// The work must be at least this many multiplications for each element that is compared, and a share of all work.
const WORK_PER_ELEMENT: u64 = 32;
const SHARE: u64 = 8;
/// Less work than this takes no longer than the steps that would watch it.
const LEAST_WORK: u64 = 1 << 20;
/// This many first bytes of each other input tell whether a run repeats it.
const SAMPLE: usize = 4096;

/// The nodes that follow from one input.
#[derive(Default)]
pub(super) struct Kept {
    /// Its position among the graph's.
    pub input: usize,
    /// Their positions, in order.
    nodes: Vec<usize>,
    /// The first and the last of them that are more than an alias.
    pub ends: Option<[usize; 2]>,
    /// The plan's scalars that give them sizes, which are all known before that first one.
    pub scalars: Vec<usize>,
    work: u64,
    is_valid: Validity,
}

/// Whether the results are whole, and follow from what the guards hold.
type Validity = Arc<AtomicBool>;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Constants,
    Input(usize),
    Mixed,
}

impl Kept {
    /// The nodes of the input that most work follows from, if they are worth keeping.
    pub fn find(graph: &Graph) -> Option<Self> {
        if !graph.is_optimized || graph.inputs.iter().filter(|&&input| graph[input].uses() > 0).count() < 2 {
            return None;
        }
        let (mut sources, mut all) =
            (vec![Source::Constants; graph.value_count()], HashMap::<usize, Self>::new());
        graph
            .inputs
            .iter()
            .enumerate()
            .for_each(|(position, input)| sources[input.index()] = Source::Input(position));
        let (mut written, mut total) = (HashMap::new(), 0u64);
        for (position, node) in graph.nodes.iter().enumerate() {
            let mut source = node.inputs.iter().fold(Source::Constants, |all, input| {
                match (all, sources[input.index()]) {
                    (Source::Constants, only) | (only, Source::Constants) => only,
                    (a, b) => {
                        if a == b {
                            a
                        } else {
                            Source::Mixed
                        }
                    }
                }
            });
            let mut scalars = Vec::new();
            match &node.op {
                Op::Reshape(sizes) => scalars.extend(sizes.iter().filter_map(|dim| {
                    if let Extent::Scalar(scalar) = dim.extent { Some(scalar) } else { None }
                })),
                op if !op.is_pure() => source = Source::Mixed,
                _ => {}
            }
            for argument in if let Op::Call(call) = &node.op { &call.args[..] } else { &[] } {
                if let Argument::Variable(Arg {
                    operand: Operand::Scalar(scalar),
                    access: Access::Write | Access::Update,
                }) = argument
                {
                    written.insert(*scalar, position);
                }
            }
            let result = node.outputs.first().map_or(&[][..], |&output| &graph[output].shape);
            let work = products(&node.op, &(graph, &node.inputs[..]), result);
            total = total.saturating_add(work);
            if let Source::Input(input) = source {
                let kept = all.entry(input).or_insert_with(|| Self { input, ..Self::default() });
                let first = kept.ends.map_or(position, |[first, _]| first);
                if scalars.iter().all(|scalar| written.get(scalar).is_none_or(|&writer| writer < first)) {
                    kept.nodes.push(position);
                    kept.scalars.append(&mut scalars);
                    kept.ends = alias_offset(node).map_or(Some([first, position]), |_| kept.ends);
                    kept.work = kept.work.saturating_add(work);
                } else {
                    source = Source::Mixed;
                }
            } else if !scalars.is_empty() {
                source = Source::Mixed;
            }
            node.outputs.iter().for_each(|output| sources[output.index()] = source);
        }
        let pays = |kept: &Self| {
            kept.work
                >= (total / SHARE)
                    .max(LEAST_WORK)
                    .max(WORK_PER_ELEMENT.saturating_mul(graph[graph.inputs[kept.input]].count() as u64 + 1))
        };
        all.into_values().filter(pays).max_by_key(|kept| (kept.work, kept.input))
    }

    pub fn has(&self, position: usize) -> bool {
        self.nodes.binary_search(&position).is_ok()
    }

    /// The roots that must outlast a run, if the memory limit is sure to have room for them.
    pub fn lasting(
        &self,
        graph: &Graph,
        lifetimes: &Lifetimes,
        plan: &Plan,
        cx: &Loading,
    ) -> Option<Vec<ValueId>> {
        let (mut is_written, root) =
            (vec![false; graph.value_count()], |value: &ValueId| lifetimes.root[value.index()]);
        let writers = self
            .nodes
            .iter()
            .map(|&position| &graph.nodes[position])
            .filter(|node| alias_offset(node).is_none());
        writers.flat_map(|node| &node.outputs).for_each(|output| is_written[root(output).index()] = true);
        let others = graph.nodes.iter().enumerate().filter(|(position, _)| !self.has(*position));
        let used = others.flat_map(|(_, node)| node.inputs.iter().chain(&node.outputs)).chain(&graph.outputs);
        let lasting =
            Vec::from_iter(used.map(root).filter(|root| std::mem::take(&mut is_written[root.index()])));
        // What the rest of the method will take is not known yet. Packed weights can be as large as the file's, or twice that.
        let regions = plan.regions.iter().map(|region| match region {
            Region::Arena(len) => *len,
            Region::Constant(bytes) => bytes.len(),
        });
        let weights = graph
            .nodes
            .iter()
            .filter_map(|node| Some(node.op.layer()?.0.shape().iter().product::<usize>().saturating_mul(4)));
        let own = lasting.iter().chain([&graph.inputs[self.input]]).map(|&value| graph[value].max_bytes());
        let need = regions.chain(weights).chain(own).fold(cx.used(), usize::saturating_add);
        (need as u64 <= cx.options.limits.max_memory / 2).then_some(lasting)
    }

    /// The step that starts a run. It reads the kept input, and then the others.
    pub fn guard(&self, inputs: &[&pteron_graph::Value], cx: &Loading) -> Result<Action> {
        let copy = |(position, input): (usize, &&pteron_graph::Value)| {
            let (mut bytes, most) =
                (Vec::new(), if position == 0 { input.max_bytes() } else { input.max_bytes().min(SAMPLE) });
            cx.charge(most)?;
            bytes.try_reserve_exact(most)?;
            Ok(Earlier { shape: Vec::with_capacity(MAX_RANK), bytes, most })
        };
        let copies = inputs.iter().enumerate().map(copy).collect::<Result<_>>()?;
        Ok(self.step(Check::Inputs(copies)))
    }

    /// The step that reads the scalars, before the first node.
    pub fn size_guard(&self) -> Action {
        self.step(Check::Sizes(vec![None; self.scalars.len()]))
    }

    /// The step after the last node, which says that the results are whole.
    pub fn seal(&self) -> Action {
        self.step(Check::Seal)
    }

    fn step(&self, check: Check) -> Action {
        Action::Routine(Box::new(Guard { check, is_valid: self.is_valid.clone() }))
    }

    /// Makes a node's action run only when it must.
    pub fn wrap(&self, action: Action) -> Action {
        Action::Routine(Box::new(Skippable { action, has_run: false, is_valid: self.is_valid.clone() }))
    }
}

/// What an input was in the last run.
struct Earlier {
    shape: Vec<usize>,
    bytes: Vec<u8>,
    most: usize,
}

enum Check {
    Inputs(Vec<Earlier>),
    Sizes(Vec<Option<i64>>),
    Seal,
}

struct Guard {
    check: Check,
    is_valid: Validity,
}

impl Routine for Guard {
    fn name(&self) -> &str {
        if matches!(self.check, Check::Seal) { "keep_results" } else { "compare_inputs" }
    }

    fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
        // If this step fails half way, its copies say nothing of the results.
        let mut may_skip = self.is_valid.swap(false, Relaxed);
        match &mut self.check {
            Check::Seal => may_skip = true,
            Check::Inputs(copies) => {
                let mut repeats_all = true;
                for (index, copy) in copies.iter_mut().enumerate() {
                    let input = args.tensor(index)?;
                    let bytes = &input.bytes()[..input.bytes().len().min(copy.most)];
                    if copy.shape != input.shape() || copy.bytes != bytes {
                        (may_skip, repeats_all) = (may_skip && index > 0, false);
                        copy.shape.clear();
                        copy.shape.extend_from_slice(input.shape());
                        copy.bytes.clear();
                        copy.bytes.extend_from_slice(bytes);
                    }
                }
                may_skip &= !repeats_all;
            }
            Check::Sizes(sizes) => {
                for (index, size) in sizes.iter_mut().enumerate() {
                    let new = if let Value::Scalar(number) = args.value(index)? {
                        Some(number.to_i64())
                    } else {
                        None
                    };
                    may_skip &= std::mem::replace(size, new) == new;
                }
            }
        }
        self.is_valid.store(may_skip, Relaxed);
        Ok(())
    }

    fn flops(&self, _: &Event) -> u64 {
        0
    }
}

struct Skippable {
    /// A routine or a kernel.
    action: Action,
    has_run: bool,
    is_valid: Validity,
}

impl Routine for Skippable {
    fn name(&self) -> &str {
        match &self.action {
            Action::Routine(routine) => routine.name(),
            Action::Kernel(kernel) => kernel.name(),
            _ => "",
        }
    }

    fn execute(&mut self, cx: &mut Context, args: &mut Args) -> Result<()> {
        self.has_run = !self.is_valid.load(Relaxed);
        match &mut self.action {
            Action::Routine(routine) if self.has_run => routine.execute(cx, args)?,
            Action::Kernel(kernel) if self.has_run => kernel.run(cx, args)?,
            _ => {}
        }
        Ok(())
    }

    fn has_run(&self) -> bool {
        self.has_run
    }

    fn flops(&self, event: &Event) -> u64 {
        if let (Action::Routine(routine), true) = (&self.action, self.has_run) {
            routine.flops(event)
        } else {
            0
        }
    }
}
