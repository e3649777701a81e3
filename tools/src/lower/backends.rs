//! The ahead-of-time halves of the demo backends.

use pteron::{Bytes, DType, Result, bail};

use super::{Grouping, Lowering};
use crate::model::{Dynamism, Instruction, Method, Pieces, Program, Tensor, Value};
use crate::payload::{DEMO, EXECUTOR};

/// The ahead-of-time half of `backend_demo` or `ExecutorBackend`.
pub fn built_in(id: &str) -> Result<&'static dyn Lowering> {
    match id {
        DEMO => Ok(&Adds),
        EXECUTOR => Ok(&Nesting),
        _ => bail!(NotFound, "backend \"{id}\" cannot be lowered to here (these can: {EXECUTOR}, {DEMO})"),
    }
}

struct Adds;

impl Lowering for Adds {
    fn id(&self) -> &str {
        DEMO
    }

    /// The backend does not broadcast, and dynamic operands of equal bounds might.
    fn supports(&self, method: &Method, instruction: &Instruction) -> bool {
        let Instruction::Kernel { operator, args } = instruction else { return false };
        let ("aten::add.out", &[x, y, alpha, out, _]) = (&**operator, &args[..]) else { return false };
        let is_plain =
            |t: &&Tensor| t.dtype == DType::F32 && t.dynamism == Dynamism::Static && t.dim_order.is_sorted();
        let [x, y, out] =
            [x, y, out].map(|value| method.tensor(value).filter(is_plain).map(|tensor| &tensor.shape));
        out.is_some() && x == out && y == out && matches!(method.values.get(alpha), Some(Value::Int(1)))
    }

    fn grouping(&self) -> Grouping {
        Grouping::Instruction
    }

    fn preprocess(&self, _: &Method, _: &[(String, Bytes)]) -> Result<Vec<u8>> {
        Ok(b"basic_module_add".into())
    }
}

struct Nesting;

impl Lowering for Nesting {
    fn id(&self) -> &str {
        EXECUTOR
    }

    fn supports(&self, _: &Method, _: &Instruction) -> bool {
        true
    }

    fn preprocess(&self, component: &Method, specs: &[(String, Bytes)]) -> Result<Vec<u8>> {
        self.preprocess_in_place(component, specs)?.to_vec()
    }

    fn preprocess_in_place(&self, component: &Method, _: &[(String, Bytes)]) -> Result<Pieces> {
        Program::new([component.clone()]).to_pieces()
    }
}
