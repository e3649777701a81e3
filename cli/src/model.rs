//! The options that say which method to load, and how.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use pteron::{Method, MethodMeta, Options, Program, Result, bail};

use crate::device::DeviceArgs;
use crate::plugins::{PluginArgs, backend_option};
use crate::{claims, limits};

/// A program and its data files.
#[derive(clap::Args)]
pub struct ProgramArgs {
    /// The .pte file; for generate, transcribe, embed and classify, also its folder
    pub model: PathBuf,
    /// A .ptd file with weights that are stored outside the model (repeatable)
    #[arg(long, value_name = "FILE.ptd")]
    pub data: Vec<PathBuf>,
}

impl ProgramArgs {
    pub fn claim(&self) -> Result<()> {
        self.data.iter().chain([&self.model]).try_for_each(|path| claims::map(path))
    }

    pub fn open(&self) -> Result<Program> {
        self.claim()?;
        self.data.iter().try_fold(Program::open(&self.model)?, Program::with_data)
    }
}

/// One method of a program, and the options that it is loaded with.
#[derive(clap::Args)]
pub struct MethodArgs {
    #[command(flatten)]
    pub program: ProgramArgs,
    /// The method [default: forward, or the only one]
    #[arg(long, value_name = "NAME")]
    pub method: Option<String>,
    #[command(flatten)]
    pub device: DeviceArgs,
    /// How many threads to use; results do not depend on it [default: the fast cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Run each instruction as written, without fusing or reordering at load
    #[arg(long)]
    pub no_optimize: bool,
    /// What the layers of an f32 model multiply in
    #[arg(long, value_enum, default_value_t = Precision::File, conflicts_with = "no_optimize")]
    precision: Precision,
    /// Keep packed weights in this file, and map them from there at later starts
    #[arg(long, value_name = "FILE")]
    weight_cache: Option<PathBuf>,
    /// Where random numbers start
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub plugins: PluginArgs,
    /// An option for one backend (repeatable)
    #[arg(long, value_name = "BACKEND:KEY=VALUE", value_parser = backend_option)]
    backend_option: Vec<[String; 3]>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    /// The types that the file has
    File,
    /// bf16, where the processor is faster at that; results keep about two digits
    Bf16,
}

impl MethodArgs {
    /// Claims the files that loading reads and writes. Called once, before any work.
    pub fn claim(&self) -> Result<()> {
        self.program.claim()?;
        self.plugins.claim()?;
        self.weight_cache.iter().try_for_each(|path| claims::write("--weight-cache", path))
    }

    /// Like [`claim`](Self::claim), for a program that lies in a folder which the command named.
    #[cfg(feature = "generate")]
    pub fn claim_with(&self, others: &[PathBuf]) -> Result<()> {
        others.iter().try_for_each(|path| claims::map(path)).and_then(|()| self.claim())
    }

    pub fn options(&self) -> Result<Options> {
        let options = Options::new().optimize(!self.no_optimize).seed(self.seed).limits(limits::current());
        let options = options.precision(match self.precision {
            Precision::File => pteron::Precision::File,
            Precision::Bf16 => pteron::Precision::Bf16,
        });
        let options = self.weight_cache.iter().fold(options, Options::weight_cache);
        let mut options = self.device.apply(options).registry(self.plugins.registry()?);
        for [backend, key, value] in &self.backend_option {
            options = options.backend_option(backend, key, value);
        }
        Ok(self.threads.into_iter().fold(options, |options, threads| options.threads(threads.get())))
    }

    pub fn name<'a>(&'a self, program: &'a Program) -> Result<&'a str> {
        self.method.as_deref().map_or_else(|| default_method(program, &self.program, "--method"), Ok)
    }

    pub fn meta(&self) -> Result<MethodMeta> {
        let program = self.program.open()?;
        program.meta(self.name(&program)?)
    }

    pub fn load(&self) -> Result<Method> {
        let program = self.program.open()?;
        program.method_with(self.name(&program)?, &self.options()?)
    }
}

/// `forward`, or the only method. `flag` is how the user can name another.
pub fn default_method<'a>(program: &'a Program, file: &ProgramArgs, flag: &str) -> Result<&'a str> {
    match program.method_names().collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        ref names if names.is_empty() || names.contains(&"forward") => Ok("forward"),
        ref names => bail!(
            NotFound,
            "{} has no method `forward`; choose one with {flag} (it has: {})",
            file.model.display(),
            names.join(", ")
        ),
    }
}
