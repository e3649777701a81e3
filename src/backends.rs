//! The backends whose payloads are imported into the graph, and so run on any processor.

use pteron_runtime::plan::Optimizer;

use crate::engine::OnCpu;
use crate::{Backend, Bytes, CompileSpec, Delegate, InitContext, Result};

macro_rules! imported {
    ($(#[$about:meta])+ $name:ident, $importer:ident) => {
        $(#[$about])+
        ///
        /// Registering it also brings in the engine, which merges payloads with the instructions around them.
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl Backend for $name {
            fn id(&self) -> &str {
                pteron_import::$importer::BACKEND
            }

            fn init(&self, cx: &mut InitContext, bytes: Bytes, specs: &[CompileSpec]) -> Result<Box<dyn Delegate>> {
                let find = &|key: &str| cx.named_data(key).map(Some);
                pteron_import::$importer::open(bytes, specs, find).map(pteron_import::delegate)
            }

            fn optimizer(&self) -> Option<&'static dyn Optimizer> {
                Some(&OnCpu)
            }
        }
    };
}

imported! {
    /// Runs what ExecuTorch's XNNPACK partitioner delegated.
    XnnpackBackend, xnnpack
}

#[cfg(feature = "vulkan")]
imported! {
    /// Runs what ExecuTorch's Vulkan partitioner delegated. It needs no GPU, but does need the standard kernels.
    VulkanBackend, vulkan
}

#[cfg(feature = "coreml")]
imported! {
    /// Runs what ExecuTorch's Core ML partitioner delegated. It needs nothing of Apple's, but does need the standard
    /// kernels.
    CoreMLBackend, coreml
}

#[cfg(feature = "mlx")]
imported! {
    /// Runs what ExecuTorch's MLX partitioner delegated. It needs nothing of Apple's, but does need the standard kernels.
    MlxBackend, mlx
}
