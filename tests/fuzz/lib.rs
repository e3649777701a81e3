//! What the fuzz targets share with each other.

use libfuzzer_sys::Corpus;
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

/// The same, but a program that no longer calls this backend is dropped, so that the search stays on its payloads.
pub fn exercise_backend(bytes: &[u8], backend: &str) -> Corpus {
    let Ok(program) = Program::from_bytes(bytes.to_vec()) else { return Corpus::Reject };
    if !program
        .meta("forward")
        .is_ok_and(|meta| meta.delegates().iter().any(|found| found.backend == backend))
    {
        return Corpus::Reject;
    }
    exercise(Ok(program));
    Corpus::Keep
}
