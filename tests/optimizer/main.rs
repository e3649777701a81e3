//! The optimised path must give what the plain path gives.

mod compare;
mod memory_plans;
mod patterns;
mod random_graphs;
