//! The bytes choose a valid program, whose optimised and plain paths must agree.
#![no_main]

use pteron_testing::choices::Choices;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    pteron_testing::random_graphs::check(Choices::new(bytes, 0), "fuzzed");
});
