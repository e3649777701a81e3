//! What an instruction does with each of its arguments.

use std::sync::LazyLock;

use pteron::{DType, ParamKind, Registry};
use pteron_runtime::ledger::{COPY_ROW, fills};

use crate::model::{Instruction, Method, Value};

pub const VIEW: &str = "executorch_prim::et_view.default";

/// Only a kernel's signature tells that it changes an input, as the cache operators do.
static KERNELS: LazyLock<Registry> = LazyLock::new(pteron::standard_registry);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Reads it, and changes it.
    Update,
    /// Like `Update`, by an operator that is also used to give a fresh tensor its contents.
    Fill,
    /// An argument of a delegate whose inputs cannot be counted.
    Unknown,
}

pub fn operator_of(instruction: &Instruction) -> Option<&str> {
    match instruction {
        Instruction::Kernel { operator, .. } => Some(operator),
        _ => None,
    }
}

/// The arguments in order, with lists expanded. `input_counts` has what is known for each delegate.
pub fn accesses(
    method: &Method,
    instruction: &Instruction,
    input_counts: &[Option<usize>],
) -> Vec<(usize, Access)> {
    let direct = match instruction {
        Instruction::Kernel { operator, args } => kernel(method, operator, args),
        Instruction::Delegate { delegate, args, .. } => {
            let access = |position: usize| match input_counts.get(*delegate) {
                Some(&Some(inputs)) if position < inputs => Access::Read,
                Some(Some(_)) => Access::Write,
                _ if position + 1 == args.len() => Access::Write,
                _ => Access::Unknown,
            };
            args.iter().enumerate().map(|(position, &value)| (value, access(position))).collect()
        }
        Instruction::Move { source, target } => vec![(*source, Access::Read), (*target, Access::Write)],
        _ => instruction.operands().map(|value| (value, Access::Read)).collect(),
    };
    direct.iter().flat_map(|(value, access)| members(method, value).iter().map(|&v| (v, *access))).collect()
}

/// A list's items, or else the value itself.
fn members<'a>(method: &'a Method, value: &'a usize) -> &'a [usize] {
    match method.values.get(*value) {
        Some(Value::IntList(items) | Value::TensorList(items) | Value::OptionalTensorList(items)) => items,
        _ => std::slice::from_ref(value),
    }
}

/// Follows the exporter's convention, so that operators which this build lacks are understood too: the last
/// argument holds the results, which are also the last parameters, or the first for an in-place operator.
fn kernel(method: &Method, operator: &str, args: &[usize]) -> Vec<(usize, Access)> {
    let mut accesses: Vec<_> = args.iter().map(|&value| (value, Access::Read)).collect();
    let Some((last, parameters)) = args.split_last() else { return accesses };
    if operator == COPY_ROW {
        accesses[0].1 = Access::Fill;
        return accesses;
    }
    let results = members(method, last);
    let is_in_place = operator.split('.').next().is_some_and(|name| name.ends_with('_'));
    let outs = match parameters.last() {
        Some(out) if members(method, out) == results => 1,
        _ if parameters.ends_with(results) => results.len(),
        _ => 0,
    };
    if is_in_place && !parameters.is_empty() {
        accesses.pop();
        accesses[0].1 = if fills(operator) { Access::Fill } else { Access::Update };
    } else if outs > 0 && results.iter().all(|&result| method.tensor(result).is_some()) {
        accesses.pop();
        accesses[parameters.len() - outs..].iter_mut().for_each(|out| out.1 = Access::Write);
    } else {
        accesses[parameters.len()].1 = Access::Write;
    }
    let signature = KERNELS.kernel(operator).map_or(&[][..], |kernel| kernel.signature());
    for (parameter, (value, access)) in
        signature.iter().zip(&mut accesses).filter(|(_, arg)| arg.1 == Access::Read)
    {
        // CMSIS-NN's kernels take their scratch memory as an ordinary argument.
        let is_scratch = operator.starts_with("cortex_m::")
            && method.tensor(*value).is_some_and(|tensor| !tensor.is_constant());
        match parameter.kind {
            ParamKind::InPlace => *access = Access::Update,
            ParamKind::Ignored if is_scratch => *access = Access::Write,
            _ => {}
        }
    }
    accesses
}

/// The type of an instruction's scalar result, unless it is that of its widest operand.
pub fn scalar_result(method: &Method, instruction: &Instruction) -> Option<DType> {
    let name = operator_of(instruction)?.split_once("::")?.1.split('.').next()?;
    match name {
        "sym_size" | "sym_numel" | "sym_int" | "trunc" | "ceil" | "round" => Some(DType::I64),
        "eq" | "gt" | "lt" | "ge" | "le" | "sym_not" => Some(DType::Bool),
        "truediv" | "sym_float" => Some(DType::F64),
        "_local_scalar_dense" => match method.tensor(instruction.operands().next()?)?.dtype {
            DType::Bool => Some(DType::Bool),
            dtype => Some(if dtype.is_float() { DType::F64 } else { DType::I64 }),
        },
        _ => None,
    }
}
