//! A split as files.

use pteron::Result;
use serde_json::{Value, json};

use super::{SharedState, Split, Stage};
use crate::model::{Data, Pieces};

impl Split {
    /// The files of `pteron split`, by name: `0.pte`, `1.pte`, ..., any initial state, and last `manifest.json`.
    pub fn files(&self) -> Result<Vec<(String, Vec<u8>)>> {
        self.pieces()?.into_iter().map(|(name, pieces)| Ok((name, pieces.to_vec()?))).collect()
    }

    /// The same [`files`](Self::files), with no weight copied.
    pub fn pieces(&self) -> Result<Vec<(String, Pieces)>> {
        let mut files = Vec::new();
        let (mut stages, mut state) = (Vec::new(), Vec::new());
        for (number, Stage { tag, program, inputs, outputs, instructions, values }) in
            self.stages.iter().enumerate()
        {
            let file = format!("{number}.pte");
            stages.push(json!({
                "file": file, "tag": tag, "inputs": inputs, "outputs": outputs,
                "instructions": Vec::from_iter(instructions), "values": Vec::from_iter(values),
            }));
            files.push((file, program.to_pieces()?));
        }
        for SharedState { name, next, tensor } in &self.state {
            let initial = match &tensor.data {
                Data::Stored(bytes) => {
                    files.push((format!("{name}.bin"), bytes.clone().into()));
                    json!({ "file": format!("{name}.bin") })
                }
                Data::External => json!({ "key": tensor.name }),
                _ => Value::Null,
            };
            state.push(json!({
                "name": name, "next": next, "initial": initial,
                "dtype": tensor.dtype.name(), "shape": tensor.shape, "dim_order": tensor.dim_order,
            }));
        }
        let Self { method, inputs, outputs, .. } = self;
        let lines =
            |items: &[Value]| items.iter().map(|item| format!("\n    {item}")).collect::<Vec<_>>().join(",");
        // A line for each stage: pretty-printing would give each number of the mappings a line of its own.
        let manifest = format!(
            "{{\n  \"method\": {},\n  \"inputs\": {},\n  \"outputs\": {},\n  \"state\": [{}],\n  \"stages\": [{}]\n}}\n",
            json!(method),
            json!(inputs),
            json!(outputs),
            lines(&state),
            lines(&stages)
        );
        files.push(("manifest.json".into(), manifest.into_bytes().into()));
        Ok(files)
    }
}
