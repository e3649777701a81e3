//! The flags of ExecuTorch's `executor_runner`, so that scripts can switch by changing the command's name.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use clap::{CommandFactory, Parser, ValueEnum};
use pteron::{MethodMeta, Options, Result, Value, ValueInfo, ensure};

use crate::array::Array;
#[cfg(feature = "tools")]
use crate::commands::tools::bundled::{DeveloperArgs, is_bundle};
use crate::input::{Call, filled};
use crate::limits::LimitArgs;
use crate::model::{ProgramArgs, default_method};
use crate::output::{Output, Summary};
use crate::plugins::PluginArgs;
use crate::saving::{Batch, OutputFile};
use crate::text::{count, note};
use crate::{claims, files, limits};

/// Runs a program, with the flags of ExecuTorch's executor_runner
#[derive(Parser)]
#[command(name = "pteron", rename_all = "snake_case", args_override_self = true)]
pub struct Runner {
    /// The .pte file
    #[arg(long, value_name = "FILE", default_value = "model.pte")]
    model_path: PathBuf,
    /// A .ptd file with weights that are stored outside the model
    #[arg(long, value_name = "FILE")]
    data_path: Option<OsString>,
    /// One file of raw bytes for each input, in the model's dim order [default: ones]
    #[arg(long, value_name = "A.bin,B.bin", default_value = "", hide_default_value = true)]
    inputs: String,
    /// Write the raw bytes of output I to BASE-I.bin
    #[arg(long, value_name = "BASE")]
    output_file: Option<OsString>,
    /// How many times to run the method
    #[arg(long, value_name = "N", default_value = "1")]
    num_executions: NonZeroUsize,
    /// The method [default: forward, or the only one]
    #[arg(long, value_name = "NAME")]
    method_name: Option<String>,
    /// How many threads to use; 0 or less means the fast cores
    #[arg(long, value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    cpu_threads: isize,
    /// How much of the outputs to print
    #[arg(long, value_enum, default_value_t = Print::Summary)]
    print_output: Print,
    #[command(flatten)]
    plugins: PluginArgs,
    #[cfg(feature = "tools")]
    #[command(flatten)]
    developer: DeveloperArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Print {
    None,
    Summary,
    All,
}

impl Runner {
    /// Parses the process's arguments, if the first is one of these flags. As in gflags, one dash is as good as two.
    pub fn from_arguments() -> Option<Self> {
        let command = Self::command();
        let as_flag = |argument: &OsString| -> Option<OsString> {
            let flag = argument.to_str()?.strip_prefix('-')?.trim_start_matches('-');
            let name = flag.split('=').next();
            command.get_arguments().any(|known| known.get_long() == name).then(|| format!("--{flag}").into())
        };
        // The limits may come before a subcommand too, so they tell nothing.
        let mut arguments = std::env::args_os().skip(1);
        let mut first = as_flag(&arguments.next()?)?;
        while let Some(limit) =
            first.to_str().filter(|flag| flag.starts_with("--timeout") || flag.starts_with("--max-"))
        {
            first = as_flag(&arguments.nth(usize::from(!limit.contains('=')))?)?;
        }
        Some(Self::parse_from(std::env::args_os().map(|argument| as_flag(&argument).unwrap_or(argument))))
    }

    pub fn execute(&self) -> Result<()> {
        self.limits.enforce();
        // Scripts pass an empty value to mean none.
        let data = self.data_path.iter().filter(|path| !path.is_empty()).map(PathBuf::from).collect();
        let file = ProgramArgs { model: self.model_path.clone(), data };
        let name = self.method_name.as_deref().filter(|name| !name.is_empty());
        let options = match usize::try_from(self.cpu_threads) {
            Ok(threads @ 1..) => Options::new().threads(threads),
            _ => Options::new(),
        };
        file.claim()?;
        self.input_paths().try_for_each(|path| claims::read(path.as_ref()))?;
        let options = options.limits(limits::current()).registry(self.plugins.registry()?);
        #[cfg(feature = "tools")]
        let mut recorder = self.developer.recorder()?;
        #[cfg(feature = "tools")]
        if is_bundle(&file.model) {
            return self.developer.run_bundle(&file, name, &options, recorder);
        }
        let program = file.open()?;
        let name = name.map_or_else(|| default_method(&program, &file, "--method_name"), Ok)?;
        let meta = program.meta(name)?;
        let output_files = self.output_files(&meta)?;
        let mut method = program.method_with(name, &options)?;
        let call = self.call(&meta)?;
        let (inputs, start) = (call.values(&meta)?, Instant::now());
        for _ in 1..self.num_executions.get() {
            method.run(&inputs)?;
        }
        #[cfg(feature = "tools")]
        let outputs = recorder.run(&mut method, &inputs)?;
        #[cfg(not(feature = "tools"))]
        let outputs = method.run(&inputs)?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        let mut batch = Batch::default();
        #[cfg(feature = "tools")]
        recorder.finish(&mut batch)?;
        for (file, value) in output_files.iter().zip(outputs) {
            match value {
                Value::Tensor(tensor) => batch.add(file, |out| out.write_all(tensor.bytes()))?,
                Value::Scalar(scalar) => {
                    let array = Array::from_scalar(*scalar)?;
                    batch.add(file, |out| out.write_all(&array.bytes))?;
                }
                _ => {}
            }
        }
        batch.commit()?;
        note(format_args!("{} in {milliseconds:.3} ms", count(self.num_executions.get(), "run")));
        for (position, value) in outputs.iter().enumerate().filter(|_| self.print_output != Print::None) {
            let (output, in_full) = (&Output::new(0, position, value)?, self.print_output == Print::All);
            files::print(format_args!("output {position}: {}", Summary { output, in_full }))?;
        }
        Ok(())
    }

    fn input_paths(&self) -> impl Iterator<Item = &str> {
        self.inputs.split(',').filter(|path| !path.is_empty())
    }

    fn output_files(&self, meta: &MethodMeta) -> Result<Vec<OutputFile>> {
        let Some(base) = self.output_file.as_ref().filter(|base| !base.is_empty()) else {
            return Ok(Vec::new());
        };
        let claim = |position| {
            let mut path = base.clone();
            path.push(format!("-{position}.bin"));
            OutputFile::claim("--output_file", path.as_ref())
        };
        (0..meta.outputs().len()).map(claim).collect()
    }

    /// The files go to the inputs in order. If there are as many as tensors, the other inputs are skipped.
    fn call(&self, meta: &MethodMeta) -> Result<Call> {
        let paths: Vec<&str> = self.input_paths().collect();
        let total = meta.inputs().len();
        ensure!(
            paths.len() <= total,
            InvalidInput,
            "`{}` takes {}, but was given {}",
            meta.name(),
            count(total, "input"),
            paths.len()
        );
        let tensors = meta.inputs().iter().filter(|info| matches!(info, ValueInfo::Tensor(_))).count();
        let (only_tensors, mut paths, mut call) =
            (paths.len() <= tensors, paths.into_iter(), Call::default());
        for (index, info) in meta.inputs().iter().enumerate() {
            let path =
                if only_tensors && !matches!(info, ValueInfo::Tensor(_)) { None } else { paths.next() };
            match (info, path) {
                (ValueInfo::Tensor(info), Some(path)) => {
                    let (bytes, needed) = (files::read(path.as_ref())?, info.max_bytes());
                    ensure!(
                        bytes.len() == needed,
                        InvalidInput,
                        "{path} has {} bytes, but input {index} ({info}) takes {needed}",
                        bytes.len()
                    );
                    let stored = Array::new(info.dtype(), info.shape().into(), bytes)?;
                    call.insert(index, stored.stored_in(info.dim_order())?);
                }
                (ValueInfo::Tensor(info), None) => call.insert(index, filled(info)?),
                (ValueInfo::Scalar(stored), path) => {
                    let mut array = Array::from_scalar(*stored)?;
                    if let Some(path) = path {
                        let given = Array::new(array.dtype, Vec::new(), files::read(path.as_ref())?);
                        array = given.map_err(|why| why.within(format_args!("{path}")))?;
                    }
                    call.insert(index, array);
                }
                _ => {}
            }
        }
        Ok(call)
    }
}
