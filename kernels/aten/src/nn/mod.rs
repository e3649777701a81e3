//! The layers of neural networks.

mod batch_norm;
pub(crate) mod columns;
pub(crate) mod convolution;
mod depthwise;
mod matmul;
pub(crate) mod norm;
pub(crate) mod pool;
pub(crate) mod regions;
mod softmax;

family!(batch_norm, convolution, matmul, norm, pool, softmax);
