//! `pteron devices`

use pteron::{Adapter, Result};
use serde_json::{Value, json};

use crate::files;
use crate::text::{json_line, printable, table};

#[derive(clap::Args)]
pub struct Devices {
    /// Print one JSON list
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn execute(&self) -> Result<()> {
        let adapters = pteron::adapters()?;
        let best = adapters.iter().position(|adapter| adapter.kind != "software");
        let choice = |index: usize| match best {
            Some(best) if best == index => "gpu".into(),
            _ => format!("gpu:{}", adapters[index].name),
        };
        if self.json {
            let each = adapters.iter().enumerate().map(|(index, Adapter { name, kind, api, driver, .. })| {
                json!({ "device": choice(index), "name": name, "kind": kind, "api": api, "driver": driver })
            });
            let cpu = json!({ "device": "cpu", "name": "CPU", "kind": "cpu", "api": null, "driver": null });
            return files::print(json_line(Value::from_iter([cpu].into_iter().chain(each))));
        }
        let rows = adapters.iter().enumerate().map(|(index, Adapter { name, kind, api, driver, .. })| {
            let device = if best == Some(index) { format!("gpu, or gpu:{name}") } else { choice(index) };
            [&*device, kind, api, driver].map(printable)
        });
        let first = [["--device", "kind", "API", "driver"], ["cpu", "the default", "", ""]];
        let note = match best {
            Some(_) => "",
            None if cfg!(not(feature = "gpu")) => {
                "This build has no GPU support; build it with the feature `gpu`.\n"
            }
            None if adapters.is_empty() => {
                "No Vulkan, Metal or DirectX 12 adapter was found; install the GPU's driver.\n"
            }
            None => "There is no hardware GPU. A software adapter is slow, and is used only by its name.\n",
        };
        files::print(format_args!(
            "{}{note}",
            table(0, first.map(|row| row.map(String::from)).into_iter().chain(rows))
        ))
    }
}
