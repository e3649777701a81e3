//! The bytes are the `.ptd` file of a valid program.
#![no_main]

static PROGRAM: &[u8] = include_bytes!("../../fixtures/external.pte");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let program = pteron::Program::from_bytes(PROGRAM).unwrap();
    pteron_fuzz::exercise(program.with_data_bytes(bytes.to_vec()));
});
