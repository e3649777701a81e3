//! The front end for `XnnpackBackend` payloads. It only translates: the CPU engine does the work.
#![forbid(unsafe_code)]

mod layers;
mod nodes;
mod payload;
mod quant;
mod values;

use pteron_runtime::plan::Optimizer;
use pteron_runtime::{Backend, Bytes, CompileSpec, Delegate, InitContext, Result};

/// Runs what ExecuTorch's XNNPACK partitioner delegated.
///
/// Registering it also brings in the CPU engine, which merges payloads with the instructions around them.
#[derive(Clone, Copy, Debug, Default)]
pub struct XnnpackBackend;

impl Backend for XnnpackBackend {
    fn id(&self) -> &str {
        "XnnpackBackend"
    }

    fn init(&self, cx: &mut InitContext, processed: Bytes, _: &[CompileSpec]) -> Result<Box<dyn Delegate>> {
        Ok(pteron_cpu::delegate(payload::Payload::new(cx, processed)?))
    }

    fn optimizer(&self) -> Option<&'static dyn Optimizer> {
        Some(&pteron_cpu::Engine)
    }
}
