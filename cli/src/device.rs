//! `--device` and `--placement`, and what `inspect` says of them.

use std::fmt::Write;

use pteron::{Device, Options, Placement, Stretch};
use serde_json::{Value, json};

use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct DeviceArgs {
    /// Where to run: cpu, gpu for the best hardware adapter, or gpu:NAME for one that `pteron devices` lists
    #[arg(long, value_name = "DEVICE", default_value = "cpu")]
    pub device: Device,
    /// What goes to a GPU: auto for what pays for its transfers, or all for all that it supports
    #[arg(long, value_name = "HOW", default_value = "auto")]
    placement: Placement,
}

impl DeviceArgs {
    pub fn is_gpu(&self) -> bool {
        self.device != Device::Cpu
    }

    pub fn apply(&self, options: Options) -> Options {
        options.device(self.device.clone()).placement(self.placement)
    }
}

pub fn parts_text(parts: &[Stretch]) -> String {
    let mut text = format!("  placement: {}\n", count(parts.len(), "part"));
    for Stretch { device, operations, instructions: [first, last], end, reasons, .. } in parts {
        _ = writeln!(
            text,
            "    {device}  {} from instructions {first} to {last}",
            count(*operations, "operation")
        );
        reasons.iter().for_each(|reason| _ = writeln!(text, "         is here for {}", printable(reason)));
        _ = writeln!(text, "         ends at {}", printable(end));
    }
    text
}

pub fn parts_json(parts: &[Stretch]) -> Value {
    Value::from_iter(parts.iter().map(|Stretch { device, operations, instructions, end, reasons, .. }| {
        json!({ "device": device, "operations": operations, "instructions": instructions, "end": end, "reasons": reasons })
    }))
}
