//! What one model needs, and nothing else. Printed by `pteron ops MODEL.pte --rust`.

use pteron_runtime::{Kernel, Registry};

#[rustfmt::skip]
const KERNELS: [Kernel; 6] = pteron_aten::select([
    "cortex_m::dequantize_per_tensor.out",
    "cortex_m::quantize_per_tensor.out",
    "cortex_m::quantized_avg_pool2d.out",
    "cortex_m::quantized_conv2d.out",
    "cortex_m::quantized_depthwise_conv2d.out",
    "cortex_m::quantized_linear.out",
]);

pub fn registry() -> Registry {
    let mut registry = Registry::empty();
    registry.add_kernels(KERNELS);
    registry
}
