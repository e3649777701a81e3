//! The bytes are the XNNPACK payload of a valid program. A `.pte` file stands for its first payload, so that
//! programs can be seeds.
#![no_main]

use pteron_builder::model::Program;

static HOST: &[u8] = include_bytes!("../../fixtures/residual.xnnpack.pte");

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let start = bytes.windows(4).position(|tag| tag == b"XH00").map_or(0, |tag| tag.saturating_sub(4));
    let mut host = Program::read(HOST).unwrap();
    let forward = host.methods.iter_mut().find(|method| method.name == "forward").unwrap();
    forward.delegates[0].processed = Some(bytes[start..].to_vec().into());
    pteron_fuzz::exercise(pteron::Program::from_bytes(host.to_bytes().unwrap()));
});
