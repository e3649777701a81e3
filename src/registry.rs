//! What methods are loaded with unless the application says otherwise.

use crate::Registry;

/// Every operator and backend that comes with pteron, and its load-time optimiser.
pub fn standard_registry() -> Registry {
    let mut registry = Registry::new();
    registry.add_kernels(pteron_aten::kernels());
    registry
}
