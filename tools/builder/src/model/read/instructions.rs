//! Reads a method's instructions.

use std::sync::Arc;

use pteron_runtime::{Result, bail};
use pteron_schema::pte;

use super::{allocation, indices};
use crate::model::Instruction;

/// Several chains run one after another, so they are joined.
pub fn read(method: pte::Method, name: &str) -> Result<Vec<Instruction>> {
    let operators = method.operators().unwrap_or_default().iter().map(|operator| {
        match (operator.name().unwrap_or_default(), operator.overload().unwrap_or_default()) {
            (name, "") => name.into(),
            (name, overload) => format!("{name}.{overload}").into(),
        }
    });
    let (operators, mut all): (Vec<Arc<str>>, _) = (operators.collect(), Vec::new());
    for chain in method.chains().unwrap_or_default() {
        let start = all.len();
        for source in chain.instructions().unwrap_or_default() {
            let read = instruction(source, &operators, start);
            all.push(read.map_err(|e| e.within(format_args!("instruction {} of `{name}`", all.len())))?);
        }
    }
    Ok(all)
}

fn instruction(source: pte::Instruction, operators: &[Arc<str>], chain_start: usize) -> Result<Instruction> {
    Ok(if let Some(call) = source.call_as_kernel_call() {
        let Some(operator) = operators.get(call.operator_index() as usize) else {
            bail!("its operator does not exist")
        };
        Instruction::Kernel { operator: operator.clone(), args: indices(call.args()) }
    } else if let Some(call) = source.call_as_delegate_call() {
        let scratch = call.scratch().unwrap_or_default().iter();
        Instruction::Delegate {
            delegate: call.delegate() as usize,
            args: indices(call.args()),
            scratch: scratch
                .filter_map(|range| Some((allocation(range.allocation()?), range.size())))
                .collect(),
        }
    } else if let Some(call) = source.call_as_move_call() {
        Instruction::Move { source: call.source() as usize, target: call.target() as usize }
    } else if let Some(call) = source.call_as_jump_false_call() {
        let destination = chain_start.saturating_add(call.destination() as usize);
        Instruction::JumpFalse { condition: call.condition() as usize, destination }
    } else if let Some(call) = source.call_as_free_call() {
        Instruction::Free { value: call.value() as usize }
    } else {
        bail!("its kind, {}, is unknown", source.call_type().0)
    })
}
