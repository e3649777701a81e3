//! `pteron graph`

use std::path::PathBuf;

use pteron::{Result, bail};
use pteron_tools::draw::Drawing;

use crate::input::InputArgs;
use crate::model::MethodArgs;
use crate::saving::{OutputFile, save};
use crate::text::note;
use crate::{claims, files};

#[derive(clap::Args)]
#[command(after_help = "To see what is fused, the method is run once. With --no-optimize it is not run.")]
pub struct Graph {
    #[command(flatten)]
    model: MethodArgs,
    #[command(flatten)]
    inputs: InputArgs,
    /// Show the times in this output of `pteron profile --json`
    #[arg(long, value_name = "FILE.json")]
    profile: Option<PathBuf>,
    /// The file to write: a web page (.html), or a graph for Graphviz (.dot)
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

impl Graph {
    pub fn execute(&self) -> Result<()> {
        let render = match &*files::extension(&self.output) {
            "html" | "htm" => Drawing::to_html,
            "dot" | "gv" => Drawing::to_dot,
            _ => bail!(InvalidInput, "{} must end in .html or .dot", self.output.display()),
        };
        self.model.claim()?;
        self.inputs.claim()?;
        self.profile.iter().try_for_each(|path| claims::read(path))?;
        let output = OutputFile::claim("--output", &self.output)?;
        let path = &self.model.program.model;
        let (program, method) = super::read_with_method(path, self.model.method.as_deref())?;
        let mut drawing = Drawing::new(&program, &method)?;
        drawing.set_title(&format!("{}: {method}", path.file_name().unwrap_or_default().display()));
        if !self.model.no_optimize
            && let Err(error) = self.trace(&mut drawing)
        {
            note(format_args!("fused steps are not shown, since the method did not run: {error}"));
        }
        if let Some(path) = &self.profile {
            let added = drawing.add_profile(&files::read_text(path)?);
            added.map_err(|error| error.within(format_args!("{}", path.display())))?;
        }
        save(&output, |out| out.write_all(render(&drawing).as_bytes()))
    }

    fn trace(&self, drawing: &mut Drawing) -> Result<()> {
        let mut method = self.model.load()?;
        let meta = method.meta().clone();
        let calls = self.inputs.read_for(&meta, &self.model, "ones")?;
        calls.iter().take(1).try_for_each(|call| drawing.trace(&mut method, &call.values(&meta)?))
    }
}
