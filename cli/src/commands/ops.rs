//! `pteron ops`

use std::collections::BTreeSet;

use pteron::{Result, standard_registry};
use serde_json::json;

use crate::files;

#[derive(clap::Args)]
pub struct Ops {
    /// List only the names that contain this text, in any letter case
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Ops {
    pub fn execute(&self) -> Result<()> {
        let (registry, filter) = (standard_registry(), self.filter.to_lowercase());
        let wanted = |name: &&str| name.to_lowercase().contains(&filter);
        let operators: BTreeSet<&str> =
            registry.kernels().map(|kernel| kernel.name()).filter(wanted).collect();
        let backends: BTreeSet<&str> =
            registry.backends().map(|backend| backend.id()).filter(wanted).collect();
        if self.json {
            return files::print(format_args!(
                "{:#}\n",
                json!({ "operators": operators, "backends": backends })
            ));
        }
        let operators = operators.iter().map(|name| format!("{name}\n"));
        files::print(operators.chain(backends.iter().map(|id| format!("backend {id}\n"))).collect::<String>())
    }
}
