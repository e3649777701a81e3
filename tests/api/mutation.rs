//! Damaged files give a result or an error, and never a panic.
//!
//! `PTERON_MUTANTS` sets how many are made from each file, for a longer search than CI's.

use pteron::{Program, Result};

use crate::common::{NETWORKS, bytes, nested_total, path};
use crate::quantised::payloads::{FILTERS, dynamic_layers, static_layer};

const EXTREMES: [i64; 10] = [0, 1, 2, 3, -1, -2, i32::MAX as i64, i32::MIN as i64, i64::MAX, i64::MIN];

fn mutate(file: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut file) = (fastrand::Rng::with_seed(seed), file.to_vec());
    for _ in 0..random.usize(1..=2) {
        let width = [1, 4, 4, 8][random.usize(..4)];
        let at = random.usize(..file.len() / width) * width;
        match random.u8(..8) {
            0 | 1 => file[at] ^= 1 << random.u8(..8),
            2 | 3 => file[at] = file[at].wrapping_add_signed(random.i8(-2..=2)),
            _ => {
                file[at..at + width].copy_from_slice(&random.choice(EXTREMES).unwrap().to_le_bytes()[..width])
            }
        }
    }
    if random.u8(..32) == 0 {
        file.truncate(random.usize(..file.len()));
    }
    file
}

/// Runs the method that does the work.
fn exercise(program: Result<Program>, optimize: bool) -> Result<()> {
    let program = program?;
    let name = if program.method_names().any(|name| name == "add") { "add" } else { "forward" };
    pteron_testing::damaged::run_twice(&program, name, optimize)
}

fn search(name: &str, file: &[u8], load: impl Fn(Vec<u8>) -> Result<Program>) {
    let count = std::env::var("PTERON_MUTANTS").map_or(400, |count| count.parse().unwrap());
    exercise(load(file.into()), true).unwrap();
    let mut ran = 0;
    for seed in 0..count {
        let attempt = std::panic::AssertUnwindSafe(|| exercise(load(mutate(file, seed)), seed % 2 == 0));
        let result = std::panic::catch_unwind(attempt).unwrap_or_else(|_| panic!("mutant {seed} of {name}"));
        ran += u64::from(result.is_ok());
    }
    assert!(0 < ran && ran < count, "{ran} of {count} mutants of {name} ran, so they test little");
}

#[test]
fn networks() {
    NETWORKS.into_iter().for_each(|name| search(name, &bytes(name), Program::from_bytes));
}

#[test]
fn other_delegates_payloads() {
    let sums = crate::delegates::FLOWS.map(|(flow, _)| format!("sum.{flow}"));
    for name in crate::delegates::networks().map(|(name, _)| name).chain(sums) {
        search(&name, &bytes(&name), Program::from_bytes);
    }
}

#[test]
fn quantised_payloads() {
    for datatype in &FILTERS[1..3] {
        search("a static layer", &static_layer(*datatype, 0.01, 3), Program::from_bytes);
    }
    for datatype in &FILTERS[1..] {
        search("dynamic layers", &dynamic_layers(*datatype, true, 1), Program::from_bytes);
    }
}

#[test]
fn state_and_control_flow() {
    for name in ["total", "cond", "map", "toy_llm.start"] {
        search(name, &bytes(name), Program::from_bytes);
    }
}

#[test]
fn nested_programs_and_data_files() {
    search("nested", &nested_total(2), Program::from_bytes);
    let (program, data) = (bytes("external"), std::fs::read(path("external.ptd")).unwrap());
    search("external.pte", &program, |program| Program::from_bytes(program)?.with_data_bytes(data.clone()));
    search("external.ptd", &data, |data| Program::from_bytes(program.clone())?.with_data_bytes(data));
}
