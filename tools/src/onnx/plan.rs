//! Hands a method to the runtime's decoder, without its weights being read or copied.

use std::collections::HashMap;
use std::sync::Arc;

use pteron::{Bytes, Registry, Result, error};
use pteron_import::regions::whole::Opaque;
use pteron_runtime::plan::Plan;
use pteron_runtime::{Delegate, Options};

use crate::model::{self, Data, Instruction, Method, Program, Value};

/// A program's named data. A nested program also sees that of the one around it.
pub struct Named<'a> {
    pub own: HashMap<String, Bytes>,
    pub outer: Option<&'a Named<'a>>,
}

impl Named<'_> {
    pub fn get(&self, key: &str) -> Result<Bytes> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        scopes.find_map(|scope| scope.own.get(key).cloned()).ok_or_else(|| {
            error!(NotFound, "weight \"{key}\" is stored outside the program; pass its .ptd file with --data")
        })
    }
}

/// `delegates` has an entry for each of the method's, which is `None` if its payload cannot be read. The registry only
/// tells the operators' signatures.
///
/// Where an operator has no kernel or a payload cannot be read, the plan calls an opaque delegate that takes nothing.
/// Then the instructions around it can still be followed.
pub fn decode(
    method: &Method,
    delegates: Vec<Option<Box<dyn Delegate>>>,
    named: &Named,
    registry: &Arc<Registry>,
) -> Result<Plan> {
    // The decoder reads files, so it is given one that has only the method's structure.
    let (mut bare, mut weights) = (method.clone(), Vec::new());
    for (index, value) in bare.values.iter_mut().enumerate() {
        let Value::Tensor(tensor) = value else { continue };
        let bytes = match &tensor.data {
            Data::Stored(bytes) => bytes.clone(),
            Data::External => named.get(tensor.name.as_deref().unwrap_or_default())?,
            _ => continue,
        };
        (tensor.data, tensor.name) = (Data::External, Some(index.to_string()));
        weights.push((index.to_string(), bytes));
    }
    let is_written = |&arg: &usize| method.tensor(arg).is_some_and(|tensor| !tensor.is_constant());
    for instruction in &mut bare.instructions {
        match instruction {
            // A call ends with its results.
            Instruction::Kernel { operator, args } if registry.kernel(operator).is_none() => {
                let args = Vec::from_iter(args.pop());
                *instruction = Instruction::Delegate { delegate: delegates.len(), args, scratch: Vec::new() };
            }
            Instruction::Delegate { delegate, args, .. }
                if matches!(delegates.get(*delegate), Some(None)) =>
            {
                args.retain(is_written);
            }
            _ => {}
        }
    }
    let ids = method.delegates.iter().map(|delegate| delegate.backend.clone()).chain([String::new()]);
    let opened = delegates.into_iter().chain([None]);
    let opened = opened.map(|delegate| delegate.unwrap_or_else(|| Box::new(Opaque { input_count: 0 })));
    let delegates = Vec::from_iter(ids.zip(opened));
    bare.delegates = vec![model::Delegate::new("", Bytes::default()); delegates.len()];

    let mut options = Options::new(registry.clone());
    // It bounds the copies of misaligned weights. No ONNX file could hold more.
    options.limits.max_memory = 2 << 30;
    let file = pteron_runtime::Program::new(Program::new([bare]).to_bytes()?)?;
    file.plan(&method.name, &options, delegates, weights)
}
