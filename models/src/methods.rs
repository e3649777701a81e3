//! The loaded methods of a model, and the constant methods that describe it.

use std::time::Duration;

use pteron::{
    DType, Limits, MethodGroup, MethodMeta, Options, Program, Result, Scalar, Tensor, TensorInfo, Value,
    ValueInfo, error,
};

use crate::array::Array;

#[derive(Debug)]
pub(crate) struct Methods {
    group: MethodGroup,
    pub clock: fn() -> Duration,
    /// The time in all runs so far.
    pub spent: Duration,
}

impl Methods {
    pub fn load(program: &Program, names: &[&str], options: &Options) -> Result<Self> {
        let (.., clock) = options.for_tasks();
        Ok(Self { group: program.method_group(names, options)?, clock, spent: Duration::ZERO })
    }

    /// The first output of a run.
    pub fn run(&mut self, method: &str, inputs: &[&Array]) -> Result<Tensor<'_>> {
        let inputs = inputs.iter().map(|input| input.value()).collect::<Result<Vec<_>>>()?;
        let start = (self.clock)();
        let outputs = self.group.run(method, &inputs);
        self.spent += (self.clock)().saturating_sub(start);
        outputs?.first().ok_or_else(|| error!(Unsupported, "`{method}` gives nothing"))?.as_tensor()
    }

    pub fn reset(&mut self) -> Result<()> {
        self.group.reset()
    }
}

pub(crate) fn has(program: &Program, method: &str) -> bool {
    program.method_names().any(|name| name == method)
}

/// The tensors among a method's inputs or outputs, up to the first that is none.
pub(crate) fn tensors(values: &[ValueInfo]) -> Vec<&TensorInfo> {
    values
        .iter()
        .map_while(|value| if let ValueInfo::Tensor(info) = value { Some(info) } else { None })
        .collect()
}

pub(crate) fn is_ids(info: &TensorInfo, rank: usize) -> bool {
    matches!(info.dtype(), DType::I64 | DType::I32) && info.shape().len() == rank
}

/// "takes (...) and gives (...)"
pub(crate) fn signature(meta: &MethodMeta) -> String {
    let list =
        |values: &[ValueInfo]| values.iter().take(8).map(ValueInfo::to_string).collect::<Vec<_>>().join(", ");
    format!("takes ({}) and gives ({})", list(meta.inputs()), list(meta.outputs()))
}

/// The counts, ids or truth values that a constant method gives; none if the program lacks it.
pub(crate) fn constants(program: &Program, name: &str) -> Result<Vec<u32>> {
    let (mut numbers, limits) = (Vec::new(), Limits::new().max_memory(1 << 20));
    if has(program, name) {
        for value in program.method_with(name, &Options::new().threads(1).limits(limits))?.run(&[])? {
            match value {
                Value::Scalar(scalar @ (Scalar::Int(_) | Scalar::Bool(_))) => numbers.push(scalar.to_i64()),
                Value::Tensor(tensor) if tensor.dtype() == DType::I64 => {
                    numbers.extend(tensor.to_vec::<i64>()?)
                }
                _ => {}
            }
        }
    }
    Ok(numbers.into_iter().filter_map(|number| number.try_into().ok()).collect())
}

pub(crate) fn constant(program: &Program, name: &str) -> Result<Option<u32>> {
    Ok(constants(program, name)?.first().copied())
}
