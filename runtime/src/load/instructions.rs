//! Decodes a method's instructions into steps.

use alloc::vec::Vec;

use pteron_schema::flatbuffers::Vector;
use pteron_schema::pte;

use super::values::Values;
use super::{Budget, signature};
use crate::plan::{Access, Action, Arg, Operand, Plan, Step};
use crate::{DelegateInfo, Kernel, Result, bail, ensure, error, table};

/// Appends a step for each instruction. Several chains run one after another.
#[inline(never)]
pub(super) fn decode(
    method: pte::Method,
    values: &Values,
    kernels: &[Kernel],
    delegates: &[DelegateInfo],
    budget: &Budget,
    plan: &mut Plan,
) -> Result<()> {
    let mut decoder = Decoder { values, kernels, delegates, budget, plan, chain: 0..0 };
    // Some instructions give no step, so jumps are renumbered afterwards, through `moved`.
    let (mut steps, mut moved) = (Vec::new(), Vec::new());
    for chain in method.chains().unwrap_or_default() {
        let instructions = chain.instructions().unwrap_or_default();
        decoder.chain = moved.len()..moved.len() + instructions.len();
        for source in instructions {
            let instruction = moved.len();
            moved.push(steps.len());
            let decoded = decoder.instruction(source).map_err(|error| {
                error.in_instruction(instruction, format_args!("of `{}`", decoder.plan.name))
            })?;
            if let Some((action, args)) = decoded {
                steps.push(Step::new(action, args, instruction));
            }
        }
    }
    moved.push(steps.len());
    plan.set_steps(steps, &moved);
    Ok(())
}

struct Decoder<'a> {
    values: &'a Values,
    kernels: &'a [Kernel],
    delegates: &'a [DelegateInfo],
    budget: &'a Budget,
    plan: &'a mut Plan,
    /// The numbers of the present chain's instructions.
    chain: core::ops::Range<usize>,
}

impl Decoder<'_> {
    /// `None` for an instruction that has nothing to do.
    fn instruction(&mut self, source: pte::Instruction) -> Result<Option<(Action, Vec<Arg>)>> {
        if let Some(call) = source.call_as_kernel_call() {
            let kernel = self.kernels.get(call.operator_index() as usize);
            let kernel = *kernel.ok_or_else(|| error!(InvalidFile, "its operator does not exist"))?;
            let args = signature::bind(&kernel, self.operands(call.args())?, self.plan)?;
            Ok(Some((Action::Kernel(kernel), args)))
        } else if let Some(call) = source.call_as_delegate_call() {
            self.delegate_call(call).map(Some)
        } else if let Some(call) = source.call_as_move_call() {
            self.move_call(call)
        } else if let Some(call) = source.call_as_jump_false_call() {
            let (condition, destination) = (self.values.get(call.condition())?, call.destination());
            ensure!(
                matches!(condition, Operand::Scalar(_) | Operand::Tensor(_)),
                InvalidFile,
                "its condition is {}",
                condition.kind()
            );
            // A jump to just past the last instruction is how a branch ends the chain.
            let offset = usize::try_from(destination).ok().filter(|&offset| offset <= self.chain.len());
            let offset =
                offset.ok_or_else(|| error!(InvalidFile, "it jumps to {destination}, outside the method"))?;
            Ok(Some((Action::JumpFalse(self.chain.start + offset), [Arg::read(condition.clone())].into())))
        } else if let Some(call) = source.call_as_free_call() {
            // Every tensor's memory is planned at load and kept, so there is nothing to give back.
            let freed = self.values.get(call.value())?;
            ensure!(matches!(freed, Operand::Tensor(_)), InvalidFile, "it frees {}", freed.kind());
            Ok(None)
        } else {
            bail!(InvalidFile, "its kind, {}, is unknown", source.call_type().0)
        }
    }

    fn operands(&self, indices: Option<Vector<i32>>) -> Result<Vec<Operand>> {
        // A list is stored once and may be named by every instruction, each of which may walk it.
        let operand = |index| {
            let operand = self.values.get(index)?;
            self.budget.charge_list(match operand {
                Operand::Ints(list) => self.plan.int_lists[*list].len(),
                Operand::Tensors(slots) => slots.len(),
                Operand::Doubles(items) => items.len(),
                Operand::Bools(items) => items.len(),
                Operand::Text(text) => text.len(),
                _ => 0,
            })?;
            Ok(operand.clone())
        };
        table::collect(indices.unwrap_or_default().iter().map(operand))
    }

    fn delegate_call(&self, call: pte::DelegateCall) -> Result<(Action, Vec<Arg>)> {
        let index = call.delegate() as usize;
        let Some((backend, delegate)) = self.plan.delegates.get(index) else {
            bail!(InvalidFile, "there is no delegate {}", call.delegate());
        };
        self.budget.charge_payload(self.delegates[index].processed.len())?;
        let (operands, inputs) = (self.operands(call.args())?, delegate.input_count());
        let count = operands.len();
        ensure!(
            inputs <= count,
            InvalidFile,
            "its {backend} delegate takes {inputs} inputs, but it gives {count}"
        );
        let args = operands.into_iter().enumerate().map(|(position, operand)| {
            Ok(Arg { operand, access: if position < inputs { Access::Read } else { Access::Write } })
        });
        Ok((Action::Delegate(index), table::collect(args)?))
    }

    fn move_call(&self, call: pte::MoveCall) -> Result<Option<(Action, Vec<Arg>)>> {
        let (source, target) = (self.values.get(call.source())?, self.values.get(call.target())?);
        match (source, target) {
            _ if call.source() == call.target() => Ok(None),
            (Operand::None, Operand::None) => Ok(None),
            (Operand::Tensor(_), Operand::Tensor(_)) | (Operand::Scalar(_), Operand::Scalar(_)) => {
                Ok(Some((Action::Move, [Arg::read(source.clone()), Arg::write(target.clone())].into())))
            }
            _ => bail!(InvalidFile, "it moves {} into {}", source.kind(), target.kind()),
        }
    }
}
