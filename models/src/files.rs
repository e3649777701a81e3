//! A model's files, in a folder or in memory.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use encoding_rs::UTF_8;
use pteron::{Bytes, Limits, Program, Result, bail, ensure, error};
use serde_json::Value;

use crate::guard::afford;
use crate::{IS_BARE_WASM, labels};

/// The largest tokenizers in use have a quarter of this.
const MAX_BYTES: u64 = 128 << 20;

/// About how many times its size a file takes in memory while it is parsed.
const PARSED: u64 = 16;

/// What even the smallest JSON object takes.
const OBJECT: u64 = 700;

/// A program, and the files that Hugging Face keeps beside it.
#[derive(Clone)]
pub struct Files {
    place: Place,
    /// The program's name, if the user gave it.
    program: Option<PathBuf>,
    pub(crate) max_memory: u64,
}

#[derive(Clone)]
enum Place {
    Folder(PathBuf),
    Memory(BTreeMap<String, Bytes>),
}

impl Files {
    /// The files beside a program that a task may read, for a host that cannot list a folder.
    #[doc(hidden)]
    pub const SIDE_FILES: [&str; 17] = [
        "1_Pooling/config.json",
        "added_tokens.json",
        "chat_template.jinja",
        "chat_template.json",
        "config.json",
        "config_sentence_transformers.json",
        "generation_config.json",
        "labels.txt",
        "modules.json",
        "preprocessor_config.json",
        "processor_config.json",
        "sentence_bert_config.json",
        "special_tokens_map.json",
        "tokenizer.bin",
        "tokenizer.json",
        "tokenizer.model",
        "tokenizer_config.json",
    ];

    /// Those in a folder, or beside a file, which is then the program.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        ensure!(path.exists(), Io, "{} does not exist; check the path", path.display());
        let (folder, program) = match path.parent().filter(|_| !path.is_dir()) {
            Some(parent) => (parent, path.file_name().map(PathBuf::from)),
            None => (path, None),
        };
        Ok(Self { place: Place::Folder(folder.into()), program, max_memory: Limits::default().max_memory })
    }

    /// Files in memory, by their paths in the model's folder, such as `model.pte` or `1_Pooling/config.json`.
    pub fn from_bytes<N: AsRef<str>, B: Into<Bytes>>(files: impl IntoIterator<Item = (N, B)>) -> Self {
        let files = files.into_iter().map(|(name, bytes)| (name.as_ref().replace('\\', "/"), bytes.into()));
        Self {
            place: Place::Memory(files.collect()),
            program: None,
            max_memory: Limits::default().max_memory,
        }
    }

    /// Reading a file keeps to this `max_memory`.
    #[doc(hidden)]
    pub fn limits(self, limits: &Limits) -> Self {
        Self { max_memory: limits.max_memory, ..self }
    }

    /// The paths of the program and of its data files.
    #[doc(hidden)]
    pub fn program_paths(&self) -> Result<(PathBuf, Vec<PathBuf>)> {
        let mut names: Vec<PathBuf> = match &self.place {
            Place::Memory(files) => files.keys().map(PathBuf::from).collect(),
            Place::Folder(_) if IS_BARE_WASM => Vec::new(),
            Place::Folder(folder) => {
                let entries = std::fs::read_dir(folder.join("."));
                let entries = entries.map_err(|why| error!(Io, "cannot list {self}: {why}"))?;
                entries.flatten().map(|entry| entry.file_name().into()).collect()
            }
        };
        // macOS leaves a `._` twin of each file on other systems' disks.
        names.retain(|name| !name.to_string_lossy().starts_with('.'));
        names.sort();
        let ending_in = |ending: &str| -> Vec<&PathBuf> {
            names
                .iter()
                .filter(|name| name.extension().is_some_and(|it| it.eq_ignore_ascii_case(ending)))
                .collect()
        };
        let mut programs = ending_in("pte");
        programs.retain(|name| name.as_path() != Path::new("preprocessor.pte"));
        let usual = programs.iter().copied().find(|name| name.as_path() == Path::new("model.pte"));
        let program = match (self.program.as_ref().or(usual), &programs[..]) {
            (Some(name), _) | (_, &[name]) => name,
            (_, []) => bail!(
                NotFound,
                "{self} has no .pte file; export the model first, such as with pteron's models/export.py"
            ),
            (_, several) => {
                let list: Vec<_> = several.iter().map(|name| name.to_string_lossy()).collect();
                bail!(InvalidInput, "{self} has several programs ({}); name one of them", list.join(", "))
            }
        };
        // Another program's weights are not this one's.
        let is_others = |data: &PathBuf| {
            programs.iter().any(|&other| other != program && other.file_stem() == data.file_stem())
        };
        let data = ending_in("ptd").into_iter().filter(|data| !is_others(data));
        Ok((self.path(program), data.map(|name| self.path(name)).collect()))
    }

    /// Opens the program, with the data files beside it.
    pub fn program(&self) -> Result<Program> {
        let (program, data) = self.program_paths()?;
        match &self.place {
            Place::Folder(_) => data.iter().try_fold(Program::open(program)?, Program::with_data),
            Place::Memory(files) => {
                let name = |path: &Path| path.to_string_lossy().into_owned();
                let first = Program::named(files[&name(&program)].clone(), &name(&program))?;
                data.iter()
                    .try_fold(first, |all, path| all.with_named_data(files[&name(path)].clone(), &name(path)))
            }
        }
    }

    /// What messages call a file.
    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        match &self.place {
            Place::Folder(folder) => folder.join(name),
            Place::Memory(_) => name.as_ref().into(),
        }
    }

    /// A file's bytes without a byte order mark, if it is there.
    pub(crate) fn read(&self, name: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
        let (name, path) = (name.as_ref(), self.path(&name));
        let shown = path.display();
        let is_inside =
            name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_inside, InvalidInput, "{shown} is outside the model's folder");
        let make_room = |len: u64, objects: u64| {
            ensure!(
                len <= MAX_BYTES,
                Limit,
                "{shown} has over 128 MiB, so it is not a tokenizer's or a configuration's file; check the path"
            );
            afford(format_args!("reading {shown}"), len * PARSED + objects * OBJECT, self.max_memory)
        };
        let bytes = match &self.place {
            Place::Memory(files) => {
                files.get(&name.to_string_lossy().replace('\\', "/")).map(|it| it.to_vec())
            }
            Place::Folder(_) if IS_BARE_WASM || !path.exists() => None,
            Place::Folder(_) => {
                let failed = |why| error!(Io, "cannot read {shown}: {why}");
                ensure!(path.is_file(), Io, "{shown} is not a regular file");
                make_room(path.metadata().map_err(failed)?.len(), 0)?;
                Some(std::fs::read(&path).map_err(failed)?)
            }
        };
        let Some(bytes) = bytes else { return Ok(None) };
        make_room(bytes.len() as u64, bytes.iter().filter(|&&byte| byte == b'{').count() as u64)?;
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            InvalidInput,
            "{shown} is a Git LFS pointer; fetch the real file with `git lfs pull`"
        );
        Ok(Some(bytes.strip_prefix("\u{FEFF}".as_bytes()).map(Vec::from).unwrap_or(bytes)))
    }

    pub(crate) fn text(&self, name: &str) -> Result<Option<String>> {
        let Some(bytes) = self.read(name)? else { return Ok(None) };
        let (text, _, is_damaged) = UTF_8.decode(&bytes);
        let path = self.path(name);
        ensure!(
            !is_damaged,
            InvalidInput,
            "{} is not UTF-8; save it so, or download it again",
            path.display()
        );
        Ok(Some(text.into_owned()))
    }

    /// A JSON file, or null if it is not there.
    pub(crate) fn json(&self, name: &str) -> Result<Value> {
        let Some(text) = self.text(name)? else { return Ok(Value::Null) };
        // Python writes numbers that JSON lacks, and some models' `config.json` has them. None of those is needed here.
        let parsed = serde_json::from_str(&text).or_else(|why| {
            serde_json::from_str(&text.replace("Infinity", "0").replace("NaN", "0")).map_err(|_| why)
        });
        let path = self.path(name);
        parsed.map_err(|why| {
            error!(InvalidInput, "{} is not valid JSON ({why}); download it again", path.display())
        })
    }

    /// A JSON object, or null if it is not there.
    pub(crate) fn object(&self, name: &str) -> Result<Value> {
        let (json, path) = (self.json(name)?, self.path(name));
        let is_object = json.is_object() || json.is_null();
        ensure!(is_object, InvalidInput, "{} is not a JSON object; download it again", path.display());
        Ok(json)
    }

    /// How pictures or sound are prepared. Transformers 5 saves it under this key of the processor's file.
    pub(crate) fn preprocessor(&self, key: &str) -> Result<Value> {
        match self.object("processor_config.json")?.get_mut(key).filter(|part| part.is_object()) {
            Some(part) => Ok(part.take()),
            None => self.object("preprocessor_config.json"),
        }
    }

    /// The names of a classifier's classes, and the file that has them.
    #[doc(hidden)]
    pub fn labels(&self) -> Result<Option<(PathBuf, Vec<String>)>> {
        let config = self.object("config.json")?;
        let (name, labels) =
            match (self.text("labels.txt")?, config.get("id2label").or(config.get("label_names"))) {
                (Some(text), _) => ("labels.txt", labels::from_lines(&text.replace('\r', "\n"))),
                (_, Some(names)) if !names.is_null() => ("config.json", labels::from_value(names)),
                _ => return Ok(None),
            };
        let path = self.path(name);
        let mut labels = labels.map_err(|why| why.within(format_args!("{}", path.display())))?;
        // timm may name classes by their ids in a data set, and describe them apart.
        for label in &mut labels {
            *label = config["label_descriptions"][&*label].as_str().unwrap_or(label).into();
        }
        Ok(Some((path, labels)))
    }

    /// The error for a file that is needed, and not there.
    #[cfg(feature = "generate")]
    pub(crate) fn lacks(&self, name: &str, purpose: &str) -> pteron::Error {
        error!(
            NotFound,
            "{self} has no {name}, which {purpose}; copy it from the model's page on Hugging Face"
        )
    }
}

impl std::fmt::Display for Files {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.place {
            Place::Folder(folder) if folder.as_os_str().is_empty() => f.write_str("the current folder"),
            Place::Folder(folder) => folder.display().fmt(f),
            Place::Memory(_) => f.write_str("the model"),
        }
    }
}
