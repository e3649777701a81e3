//! `pteron verify`

use std::path::Path;

use pteron::{Result, ensure};
use pteron_tools::verify::{AllowList, Dialect, Dialects, Runnable, Violation, verify};
use serde_json::{Value, json};

use crate::model::ProgramArgs;
use crate::plugins::PluginArgs;
use crate::text::{count, json_line, printable};
use crate::{claims, files, limits};

#[derive(clap::Args)]
pub struct Verify {
    #[command(flatten)]
    program: ProgramArgs,
    #[command(flatten)]
    plugins: PluginArgs,
    /// runnable, core-aten, functional, or a TOML file that lists what is allowed
    #[arg(long, value_name = "NAME|FILE.toml", default_value = "runnable")]
    dialect: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn execute(&self) -> Result<()> {
        let (mut dialects, mut runnable) =
            (Dialects::default(), Runnable::new(self.plugins.registry()?).with_limits(limits::current()));
        for path in &self.program.data {
            runnable = runnable.with_data(files::map(path)?);
        }
        dialects.add(runnable);
        let path = Path::new(&self.dialect);
        if files::extension(path) == "toml" || (dialects.find(&self.dialect).is_err() && path.is_file()) {
            self.report(&AllowList::parse(&files::read_text(path)?, &self.dialect, &dialects)?)
        } else {
            self.report(dialects.find(&self.dialect)?)
        }
    }

    fn report(&self, dialect: &dyn Dialect) -> Result<()> {
        let violations = verify(files::map(&self.program.model)?, dialect);
        claims::ensure_unchanged()?;
        let (model, name) = (self.program.model.display(), printable(dialect.name()));
        if self.json {
            let list = violations.iter().map(|Violation { method, instruction, rule, message, .. }| {
                json!({ "method": method, "instruction": instruction, "rule": rule, "message": message })
            });
            let list = Value::from_iter(list);
            files::print(json_line(
                json!({ "dialect": name, "ok": violations.is_empty(), "violations": list }),
            ))?;
        } else if violations.is_empty() {
            files::print(format_args!("{model} passes dialect `{name}`\n"))?;
        } else {
            files::print(String::from_iter(violations.iter().map(|violation| format!("{violation}\n"))))?;
        }
        let found = count(violations.len(), "violation");
        ensure!(violations.is_empty(), InvalidFile, "{model} has {found} of dialect `{name}`");
        Ok(())
    }
}
