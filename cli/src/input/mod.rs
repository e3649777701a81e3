//! Turns the command line's inputs into calls.

mod calls;

use std::path::PathBuf;

use pteron::{Result, ValueInfo};

use crate::array::Array;
use crate::model::MethodArgs;
use crate::number::Number;
pub use calls::Call;

/// Where a method's inputs come from.
#[derive(clap::Args)]
pub struct InputArgs {
    /// A safetensors file of calls to make in order: tensor `in.C.P` is input P of call C
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
}

impl InputArgs {
    /// At least one call. A calls file is read without opening the model.
    pub fn read(&self, model: &MethodArgs) -> Result<Vec<Call>> {
        if let Some(path) = &self.calls {
            return calls::read(path);
        }
        let mut call = Call::default();
        for (index, info) in model.meta()?.inputs().iter().enumerate() {
            match info {
                ValueInfo::Tensor(info) => {
                    let ones = std::iter::repeat_n(Number::Int(1), info.max_bytes() / info.dtype().size());
                    call.insert(index, Array::from_numbers(info.dtype(), info.shape().into(), ones)?);
                }
                ValueInfo::Scalar(stored) => call.insert(index, Array::from_scalar(*stored)?),
                _ => {}
            }
        }
        Ok(vec![call])
    }
}
