//! `pteron lower`

use std::path::PathBuf;

use pteron::{Bytes, Result};
use pteron_tools::lower::{built_in, lower_to_file};

use crate::saving::{OutputFile, save};
use crate::text::{count, note};

#[derive(clap::Args)]
pub struct Lower {
    /// The .pte file
    model: PathBuf,
    /// backend_demo (sums) or ExecutorBackend (anything, as a nested program)
    #[arg(long, value_name = "ID")]
    backend: String,
    /// A compile spec to store with each delegate (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = spec)]
    spec: Vec<(String, Bytes)>,
    /// The .pte file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

impl Lower {
    pub fn execute(&self) -> Result<()> {
        let backend = built_in(&self.backend)?;
        let output = OutputFile::claim("--output", &self.output)?;
        let lowered = lower_to_file(&super::read(&self.model)?, backend, &self.spec)?;
        save(&output, |out| lowered.program.write_to(out))?;
        note(match lowered.calls {
            0 => format!("{} supports none of the instructions, so nothing was lowered", self.backend),
            calls => format!(
                "{} became {}",
                count(lowered.instructions, "instruction"),
                count(calls, "delegate call")
            ),
        });
        Ok(())
    }
}

fn spec(text: &str) -> Result<(String, Bytes), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.as_bytes().to_vec().into()))
}
