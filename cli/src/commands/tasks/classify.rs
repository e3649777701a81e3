//! `pteron classify`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use pteron::{Result, error};
use pteron_models::{Class, Request, Task};

use crate::files;
use crate::model::MethodArgs;
use crate::text::{json_line, table};

#[derive(clap::Args)]
pub struct Classify {
    #[command(flatten)]
    model: MethodArgs,
    /// A PNG, JPEG, WebP, BMP or GIF file; - is stdin
    picture: PathBuf,
    /// How many classes to print [default: 5]
    #[arg(long, value_name = "K")]
    top: Option<NonZeroUsize>,
    /// Print a list of {"class", "label", "probability"}, best first
    #[arg(long)]
    json: bool,
}

impl Classify {
    pub fn execute(&self) -> Result<()> {
        crate::claims::read(&self.picture)?;
        let mut model = super::open(&self.model, Task::Classify, None)?;
        let classes = model
            .classify(&super::read_picture(&self.picture)?, self.top.map_or(Request::TOP, usize::from))?;
        if self.json {
            return files::print(json_line(serde_json::to_string(&classes).map_err(|why| error!("{why}"))?));
        }
        let row = |Class { index, label, probability, .. }| {
            [format!("{:5.1}%", 100.0 * probability), label, format!("(class {index})")]
        };
        files::print(table(1, classes.into_iter().map(row)))
    }
}
