//! Finds the files of an `.mlpackage` in a payload. Their contents come first, and an index, as JSON whose bytes are
//! reversed, is at the very end.

use std::collections::BTreeMap;

use miniserde::Deserialize;
use pteron_runtime::{Bytes, Error, Result, bail, ensure, error};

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

#[derive(Deserialize)]
struct Reference {
    version: u64,
    key: String,
    #[serde(rename = "functionName")]
    function: String,
}

/// The last node is the root.
#[derive(Deserialize)]
struct Index {
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    children: Option<BTreeMap<String, usize>>,
    #[serde(rename = "dataRegion")]
    region: Option<Region>,
}

#[derive(Deserialize)]
struct Region {
    offset: usize,
    size: usize,
}

#[derive(Deserialize)]
struct Metadata {
    methods: Option<BTreeMap<String, Names>>,
}

#[derive(Deserialize)]
struct Names {
    #[serde(rename = "inputNames")]
    inputs: Vec<String>,
    #[serde(rename = "outputNames")]
    outputs: Vec<String>,
}

fn json<T: Deserialize>(bytes: &[u8], what: &str) -> Result<T> {
    pteron_runtime::ensure_room(bytes.len().saturating_mul(128))?;
    str::from_utf8(bytes)
        .ok()
        .and_then(|text| miniserde::json::from_str(text).ok())
        .ok_or_else(|| damaged(what))
}

/// It has no length, and starts where its braces balance.
fn index(payload: &[u8]) -> Result<Index> {
    let (mut text, mut depth) = (Vec::new(), 0);
    for &byte in payload.iter().rev().take(MAX_INDEX) {
        text.push(byte);
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        if depth <= 0 {
            break;
        }
    }
    json(&text, "its index")
}

impl Package {
    pub fn open(mut bytes: Bytes, find: Find) -> Result<Self> {
        let (mut key, mut function) = (None, None);
        if let Some(reference) = bytes.strip_prefix(b"CMJR") {
            let reference: Reference = json(reference, "a valid reference")?;
            ensure!(
                reference.version == 1,
                Unsupported,
                "its reference to a Core ML package is of a new version; update pteron"
            );
            function = Some(reference.function);
            let key = key.insert(reference.key);
            bytes = find(key)?.ok_or_else(|| {
                error!(NotFound, "its Core ML package is the named data {key:?}; supply the `.ptd` file")
            })?;
        }
        let nodes = index(&bytes)?.nodes;
        let node = |path: &[&str]| {
            path.iter().try_fold(nodes.last()?, |node, name| nodes.get(*node.children.as_ref()?.get(*name)?))
        };
        let file = |path: &[&str]| {
            let Region { offset, size } = *node(path)?.region.as_ref()?;
            bytes.slice(offset..offset.checked_add(size)?)
        };
        if node(&CONTENTS[..1]).is_none() && node(&["model.mlmodelc"]).is_some() {
            bail!(
                Unsupported,
                "its Core ML model is a precompiled `.mlmodelc`, which only Apple's runtime reads; export again with \
                 `model_type=CoreMLBackend.MODEL_TYPE.MODEL` in `generate_compile_specs`"
            );
        }
        let metadata = file(&["metadata.json"]).ok_or_else(|| damaged("metadata.json"))?;
        let methods = json::<Metadata>(&metadata, "valid metadata")?.methods;
        let own = methods.zip(function.as_ref()).and_then(|(mut methods, name)| methods.remove(name));
        let Names { inputs, outputs } = own.map_or_else(|| json(&metadata, "its arguments' names"), Ok)?;
        Ok(Self {
            inputs,
            outputs,
            model: file(&[&CONTENTS[..], &["model.mlmodel"]].concat())
                .ok_or_else(|| damaged("model.mlmodel"))?,
            weights: file(&[&CONTENTS[..], &["weights", "weight.bin"]].concat()),
            function: function.unwrap_or_else(|| "main".into()),
            key,
        })
    }
}
