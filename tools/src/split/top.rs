//! The top level, which calls the stages in order.

use std::collections::HashMap;

use pteron::{Result, error};
use pteron_builder::planner::Home;

use super::Split;
use crate::assemble::{Draft, delegate_of, join_payloads};
use crate::model::{Pieces, Program, Value};
use crate::payload::EXECUTOR;

impl Split {
    /// One program with the original method's signature, which runs each stage as an `ExecutorBackend` delegate.
    pub fn top_level(&self) -> Result<Program> {
        let mut program = self.caller()?;
        join_payloads(&mut program)?;
        Ok(program)
    }

    /// The file of the [`top_level`](Self::top_level), with no weight copied.
    pub fn top_level_pieces(&self) -> Result<Pieces> {
        self.caller()?.to_pieces()
    }

    fn caller(&self) -> Result<Program> {
        let (mut top, mut named) = (Draft::new(&self.method), HashMap::new());
        let find = |named: &HashMap<&String, usize>, name: &String| {
            named.get(name).copied().ok_or_else(|| error!(InvalidInput, "no earlier stage gives {name}"))
        };
        for (name, value) in self.inputs.iter().zip(&self.input_values) {
            let input = top.push_blank(value.clone());
            top.method.inputs.push(input);
            named.insert(name, input);
        }
        for state in &self.state {
            let home = Home::State(top.spare_buffer());
            named.insert(&state.name, top.push(Value::Tensor(state.tensor.clone()), home));
        }
        for stage in &self.stages {
            let mut args = stage.inputs.iter().map(|name| find(&named, name)).collect::<Result<Vec<_>>>()?;
            let forward = stage.program.method("forward")?;
            for (name, &output) in stage.outputs.iter().zip(&forward.outputs) {
                let output = top.push_blank(forward.values.get(output).cloned().unwrap_or(Value::None));
                named.insert(name, output);
                args.push(output);
            }
            top.call_delegate(delegate_of(EXECUTOR, stage.program.to_pieces()?), args);
        }
        for state in &self.state {
            let (buffer, blocking) = (find(&named, &state.name)?, top.push_blank(Value::Bool(false)));
            top.call("aten::copy_", vec![buffer, find(&named, &state.next)?, blocking, buffer]);
        }
        top.method.outputs = self.outputs.iter().map(|name| find(&named, name)).collect::<Result<_>>()?;
        Ok(Program::new([top.finish()]))
    }
}
