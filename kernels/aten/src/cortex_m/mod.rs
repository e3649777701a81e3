//! The int8 operators that ExecuTorch's Cortex-M backend exports.
//!
//! They are written for firmware. Unlike the other families they take only the dtypes that the exporter
//! gives them, and so link no casts, read weights in place, and need no scratch memory.

mod convolution;
mod elementwise;
mod fixed;
mod image;
mod linear;
mod pool;
mod tensor;

family!(convolution, elementwise, linear, pool, tensor);
