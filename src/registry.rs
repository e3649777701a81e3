//! What methods are loaded with unless the application says otherwise.

use crate::Registry;

/// Every operator and backend that comes with pteron, and its load-time optimiser.
pub fn standard_registry() -> Registry {
    let mut registry = Registry::new();
    registry.add_kernels(pteron_aten::kernels());
    registry.add_kernels(pteron_llm::kernels());
    registry.add_backend(crate::XnnpackBackend);
    #[cfg(feature = "vulkan")]
    registry.add_backend(crate::VulkanBackend);
    #[cfg(feature = "coreml")]
    registry.add_backend(crate::CoreMLBackend);
    #[cfg(feature = "mlx")]
    registry.add_backend(crate::MlxBackend);
    registry.add_backend(pteron_demo::AddBackend);
    registry.add_backend(pteron_demo::CompilerBackend);
    registry.add_backend(pteron_demo::ExecutorBackend);
    registry
}
