//! The commands that do a whole task.

mod classify;
mod embed;
mod generate;
mod progress;
mod transcribe;

use std::io::IsTerminal;
use std::path::Path;

use pteron::{Program, Result};
use pteron_models::{Model, Picture, Task, picture};

use crate::model::MethodArgs;
use crate::{files, memory, side_files};

#[derive(clap::Subcommand)]
pub enum TaskCommand {
    /// Generate text with a language model
    Generate(Box<generate::Generate>),
    /// Write down what a recording says, with Whisper
    Transcribe(transcribe::Transcribe),
    /// Turn texts into vectors
    Embed(embed::Embed),
    /// Name what a picture shows
    Classify(classify::Classify),
}

impl TaskCommand {
    pub fn execute(&self) -> Result<()> {
        match self {
            Self::Generate(command) => command.execute(),
            Self::Transcribe(command) => command.execute(),
            Self::Embed(command) => command.execute(),
            Self::Classify(command) => command.execute(),
        }
    }
}

/// Claims the model's files, and loads it if it does this task.
fn open(args: &MethodArgs, task: Task, tokenizer: Option<&Path>) -> Result<Model> {
    let (given, method) = (&args.program, args.method.as_deref());
    let files = side_files::open(&given.model)?;
    tokenizer.map(side_files::open).transpose()?;
    // Whoever names the other files names all of them.
    let program = if !given.model.is_dir() && (tokenizer.is_some() || !given.data.is_empty()) {
        args.claim().and_then(|()| given.open())?
    } else {
        let (program, data) = files.program_paths()?;
        let data = if given.data.is_empty() { &data } else { &given.data };
        args.claim_with(&[&data[..], std::slice::from_ref(&program)].concat())?;
        data.iter().try_fold(Program::open(program)?, Program::with_data)?
    };
    Task::of(&program, method, &files)?.expect(task)?;
    Model::load(&program, method, files, tokenizer, &args.options()?)
}

fn read_picture(path: &Path) -> Result<Picture> {
    let file = files::read_or_stdin(path)?;
    let decoded = picture::decode(&file, memory::ensure_room);
    decoded.map(Picture::from).map_err(|why| why.within(format_args!("{}", path.display())))
}

/// Prints a model's text, which a terminal must not obey, and says whether the reader is still there.
fn print_text(text: &str) -> Result<bool> {
    let is_terminal = std::io::stdout().is_terminal();
    let is_escape = |c: char| is_terminal && c.is_control() && !matches!(c, '\n' | '\t');
    files::print_while_read(text.replace(is_escape, "\u{FFFD}"))
}
