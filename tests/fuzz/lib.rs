//! What the fuzz targets share with each other, and with the seeded tests.

#[path = "../support/blocks.rs"]
mod blocks;
#[path = "../support/choices.rs"]
pub mod choices;
#[path = "../support/compare.rs"]
pub mod compare;
#[path = "../support/damaged.rs"]
mod damaged;
#[path = "../support/hostile_payloads.rs"]
pub mod hostile_payloads;
#[path = "../support/random_graphs.rs"]
pub mod random_graphs;

use pteron::{Program, Result};

/// Loads the first two methods on both paths, and runs each on inputs of its own shapes.
pub fn exercise(program: Result<Program>) {
    let Ok(program) = program else { return };
    for name in program.method_names().take(2) {
        for optimize in [false, true] {
            _ = damaged::run_twice(&program, name, optimize);
        }
    }
}
