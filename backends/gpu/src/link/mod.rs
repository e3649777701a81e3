//! Makes everything that a schedule needs on the device, and the steps that use it.

mod buffers;
mod constants;
mod dispatches;
mod pool;

use std::sync::{Arc, Mutex};

use pteron_graph::{Argument, Loading, Part, delegate_of};
use pteron_runtime::plan::{Action, Arg, Lineage, Operand, Plan, Step};
use pteron_runtime::{Result, bail, ensure};

pub(crate) use self::buffers::Buffers;
use self::constants::charge;
use crate::GpuTarget;
use crate::device::Gpu;
use crate::lanes::Lane;
use crate::lower::{Check, Counted, Crossing, Schedule, Stage, Work};
use crate::run::{Arrays, Duty, FAULT_BYTES, Machine, Session, StageRoutine};
use crate::shader::Kernel;

pub(crate) fn link(
    target: &GpuTarget,
    part: &Part,
    mut schedule: Schedule,
    plan: &mut Plan,
    cx: &Loading,
) -> Result<Vec<Step>> {
    let graph = &part.graph;
    let shared_places = Vec::from_iter(graph.states.iter().map(|state| plan.shared_place(state.slot)));
    let (machine, Action::Delegate(delegate)) = delegate_of::<Machine>(plan, "gpu")? else {
        bail!("it has no delegate")
    };
    let buffers = buffers::make(target, (graph, &schedule), (machine, &shared_places), cx)?;
    let (batch, dispatches) = dispatches::make(target, &mut schedule, &buffers, cx)?;
    let Schedule { arrays, stages, inputs, outputs, checks, .. } = schedule;
    let widest = inputs.iter().filter(|input| input.dtype.size() < 4).map(|input| input.capacity).max();
    let session = Arc::new(Mutex::new(Session {
        staging: staging(&target.gpu, &outputs, cx)?,
        room: Vec::with_capacity(widest.unwrap_or(0)),
        checks: checks.into_iter().map(|check| as_on_cpu(check, cx)).collect(),
        updates: machine.updates.clone(),
        had_updated: false,
        batch,
        arrays: Arrays::new(arrays),
        inputs,
        outputs,
        buffers,
    }));

    let routine = |duty: Duty, actions| {
        let (routine, args) = StageRoutine::new(session.clone(), delegate, duty, actions, part);
        (Action::Routine(Box::new(routine)), args)
    };
    let step = |(action, args), lineage: Lineage| {
        Step::new(action, args, lineage.main.instruction).with_lineage(lineage)
    };
    let main = graph.nodes.first().map_or(graph.origin, |node| node.origin);
    let mut steps = vec![step(routine(Duty::Upload, Vec::new()), Lineage { main, covers: Vec::new() })];
    for (Stage { actions, work, lineage }, dispatches) in stages.into_iter().zip(dispatches) {
        let call = match work {
            Work::Task(task) => routine(Duty::Dispatch(task, dispatches), actions),
            Work::Sizes => routine(Duty::Sizes, actions),
            Work::Download => routine(Duty::Download, actions),
            Work::Scalars(call) => {
                (Action::Kernel(call.kernel), call.args.into_iter().map(|arg| scalar(arg, plan)).collect())
            }
        };
        steps.push(step(call, lineage));
    }
    Ok(steps)
}

fn kernels(schedule: &Schedule) -> impl Iterator<Item = &Kernel> {
    schedule
        .stages
        .iter()
        .flat_map(|stage| if let Work::Task(task) = &stage.work { &task.kernels[..] } else { &[] })
}

/// Counts a buffer that no shader binds as storage, and that the limit on those has therefore not covered.
fn charge_plain(gpu: &Gpu, bytes: usize, cx: &Loading) -> Result<()> {
    let most = gpu.device.limits().max_buffer_size;
    ensure!(
        bytes as u64 <= most,
        Limit,
        "the method needs a buffer of {bytes} bytes, and the GPU's hold {most}; use the device `cpu`"
    );
    charge(cx, bytes)
}

/// Where the note of a fault and all the results are read from at once.
fn staging(gpu: &Gpu, outputs: &[Crossing], cx: &Loading) -> Result<wgpu::Buffer> {
    let add = |sum: usize, output: &Crossing| {
        Lane::of(output.dtype).map(|lane| sum.saturating_add(output.capacity * lane.bytes()))
    };
    let bytes = outputs.iter().try_fold(FAULT_BYTES, add)?;
    charge_plain(gpu, bytes, cx).map(|()| gpu.staging(bytes))
}

/// The CPU runs a lookup on the file's own operator, and so words its error as that does.
fn as_on_cpu(check: Check, cx: &Loading) -> Check {
    let (instruction, own) = check.culprit;
    match cx.operator_of(instruction) {
        Some(name @ "aten::index_select.out") if check.counted == Counted::Rows => {
            Check { culprit: (instruction, name), counted: Counted::Axis(0), ..check }
        }
        Some(name) if !own.contains("::") => Check { culprit: (instruction, name), ..check },
        _ => check,
    }
}

fn scalar(argument: Argument, plan: &mut Plan) -> Arg {
    match argument {
        Argument::Variable(arg) => arg,
        Argument::Number(number) => Arg::read(Operand::Scalar(plan.add_scalar(Some(number)))),
        _ => Arg::read(Operand::None),
    }
}
