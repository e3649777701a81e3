//! A payload's values, and what stands for each in the graph.
//!
//! Declared shapes are trusted only for constants. Values of f16 and bf16 are computed in f32.

use std::collections::HashMap;

use pteron_cpu::graph::{Constant, Graph, Op, ValueId};
use pteron_runtime::{Bytes, DType, Result, bail, ensure, error};
use pteron_schema::xnn;

use crate::quant::stored_type;

pub(crate) const INPUT: u32 = 1;
const OUTPUT: u32 = 2;
/// The id of a value that is not there.
const ABSENT: u32 = u32::MAX;

pub(crate) fn dense(value: xnn::Value) -> Option<xnn::Dense> {
    value.data_as_dense().or_else(|| value.data_as_quantized()?.dense())
}

pub(crate) struct Values<'a> {
    pub graph: &'a mut Graph,
    declared: HashMap<u32, xnn::Value<'a>>,
    constants: &'a [Bytes],
    made: HashMap<u32, ValueId>,
    /// The id of each output, by its position among the call's arguments.
    outputs: HashMap<usize, u32>,
    /// Whether any value is declared as f16, and any as bf16.
    pub declares_narrow: [bool; 2],
}

impl<'a> Values<'a> {
    pub fn new(
        graph: &'a mut Graph,
        source: xnn::Graph<'a>,
        constants: &'a [Bytes],
        inputs: &[Option<ValueId>],
    ) -> Result<Self> {
        let (declared, made, outputs) = Default::default();
        let mut values = Self { graph, declared, constants, made, outputs, declares_narrow: [false; 2] };
        for declared in source.values().unwrap_or_default() {
            let value = dense(declared)
                .ok_or_else(|| error!(InvalidFile, "its payload has a value of unknown kind"))?;
            let (id, argument) = (value.id(), value.argument() as usize);
            ensure!(
                values.declared.insert(id, declared).is_none(),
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
                if let Some(affine) = values.affine(id)? {
                    input = values.graph.dequantize(input, affine)?;
                }
                values.made.insert(id, input);
            } else if value.flags() & OUTPUT != 0 {
                values.outputs.insert(argument, id);
            }
        }
        let declares = |dtype| values.declared.keys().any(|&id| values.dtype(id).ok() == Some(dtype));
        values.declares_narrow = [DType::F16, DType::BF16].map(declares);
        Ok(values)
    }

    pub fn quantized(&self, id: u32) -> Option<xnn::Quantized<'a>> {
        self.declared.get(&id)?.data_as_quantized()
    }

    pub fn declaration(&self, id: u32) -> Result<xnn::Dense<'a>> {
        self.declared
            .get(&id)
            .copied()
            .and_then(dense)
            .ok_or_else(|| error!(InvalidFile, "there is no value {id}"))
    }

    /// The type that the payload declares for a value.
    pub fn dtype(&self, id: u32) -> Result<DType> {
        Ok(match self.declaration(id)?.datatype() {
            1 | 13 => DType::F32,
            2 => DType::F16,
            12 => DType::I32,
            14 => DType::BF16,
            other => stored_type(other).ok_or_else(|| {
                error!(Unsupported, "value {id} has XNNPACK datatype {other}, which is not supported here")
            })?,
        })
    }

    /// The bytes of one of the payload's constants.
    pub fn bytes(&self, index: u32) -> Result<Bytes> {
        self.constants
            .get(index as usize)
            .cloned()
            .ok_or_else(|| error!(InvalidFile, "there is no constant {index}"))
    }

    /// The declared shape.
    pub fn shape(&self, id: u32) -> Result<Vec<usize>> {
        let dims = self.declaration(id)?.dims().unwrap_or_default();
        ensure!(dims.len() <= pteron_runtime::MAX_RANK, InvalidFile, "value {id} has {} axes", dims.len());
        Ok(dims.iter().map(|size| size as usize).collect())
    }

    /// A constant of the payload's own, with its elements as they are stored.
    pub fn stored(&self, id: u32) -> Result<Option<Constant>> {
        match self.declaration(id)?.constant() {
            0 => Ok(None),
            index => Constant::new(self.bytes(index)?, self.dtype(id)?, &self.shape(id)?).map(Some),
        }
    }

    /// `None` if the value is computed. A quantised constant becomes floats.
    pub fn constant(&self, id: u32) -> Result<Option<Constant>> {
        match self.stored(id)? {
            Some(stored) => self.real(id, stored).map(Some),
            None => Ok(self.made.get(&id).and_then(|&made| self.graph[made].constant.clone())),
        }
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
            self.stored(id)?.ok_or_else(|| error!(InvalidFile, "value {id} is read before it is made"))?;
        let value = match self.affine(id)? {
            Some(affine) => {
                self.graph.constant(constant).and_then(|bytes| self.graph.dequantize(bytes, affine))?
            }
            None => self.graph.constant(self.real(id, constant)?)?,
        };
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

    pub fn set(&mut self, id: u32, mut value: ValueId) -> Result<()> {
        if let Some(affine) = self.affine(id)? {
            let bytes = self
                .graph
                .cast(value, DType::F32)
                .and_then(|wide| self.graph.quantize(wide, affine.into()))?;
            value = self.graph.dequantize(bytes, affine)?;
        }
        self.graph.label_inside(value, id as usize);
        self.made.insert(id, value);
        Ok(())
    }

    /// The call's results, which start at argument `first` and have these types.
    pub fn outputs(mut self, first: usize, dtypes: &[DType]) -> Result<Vec<ValueId>> {
        let output = |(position, &dtype): (usize, &DType)| {
            let id = self.outputs.get(&(first + position)).copied();
            let id = id.ok_or_else(|| error!(InvalidFile, "its payload has no output {position}"))?;
            let value = self.get(id)?;
            match self.affine(id)? {
                Some(affine) => self
                    .graph
                    .quantize(value, affine.into())
                    .and_then(|bytes| self.graph.with_sign(bytes, dtype)),
                None => self.graph.cast(value, dtype),
            }
        };
        dtypes.iter().enumerate().map(output).collect()
    }
}
