//! Finds the files of an `.mlpackage` in a payload. Their contents come first, and an index, as JSON whose bytes are
//! reversed, is at the very end.

use pteron_runtime::{Bytes, Error, Result, bail, ensure, error};
use serde_json::Value;

use crate::Find;

/// An index lists a dozen files.
const MAX_INDEX: usize = 1 << 16;
const CONTENTS: [&str; 3] = ["model.mlpackage", "Data", "com.apple.CoreML"];

pub(super) struct Package {
    /// The named data that it is, if methods share it.
    pub key: Option<String>,
    pub function: String,
    /// The names of the call's arguments, in order.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub model: Bytes,
    pub weights: Option<Bytes>,
}

fn damaged(what: &str) -> Error {
    error!(InvalidFile, "its Core ML package lacks {what}; download or export the file again")
}

/// The JSON value at the start of `bytes`.
fn json(bytes: &[u8], what: &str) -> Result<Value> {
    pteron_runtime::ensure_room(bytes.len().saturating_mul(512))?;
    serde_json::Deserializer::from_slice(bytes)
        .into_iter()
        .next()
        .and_then(|value| value.ok())
        .ok_or_else(|| damaged(what))
}

impl Package {
    pub fn open(mut bytes: Bytes, find: Find) -> Result<Self> {
        let (mut key, mut function) = (None, None);
        if let Some(reference) = bytes.strip_prefix(b"CMJR") {
            let reference = json(reference, "a valid reference")?;
            ensure!(
                reference["version"] == 1,
                Unsupported,
                "its reference to a Core ML package is of a new version; update pteron"
            );
            let text = |name: &str| reference[name].as_str().map(String::from).ok_or_else(|| damaged(name));
            function = Some(text("functionName")?);
            let key = key.insert(text("key")?);
            bytes = find(key)?.ok_or_else(|| {
                error!(NotFound, "its Core ML package is the named data {key:?}; supply the `.ptd` file")
            })?;
        }
        let index = json(&Vec::from_iter(bytes.iter().rev().take(MAX_INDEX).copied()), "its index")?;
        let nodes = index["nodes"].as_array().ok_or_else(|| damaged("its index"))?;
        let node = |path: &[&str]| {
            path.iter().try_fold(nodes.last()?, |node, name| {
                nodes.get(usize::try_from(node["children"][name].as_u64()?).ok()?)
            })
        };
        let file = |path: &[&str]| {
            let region = &node(path)?["dataRegion"];
            let [offset, size] = ["offset", "size"].map(|name| usize::try_from(region[name].as_u64()?).ok());
            bytes.slice(offset?..offset?.checked_add(size?)?)
        };
        if node(&CONTENTS[..1]).is_none() && node(&["model.mlmodelc"]).is_some() {
            bail!(
                Unsupported,
                "its Core ML model is a precompiled `.mlmodelc`, which only Apple's runtime reads; export again with \
                 `model_type=CoreMLBackend.MODEL_TYPE.MODEL` in `generate_compile_specs`"
            );
        }
        let metadata =
            json(&file(&["metadata.json"]).ok_or_else(|| damaged("metadata.json"))?, "valid metadata")?;
        let own = function.as_ref().and_then(|name| metadata["methods"].get(name)).unwrap_or(&metadata);
        let names = |list: &str| {
            let names = own[list]
                .as_array()
                .and_then(|names| names.iter().map(|name| name.as_str().map(String::from)).collect());
            names.ok_or_else(|| damaged(list))
        };
        Ok(Self {
            inputs: names("inputNames")?,
            outputs: names("outputNames")?,
            model: file(&[&CONTENTS[..], &["model.mlmodel"]].concat())
                .ok_or_else(|| damaged("model.mlmodel"))?,
            weights: file(&[&CONTENTS[..], &["weights", "weight.bin"]].concat()),
            function: function.unwrap_or_else(|| "main".into()),
            key,
        })
    }
}
