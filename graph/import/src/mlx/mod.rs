//! Reads `MLXBackend` payloads: chains of array instructions over numbered tensors and integers.
//!
//! Numbers are reused, with other shapes, so each write gives its number a new value. Only inputs, outputs, constants
//! and state declare their shapes.

mod control;
mod layers;
mod movement;
mod node;
mod operators;
mod quantized;

use pteron_graph::Constant;
use pteron_runtime::{Bytes, DType, MAX_RANK, Result, bail, ensure, error};
use pteron_schema::Table;

use self::node::Frame;
use crate::array::{Body, Builder, Data, Inventory, Item, Kept, Named, Payload, damaged};
use crate::{Find, Subgraph};

/// The id that the exporter writes for these payloads.
pub const BACKEND: &str = "MLXBackend";

/// The longest name of a constant.
const MAX_NAME: usize = 4096;

/// A tensor or an integer, by its number.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Slot {
    Tensor(usize),
    Int(usize),
}

/// A type and a shape.
type Declared = (DType, Vec<usize>);

struct Program {
    flatbuffer: Bytes,
    /// The chain that runs once, if there is one, and then the one for each call.
    chains: Vec<usize>,
    /// Each with the sizes that never vary, if it is a tensor.
    inputs: Vec<(Slot, Vec<Option<usize>>)>,
    outputs: Vec<Slot>,
    /// The type and shape of each of the first tensors, and of each entry of the inventory's data.
    constants: Vec<Declared>,
    /// The numbers of the tensors that are state.
    states: std::ops::Range<usize>,
}

pub fn open(bytes: Bytes, _: &[pteron_runtime::CompileSpec], find: Find) -> Result<Box<dyn Subgraph>> {
    let flatbuffer = bytes.slice(24..bytes.len()).filter(|_| bytes.get(4..8) == Some(b"MLX0"));
    let flatbuffer = flatbuffer.ok_or_else(|| {
        error!(InvalidFile, "its payload lacks MLX's identifier; download or export the file again")
    })?;
    pteron_runtime::ensure_room(flatbuffer.len().saturating_mul(64))?;
    let root = Table::root(&flatbuffer).map_err(damaged)?;
    let version = root.text(0, 16).map_err(damaged)?;
    ensure!(matches!(&*version, "" | "1"), Unsupported, "its payload has version {version:?}; update pteron");
    let count = |id| root.number::<u32>(id).map(|count| count.unwrap_or_default() as usize).map_err(damaged);
    let slots = |id| root.tables(id).map_err(damaged)?.map(slot).collect::<Result<Vec<_>>>();
    let metas = root.tables(14).map_err(damaged)?.collect::<Vec<_>>();
    let meta = |id: usize| {
        tensor_meta(*metas.get(id).ok_or_else(|| error!(InvalidFile, "tensor {id} is not described"))?)
    };
    let fixed = |id: usize| {
        let (dtype, sizes) = meta(id)?;
        let shape = sizes.into_iter().collect::<Option<Vec<_>>>();
        Ok((
            dtype,
            shape.ok_or_else(|| error!(Unsupported, "the constant or buffer {id} has a size that varies"))?,
        ))
    };

    let first_state = [count(1)?, count(2)?, count(3)?].into_iter().fold(0, usize::saturating_add);
    let states = first_state..first_state.saturating_add(count(4)?);
    let constants = (0..count(1)?).map(fixed).collect::<Result<Vec<_>>>()?;
    let kept = states.clone().map(|id| fixed(id).map(|(dtype, shape)| Kept { dtype, shape, first: None }));
    let input = |slot| Ok((slot, if let Slot::Tensor(id) = slot { meta(id)?.1 } else { Vec::new() }));
    let inputs = slots(10)?.into_iter().map(input).collect::<Result<Vec<_>>>()?;
    let init = root.number::<i32>(9).map_err(damaged)?.and_then(|chain| usize::try_from(chain).ok());
    let chains = Vec::from_iter(init.into_iter().chain([count(8)?]));

    let mut inventory = Inventory {
        input_count: inputs.len(),
        data: find_constants(root, &constants, flatbuffer.len(), find)?,
        kept: kept.collect::<Result<_>>()?,
        entry_count: metas.len(),
        ..Inventory::default()
    };
    list_nodes(root, &chains, flatbuffer.len(), &mut inventory)?;
    let outputs = slots(11)?;
    Ok(Payload::boxed(inventory, Program { flatbuffer, chains, inputs, outputs, constants, states }))
}

fn slot(table: Table) -> Result<Slot> {
    let index = table.number::<u32>(0).map_err(damaged)?.unwrap_or_default() as usize;
    let is_tensor = table.number::<u8>(1).map_err(damaged)?.unwrap_or_default() == 0;
    Ok(if is_tensor { Slot::Tensor(index) } else { Slot::Int(index) })
}

fn dtype_of(code: i64) -> Result<DType> {
    DType::from_code(code)
        .ok_or_else(|| error!(Unsupported, "it has a tensor of unknown type {code}; update pteron"))
}

/// A tensor's type, and those of its sizes that never vary.
fn tensor_meta(table: Table) -> Result<(DType, Vec<Option<usize>>)> {
    let dims = table.tables(0).map_err(damaged)?;
    ensure!(dims.len() <= MAX_RANK, Unsupported, "a tensor may have at most {MAX_RANK} axes");
    let size =
        |dim: Table| Ok(dim.number::<i32>(0).map_err(damaged)?.and_then(|size| usize::try_from(size).ok()));
    let dtype = dtype_of(table.number::<i8>(1).map_err(damaged)?.unwrap_or_default().into())?;
    Ok((dtype, dims.map(size).collect::<Result<_>>()?))
}

/// A constant's name is its key in the program's named data. The names of other tensors stand for nothing.
fn find_constants(root: Table, constants: &[Declared], len: usize, find: Find) -> Result<Vec<Data>> {
    let (mut keys, mut bytes_left) = (vec![None; constants.len()], 16 * len);
    for named in root.tables(13).map_err(damaged)? {
        let slot = named.table(1).map_err(damaged)?.map(slot).transpose()?;
        if let Some(Slot::Tensor(id)) = slot
            && let Some(key @ None) = keys.get_mut(id)
        {
            let name = key.insert(named.text(0, MAX_NAME).map_err(damaged)?);
            bytes_left = bytes_left.checked_sub(name.len()).ok_or_else(shared_too_often)?;
        }
    }
    let data = |(id, (key, (dtype, shape))): (usize, (Option<String>, &Declared))| {
        let key = key.ok_or_else(|| error!(InvalidFile, "constant {id} has no name"))?;
        let size = shape.iter().fold(dtype.size() as u64, |size, &axis| size.saturating_mul(axis as u64));
        Ok(Data { bytes: find(&key)?, key: Some(key), size })
    };
    keys.into_iter().zip(constants).enumerate().map(data).collect()
}

fn shared_too_often() -> pteron_runtime::Error {
    error!(InvalidFile, "its payload names the same tables far too often")
}

/// The instructions of a chain: the name of each, and its fields.
fn instructions<'a>(
    root: Table<'a>,
    chain: usize,
) -> Result<impl Iterator<Item = Result<(String, Table<'a>)>>> {
    let Some(chain) = root.tables(7).map_err(damaged)?.nth(chain) else {
        bail!(InvalidFile, "there is no chain {chain}")
    };
    Ok(chain.tables(0).map_err(damaged)?.map(|instruction| {
        let tag = instruction.number::<u8>(0).map_err(damaged)?.unwrap_or_default();
        let fields = instruction.table(1).map_err(damaged)?;
        Ok((operators::name(tag), fields.ok_or_else(|| error!(InvalidFile, "an instruction is empty"))?))
    }))
}

/// The nodes are those of the chains that are run directly. The others belong to the instructions that name them.
fn list_nodes(root: Table, run: &[usize], len: usize, inventory: &mut Inventory) -> Result<()> {
    let others = (0..root.tables(7).map_err(damaged)?.len()).filter(|chain| !run.contains(chain));
    ensure!(others.clone().count() <= 1 << 12, Limit, "its payload has over 4096 chains");
    for (index, chain) in run.iter().copied().chain(others).enumerate() {
        for instruction in instructions(root, chain)? {
            let (name, fields) = instruction?;
            inventory.entry_count += 1;
            if inventory.entry_count > len / 2 {
                return Err(shared_too_often());
            }
            if operators::find(&name).is_none() {
                inventory.lacks.push(operators::describe(&name, fields));
            }
            inventory.node_names.extend((index < run.len()).then_some(name));
        }
    }
    Ok(())
}

impl Body for Program {
    fn run<'b>(&self, b: &'b Builder<'b>, data: &[Data], inputs: Vec<Named<'b>>) -> Result<Vec<Named<'b>>> {
        let root = Table::root(&self.flatbuffer).map_err(damaged)?;
        let frame = Frame::new(b, root, self.states.clone());
        for (id, ((dtype, shape), data)) in self.constants.iter().zip(data).enumerate() {
            let constant: Constant = data.tensor(*dtype, shape)?;
            frame.hold(Slot::Tensor(id), b.constant(constant)?.into());
        }
        for ((slot, sizes), mut input) in self.inputs.iter().zip(inputs) {
            input.item = match (slot, &input.item) {
                (_, Item::None) => continue,
                (Slot::Tensor(_), item) => b.tensor(item)?.with_fixed(sizes)?.into(),
                (Slot::Int(_), item) => item.clone(),
            };
            frame.hold(*slot, input);
        }
        let mut positions = 0..;
        for (index, &chain) in self.chains.iter().enumerate() {
            // What the first of two chains makes follows from constants, so folding does it once. State would not.
            frame.forbid_state(index + 1 < self.chains.len());
            for (instruction, position) in instructions(root, chain)?.zip(&mut positions) {
                let (name, fields) = instruction?;
                b.node(position, &name, &mut || frame.run(&name, fields, Some(position)))?;
            }
        }
        self.outputs.iter().map(|&slot| frame.named(slot)).collect()
    }
}
