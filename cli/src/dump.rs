//! `--dump`: saves every value that the file's instructions and payload nodes compute.

use std::collections::HashMap;
use std::path::Path;

use pteron::{Error, Event, Method, Result, Tracer, Value, ensure};

use crate::array::Array;
use crate::divergence::in_file_order;
use crate::formats::{npz, safetensors};
use crate::saving::{Batch, OutputFile};
use crate::{files, memory};

pub struct Dump {
    file: OutputFile,
    is_npz: bool,
    arrays: Vec<(String, Array)>,
    /// How often each name has been given, as in a loop.
    counts: HashMap<String, usize>,
    call: usize,
    /// The instructions of the steps that have started and not ended.
    path: Vec<usize>,
    bytes: u64,
    error: Option<Error>,
}

impl Dump {
    pub fn claim(path: &Path) -> Result<Self> {
        let extension = files::extension(path);
        let is_npz = extension == "npz";
        ensure!(
            is_npz || extension == "safetensors",
            InvalidInput,
            "a dump has many arrays; end {} with .safetensors or .npz",
            path.display()
        );
        let (file, (arrays, counts, path, error)) = (OutputFile::claim("--dump", path)?, Default::default());
        Ok(Self { file, is_npz, arrays, counts, call: 0, path, bytes: 0, error })
    }

    /// Makes the next call on a method of the plain path, which alone has all the values.
    pub fn run(&mut self, plain: &mut Method, inputs: &[Value]) -> Result<()> {
        let ran = plain.run_traced(inputs, self).map(drop);
        self.call += 1;
        self.error.take().map_or(ran, Err)
    }

    pub fn save(&self, batch: &mut Batch) -> Result<()> {
        batch.add(&self.file, |out| {
            if self.is_npz { npz::write(&self.arrays, out) } else { safetensors::write(&self.arrays, out) }
        })
    }

    fn keep(&mut self, event: &Event) -> Result<()> {
        let path: String = self.path.iter().map(|instruction| format!(".{instruction}")).collect();
        let node = event.lineage().main.node.map(|node| format!(".node{node}")).unwrap_or_default();
        let operator =
            event.name().rsplit("::").next().unwrap_or_default().split('.').next().unwrap_or_default();
        let operator: String =
            operator.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(100).collect();
        for (tensor, origin) in event.outputs().filter_map(|(tensor, origin)| Some((tensor, origin?))) {
            self.bytes += tensor.bytes().len() as u64 + 512;
            ensure!(
                self.bytes <= memory::ceiling() / 2,
                Limit,
                "the run's values do not fit in memory; use a smaller input, or raise --max-memory"
            );
            let name = format!("{}{path}{node}.{operator}", self.call);
            let count = self.counts.entry(name.clone()).and_modify(|count| *count += 1).or_default();
            self.arrays.push((
                if *count > 0 { format!("{name}.{count}") } else { name },
                in_file_order(&tensor, origin.axes)?,
            ));
        }
        Ok(())
    }
}

impl Tracer for Dump {
    fn enter(&mut self, instruction: usize) {
        self.path.push(instruction);
    }

    fn exit(&mut self, event: &Event) {
        if self.error.is_none() {
            self.error = self.keep(event).err();
        }
        self.path.pop();
    }
}
