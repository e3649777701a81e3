//! What the fuzz targets share with each other, and with the seeded tests.

#[path = "../tests/support/blocks.rs"]
mod blocks;
#[path = "../tests/support/choices.rs"]
pub mod choices;
#[path = "../tests/support/compare.rs"]
pub mod compare;
#[path = "../tests/support/damaged.rs"]
mod damaged;
#[path = "../tests/support/hostile_payloads.rs"]
pub mod hostile_payloads;
#[path = "../tests/support/random_graphs.rs"]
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
