//! What the fuzz targets share with each other, and with the seeded tests.

#[path = "../tests/support/choices.rs"]
pub mod choices;
#[path = "../tests/support/compare.rs"]
pub mod compare;
#[path = "../tests/support/hostile_payloads.rs"]
pub mod hostile_payloads;
#[path = "../tests/support/random_graphs.rs"]
pub mod random_graphs;

use pteron::{Limits, Options, Program, Result, Tensor, Value, ValueInfo};

const MAX_MEMORY: usize = 1 << 20;

/// Loads the first two methods on both paths, and runs each on inputs of its own shapes.
pub fn exercise(program: Result<Program>) {
    let Ok(program) = program else { return };
    for name in program.method_names().take(2) {
        for optimize in [false, true] {
            _ = run(&program, name, optimize);
        }
    }
}

fn run(program: &Program, name: &str, optimize: bool) -> Result<()> {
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
    _ = method.run(&inputs);
    let snapshot = method.snapshot()?;
    method.reset()?;
    method.restore(&snapshot)?;
    method.run(&inputs).map(drop)
}
