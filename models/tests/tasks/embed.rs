//! Embeddings, against Transformers' states.

use serde_json::json;

use crate::common::*;

#[test]
fn texts_are_cut_pooled_and_normalised_as_the_files_say() {
    let mut model = open("sentences");
    for case in expected("sentences").as_array().unwrap() {
        assert_near(
            &model.embed(&[case["text"].as_str().unwrap()]).unwrap()[0],
            &floats(&case["vector"]),
            1e-4,
        );
    }
    let cut = &expected("sentences")[2];
    let vectors = model.embed(&[cut["text"].as_str().unwrap().repeat(100_000), " a cat\n".into()]).unwrap();
    assert_near(&vectors[0], &floats(&cut["vector"]), 1e-4);
    assert_near(&vectors[1], &floats(&expected("sentences")[0]["vector"]), 1e-4);
}

#[test]
fn each_pooling_is_built_and_several_are_joined() {
    let states: Vec<_> = expected("sentences")[0]["states"].as_array().unwrap().iter().map(floats).collect();
    let by = |pool: fn(Vec<f32>) -> f32| {
        (0..16).map(|at| pool(states.iter().map(|row| row[at]).collect())).collect::<Vec<_>>()
    };
    let (first, max) = (by(|all| all[0]), by(|all| all.into_iter().fold(f32::MIN, f32::max)));
    for (config, expected) in [
        (
            json!({ "pooling_mode_max_tokens": true, "pooling_mode_cls_token": true }),
            [&first[..], &max].concat(),
        ),
        (json!({ "pooling_mode": ["max", "cls"] }), [&max[..], &first].concat()),
        (json!({ "pooling_mode": "lasttoken" }), by(|all| all[6])),
        (
            json!({ "pooling_mode_mean_sqrt_len_tokens": true }),
            by(|all| all.iter().sum::<f32>() / 7f32.sqrt()),
        ),
        (
            json!({ "pooling_mode": "weightedmean" }),
            by(|all| all.iter().zip(1u8..).map(|(x, n)| x * f32::from(n) / 28.0).sum()),
        ),
        (
            json!({ "pooling_mode": "mean", "include_prompt": false }),
            by(|all| all[2..].iter().sum::<f32>() / 5.0),
        ),
    ] {
        let files = Copy::of("sentences")
            .with("modules.json", json!([{ "type": "Pooling", "path": "1_Pooling" }]))
            .with("1_Pooling/config.json", &config)
            .with("sentence_bert_config.json", json!({ "do_lower_case": true }))
            .with(
                "config_sentence_transformers.json",
                json!({ "prompts": { "q": "a " }, "default_prompt_name": "q" }),
            );
        assert_near(&files.open().unwrap().embed(&["CAT"]).unwrap()[0], &expected, 1e-4);
    }
}

#[test]
fn a_step_that_is_not_built_is_refused_and_not_skipped() {
    let modules = json!([{ "type": "models.Pooling", "path": "1_Pooling" }, { "type": "models.Dense" }]);
    assert_fails(
        Copy::of("sentences").with("modules.json", modules).open(),
        &["`Dense`", "export the whole model"],
    );
    let unknown = json!({ "pooling_mode": "median" });
    assert_fails(Copy::of("sentences").with("1_Pooling/config.json", unknown).open(), &["no pooling"]);
}
