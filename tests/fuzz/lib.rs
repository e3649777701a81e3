//! What the fuzz targets share with each other.

use pteron::{Program, Result};
use pteron_testing::damaged;

/// Loads the first two methods on both paths, and runs each on inputs of its own shapes.
pub fn exercise(program: Result<Program>) {
    let Ok(program) = program else { return };
    for name in program.method_names().take(2) {
        for optimize in [false, true] {
            _ = damaged::run_twice(&program, name, optimize);
        }
    }
}
