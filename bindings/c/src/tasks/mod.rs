//! Whole tasks: see `pteron_models::Model`. `include/pteron_tasks.h` is generated from these modules.

mod inputs;
mod model;
mod stream;
