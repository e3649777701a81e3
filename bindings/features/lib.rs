//! Has no code. Its manifest turns on each feature that the command or a binding adds to a dependency of `pteron`.
//!
//! Cargo picks features for the packages that one invocation builds, and one changed feature far down recompiles every
//! kernel. With this crate, `cargo test --workspace`, `cargo build`, maturin and `install.sh` share one build of them.
//! If they stop doing so, compare `cargo tree --edges features` with the same for one binding.
