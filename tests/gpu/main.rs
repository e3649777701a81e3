//! The GPU target against the CPU's plain path. They need an adapter, so they run only when asked for:
//!
//! `cargo test --features gpu --test gpu -- --ignored`
//!
//! `PTERON_TEST_GPU` names the adapter, as `gpu:NAME` does, and `PTERON_TEST_CASES` asks for another number of seeds.

mod elementwise;
mod graphs;
mod layers;
mod methods;
mod operations;
mod programs;

use std::sync::Arc;

use pteron_gpu::{Gpu, GpuTarget, TILES};

fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("PTERON_TEST_CASES").map_or(default, |count| count.parse().unwrap())
}

fn gpu() -> Arc<Gpu> {
    Gpu::open(std::env::var("PTERON_TEST_GPU").ok().as_deref()).unwrap()
}

/// A target that takes everything and has guards. The seed chooses which other device it behaves as.
fn target(seed: u64) -> GpuTarget {
    let mut target = GpuTarget::new(gpu());
    (target.takes_all, target.has_guards) = (true, true);
    let abilities = &mut target.abilities;
    abilities.tiles = TILES[seed as usize % TILES.len()].1;
    abilities.has_subgroups &= seed.is_multiple_of(2);
    if seed % 3 == 2 {
        abilities.batch_work = 2000;
    }
    target
}
