//! The operators that programs name: their arguments, shapes and dtypes.
#![no_std]

use pteron_runtime::Kernel;

/// Every operator.
pub fn kernels() -> impl Iterator<Item = Kernel> {
    core::iter::empty()
}
