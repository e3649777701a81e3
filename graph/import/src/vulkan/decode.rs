//! Reads a payload's tables, and finds the buffers that it keeps.

use foldhash::HashMap;
use pteron_runtime::plan::Operand;
use pteron_runtime::{Bytes, DType, MAX_RANK, Result, Scalar, bail, ensure, error};
use pteron_schema::Table;

use super::operators;
use crate::Find;
use crate::array::{Data, Inventory, Kept, damaged, tidy};

/// The longest name, string or key.
const MAX_TEXT: usize = 1024;

pub(super) enum Value {
    None,
    Number(Scalar),
    /// The shape is an upper bound.
    Tensor {
        dtype: DType,
        shape: Vec<usize>,
        constant: Option<usize>,
    },
    Ints(Vec<i64>),
    /// A string, or a list of floats or bools.
    Literal(Operand),
    List(Vec<usize>),
    /// An integer that a call makes.
    Symbol,
}

/// Every id in it is that of a value, and every constant is in the inventory.
pub(super) struct Program {
    pub values: Vec<Value>,
    /// Each operator, with the ids of its arguments and then of its result.
    pub calls: Vec<(String, Vec<usize>)>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub is_read: Vec<bool>,
    /// The state that some values stand for.
    pub states: HashMap<usize, usize>,
}

struct Reader {
    value_count: usize,
    /// Tables can be shared, so what is copied out of them is counted.
    bytes_left: usize,
}

pub(super) fn decode(bytes: &Bytes, find: Find) -> Result<(Program, Inventory)> {
    let [flatbuffer, inline] = parts(bytes)?;
    pteron_runtime::ensure_room(flatbuffer.len().saturating_mul(32))?;
    let root = Table::root(&flatbuffer).map_err(damaged)?;
    let tables = |id| root.tables(id).map_err(damaged);
    let reader = &mut Reader { value_count: tables(2)?.len(), bytes_left: 4 * flatbuffer.len() };
    let data = tables(5)?.map(|table| reader.data(table, &inline, find)).collect::<Result<Vec<_>>>()?;
    let values = tables(2)?.map(|table| reader.value(table, data.len())).collect::<Result<Vec<_>>>()?;
    let calls = tables(1)?
        .map(|call| Ok((reader.text(call, 1)?, reader.ids(call, 2)?)))
        .collect::<Result<Vec<_>>>()?;
    let (inputs, outputs) = (reader.ids(root, 3)?, reader.ids(root, 4)?);

    let mut is_read = vec![false; values.len()];
    let read = calls.iter().flat_map(|(_, ids)| ids.split_last().map_or(&[][..], |(_, args)| args));
    read.chain(&outputs).for_each(|&id| is_read[id] = true);
    for (id, value) in values.iter().enumerate() {
        if let (Value::List(ids), true) = (value, is_read[id]) {
            ids.iter().for_each(|&id| is_read[id] = true);
        }
    }
    let mut program = Program { values, calls, inputs, outputs, is_read, states: HashMap::default() };
    let names = program.calls.iter().map(|(name, _)| name);
    let inventory = Inventory {
        input_count: program.inputs.len(),
        node_names: names.clone().map(|name| tidy(name)).collect(),
        lacks: names.filter(|name| operators::find(name).is_none()).map(|name| tidy(name)).collect(),
        entry_count: program.values.len() + program.calls.len() + data.len(),
        kept: program.find_states(),
        data,
    };
    Ok((program, inventory))
}

/// The flatbuffer, and the constants that have no key.
fn parts(bytes: &Bytes) -> Result<[Bytes; 2]> {
    let mut parts = [bytes.clone(), Bytes::default()];
    if let Some((header, b"VH00")) = bytes.first_chunk::<30>().map(|header| (header, &header[4..8])) {
        let number = |range: std::ops::Range<usize>| {
            let number = header[range].iter().rev().fold(0u64, |number, &byte| number << 8 | u64::from(byte));
            usize::try_from(number).ok()
        };
        // A length of 0 stands for the rest.
        let part = |start: usize, len: usize| {
            bytes.slice(start..if len == 0 { bytes.len() } else { start.checked_add(len)? })
        };
        let find = |start, len| part(number(start)?, number(len)?);
        let flatbuffer =
            find(10..14, 14..18).ok_or_else(|| error!(InvalidFile, "its payload is truncated"))?;
        parts = [flatbuffer, find(18..22, 22..30).unwrap_or_default()];
    }
    match parts[0].get(4..8) {
        Some(b"VK00") => Ok(parts),
        Some(&[b'V', b'K', a, b]) => Err(damaged(pteron_schema::FormatError::Version([b'V', b'K', a, b]))),
        _ => bail!(InvalidFile, "its payload lacks Vulkan's identifier; download or export the file again"),
    }
}

impl Reader {
    fn count(&mut self, bytes: usize) -> Result<()> {
        let left = self.bytes_left.checked_sub(bytes + 1);
        self.bytes_left =
            left.ok_or_else(|| error!(InvalidFile, "its payload names the same tables far too often"))?;
        Ok(())
    }

    fn text(&mut self, table: Table, id: usize) -> Result<String> {
        let text = table.text(id, MAX_TEXT).map_err(damaged)?;
        // A name is stored once for all its calls, each of which takes more than an eighth as much.
        self.count(text.len() / 8).map(|()| text)
    }

    fn numbers<T: pteron_schema::Number>(&mut self, table: Table, id: usize) -> Result<Vec<T>> {
        let numbers = table.numbers(id).map_err(damaged)?;
        self.count(numbers.len() * 4).map(|()| numbers.collect())
    }

    fn ids(&mut self, table: Table, id: usize) -> Result<Vec<usize>> {
        let ids = self.numbers::<u32>(table, id)?;
        let unknown = ids.iter().find(|&&id| id as usize >= self.value_count);
        ensure!(unknown.is_none(), InvalidFile, "its payload has no value {}", *unknown.unwrap_or(&0) as i32);
        Ok(ids.into_iter().map(|id| id as usize).collect())
    }

    fn data(&mut self, table: Table, inline: &Bytes, find: Find) -> Result<Data> {
        let [offset, size] =
            [0, 1].map(|id| table.number::<u64>(id).map(Option::unwrap_or_default).map_err(damaged));
        let (offset, size, key) = (offset?, size?, self.text(table, 2)?);
        if offset == u64::MAX {
            return Ok(Data { bytes: find(&key)?, key: Some(key), size });
        }
        let range = usize::try_from(offset).ok().zip(usize::try_from(size).ok());
        let bytes = range.and_then(|(start, len)| {
            if len == 0 { Some(Bytes::default()) } else { inline.slice(start..start.checked_add(len)?) }
        });
        ensure!(bytes.is_some(), InvalidFile, "a constant lies outside its payload");
        Ok(Data { key: None, size, bytes })
    }

    fn value(&mut self, value: Table, data_count: usize) -> Result<Value> {
        let (tag, table) = (value.number::<u8>(0).map_err(damaged)?, value.table(1).map_err(damaged)?);
        let (Some(tag @ 2..), Some(table)) = (tag, table) else { return self.count(4).map(|()| Value::None) };
        self.count(8)?;
        Ok(match tag {
            2 => Value::Number(Scalar::Int(table.number(0).map_err(damaged)?.unwrap_or_default())),
            3 => Value::Number(Scalar::Double(table.number(0).map_err(damaged)?.unwrap_or_default())),
            4 => Value::Number(Scalar::Bool(table.number(0).map_err(damaged)?.unwrap_or_default())),
            5 => self.tensor(table, data_count)?,
            6 => Value::Ints(self.numbers(table, 0)?),
            7 => Value::Literal(Operand::Doubles(self.numbers(table, 0)?.into())),
            8 => Value::Literal(Operand::Bools(self.numbers(table, 0)?.into())),
            9 => Value::List(self.ids(table, 0)?),
            10 => Value::Literal(Operand::Text(self.text(table, 0)?.into())),
            11 => Value::Symbol,
            _ => bail!(Unsupported, "its payload has a value of unknown kind {tag}; update pteron"),
        })
    }

    fn tensor(&mut self, table: Table, data_count: usize) -> Result<Value> {
        use DType::{Bool, F16, F32, F64, I8, I32, I64, U8};
        let code = table.number::<u8>(0).map_err(damaged)?.unwrap_or_default();
        let Some(&dtype) = [Bool, U8, I8, I32, F16, F32, F64, I64].get(usize::from(code)) else {
            bail!(Unsupported, "its payload has a tensor of unknown type {code}; update pteron");
        };
        let shape = Vec::from_iter(self.numbers::<u32>(table, 1)?.into_iter().map(|size| size as usize));
        ensure!(shape.len() <= MAX_RANK, Unsupported, "a tensor may have at most {MAX_RANK} axes");
        // An absent index is that of the first constant.
        let constant = usize::try_from(table.number::<i32>(2).map_err(damaged)?.unwrap_or_default()).ok();
        ensure!(constant.is_none_or(|index| index < data_count), InvalidFile, "its payload lacks a constant");
        Ok(Value::Tensor { dtype, shape, constant })
    }
}

impl Program {
    /// Nothing marks a buffer. It is a constant that attention takes as its cache, or one whose copy from `prepack` is
    /// written again.
    fn find_states(&mut self) -> Vec<Kept> {
        let (mut kept, mut packed) = (Vec::new(), HashMap::default());
        for (name, ids) in &self.calls {
            let Some((result, args)) = ids.split_last() else { continue };
            let changed = operators::caches(name).iter().filter_map(|&position| args.get(position));
            for &id in changed.chain(packed.contains_key(result).then_some(result)) {
                let source = packed.get(&id).copied().unwrap_or(id);
                if let Value::Tensor { dtype, shape, constant: first @ Some(_) } = &self.values[source] {
                    let state = *self.states.entry(source).or_insert_with(|| {
                        kept.push(Kept { dtype: *dtype, shape: shape.clone(), first: *first });
                        kept.len() - 1
                    });
                    self.states.insert(id, state);
                }
            }
            if let ("et_vk.prepack.default", &[source]) = (&**name, args) {
                packed.entry(*result).or_insert(source);
            }
        }
        kept
    }
}
