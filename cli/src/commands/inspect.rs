//! `pteron inspect`

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use pteron::needs::{Needs, Survey};
use pteron::units::size;
use pteron::{DimOrder, FileSizes, MethodMeta, Options, Program, Registry, Result, Stretch, ValueInfo};
use serde_json::{Value, json};

use crate::device::{DeviceArgs, parts_json, parts_text};
use crate::model::ProgramArgs;
use crate::plugins::PluginArgs;
use crate::text::{count, json_line, printable, table};
use crate::{claims, files, formats, limits};

/// How many external keys the text names; the JSON has them all.
const KEYS_SHOWN: usize = 8;

#[derive(clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    program: ProgramArgs,
    #[command(flatten)]
    plugins: PluginArgs,
    /// Describe only this method
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    #[command(flatten)]
    device: DeviceArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// What this build and the data files provide.
struct Provided<'a> {
    registry: Registry,
    keys: HashSet<&'a str>,
}

impl Inspect {
    pub fn execute(&self) -> Result<()> {
        self.program.claim()?;
        let program = Program::open(&self.program.model)?;
        let with_data = self.program.data.iter().try_fold(program.clone(), Program::with_data)?;
        let provided = Provided { registry: self.plugins.registry()?, keys: with_data.data_keys().collect() };
        let metas = match &self.method {
            Some(name) => vec![program.meta(name)?],
            None => program.method_names().map(|name| program.meta(name)).collect::<Result<_>>()?,
        };
        let (sizes, mut survey) = (program.file_sizes(), Survey::new(&program));
        let placed = metas.iter().map(|meta| self.placement(&with_data, meta)).collect::<Result<Vec<_>>>()?;
        let methods = metas.iter().zip(placed).map(|(meta, parts)| (meta, survey.needs(meta), parts));

        if self.json {
            let mut bytes = Value::from_iter(parts(&sizes));
            bytes["total"] = sizes.total.into();
            let methods = Value::from_iter(methods.map(|(meta, needs, parts)| {
                let mut method = provided.json(meta, &needs);
                parts.into_iter().for_each(|parts| method["parts"] = parts_json(&parts));
                method
            }));
            claims::ensure_unchanged()?;
            return files::print(json_line(format_args!(
                "{:#}",
                json!({ "file_bytes": bytes, "methods": methods })
            )));
        }
        let rows = parts(&sizes).into_iter().filter(|(_, bytes)| *bytes > 0).map(|(part, bytes)| {
            let share = format!("{:.1}%", 100.0 * bytes as f64 / sizes.total as f64);
            [size(bytes as u64), share, part.replace('_', " ")]
        });
        let (name, total) = (printable(&self.program.model.to_string_lossy()), size(sizes.total as u64));
        let text = |(meta, needs, parts): (_, _, Option<Vec<Stretch>>)| {
            provided.text(meta, &needs) + &parts.as_deref().map(parts_text).unwrap_or_default()
        };
        let methods: String = methods.map(text).collect();
        claims::ensure_unchanged()?;
        files::print(format_args!(
            "{name}: {total}, {}\n{}{methods}",
            count(metas.len(), "method"),
            table(2, rows)
        ))
    }

    /// What runs where, if a GPU was asked for. Only loading the method can tell.
    fn placement(&self, program: &Program, meta: &MethodMeta) -> Result<Option<Vec<Stretch>>> {
        if !self.device.is_gpu() || meta.instruction_count() == 0 {
            return Ok(None);
        }
        let report = Arc::new(Mutex::default());
        let options = Options::new().registry(self.plugins.registry()?).limits(limits::current());
        program.method_with(meta.name(), &self.device.apply(options).report(report.clone()))?;
        Ok(report.lock().ok().map(|parts| parts.clone()))
    }
}

fn parts(sizes: &FileSizes) -> [(&'static str, usize); 6] {
    [
        ("structure", sizes.structure),
        ("constants", sizes.constants),
        ("initial_values", sizes.initial_values),
        ("delegate_payloads", sizes.payloads),
        ("delegate_weights", sizes.named_data),
        ("padding", sizes.padding),
    ]
}

impl Provided<'_> {
    fn text(&self, meta: &MethodMeta, needs: &Needs) -> String {
        let mut rows = Vec::new();
        for (role, infos) in [("input", meta.inputs()), ("output", meta.outputs())] {
            rows.extend(
                infos.iter().enumerate().map(|(index, info)| [format!("{role} {index}"), describe(info)]),
            );
        }
        if meta.instruction_count() > 0 {
            let arenas = count(meta.arena_sizes().len(), "arena");
            rows.push(["memory".into(), format!("{} for tensors, with {arenas}", size(meta.bytes_needed()))]);
            rows.push(["instructions".into(), meta.instruction_count().to_string()]);
        }
        let mut text = format!("\nmethod {}\n{}", printable(meta.name()), table(0, rows));

        let note = |is_there: bool| if is_there { "" } else { "  (missing)" };
        let operators = needs.operators.iter().map(|(name, calls)| {
            [format!("{calls:6}"), format!("{name}{}", note(self.registry.kernel(name).is_some()))]
        });
        if !needs.operators.is_empty() {
            _ = write!(text, "  operators\n{}", table(1, operators));
        }
        for (id, lowered) in &needs.backends {
            let (delegates, bytes) =
                (count(lowered.delegates, "delegate"), size(lowered.payload_bytes as u64));
            let note = note(self.registry.backend(id).is_some());
            let nodes = lowered.nodes.iter().map(|(kind, nodes)| [format!("{nodes:6}"), kind.to_string()]);
            _ = write!(text, "  backend {}: {delegates}, {bytes}{note}\n{}", printable(id), table(1, nodes));
        }
        let keys = &needs.external_keys;
        if !keys.is_empty() {
            let missing = keys.iter().filter(|key| !self.keys.contains(key.as_str())).count();
            _ = writeln!(
                text,
                "  external weights: {}, of which {missing} still to pass with --data",
                keys.len()
            );
            for key in keys.iter().take(KEYS_SHOWN) {
                _ = writeln!(text, "    {}{}", printable(key), note(self.keys.contains(key.as_str())));
            }
            text += if keys.len() > KEYS_SHOWN { "    ... (--json lists all)\n" } else { "" };
        }
        text
    }

    fn json(&self, meta: &MethodMeta, needs: &Needs) -> Value {
        let operators = needs.operators.iter().map(|(name, calls)| {
            json!({ "name": name, "calls": calls, "available": self.registry.kernel(name).is_some() })
        });
        let backends = needs.backends.iter().map(|(id, lowered)| {
            json!({
                "id": id, "available": self.registry.backend(id).is_some(),
                "delegates": lowered.delegates, "payload_bytes": lowered.payload_bytes, "nodes": lowered.nodes,
            })
        });
        let keys = needs.external_keys.iter();
        let keys = keys.map(|key| json!({ "key": key, "available": self.keys.contains(key.as_str()) }));
        json!({
            "name": meta.name(),
            "inputs": Value::from_iter(meta.inputs().iter().map(describe_json)),
            "outputs": Value::from_iter(meta.outputs().iter().map(describe_json)),
            "bytes_needed": meta.bytes_needed(),
            "arena_sizes": meta.arena_sizes(),
            "instructions": meta.instruction_count(),
            "operators": Value::from_iter(operators),
            "backends": Value::from_iter(backends),
            "external_keys": Value::from_iter(keys),
        })
    }
}

fn describe(info: &ValueInfo) -> String {
    match info {
        ValueInfo::Tensor(tensor) if tensor.dim_order() != DimOrder::CONTIGUOUS => {
            format!("{tensor}, dim order {:?}", Vec::from_iter(tensor.dim_order().axes(tensor.shape().len())))
        }
        _ => info.to_string(),
    }
}

fn describe_json(info: &ValueInfo) -> Value {
    match info {
        ValueInfo::Tensor(tensor) => json!({
            "kind": "tensor", "dtype": tensor.dtype().name(), "shape": tensor.shape(),
            "dynamic": tensor.is_dynamic(),
            "dim_order": Vec::from_iter(tensor.dim_order().axes(tensor.shape().len())),
        }),
        ValueInfo::Scalar(scalar) => {
            json!({ "kind": "scalar", "value": formats::json::number((*scalar).into()) })
        }
        ValueInfo::Text(text) => json!({ "kind": "text", "value": text }),
        _ => json!({ "kind": "none" }),
    }
}
