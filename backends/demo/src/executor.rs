//! A backend whose payload is a whole program, which has state of its own.

use alloc::boxed::Box;
use alloc::vec::Vec;

use pteron_runtime::{
    Args, Backend, Bytes, CompileSpec, Context, Delegate, InitContext, Method, Result, Snapshot, Value,
    ensure,
};

/// `ExecutorBackend`, which runs the `forward` of a nested `.pte`.
///
/// That program may have delegates in turn, as deep as [`Limits::max_nesting`](pteron_runtime::Limits).
#[derive(Clone, Copy, Debug)]
pub struct ExecutorBackend;

impl Backend for ExecutorBackend {
    fn id(&self) -> &str {
        "ExecutorBackend"
    }

    fn init(&self, cx: &mut InitContext, processed: Bytes, _: &[CompileSpec]) -> Result<Box<dyn Delegate>> {
        Ok(Box::new(Nested(cx.load_nested(processed, "forward")?)))
    }
}

struct Nested(Method);

impl Delegate for Nested {
    fn input_count(&self) -> usize {
        self.0.meta().inputs().len()
    }

    fn execute(&mut self, cx: &mut Context, args: &mut Args) -> Result<()> {
        let (inputs, outputs) = (self.input_count(), self.0.meta().outputs().len());
        ensure!(
            args.len() == inputs + outputs,
            "the nested program has {inputs} inputs and {outputs} outputs, but the call has {} arguments",
            args.len()
        );
        (0..inputs).try_for_each(|index| self.0.set_input(index, args.value(index)?))?;
        for (value, index) in self.0.execute_nested(cx)?.iter().zip(inputs..) {
            match value {
                Value::Tensor(tensor) => args.output(index)?.copy_from(tensor)?,
                Value::Scalar(scalar) => args.scalar_output(index)?.set(*scalar),
                // None and text never change.
                _ => {}
            }
        }
        Ok(())
    }

    fn save_state(&self) -> Result<Vec<u8>> {
        self.0.snapshot()?.to_bytes()
    }

    fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        let snapshot = Snapshot::from_bytes(&self.0, state)?;
        self.0.restore(&snapshot)
    }

    fn wrote_state(&self) -> bool {
        self.0.wrote_state()
    }

    fn reset(&mut self) -> Result<()> {
        self.0.reset()
    }
}
