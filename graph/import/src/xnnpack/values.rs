//! A payload's values, and what stands for each in the graph.
//!
//! Declared shapes are trusted only for constants. A computed value has the type of its operands, whatever the
//! payload declares: only a `Convert` node and the call's results are sure to be rounded.

use foldhash::HashMap;
use pteron_graph::{Constant, Graph, Op, ValueId};
use pteron_runtime::plan::NodeOrigin;
use pteron_runtime::{Bytes, DType, Result, bail, ensure, error};
use pteron_schema::xnn;

use super::quant::stored_type;

pub(super) const INPUT: u32 = 1;
const OUTPUT: u32 = 2;
/// The id of a value that is not there.
const ABSENT: u32 = u32::MAX;

pub(super) fn dense(value: xnn::Value) -> Option<xnn::Dense> {
    value.data_as_dense().or_else(|| value.data_as_quantized()?.dense())
}

pub(super) struct Values<'a> {
    pub graph: &'a mut Graph,
    declared: HashMap<u32, xnn::Value<'a>>,
    constants: &'a [Option<Bytes>],
    /// What each value means. For a quantised one that is floats.
    made: HashMap<u32, ValueId>,
    /// The id of each output, by its position among the call's arguments.
    outputs: HashMap<usize, u32>,
    /// Whether any value is declared as f16, and any as bf16.
    pub declares_narrow: [bool; 2],
    /// The ids that the present node has read, and those that it has set.
    pub read: Vec<u32>,
    pub written: Vec<(u32, ValueId)>,
    /// The `Convert` node of each dynamically quantised value that no layer has read yet.
    deferred: HashMap<u32, NodeOrigin>,
}

impl<'a> Values<'a> {
    pub fn new(
        graph: &'a mut Graph,
        source: xnn::Graph<'a>,
        constants: &'a [Option<Bytes>],
        inputs: &[Option<ValueId>],
    ) -> Result<Self> {
        let (declared, made, outputs, declares_narrow, read, written, deferred) = Default::default();
        let mut values =
            Self { graph, declared, constants, made, outputs, declares_narrow, read, written, deferred };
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
                if values.is_quantized(id)? {
                    input = values.dequantize(id, input)?;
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

    pub fn start_node(&mut self, position: usize) {
        self.graph.origin.node = Some(position);
        self.read.clear();
        self.written.clear();
    }

    /// Says which of the graph's nodes does the present one's work: `main`, if the translation added any.
    ///
    /// A conversion adds none, since a quantised value is already floats in the graph. Its work is done by the node
    /// on one side or the other of those integers, or by the layer that quantises its own input.
    pub fn credit(&mut self, mut main: Option<usize>, converts: bool) -> Result<()> {
        if let (None, true, Some(&(id, value))) = (main, converts, self.written.last()) {
            match self.graph.made_by(value) {
                _ if self.is_dynamic(id)? => _ = self.deferred.insert(id, self.graph.origin),
                Some((Op::Dequantize, &[levels, ..])) if self.is_quantized(id)? => {
                    main = self.graph[levels].producer();
                }
                Some((Op::Dequantize, _)) => main = self.graph[value].producer(),
                _ => {}
            }
        }
        if let Some(main) = main {
            let (origin, node) = (self.graph.origin, &mut self.graph.nodes[main]);
            node.cover(origin);
            self.read
                .iter()
                .filter_map(|id| self.deferred.remove(id))
                .for_each(|convert| node.cover(convert));
        }
        Ok(())
    }

    /// Which argument of the call a value is, if it is an input.
    pub fn argument(&self, id: u32) -> Option<usize> {
        let value = self.declaration(id).ok().filter(|value| value.flags() & INPUT != 0)?;
        Some(value.argument() as usize)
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

    /// The bytes of one of the payload's constants, if they are at hand.
    pub fn bytes(&self, index: u32) -> Result<Option<Bytes>> {
        self.constants
            .get(index as usize)
            .cloned()
            .ok_or_else(|| error!(InvalidFile, "there is no constant {index}"))
    }

    /// One of those constants as a tensor.
    pub fn tensor(&self, index: u32, dtype: DType, shape: &[usize]) -> Result<Constant> {
        self.bytes(index)?
            .map_or_else(|| Constant::zeros(dtype, shape), |bytes| Constant::new(bytes, dtype, shape))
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
            _ if self.has_nibbles(id)? => self.nibbles(id).map(Some),
            0 => Ok(None),
            index => self.tensor(index, self.dtype(id)?, &self.shape(id)?).map(Some),
        }
    }

    pub fn is_present(id: &u32) -> bool {
        *id != ABSENT
    }

    /// What a value means, in whatever type that has.
    pub fn get(&mut self, id: u32) -> Result<ValueId> {
        if let Some(&made) = self.made.get(&id) {
            self.read.push(id);
            return Ok(made);
        }
        let constant =
            self.stored(id)?.ok_or_else(|| error!(InvalidFile, "value {id} is read before it is made"))?;
        let value = self.real(id, constant, None)?;
        self.made.insert(id, value);
        Ok(value)
    }

    /// A value that must be floats.
    pub fn float(&mut self, id: u32) -> Result<ValueId> {
        let value = self.get(id)?;
        self.ensure_float(value).map(|()| value)
    }

    fn ensure_float(&self, value: ValueId) -> Result<()> {
        let (dtype, is_narrow) = (self.graph[value].dtype, self.graph[value].is_narrow());
        ensure!(dtype == DType::F32 || is_narrow, Unsupported, "it takes {dtype}, where floats are needed");
        Ok(())
    }

    /// Adds an operation on floats. If those are of several types, it is done in f32.
    pub fn apply(&mut self, op: Op, operands: &mut [ValueId]) -> Result<ValueId> {
        operands.iter().try_for_each(|&operand| self.ensure_float(operand))?;
        if operands.iter().any(|&operand| self.graph[operand].dtype != self.graph[operands[0]].dtype) {
            for operand in &mut *operands {
                *operand = self.graph.cast(*operand, DType::F32)?;
            }
        }
        self.graph.add(op, operands)
    }

    /// The same, on the values with these ids.
    pub fn compute(&mut self, op: Op, ids: &[u32]) -> Result<ValueId> {
        let mut operands = ids.iter().map(|&id| self.get(id)).collect::<Result<Vec<_>>>()?;
        self.apply(op, &mut operands)
    }

    /// `value` as an element of `dtype`, and rounded to it.
    pub fn convert(&mut self, mut value: ValueId, dtype: DType) -> Result<ValueId> {
        let (from, is_narrow) = (self.graph[value].dtype, matches!(dtype, DType::F16 | DType::BF16));
        if from == dtype && !is_narrow || (from, dtype) == (DType::I32, DType::I64) {
            return self.graph.cast(value, dtype);
        }
        self.ensure_float(value)?;
        ensure!(dtype == DType::F32 || is_narrow, Unsupported, "it makes {dtype} of {from}");
        if from != dtype {
            value = self.graph.cast(value, DType::F32)?;
        }
        if is_narrow { self.graph.add(Op::Cast(dtype), &[value]) } else { Ok(value) }
    }

    pub fn set(&mut self, id: u32, mut value: ValueId) -> Result<()> {
        if self.is_quantized(id)? {
            let levels = self.quantize(id, value, self.dtype(id)?)?;
            // Back again, by the same scale and offset.
            let parameters = self.graph.made_by(levels).map_or(&[][..], |(_, operands)| &operands[1..]);
            let operands = [&[levels], parameters].concat();
            value = self.graph.add(Op::Dequantize, &operands)?;
        }
        self.graph.label_inside(value, id as usize);
        self.written.push((id, value));
        self.made.insert(id, value);
        Ok(())
    }

    /// The id of one of the call's results, which start at argument `first`.
    pub fn output_id(&self, first: usize, position: usize) -> Result<u32> {
        let id = self.outputs.get(&(first + position)).copied();
        id.ok_or_else(|| error!(InvalidFile, "its payload has no output {position}"))
    }

    /// The call's results, which start at argument `first` and have these types.
    pub fn outputs(mut self, first: usize, dtypes: &[DType]) -> Result<Vec<ValueId>> {
        let output = |(position, &dtype): (usize, &DType)| {
            let id = self.output_id(first, position)?;
            let value = self.get(id)?;
            if !self.is_quantized(id)? {
                return self.convert(value, dtype);
            }
            match self.graph.made_by(value) {
                Some((Op::Dequantize, &[levels, ..])) if self.graph[levels].dtype == dtype => Ok(levels),
                _ => self.quantize(id, value, dtype),
            }
        };
        dtypes.iter().enumerate().map(output).collect()
    }
}
