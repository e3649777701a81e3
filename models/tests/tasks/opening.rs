//! Finding a model's files, and its task.

use pteron::Options;
use pteron_models::{Audio, Model, Picture, Request, Task};
use serde_json::json;

use crate::common::*;

#[test]
fn the_signatures_tell_the_task_in_a_folder_or_in_memory() {
    for (name, task) in [
        ("chat", Task::Generate),
        ("translator", Task::Generate),
        ("vision", Task::Generate),
        ("hearing", Task::Generate),
        ("speech", Task::Transcribe),
        ("sentences", Task::Embed),
        ("pictures", Task::Classify),
    ] {
        let tasks = [open(name), open(&format!("{name}/model.pte")), Copy::of(name).open().unwrap()]
            .map(|it| it.task());
        assert_eq!(tasks, [task; 3]);
    }
}

#[test]
fn a_missing_file_is_named_with_its_cure() {
    for (model, file) in [
        ("chat", "tokenizer.json"),
        ("speech", "generation_config.json"),
        ("speech", "preprocessor_config.json"),
        ("sentences", "modules.json"),
        ("sentences", "1_Pooling/config.json"),
        ("pictures", "preprocessor_config.json"),
    ] {
        assert_fails(Copy::of(model).without(file).open(), &[file, "copy it from"]);
        assert_fails(Copy::of(model).with(file, "{").open(), &[file]);
    }
    assert_fails(Copy::of("chat").without("model.pte").open(), &["no .pte file", "export"]);
    assert_fails(Model::open(fixture("nowhere"), &Options::new()), &["nowhere does not exist"]);
    assert_fails(Model::open(fixture(".."), &Options::new()), &["several programs", "cond.pte"]);
}

#[test]
fn a_configuration_cannot_name_a_file_outside_its_folder() {
    let modules = json!([{ "type": "Pooling", "path": "../chat" }]);
    assert_fails(Copy::of("sentences").with("modules.json", modules).open(), &["outside the model's folder"]);
}

#[test]
fn a_model_of_another_task_says_which_fits_it() {
    assert_fails(open("speech").embed(&["a"]), &["transcribes speech", "pteron transcribe"]);
    assert_fails(open("sentences").generate("a", &greedy()), &["pteron embed"]);
    assert_fails(open("pictures").transcribe(&Audio::from_bytes(vec![])), &["pteron classify"]);
    assert_fails(open("chat").classify(&Picture::from_pixels(&[0], 1, 1).unwrap(), 1), &["pteron generate"]);
    assert_fails(
        Model::open(fixture("../cond.pte"), &Options::new()),
        &["none of the four tasks", "pteron run"],
    );
    let bare = || Copy::of("sentences").without("modules.json");
    assert_fails(bare().with("config.json", json!({ "vocab_size": 16 })).open(), &["masked tokens"]);
    let tagger = json!({ "architectures": ["BertForTokenClassification"] });
    assert_fails(bare().with("config.json", tagger).open(), &["classifies text"]);
}

#[test]
fn a_job_stays_with_its_model() {
    let mut job = open("sentences").start(Request::Embed(vec!["a".into()])).unwrap();
    assert_fails(open("sentences").step(&mut job), &["another model's"]);
}
