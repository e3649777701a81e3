//! A payload's values, and what stands for each in the graph.
//!
//! Declared shapes are trusted only for constants. Values of f16 and bf16 are computed in f32.

use std::collections::HashMap;

use pteron_cpu::graph::{Constant, Graph, Op, ValueId};
use pteron_runtime::{Bytes, DType, Result, bail, ensure, error};
use pteron_schema::xnn;

pub(crate) const INPUT: u32 = 1;
const OUTPUT: u32 = 2;
/// The id of a value that is not there.
const ABSENT: u32 = u32::MAX;

pub(crate) fn dense(value: xnn::Value) -> Option<xnn::Dense> {
    value.data_as_dense().or_else(|| value.data_as_quantized()?.dense())
}

pub(crate) struct Values<'a> {
    pub graph: &'a mut Graph,
    declared: HashMap<u32, xnn::Dense<'a>>,
    constants: &'a [Bytes],
    made: HashMap<u32, ValueId>,
    /// The id of each output, by its position among the call's arguments.
    outputs: HashMap<usize, u32>,
}

impl<'a> Values<'a> {
    pub fn new(
        graph: &'a mut Graph,
        source: xnn::Graph<'a>,
        constants: &'a [Bytes],
        inputs: &[Option<ValueId>],
    ) -> Result<Self> {
        let (declared, made, outputs) = Default::default();
        let mut values = Self { graph, declared, constants, made, outputs };
        for value in source.values().unwrap_or_default() {
            let value =
                dense(value).ok_or_else(|| error!(InvalidFile, "its payload has a value of unknown kind"))?;
            let (id, argument) = (value.id(), value.argument() as usize);
            ensure!(
                values.declared.insert(id, value).is_none(),
                InvalidFile,
                "its payload has two values {id}"
            );
            if value.flags() & INPUT != 0 {
                let Some(&Some(mut input)) = inputs.get(argument) else {
                    bail!(InvalidFile, "its payload reads argument {argument}, which is no input tensor");
                };
                if values.graph[input].rank() == 0 {
                    input = values.graph.reshape(input, &[1])?;
                }
                values.made.insert(id, input);
            } else if value.flags() & OUTPUT != 0 {
                values.outputs.insert(argument, id);
            }
        }
        Ok(values)
    }

    fn declaration(&self, id: u32) -> Result<xnn::Dense<'a>> {
        self.declared.get(&id).copied().ok_or_else(|| error!(InvalidFile, "there is no value {id}"))
    }

    /// The type that the payload declares for a value.
    pub fn dtype(&self, id: u32) -> Result<DType> {
        Ok(match self.declaration(id)?.datatype() {
            1 | 13 => DType::F32,
            2 => DType::F16,
            12 => DType::I32,
            14 => DType::BF16,
            other => {
                bail!(Unsupported, "value {id} has XNNPACK datatype {other}, which is not supported here")
            }
        })
    }

    /// `None` if the value is computed.
    pub fn constant(&self, id: u32) -> Result<Option<Constant>> {
        let value = self.declaration(id)?;
        let index = value.constant() as usize;
        if index == 0 {
            return Ok(self.made.get(&id).and_then(|&made| self.graph[made].constant.clone()));
        }
        let bytes =
            self.constants.get(index).ok_or_else(|| error!(InvalidFile, "there is no constant {index}"))?;
        let shape: Vec<usize> = value.dims().unwrap_or_default().iter().map(|size| size as usize).collect();
        ensure!(shape.len() <= pteron_runtime::MAX_RANK, InvalidFile, "value {id} has {} axes", shape.len());
        Constant::new(bytes.clone(), self.dtype(id)?, &shape).map(Some)
    }

    pub fn is_present(id: &u32) -> bool {
        *id != ABSENT
    }

    /// A value in whatever type it has.
    pub fn get(&mut self, id: u32) -> Result<ValueId> {
        if let Some(&made) = self.made.get(&id) {
            return Ok(made);
        }
        let constant =
            self.constant(id)?.ok_or_else(|| error!(InvalidFile, "value {id} is read before it is made"))?;
        let value = self.graph.constant(constant)?;
        self.made.insert(id, value);
        Ok(value)
    }

    pub fn float(&mut self, id: u32) -> Result<ValueId> {
        let value = self.get(id)?;
        self.graph.cast(value, DType::F32)
    }

    /// Adds an operation on the values with these ids, as f32.
    pub fn compute(&mut self, op: Op, ids: &[u32]) -> Result<ValueId> {
        let operands = ids.iter().map(|&id| self.float(id)).collect::<Result<Vec<_>>>()?;
        self.graph.add(op, &operands)
    }

    pub fn set(&mut self, id: u32, value: ValueId) -> Result<()> {
        self.declaration(id)?;
        self.graph.label_inside(value, id as usize);
        self.made.insert(id, value);
        Ok(())
    }

    /// The call's results, which start at argument `first` and have these types.
    pub fn outputs(mut self, first: usize, dtypes: &[DType]) -> Result<Vec<ValueId>> {
        let output = |(position, &dtype): (usize, &DType)| {
            let id = self.outputs.get(&(first + position)).copied();
            let value =
                self.get(id.ok_or_else(|| error!(InvalidFile, "its payload has no output {position}"))?)?;
            self.graph.cast(value, dtype)
        };
        dtypes.iter().enumerate().map(output).collect()
    }
}
