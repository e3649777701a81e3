//! The program, the methods and snapshots that the host has handles on, and the requests that use them.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::time::Duration;

use pteron::foreign::Buffer;
use pteron::{Bytes, Limits, Method, MethodGroup, Options, Program, Result, Snapshot, Value, bail, error};
use serde_json::{Value as Json, json};

use crate::values;

#[derive(Default)]
pub(crate) struct Session {
    program: Option<Program>,
    loaded: BTreeMap<u64, Loaded>,
    snapshots: BTreeMap<u64, Vec<Snapshot>>,
    /// Handles are never reused, so a stale one finds nothing.
    last_handle: u64,
    /// The last run's outputs that had to be put in row-major order.
    reordered: Vec<Buffer>,
    #[cfg(feature = "tasks")]
    tasks: crate::tasks::Tasks,
}

enum Loaded {
    One(Box<Method>),
    Group(MethodGroup),
}

impl Session {
    pub(crate) fn answer(&mut self, request: &Json, parts: Vec<Buffer>) -> Result<Json> {
        let (name, handle) = (text(&request["name"]), request["handle"].as_u64().unwrap_or(0));
        let freed = || error!(InvalidInput, "this method has been freed; load it again from its program");
        let loaded = self.loaded.get_mut(&handle).ok_or_else(freed);
        let program = self.program.as_ref().ok_or_else(|| error!(InvalidInput, "no program is loaded"));
        match text(&request["do"]) {
            "open" => self.open(&request["files"], parts),
            "signature" => Ok(values::signature(&program?.meta(name)?)),
            "method" => {
                let method = program?.method_with(name, &options(&request["options"])?)?;
                Ok(self.keep(Loaded::One(Box::new(method))))
            }
            "group" => {
                let names: Vec<_> = items(&request["names"]).iter().map(text).collect();
                let group = program?.method_group(&names, &options(&request["options"])?)?;
                Ok(self.keep(Loaded::Group(group)))
            }
            "run" => {
                let inputs = values::Inputs::new(items(&request["inputs"]));
                self.reordered.clear();
                let outputs = loaded?.run(name, &inputs.values(&parts)?)?;
                outputs.iter().map(|output| values::output(output, &mut self.reordered)).collect()
            }
            "changed" => Ok(loaded?.has_changed().into()),
            #[cfg(feature = "tasks")]
            "task" => self.tasks.answer(request, parts),
            "reset" => loaded?.reset().map(Json::from),
            "snapshot" => {
                let snapshots = loaded?.snapshot()?;
                let bytes: usize = snapshots.iter().map(Snapshot::byte_len).sum();
                self.last_handle += 1;
                self.snapshots.insert(self.last_handle, snapshots);
                Ok(json!({ "handle": self.last_handle, "bytes": bytes }))
            }
            "restore" => {
                let snapshots = request["snapshot"].as_u64().and_then(|handle| self.snapshots.get(&handle));
                let snapshots = snapshots.ok_or_else(|| error!(InvalidInput, "this snapshot has been freed"));
                loaded?.restore(snapshots?).map(Json::from)
            }
            "free" => {
                self.loaded.remove(&handle);
                self.snapshots.remove(&handle);
                Ok(Json::Null)
            }
            "close" => {
                *self = Self::default();
                Ok(Json::Null)
            }
            _ => bail!(
                Unsupported,
                "pteron.wasm is of another version than its JavaScript; serve both from one package"
            ),
        }
    }

    /// The first file is the program, and the others are its data.
    fn open(&mut self, names: &Json, files: Vec<Buffer>) -> Result<Json> {
        let mut files = files.into_iter().map(Bytes::new).zip(items(names).iter().map(text));
        let (bytes, name) = files.next().ok_or_else(|| error!(InvalidInput, "no file was given"))?;
        let program = files.try_fold(Program::named(bytes, name)?, |program, (bytes, name)| {
            program.with_named_data(bytes, name)
        })?;
        Ok(self.program.insert(program).method_names().collect())
    }

    fn keep(&mut self, loaded: Loaded) -> Json {
        self.last_handle += 1;
        self.loaded.insert(self.last_handle, loaded);
        self.last_handle.into()
    }
}

impl Loaded {
    fn run(&mut self, name: &str, inputs: &[Value]) -> Result<&[Value<'_>]> {
        match self {
            Self::One(method) => method.run(inputs),
            Self::Group(group) => group.run(name, inputs),
        }
    }

    fn has_changed(&self) -> bool {
        match self {
            Self::One(method) => method.wrote_state(),
            Self::Group(group) => group.methods().iter().any(Method::wrote_state),
        }
    }

    fn reset(&mut self) -> Result<()> {
        match self {
            Self::One(method) => method.reset(),
            Self::Group(group) => group.reset(),
        }
    }

    fn snapshot(&mut self) -> Result<Vec<Snapshot>> {
        match self {
            Self::One(method) => Ok(vec![method.snapshot()?]),
            Self::Group(group) => group.snapshot(),
        }
    }

    fn restore(&mut self, snapshots: &[Snapshot]) -> Result<()> {
        match (self, snapshots) {
            (Self::One(method), [snapshot]) => method.restore(snapshot),
            (Self::One(_), _) => bail!(InvalidInput, "this snapshot is of a group of methods, not of one"),
            (Self::Group(group), _) => group.restore(snapshots),
        }
    }
}

/// The host has checked their types.
pub(crate) fn options(given: &Json) -> Result<Options> {
    let mut limits = Limits::default();
    limits.max_memory = given["maxMemory"].as_u64().unwrap_or(limits.max_memory);
    limits.timeout = given["timeout"].as_f64().and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
    Ok(Options::new()
        .clock(crate::now)
        .optimize(given["optimize"].as_bool().unwrap_or(true))
        .seed(given["seed"].as_u64().unwrap_or(0))
        .device(given["device"].as_str().unwrap_or("cpu").parse()?)
        .placement(given["placement"].as_str().unwrap_or("auto").parse()?)
        .limits(limits))
}

pub(crate) fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

pub(crate) fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}
