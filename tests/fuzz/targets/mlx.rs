//! The bytes are a program with MLX payloads, which only make sense with the arguments that it gives them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| -> libfuzzer_sys::Corpus {
    pteron_fuzz::exercise_backend(bytes, "MLXBackend")
});
