//! pteron's core: loads `.pte` programs, and interprets them over kernels and backends from a [`Registry`].
//!
//! It needs only `alloc`. Applications with `std` use the `pteron` crate, which adds memory mapping, threads
//! and the standard operators and backends.
#![no_std]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod allowance;
mod backend;
mod buffer;
mod bytes;
mod context;
#[cfg(feature = "std")]
mod device;
mod disagreement;
mod dtype;
mod error;
mod execute;
mod group;
mod hosted;
mod kernel;
mod load;
mod mapped;
mod meta;
mod method;
mod named_data;
mod options;
mod parameter;
mod prim;
mod program;
mod registry;
mod room;
mod shape;
mod state;
mod table;
mod tensor;
mod trace;
mod value;
mod watch;
mod weight_cache;

#[doc(hidden)]
pub mod arena;
#[doc(hidden)]
pub mod ledger;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod ranges;

pub use backend::{Backend, CompileSpec, Delegate, InitContext};
#[doc(hidden)]
pub use buffer::Buffer;
pub use bytes::{Bytes, Source};
pub use context::{Context, Scratch};
#[cfg(feature = "std")]
#[doc(hidden)]
pub use device::DeviceWork;
pub use dtype::{DType, Element};
#[cfg(pteron_brief_errors)]
pub use error::Site;
pub use error::{Error, ErrorKind, Result};
pub use execute::{Args, OptionalTensorList, TensorList, TensorListMut};
pub use group::MethodGroup;
pub use half::{bf16, f16};
pub use kernel::{Kernel, KernelFn};
#[doc(hidden)]
pub use mapped::MappedFile;
pub use meta::{DelegateInfo, FileSizes, MethodMeta, TensorInfo, ValueInfo};
pub use method::Method;
pub use options::{Limits, Options, Precision};
pub use parameter::{Ignored, InPlace, Param, ParamKind, Parameter, ScalarOut};
#[doc(hidden)]
pub use prim::KERNELS as PRIM_KERNELS;
pub use program::Program;
pub use pteron_parallel::{Parallel, Serial};
pub use registry::Registry;
#[doc(hidden)]
pub use room::ensure_room;
pub use shape::{DimOrder, MAX_RANK, Shape, element_count};
#[doc(hidden)]
pub use state::SharedUse;
pub use state::Snapshot;
#[doc(hidden)]
pub use table::sort;
pub use tensor::{Sizes, Tensor, TensorMut};
pub use trace::{Event, Origin, Tracer};
pub use value::{Scalar, Value};
pub use watch::Canceller;
#[doc(hidden)]
pub use weight_cache::{Fill, WeightCache};
