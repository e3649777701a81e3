//! The least that a backend can be.

use alloc::boxed::Box;

use pteron_runtime::{Args, Backend, Bytes, CompileSpec, Context, Delegate, InitContext, Result, ensure};

/// `backend_demo`, whose one payload, `basic_module_add`, stands for the sum of two f32 tensors.
#[derive(Clone, Copy, Debug)]
pub struct AddBackend;

impl Backend for AddBackend {
    fn id(&self) -> &str {
        "backend_demo"
    }

    fn init(&self, _: &mut InitContext, processed: Bytes, _: &[CompileSpec]) -> Result<Box<dyn Delegate>> {
        ensure!(
            *processed == *b"basic_module_add",
            Unsupported,
            "the only known payload is basic_module_add"
        );
        Ok(Box::new(Add))
    }
}

struct Add;

impl Delegate for Add {
    fn input_count(&self) -> usize {
        2
    }

    fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
        let (x, y, mut out) = (args.tensor(0)?, args.tensor(1)?, args.output(2)?);
        ensure!(x.shape() == y.shape(), "shapes {:?} and {:?} differ", x.shape(), y.shape());
        out.resize(x.shape())?;
        let operands = x.as_slice::<f32>()?.iter().zip(y.as_slice::<f32>()?);
        for (sum, (x, y)) in out.as_mut_slice::<f32>()?.iter_mut().zip(operands) {
            *sum = x + y;
        }
        Ok(())
    }
}
