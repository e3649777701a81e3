//! Programs that lay out their methods in other ways, made from the exported toy.

use pteron::{Options, Program, Result};
use pteron_builder::model::{self, Dynamism, Method, Value};
use pteron_models::generate::LanguageModel;

use crate::toys::*;

/// The toy's `forward` under another name, without the methods that state its context and end tokens.
fn method(convention: &str, name: &str) -> Method {
    let path = format!("{}/../tests/fixtures/toy_llm.{convention}.pte", env!("CARGO_MANIFEST_DIR"));
    let program = model::Program::read(std::fs::read(path).unwrap()).unwrap();
    let mut method = program.method("forward").unwrap().clone();
    method.name = name.into();
    method
}

/// Moves all its tensors, the cache among them, to the arena that methods share.
fn sharing(mut method: Method) -> Method {
    for value in &mut method.values {
        if let Value::Tensor(model::Tensor { allocation: Some(allocation), .. }) = value {
            allocation.arena = 2;
        }
    }
    method.arena_sizes.insert(1, 0);
    method
}

fn load(methods: impl IntoIterator<Item = Method>) -> Result<LanguageModel> {
    let program = Program::from_bytes(model::Program::new(methods).to_bytes()?)?;
    LanguageModel::load(&program, "forward", &Options::new())
}

fn assert_continues(model: LanguageModel) {
    let mut generator = generator(model);
    for prompt in ["a prompt of several chunks", "", "sixsix"] {
        let expected = checksum_text([START].into_iter().chain(prompt.bytes().map(u32::from)), 6);
        assert_eq!(generator.complete(prompt, &greedy(expected.len()), ignore).unwrap().text, expected);
    }
}

#[test]
fn the_cache_gives_the_context_when_no_method_states_it() {
    for convention in ["start", "listed", "single"] {
        let model = load([method(convention, "forward")]).unwrap();
        assert_eq!(model.context_len(), 64);
        assert_continues(model);
    }
}

#[test]
fn prefill_and_decode_work_on_one_cache() {
    let [prefill, decode] = ["prefill", "decode"].map(|name| sharing(method("start", name)));
    assert_continues(load([prefill.clone(), decode.clone()]).unwrap());

    // What is left after the whole chunks goes to `decode`.
    let mut fixed = prefill;
    fixed.tensor_mut(fixed.inputs[0]).unwrap().dynamism = Dynamism::Static;
    assert_continues(load([fixed, decode]).unwrap());
}

#[test]
fn prefill_and_decode_with_a_cache_each_do_not_diverge() {
    assert_continues(load([method("listed", "prefill"), method("single", "decode")]).unwrap());
}

#[test]
fn a_run_that_failed_is_forgotten() {
    // It claims more positions than its cache has, so a long prompt fails after some chunks were written.
    let mut length = Method::new("get_max_seq_len");
    length.outputs = vec![length.push(Value::Int(99))];
    let mut generator = generator(load([method("start", "forward"), length]).unwrap());
    generator.complete(&"y".repeat(80), &greedy(1), ignore).unwrap_err();
    assert_eq!(
        generator.complete("yy", &greedy(3), ignore).unwrap().text,
        checksum_text([START, 121, 121], 3)
    );
}
