//! What can be known of a program without running it.

mod file_sizes;
mod method;
mod value;

pub use file_sizes::FileSizes;
pub use method::{DelegateInfo, MethodMeta};
pub use value::{TensorInfo, ValueInfo};
