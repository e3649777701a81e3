//! The optimised path must give what the plain path gives, and no payload may crash either.
//!
//! The generators are shared with the fuzzers. `PTERON_TEST_CASES` asks for another number of seeds.

mod copies;
mod elementwise;
mod memory_plans;
mod narrow;
mod patterns;
mod repeats;
mod state;
mod targets;
mod types;

use std::collections::HashSet;

use pteron_testing::choices::Choices;
use pteron_testing::{hostile_payloads, random_graphs};

fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("PTERON_TEST_CASES").map_or(default, |count| count.parse().unwrap())
}

#[test]
fn random_graphs_keep_their_results() {
    let check = |seed| {
        let attempt = || random_graphs::check(Choices::new(&[], seed), &format!("seed {seed}"));
        std::panic::catch_unwind(attempt).map_err(|_| seed)
    };
    let outcomes: Vec<_> = seeds(600).map(check).collect();
    assert_eq!(
        Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.as_ref().err())),
        [&0; 0],
        "these seeds fail"
    );
    let names: HashSet<String> = outcomes.into_iter().flatten().flatten().collect();
    for fused in [
        "attention",
        "inverted_residual",
        "rms_norm",
        "hardswish",
        "silu",
        "swish",
        "transpose",
        "elementwise",
        "group_norm",
        "take",
        "jump",
        "rotary_embedding",
    ] {
        assert!(names.contains(fused), "no graph had a step called {fused}");
    }
}

#[test]
fn hostile_payloads_give_a_result_or_an_error() {
    let attempt = |seed| {
        std::panic::catch_unwind(|| hostile_payloads::exercise(&mut Choices::new(&[], seed)))
            .map_err(|_| seed)
    };
    let outcomes: Vec<_> = seeds(3000).map(attempt).collect();
    assert_eq!(
        outcomes.iter().filter_map(|outcome| outcome.err()).collect::<Vec<_>>(),
        [0; 0],
        "these seeds panic"
    );
    let ran = outcomes.iter().filter(|outcome| **outcome != Ok(0)).count();
    assert!(ran > outcomes.len() / 5 && ran < outcomes.len(), "{ran} payloads ran, so they test little");
}
