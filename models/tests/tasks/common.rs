//! The fixtures, and changed copies of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pteron::{Options, Result};
use pteron_models::generate::Settings;
use pteron_models::{Files, Model};
use serde_json::Value;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/tasks").join(name)
}

pub fn open(name: &str) -> Model {
    Model::open(fixture(name), &Options::new()).unwrap()
}

/// What Transformers answers.
pub fn expected(name: &str) -> Value {
    serde_json::from_slice::<Value>(&std::fs::read(fixture("expected.json")).unwrap()).unwrap()[name].take()
}

/// A model's files in memory.
pub struct Copy(pub BTreeMap<String, Vec<u8>>);

impl Copy {
    pub fn of(model: &str) -> Self {
        let read = |name: &str| Some((name.into(), std::fs::read(fixture(model).join(name)).ok()?));
        Self(Files::SIDE_FILES.into_iter().chain(["model.pte"]).filter_map(read).collect())
    }

    pub fn with(mut self, name: &str, contents: impl ToString) -> Self {
        self.0.insert(name.into(), contents.to_string().into());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.remove(name).unwrap();
        self
    }

    pub fn open(self) -> Result<Model> {
        Model::from_files(Files::from_bytes(self.0), &Options::new())
    }
}

pub fn greedy() -> Settings {
    Settings::new().temperature(0.0).max_tokens(12)
}

pub fn floats(list: &Value) -> Vec<f32> {
    serde_json::from_value(list.clone()).unwrap()
}

#[track_caller]
pub fn assert_near(found: &[f32], expected: &[f32], tolerance: f32) {
    let is_near =
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{found:?}\n{expected:?}");
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().expect("it succeeded").to_string();
    assert!(parts.iter().all(|part| message.contains(part)) && !message.contains('\n'), "{message}");
}
