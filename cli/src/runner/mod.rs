//! The flags of ExecuTorch's `executor_runner`, so that scripts can switch by changing the command's name.

pub mod printing;

use std::ffi::OsString;
use std::io::BufRead;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use clap::{CommandFactory, Parser, ValueEnum};
use pteron::{MethodMeta, Options, Result, Value, ValueInfo, ensure, error};

use self::printing::log;
use crate::array::Array;
#[cfg(feature = "tools")]
use crate::commands::tools::bundled::{DeveloperArgs, Style, is_bundle};
use crate::input::{Call, filled};
use crate::limits::LimitArgs;
use crate::model::ProgramArgs;
use crate::plugins::PluginArgs;
use crate::saving::{Batch, OutputFile};
use crate::text::count;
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
    /// The method [default: the file's first]
    #[arg(long, value_name = "NAME")]
    method_name: Option<String>,
    /// How many threads to use; 0 or less means the fast cores
    #[arg(long, value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    cpu_threads: isize,
    /// Run once for each line of stdin, reading --inputs and writing --output_file anew each time
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false")]
    #[arg(action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    server_mode: bool,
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
            let mut known = command
                .get_arguments()
                .flat_map(|known| known.get_all_aliases().into_iter().flatten().chain(known.get_long()));
            known.any(|known| Some(known) == name).then(|| format!("--{flag}").into())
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
            ensure!(
                !self.server_mode,
                InvalidInput,
                "a bundled program runs its own cases; leave out --server_mode"
            );
            return self.developer.run_bundle(&file, (name, Style::Runner), &options, recorder);
        }
        let (start, program) = (Instant::now(), file.open()?);
        let name = name
            .or(program.method_names().next())
            .ok_or_else(|| error!(NotFound, "the program has no method"))?;
        let meta = program.meta(name)?;
        let output_files = self.output_files(&meta)?;
        let is_heard = !self.server_mode || self.output_file.as_ref().is_some_and(|base| !base.is_empty());
        ensure!(is_heard, InvalidInput, "--server_mode writes its outputs to files; give --output_file");
        let mut method = program.method_with(name, &options)?;
        let loading = start.elapsed();
        let mut first_call = if self.server_mode { None } else { Some(self.call(&meta)?) };
        log(format_args!("Model loaded in {:.6} ms.", loading.as_secs_f64() * 1e3));

        let times = if self.server_mode { 1 } else { self.num_executions.get() };
        let mut round = |batch: &mut Batch| -> Result<(f64, Vec<u8>)> {
            let call = first_call.take().map_or_else(|| self.call(&meta), Ok)?;
            let (mut milliseconds, mut printed) = (0.0, Vec::new());
            let inputs = call.values(&meta)?;
            for left in (0..times).rev() {
                let start = Instant::now();
                #[cfg(feature = "tools")]
                let outputs = recorder.run(&mut method, &inputs)?;
                #[cfg(not(feature = "tools"))]
                let outputs = method.run(&inputs)?;
                milliseconds += start.elapsed().as_secs_f64() * 1e3;
                if left == 0 {
                    save(&output_files, outputs, batch)?;
                    printing::outputs(
                        if self.server_mode { Print::None } else { self.print_output },
                        outputs,
                        &mut printed,
                    )?;
                }
            }
            Ok((milliseconds, printed))
        };
        let (mut batch, mut result) = (Batch::default(), None);
        if self.server_mode {
            log("Running in server mode; waiting for stdin triggers.");
            while std::io::stdin().lock().skip_until(b'\n')? > 0 {
                round(&mut batch)?;
                std::mem::take(&mut batch).commit()?;
                log("SERVER MODE DONE");
            }
        } else {
            result = Some(round(&mut batch)?);
        }
        #[cfg(feature = "tools")]
        recorder.finish(&mut batch)?;
        batch.commit()?;
        let Some((milliseconds, printed)) = result else { return Ok(()) };
        log(format_args!("Model executed successfully {times} time(s) in {milliseconds:.6} ms."));
        files::print_with(|out| out.write_all(&printed)).map(drop)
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

fn save(files: &[OutputFile], outputs: &[Value], batch: &mut Batch) -> Result<()> {
    files.iter().zip(outputs).try_for_each(|(file, value)| match value {
        Value::Tensor(tensor) => batch.add(file, |out| out.write_all(tensor.bytes())),
        Value::Scalar(scalar) => {
            Array::from_scalar(*scalar).and_then(|array| batch.add(file, |out| out.write_all(&array.bytes)))
        }
        _ => Ok(()),
    })
}
