//! The layers of neural networks.

mod batch_norm;
mod columns;
mod convolution;
mod depthwise;
mod matmul;
mod norm;
mod pool;
mod regions;
mod softmax;

family!(batch_norm, convolution, matmul, norm, pool, softmax);
