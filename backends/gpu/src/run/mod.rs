//! The steps of a part. Each works out shapes on the host and records its dispatches; only the last waits.

mod arrays;
mod batch;
mod clock;
mod guards;
mod machine;
mod session;

use std::sync::{Arc, Mutex};

use pteron_graph::{Part, Size};
use pteron_runtime::plan::{Arg, Operand, Routine};
use pteron_runtime::{Args, Buffer, Context, DType, DeviceWork, Event, Result, Scalar, bail, error};

pub(crate) use self::arrays::Arrays;
use self::arrays::Watch;
pub(crate) use self::batch::{Batch, Dispatch};
use self::clock::Clock;
pub(crate) use self::guards::{GUARD_BYTES, Guards};
pub(crate) use self::machine::Machine;
pub(crate) use self::session::{FAULT_BYTES, Session};
use crate::device::lock;
use crate::lanes::{Lane, narrow};
use crate::lower::{Action, Task};

pub(crate) enum Duty {
    Upload,
    Dispatch(Task, Vec<Dispatch>),
    Sizes,
    Download,
}

/// An action, with what it was last given, so that a rule is applied only when something has changed.
struct Memo {
    action: Action,
    arrays: Watch,
    numbers: Vec<i64>,
    is_valid: bool,
}

pub(crate) struct StageRoutine {
    session: Arc<Mutex<Session>>,
    actions: Vec<Memo>,
    duty: Duty,
    work: DeviceWork,
}

impl StageRoutine {
    /// A step's routine, and its arguments: those of its actions in order, then the tensors that it transfers.
    pub fn new(
        session: Arc<Mutex<Session>>,
        delegate: usize,
        duty: Duty,
        actions: Vec<Action>,
        part: &Part,
    ) -> (Self, Vec<Arg>) {
        let mut args = Vec::new();
        for action in &actions {
            match *action {
                Action::Derive { ref numbers, .. } => {
                    args.extend(numbers.iter().filter_map(|size| match *size {
                        Size::Scalar(scalar) => Some(Arg::read(Operand::Scalar(scalar))),
                        Size::Fixed(_) => None,
                    }))
                }
                Action::Measure { scalar, .. } => args.push(Arg::write(Operand::Scalar(scalar))),
                Action::Item { input, scalar, .. } => {
                    args.extend([
                        Arg::read(Operand::Tensor(part.inputs[input])),
                        Arg::write(Operand::Scalar(scalar)),
                    ]);
                }
            }
        }
        match duty {
            Duty::Upload => args.extend(part.inputs.iter().map(|&slot| Arg::read(Operand::Tensor(slot)))),
            Duty::Download => args.extend(part.outputs.iter().map(|&slot| Arg::write(Operand::Tensor(slot)))),
            _ => {}
        }
        let memo = |action: Action| {
            let from = if let Action::Derive { from, .. } = &action { from.clone() } else { Vec::new() };
            Memo { action, arrays: Watch::new(from), numbers: Vec::new(), is_valid: false }
        };
        let device = Some("gpu").filter(|_| !matches!(duty, Duty::Sizes));
        let work = DeviceWork { device, delegate, ..DeviceWork::default() };
        (Self { session, actions: actions.into_iter().map(memo).collect(), duty, work }, args)
    }
}

impl Memo {
    /// Takes its arguments from `next` on.
    fn act(
        &mut self,
        all: &mut Arrays,
        args: &mut Args,
        next: &mut usize,
        work: &mut DeviceWork,
    ) -> Result<()> {
        let mut position = || std::mem::replace(next, *next + 1);
        match &mut self.action {
            Action::Derive { array, numbers, rule, culprit, .. } => {
                work.culprit = Some(*culprit);
                self.numbers.resize(numbers.len(), 0);
                let mut is_same = std::mem::take(&mut self.is_valid) & !self.arrays.refresh(all);
                for (seen, size) in self.numbers.iter_mut().zip(numbers) {
                    let number = match *size {
                        Size::Fixed(number) => number,
                        Size::Scalar(_) => match args.scalar(position())? {
                            Scalar::Double(number) => {
                                bail!("a size or a position is {number}, which is no integer")
                            }
                            whole => whole.to_i64(),
                        },
                    };
                    is_same &= std::mem::replace(seen, number) == number;
                }
                if !is_same {
                    all.set(*array, rule(&self.arrays.seen, &self.numbers)?);
                }
                (self.is_valid, work.culprit) = (true, None);
            }
            Action::Measure { array, axis, .. } => {
                args.scalar_output(position())?.set(Scalar::Int(all[*array].shape()[*axis] as i64));
            }
            Action::Item { array, .. } => {
                let (tensor, offset) = (args.tensor(position())?, all[*array].offset as usize);
                let item = match tensor.dtype() {
                    DType::I32 => tensor.cast::<i32>()?.get(offset).map(|&item| item.into()),
                    _ => tensor.cast::<i64>()?.get(offset).copied(),
                };
                args.scalar_output(position())?
                    .set(Scalar::Int(item.ok_or_else(|| error!("an empty tensor has no item"))?));
            }
        }
        Ok(())
    }
}

impl Routine for StageRoutine {
    fn name(&self) -> &str {
        match &self.duty {
            Duty::Upload => "upload",
            Duty::Dispatch(task, _) => task.name,
            Duty::Sizes => "sizes",
            Duty::Download => "download",
        }
    }

    fn execute(&mut self, cx: &mut Context, args: &mut Args) -> Result<()> {
        let (session, work, mut next) = (&mut *lock(&self.session), &mut self.work, 0);
        *work = DeviceWork { device: work.device, delegate: work.delegate, ..DeviceWork::default() };
        for memo in &mut self.actions {
            memo.act(&mut session.arrays, args, &mut next, work)?;
        }
        match &mut self.duty {
            Duty::Upload => {
                session.upload(cx, args, work)?;
                if cx.is_traced() { session.batch.drain(&|| cx.check_stop()).map(drop) } else { Ok(()) }
            }
            Duty::Dispatch(task, dispatches) => dispatch(session, task, dispatches, cx, work),
            Duty::Sizes => Ok(()),
            Duty::Download => session.download(cx, (args, next), work),
        }
    }

    fn flops(&self, _: &Event) -> u64 {
        let Duty::Dispatch(_, dispatches) = &self.duty else { return 0 };
        let products = dispatches.iter().map(|own| own.launch).filter(|launch| launch.multiplies);
        products.fold(0, |sum, launch| launch.work.saturating_mul(2).saturating_add(sum))
    }

    fn device_work(&self) -> Option<&DeviceWork> {
        Some(&self.work)
    }
}

fn dispatch(
    session: &mut Session,
    task: &Task,
    all: &mut [Dispatch],
    cx: &Context,
    work: &mut DeviceWork,
) -> Result<()> {
    let patience = || cx.check_stop();
    if cx.is_traced() {
        session.batch.clock = Clock::new(&session.batch.gpu);
    }
    for dispatch in all {
        session.batch.prepare(dispatch, &session.arrays);
        if dispatch.updates_state && dispatch.launch.groups > 0 {
            *lock(&session.updates).of_run(cx.run_number()) = true;
        }
        work.dispatches += session.batch.record(dispatch, &patience)?;
    }
    if let Some(target) = task.target {
        let bytes = session.arrays[target.array].count() * Lane::of(target.dtype)?.bytes();
        session.buffers.guards.note_result(target.store, bytes);
    }
    if !cx.is_traced() {
        return Ok(());
    }
    // A traced step runs alone, so that it has a time and a result of its own.
    work.time = session.batch.drain(&patience)?;
    let shape = |array: &crate::lower::ArrayId| session.arrays[*array].shape().to_vec();
    (work.inputs, work.outputs) =
        (task.operands.iter().map(shape).collect(), task.result.iter().map(shape).collect());
    if let Some((target, origin)) = task.target.zip(task.origin) {
        let mut copy = Buffer::zeroed(session.arrays[target.array].count() * target.dtype.size())?;
        session.batch.gpu.read(session.bytes_of(&target)?, |words| {
            narrow(words, target.dtype, &mut copy);
            Ok(())
        })?;
        work.result = Some((copy, target.dtype, origin));
    }
    Ok(())
}
