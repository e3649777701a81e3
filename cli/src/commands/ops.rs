//! `pteron ops`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pteron::needs::Survey;
use pteron::{Program, Result, standard_registry};
use serde_json::json;

use crate::text::{json_line, printable};
use crate::{claims, files, selective};

#[derive(clap::Args)]
pub struct Ops {
    /// List only what this .pte file needs, or only the names that contain this text, in any letter case
    #[arg(value_name = "MODEL|TEXT")]
    subject: Option<PathBuf>,
    /// Print the Rust source of a registry that links only what the model needs
    #[arg(long, requires = "subject", conflicts_with = "json")]
    rust: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// The names of operators, and the ids of backends.
type Names = (BTreeSet<String>, BTreeSet<String>);

impl Ops {
    pub fn execute(&self) -> Result<()> {
        let (operators, backends) = match self.subject.as_deref() {
            Some(model) if self.rust || files::extension(model) == "pte" => needed_by(model)?,
            Some(text) => containing(&text.to_string_lossy().to_lowercase()),
            None => containing(""),
        };
        if self.rust {
            return files::print(selective::registry_source(&operators, &backends));
        }
        if self.json {
            let names = json!({ "operators": operators, "backends": backends });
            return files::print(json_line(format_args!("{names:#}")));
        }
        let lines = operators.into_iter().chain(backends.iter().map(|id| format!("backend {id}")));
        files::print(lines.map(|line| format!("{}\n", printable(&line))).collect::<String>())
    }
}

fn containing(text: &str) -> Names {
    let registry = standard_registry();
    let wanted = |name: &str| name.to_lowercase().contains(text).then(|| name.into());
    (
        registry.kernels().filter_map(|kernel| wanted(kernel.name())).collect(),
        registry.backends().filter_map(|backend| wanted(backend.id())).collect(),
    )
}

/// By any of its methods.
fn needed_by(model: &Path) -> Result<Names> {
    claims::map(model)?;
    let (program, (mut operators, mut backends)) = (Program::open(model)?, Names::default());
    let mut survey = Survey::new(&program);
    for method in program.method_names() {
        let needs = survey.needs(&program.meta(method)?);
        operators.extend(needs.operators.into_keys());
        backends.extend(needs.backends.into_keys());
    }
    claims::ensure_unchanged()?;
    Ok((operators, backends))
}
