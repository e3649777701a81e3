//! The `llama::` operators that ExecuTorch's language models name: attention over a KV cache, updates of that
//! cache, the gated delta rule of linear attention, and the Hadamard transform.
#![no_std]
#![forbid(unsafe_code)]

mod attention;
mod cache;
mod delta_rule;
mod hadamard;
mod heads;

use pteron_runtime::{Kernel, kernel};

/// Every operator.
pub fn kernels() -> impl Iterator<Item = Kernel> {
    [
        kernel!("llama::custom_sdpa.out", attention::custom_sdpa).costly(),
        kernel!("llama::sdpa_with_kv_cache.out", attention::sdpa_with_kv_cache).costly(),
        kernel!("llama::custom_quantized_sdpa.out", attention::custom_quantized_sdpa).costly(),
        kernel!("llama::update_cache.out", cache::update_cache),
        kernel!("llama::update_cache_with_indices.out", cache::update_cache_with_indices),
        kernel!("llama::gated_delta_rule.out", delta_rule::gated_delta_rule).costly(),
        kernel!("llama::channelwise_gated_delta_rule.out", delta_rule::gated_delta_rule).costly(),
        kernel!("llama::fast_hadamard_transform.out", hadamard::transform),
    ]
    .into_iter()
    .map(Kernel::standard)
}
