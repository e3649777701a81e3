//! The bytes are a `.pte` file.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pteron_fuzz::exercise(pteron::Program::from_bytes(
    bytes.to_vec()
)));
