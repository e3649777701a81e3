//! The bytes choose the nodes and sizes of a well-formed payload.
#![no_main]

use pteron_testing::choices::Choices;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    pteron_testing::hostile_payloads::exercise(&mut Choices::new(bytes, 0));
});
