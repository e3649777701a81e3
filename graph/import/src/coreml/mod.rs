//! Reads `CoreMLBackend` payloads: a package with a program in Apple's intermediate language, MIL, and its weights.

mod constants;
mod indexing;
mod layers;
mod movement;
mod node;
mod operators;
mod package;
mod proto;
mod recurrent;
mod resampling;

use pteron_runtime::{Bytes, CompileSpec, Result, ensure, error};

use self::node::Frame;
use self::package::Package;
use self::proto::{Block, Declaration};
use crate::array::{Body, Builder, Data, Inventory, Item, Kept, Named, Payload, tidy};
use crate::{Find, Subgraph};

/// The id that the exporter writes for these payloads.
pub const BACKEND: &str = "CoreMLBackend";

/// How deep loops may nest.
const MAX_DEPTH: usize = 4;

struct Program {
    /// With the state among them.
    parameters: Vec<Declaration>,
    block: Block,
    inputs: Vec<String>,
    outputs: Vec<String>,
    /// Whether its f16 is the model's own, and not the converter's choice for a device.
    rounds: bool,
}

pub fn open(bytes: Bytes, specs: &[CompileSpec], find: Find) -> Result<Box<dyn Subgraph>> {
    let Package { key, function: name, inputs, outputs, model, weights } = Package::open(bytes, find)?;
    let program = proto::shell::<proto::Model>(&model)?.program;
    let program =
        program.ok_or_else(|| error!(Unsupported, "its Core ML model is no ML program; export it again"))?;
    let function = proto::look_up(&proto::shell::<proto::Program>(&program)?.functions, name.as_bytes())?;
    let function: proto::Function =
        function.ok_or_else(|| error!(InvalidFile, "its Core ML model has no function {}", tidy(&name)))?;
    let block: Block = proto::look_up(&function.blocks, &function.opset)?
        .ok_or_else(|| error!(InvalidFile, "its Core ML function has no body"))?;
    let parameters =
        function.inputs.iter().map(|bytes| proto::whole(bytes)).collect::<Result<Vec<Declaration>>>()?;

    let states = parameters.iter().filter_map(|parameter| Some(&parameter.of.state.as_ref()?.wrapped.tensor));
    let kept = states.map(|state| Ok(Kept { dtype: state.element()?.0, shape: state.shape()?, first: None }));
    let mut inventory = Inventory {
        input_count: inputs.len(),
        data: vec![Data {
            key,
            size: weights.as_ref().map_or(0, |bytes| bytes.len() as u64),
            bytes: weights,
        }],
        kept: kept.collect::<Result<_>>()?,
        entry_count: parameters.len(),
        ..Inventory::default()
    };
    list(&block, 0, &mut inventory)?;
    let rounds = specs.iter().any(|spec| spec.key == "model_compute_precision" && *spec.value == *b"float32");
    Ok(Payload::boxed(inventory, Program { parameters, block, inputs, outputs, rounds }))
}

/// The nodes are the function's own operations, but for its constants. A loop's belong to the loop.
fn list(block: &Block, depth: usize, inventory: &mut Inventory) -> Result<()> {
    ensure!(depth <= MAX_DEPTH, Limit, "its loops nest over {MAX_DEPTH} deep");
    for operation in &block.operations {
        let proto::Heading { kind, blocks } = proto::shell(operation)?;
        // One operation may have many operands.
        inventory.entry_count += 1 + operation.len() / 256;
        if kind == "const" {
            continue;
        }
        inventory.lacks.extend(operators::find(&kind).is_none().then(|| tidy(&kind)));
        inventory.node_names.extend((depth == 0).then(|| tidy(&kind)));
        blocks.iter().try_for_each(|nested| list(&proto::shell(nested)?, depth + 1, inventory))?;
    }
    Ok(())
}

impl Body for Program {
    fn run<'b>(&self, b: &'b Builder<'b>, data: &[Data], inputs: Vec<Named<'b>>) -> Result<Vec<Named<'b>>> {
        let frame = Frame::new(b, data[0].bytes.clone(), self.rounds);
        let mut given = foldhash::HashMap::from_iter(self.inputs.iter().zip(inputs));
        let mut states = 0usize..;
        for parameter in &self.parameters {
            let named = match (&parameter.of.state, given.remove(&parameter.name)) {
                // Operations know a state by its number.
                (Some(_), _) => Item::from(states.next().unwrap_or_default()).into(),
                (None, Some(Named { item, source })) => Named {
                    item: node::as_declared(b.tensor(&item)?, parameter.of.tensor()?)?.into(),
                    source,
                },
                (None, None) => {
                    return Err(error!(InvalidFile, "its input {} is not given", tidy(&parameter.name)));
                }
            };
            frame.hold(&parameter.name, named);
        }
        frame.run(&self.block, true)?;
        self.outputs.iter().map(|name| frame.named(name)).collect()
    }
}
