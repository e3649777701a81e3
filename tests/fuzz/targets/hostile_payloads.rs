//! The bytes choose the nodes and sizes of a well-formed payload.
#![no_main]

use pteron_fuzz::choices::Choices;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    pteron_fuzz::hostile_payloads::exercise(&mut Choices::new(bytes, 0));
});
