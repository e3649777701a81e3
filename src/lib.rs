//! Runs the `.pte` programs that PyTorch's ExecuTorch exporter writes.
//!
//! ```no_run
//! use pteron::{Program, Tensor};
//!
//! # fn main() -> pteron::Result<()> {
//! # let pixels = vec![0.0f32; 3 * 224 * 224];
//! let program = Program::open("mobilenet.pte")?;
//! let mut forward = program.method("forward")?;
//! let outputs = forward.run(&[Tensor::new(&pixels, [1, 3, 224, 224])?.into()])?;
//! let logits: &[f32] = outputs[0].as_slice()?;
//! # Ok(())
//! # }
//! ```
//!
//! A [`Program`] is shared between threads. Each [`Method`] has its own memory and state. To add a [`Backend`]
//! or a [`kernel!`], extend [`standard_registry`] and pass it in the [`Options`].

mod backends;
mod device;
mod engine;
mod file;
#[doc(hidden)]
pub mod foreign;
#[cfg(feature = "gpu")]
mod gpu;
mod kv_cache;
#[doc(hidden)]
pub mod needs;
mod options;
mod program;
mod registry;
#[doc(hidden)]
pub mod replace;
mod sharing;
mod threads;
pub mod train;
#[doc(hidden)]
pub mod units;
mod weight_cache;

#[cfg(feature = "coreml")]
pub use backends::CoreMLBackend;
#[cfg(feature = "mlx")]
pub use backends::MlxBackend;
#[cfg(feature = "vulkan")]
pub use backends::VulkanBackend;
pub use backends::XnnpackBackend;
pub use device::{Adapter, Device, Placement, adapters};
pub use options::Options;
pub use program::Program;
#[doc(hidden)]
pub use pteron_graph::Stretch;
pub use pteron_partition as partition;
pub use pteron_runtime::{
    Args, Backend, Bytes, Canceller, CompileSpec, Context, DType, Delegate, DelegateInfo, DimOrder, Element,
    Error, ErrorKind, Event, FileSizes, Ignored, InPlace, InitContext, Kernel, Limits, MAX_RANK, Method,
    MethodGroup, MethodMeta, OptionalTensorList, Origin, Parallel, Param, ParamKind, Parameter, Precision,
    Registry, Result, Scalar, ScalarOut, Scratch, Shape, Sizes, Snapshot, Source, Tensor, TensorInfo,
    TensorList, TensorListMut, TensorMut, Tracer, Value, ValueInfo, bail, bf16, ensure, error, f16, kernel,
};
pub use registry::standard_registry;
