//! Walks a method's instructions, and applies their rules.

use std::collections::{BTreeMap, HashMap};

use pteron::{Bytes, DType, ErrorKind, Result, Scalar, bail, ensure, error};

use super::call::{Call, Operand};
use super::graph::{Graph, Wire, inverse};
use super::{proto, rules};
use crate::flow::{Flow, Origin, Use, operator_of};
use crate::model::{Data, Dynamism, Instruction, Method, Tensor, Value};

/// Delegates can be called and nested so that a small file stands for an enormous graph.
const MAX_TENSORS: usize = 2_000_000;

pub struct Translator<'g> {
    pub graph: &'g Graph,
    /// What could not be translated, with the first reason for each.
    pub refusals: BTreeMap<String, String>,
    pub named: &'g HashMap<String, Bytes>,
    pub depth: usize,
    pub work: usize,
}

/// One method's translation so far.
struct Frame<'g, 'm> {
    method: &'m Method,
    flow: &'m Flow,
    /// For each def, in the shape of the def's value.
    wires: Vec<Option<Wire<'g>>>,
}

impl<'g> Translator<'g> {
    pub fn new(graph: &'g Graph, named: &'g HashMap<String, Bytes>) -> Self {
        Self { graph, refusals: BTreeMap::new(), named, depth: 0, work: 0 }
    }

    /// Returns the outputs. They mean nothing if anything was refused.
    pub fn method(
        &mut self,
        method: &Method,
        flow: &Flow,
        inputs: &[Option<Wire<'g>>],
    ) -> Result<Vec<Option<Wire<'g>>>> {
        let mut frame = Frame { method, flow, wires: vec![None; flow.defs.len()] };
        for buffer in &flow.buffers {
            if let Origin::Input(position) = buffer.origin {
                frame.wires[buffer.first] = inputs.get(position).copied().flatten();
            }
        }
        for (at, (instruction, step)) in method.instructions.iter().zip(&flow.steps).enumerate() {
            self.charge(1)?;
            let translated = self.instruction(&mut frame, at);
            let results = self.tolerate(name_of(method, instruction), translated)?;
            for (position, &def) in step.writes.iter().enumerate() {
                let dtype = result_info(&frame, def).dtype;
                frame.wires[def] = match &results {
                    Some(results) => results.get(position).map(|result| result.cast(dtype)),
                    None => Some(self.placeholder(dtype)),
                };
            }
        }
        let outputs = method.outputs.iter().zip(&flow.outputs).map(|(&value, output)| {
            let literal = |value, dtype| Ok(Some(self.graph.scalar(value, dtype)));
            match (output, &method.values[value]) {
                (Some(output), _) => {
                    self.read(&mut frame, output).map(Some).or_else(|e| self.tolerate("an output", Err(e)))
                }
                (None, Value::Int(int)) => literal(Scalar::Int(*int), DType::I64),
                (None, Value::Double(double)) => literal(Scalar::Double(*double), DType::F64),
                (None, Value::Bool(flag)) => literal(Scalar::Bool(*flag), DType::Bool),
                _ => Ok(None),
            }
        });
        outputs.collect()
    }

    /// Notes a refusal, and goes on so that all are listed. Missing data and exhausted limits end the translation.
    pub fn tolerate<T>(&mut self, name: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Limit) => {
                self.refusals.entry(format!("{name:.200}")).or_insert_with(|| error.to_string());
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Stands for the result of something that was refused.
    pub fn placeholder(&self, dtype: DType) -> Wire<'g> {
        self.graph.input(String::new(), dtype)
    }

    pub fn charge(&mut self, work: usize) -> Result<()> {
        self.work += work;
        ensure!(
            self.work.max(self.graph.len()) <= MAX_TENSORS,
            Limit,
            "the graph would be too large for ONNX"
        );
        Ok(())
    }

    pub fn named_data(&self, key: &str) -> Result<Bytes> {
        let missing = || {
            error!(NotFound, "weight \"{key}\" is stored outside the program; pass its .ptd file with --data")
        };
        self.named.get(key).cloned().ok_or_else(missing)
    }

    fn instruction(&mut self, frame: &mut Frame<'g, '_>, at: usize) -> Result<Vec<Wire<'g>>> {
        let (method, step) = (frame.method, &frame.flow.steps[at]);
        let instruction = &method.instructions[at];
        let rule = operator_of(instruction)
            .map(|name| rules::find(name).ok_or_else(|| error!("there is no rule for it")));
        let (rule, outs) =
            (rule.transpose()?, Vec::from_iter(step.writes.iter().map(|&def| result_info(frame, def))));
        outs.iter().try_for_each(|out| proto::type_code(out.dtype).map(drop))?;
        let is_empty = |tensor: &Tensor| tensor.byte_len() == Some(0);
        // A size of 0 means something else to `Reshape`, so empty tensors never reach a rule.
        if rule.is_some() && outs.iter().all(is_empty) {
            return Ok(outs
                .iter()
                .map(|out| self.graph.constant(out.dtype, &out.shape, Vec::new()))
                .collect());
        }
        let mut wires = HashMap::new();
        for read in &step.reads {
            if !method.tensor(read.value).is_some_and(is_empty) {
                wires.insert(read.value, self.read(frame, read)?);
            } else if operator_of(instruction) != Some("aten::cat.out") {
                bail!("it takes an empty tensor");
            }
        }
        match (instruction, rule, outs.into_iter().next()) {
            (Instruction::Kernel { args, .. }, Some(rule), Some(out)) => {
                let results = rule(&Call { graph: self.graph, method, args, wires, out })?;
                Ok(results.into_iter().map(|result| self.graph.adopt(result)).collect())
            }
            (Instruction::Delegate { delegate, args, .. }, ..) => {
                let inputs = Vec::from_iter(args.iter().map(|arg| wires.get(arg).copied()));
                self.delegate(&method.delegates[*delegate], method, args, &inputs)
            }
            (Instruction::Free { .. }, ..) => Ok(Vec::new()),
            _ => bail!("branches and loops are not translated"),
        }
    }

    /// The tensor that a value holds when it is read.
    fn read(&mut self, frame: &mut Frame<'g, '_>, read: &Use) -> Result<Wire<'g>> {
        let Frame { method, flow, wires } = frame;
        let (def, buffer) = (flow.defs[read.def], flow.buffer(read.def));
        ensure!(read.live_view.is_none(), "it works on a view of a tensor that changes");
        let wire = match (wires[read.def], def.maker, method.tensor(def.value)) {
            (Some(wire), ..) => wire,
            (None, Some(maker), _) => {
                self.tolerate::<()>(
                    name_of(method, &method.instructions[maker]),
                    Err(error!("a side result is used")),
                )?;
                self.placeholder(DType::I64)
            }
            (None, None, Some(tensor)) if !buffer.is_mutated() => {
                *wires[read.def].insert(self.constant(tensor)?)
            }
            _ => bail!("it uses state, which an ONNX model cannot keep"),
        };
        let (Some(base), Some(view)) = (method.tensor(def.value), method.tensor(read.value)) else {
            return Ok(wire);
        };
        if (&base.shape, &base.dim_order) == (&view.shape, &view.dim_order) {
            return Ok(wire);
        }
        ensure!(view.dynamism == Dynamism::Static, "it takes a dynamic view with no sizes");
        Operand { wire, info: base }.fixed_shape()?;
        let (order, in_memory) = memory_layout(view);
        Ok(wire.transpose(&memory_layout(base).0).reshape_to(&in_memory).transpose(&inverse(&order)))
    }

    fn constant(&self, tensor: &Tensor) -> Result<Wire<'g>> {
        proto::type_code(tensor.dtype)?;
        let len = tensor.byte_len().unwrap_or(usize::MAX);
        let bytes = match &tensor.data {
            Data::Stored(bytes) => bytes.clone(),
            Data::External => self.named_data(tensor.name.as_deref().unwrap_or_default())?,
            _ if len == 0 => Bytes::default(),
            _ => bail!("it uses state, which an ONNX model cannot keep"),
        };
        let bytes = bytes.slice(0..len).ok_or_else(|| error!("a weight is shorter than its shape"))?;
        let (order, in_memory) = memory_layout(tensor);
        Ok(self.graph.constant(tensor.dtype, &in_memory, bytes).transpose(&inverse(&order)))
    }
}

/// A tensor's axes and their sizes, from outermost to innermost in memory.
pub fn memory_layout(tensor: &Tensor) -> (Vec<usize>, Vec<usize>) {
    let order = (0..tensor.shape.len()).map(|at| tensor.dim_order.get(at).map_or(at, |&axis| axis.into()));
    order.map(|axis| (axis, tensor.shape[axis])).unzip()
}

fn result_info(frame: &Frame, def: usize) -> Tensor {
    let def = frame.flow.defs[def];
    frame
        .method
        .tensor(def.value)
        .cloned()
        .unwrap_or_else(|| Tensor::new(def.scalar.unwrap_or(DType::I64), []))
}

fn name_of<'m>(method: &'m Method, instruction: &'m Instruction) -> &'m str {
    match instruction {
        Instruction::Delegate { delegate, .. } => &method.delegates[*delegate].backend,
        _ => operator_of(instruction).unwrap_or("control flow"),
    }
}
