//! Puts a program that may be damaged to work, within small limits.

use pteron::{Limits, Options, Program, Result, Tensor, Value, ValueInfo};

const MAX_MEMORY: usize = 1 << 20;

/// Loads a method, and runs it twice on inputs of its own shapes.
pub fn run_twice(program: &Program, name: &str, optimize: bool) -> Result<()> {
    static ZEROS: [u8; MAX_MEMORY] = [0; MAX_MEMORY];
    let mut limits = Limits::default();
    (limits.max_memory, limits.loop_fuel) = (MAX_MEMORY as u64, 1000);
    let mut method =
        program.method_with(name, &Options::new().threads(1).optimize(optimize).limits(limits))?;
    let meta = method.meta().clone();
    let inputs = meta.inputs().iter().map(|info| match info {
        ValueInfo::Tensor(info) => {
            let bytes = &ZEROS[..info.max_bytes().min(MAX_MEMORY)];
            Tensor::from_bytes(bytes, info.dtype(), info.shape()).map(Value::from)
        }
        ValueInfo::Scalar(scalar) => Ok((*scalar).into()),
        _ => Ok(Value::None),
    });
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let first = method.run(&inputs).map(drop);
    let snapshot = method.snapshot()?;
    method.reset()?;
    method.restore(&snapshot)?;
    method.run(&inputs).and(first)
}
