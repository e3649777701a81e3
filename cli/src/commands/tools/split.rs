//! `pteron split`

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pteron::units::size;
use pteron::{Result, bail, error};
use pteron_tools::model::Program;
use pteron_tools::split::{self, split_at, split_by_tags};
use serde_json::Value;

use crate::saving::{self, Batch, OutputFile};
use crate::text::{count, note, table};
use crate::{claims, files};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("how").required(true))]
pub struct Split {
    /// The .pte file
    model: PathBuf,
    /// The method [default: forward, or the only one]
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// Start a new stage at each of these instructions, which `pteron graph` numbers
    #[arg(long, value_name = "N[,N...]", value_delimiter = ',', group = "how")]
    at: Vec<usize>,
    /// A tag for each instruction: one on each line, or JSON as {"order": [...], "tags": [...]}
    ///
    /// With no order, the stages come in the order in which their tags first appear.
    #[arg(long, value_name = "FILE", group = "how")]
    tags: Option<PathBuf>,
    /// The folder for 0.pte, 1.pte, ... and manifest.json
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    /// Also write one program that calls the stages in order
    #[arg(long, value_name = "FILE.pte")]
    top_level: Option<PathBuf>,
}

impl Split {
    pub fn execute(&self) -> Result<()> {
        saving::create_folder(&self.output)?;
        let top_level =
            self.top_level.as_ref().map(|path| OutputFile::claim("--top-level", path)).transpose()?;
        self.tags.iter().try_for_each(|path| claims::read(path))?;
        let (program, method) = super::read_with_method(&self.model, self.method.as_deref())?;
        let split = match &self.tags {
            Some(path) => by_file(&program, &method, path)?,
            None => split_at(&program, &method, &self.at)?,
        };
        let (contents, mut batch) = (split.pieces()?, Batch::default());
        let claim = |(name, _): &(String, _)| OutputFile::claim("--output", &self.output.join(name));
        let files = contents.iter().map(claim).collect::<Result<Vec<_>>>()?;
        if let Some(file) = &top_level {
            let pieces = split.top_level_pieces()?;
            batch.add(file, |out| pieces.write_to(out))?;
        }
        for (file, (_, pieces)) in files.iter().zip(&contents) {
            batch.add(file, |out| pieces.write_to(out))?;
        }
        batch.commit()?;
        let stale = self.output.join(format!("{}.pte", split.stages.len()));
        if stale.exists() {
            note(format_args!("{} was already there, and is not part of this split", stale.display()));
        }
        files::print(table(
            0,
            split.stages.iter().zip(&contents).map(|(stage, (name, pieces))| {
                let (inputs, outputs) =
                    (count(stage.inputs.len(), "input"), count(stage.outputs.len(), "output"));
                [
                    name.clone(),
                    size(pieces.size()),
                    count(stage.instructions.len(), "instruction"),
                    inputs,
                    outputs,
                ]
            }),
        ))
    }
}

fn by_file(program: &Program, method: &str, path: &Path) -> Result<split::Split> {
    let (text, name) = (files::read_text(path)?, path.display());
    let (order, tags) = if text.trim_start().starts_with(['{', '[']) {
        let json: Value = serde_json::from_str(&text)
            .map_err(|why| error!(InvalidInput, "{name} is not valid JSON: {why}"))?;
        let tag = |tag: &Value| match tag {
            Value::Null => Ok(None),
            Value::String(tag) => Ok(Some(tag.clone())),
            Value::Number(tag) => Ok(Some(tag.to_string())),
            _ => bail!(InvalidInput, "{name} has a tag that is neither a string nor a number"),
        };
        let list = |list: &Value| match list {
            Value::Array(items) => items.iter().map(tag).collect::<Result<Vec<_>>>(),
            _ => bail!(InvalidInput, "{name} must hold {{\"order\": [TAG, ...], \"tags\": [TAG, ...]}}"),
        };
        (json.get("order").map(list).transpose()?, list(json.get("tags").unwrap_or(&json))?)
    } else {
        let lines = text.trim_end().split('\n').map(str::trim);
        (None, lines.map(|tag| (!tag.is_empty()).then(|| tag.to_string())).collect())
    };
    let mut seen = HashSet::new();
    let order: Vec<&str> = match &order {
        Some(order) => order.iter().flatten().map(String::as_str).collect(),
        None => tags.iter().flatten().map(String::as_str).filter(|tag| seen.insert(*tag)).collect(),
    };
    split_by_tags(program, method, &order, &Vec::from_iter(tags.iter().map(Option::as_deref)))
}
