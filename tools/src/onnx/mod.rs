//! Translates a method to ONNX opset 10, delegates included.
//!
//! It reads the graph that the importers make of the method, before any pass. `native` translates the graph's own
//! operations, and `rules` the instructions that stayed calls.
//!
//! Inputs and outputs keep their order, and are named `input_0`, `output_0` and so on. Tensors are in logical
//! order whatever their dim order. A number is a 0-d tensor; None and strings are left out.

mod call;
mod constant;
mod delegate;
mod file;
mod functions;
mod graph;
mod held;
mod indexing;
mod layers;
mod math;
mod method;
mod native;
mod plan;
#[doc(hidden)]
pub mod proto;
mod rules;

use std::collections::{HashMap, HashSet};

use pteron::{Bytes, DType, Result, bail, ensure, error};

use crate::model::{Dynamism, Instruction, Program, Tensor, Value};
pub use file::Model;
use graph::Graph;
use method::Translator;
use plan::Named;

const OPSET: i64 = 10;
/// The version of the container that came with that opset.
const IR_VERSION: i64 = 5;

/// The bytes of a `.onnx` file. `data` are the program's `.ptd` files.
///
/// If anything cannot be translated, the error lists every such operator.
pub fn translate(program: &Program, method: &str, data: &[Bytes]) -> Result<Vec<u8>> {
    Model::new(program, method, data)?.to_vec()
}

impl Model {
    /// Like [`translate`], but no weight is read until the file is written.
    pub fn new(program: &Program, method: &str, data: &[Bytes]) -> Result<Self> {
        model(program, method, data)
    }
}

fn model(program: &Program, method: &str, data: &[Bytes]) -> Result<Model> {
    let method = program.method(method)?;
    let is_product =
        |name: &str| ["convolution.out", "mm.out", "linear.out"].iter().any(|end| name.ends_with(end));
    let may_multiply = |step: &Instruction| match step {
        Instruction::Kernel { operator, .. } => is_product(operator),
        _ => true,
    };
    let graph = &Graph::new(method.instructions.iter().any(may_multiply));
    let mut named: HashMap<String, Bytes> = program.named_data.iter().cloned().collect();
    for file in data {
        let entries =
            pteron_schema::parse_data_file(file).map_err(|why| error!(InvalidFile, "a data file {why}"))?;
        named.extend(entries.into_iter().filter_map(|entry| Some((entry.key, file.slice(entry.range)?))));
    }
    let lists = method.values.iter().filter(|value| matches!(value, Value::IntList(_)));
    let operands: HashSet<usize> = (method.instructions.iter().flat_map(Instruction::operands))
        .chain(lists.flat_map(Value::items).chain(&method.outputs).copied())
        .collect();

    let (mut declared, mut inputs) =
        (proto::Graph { name: method.name.clone(), ..Default::default() }, Vec::new());
    for (position, &value) in method.inputs.iter().enumerate() {
        let (name, scalar) = (format!("input_{position}"), |dtype| Some(Tensor::new(dtype, [])));
        let tensor = match method.values.get(value) {
            Some(Value::Tensor(tensor)) => Some(tensor.clone()),
            Some(Value::Int(_)) => scalar(DType::I64),
            // An integer that was exported as dynamic.
            Some(Value::None) if operands.contains(&value) => scalar(DType::I64),
            Some(Value::Double(_)) => scalar(DType::F64),
            Some(Value::Bool(_)) => scalar(DType::Bool),
            _ => None,
        };
        declared.inputs.extend(tensor.as_ref().map(|tensor| describe(&name, tensor, 2)).transpose()?);
        inputs.push(tensor.map(|tensor| graph.input(name, tensor.dtype)));
    }
    let mut translator = Translator::new(graph, method);
    let results = translator.method(method, &inputs, &Named { own: named, outer: None })?;
    if !translator.refusals.is_empty() {
        let list: Vec<String> =
            translator.refusals.iter().map(|(name, why)| format!("{name} ({why})")).collect();
        bail!(
            Unsupported,
            "`{}` cannot be translated to ONNX opset {OPSET}: {}",
            method.name,
            list.join("; ")
        );
    }
    for (position, (result, &value)) in results.iter().zip(&method.outputs).enumerate() {
        let (Some(result), name) = (result, format!("output_{position}")) else { continue };
        let scalar = Tensor::new(result.dtype, []);
        declared.outputs.push(describe(&name, method.tensor(value).unwrap_or(&scalar), 0)?);
        graph.output(name, *result);
    }
    ensure!(!declared.outputs.is_empty(), Unsupported, "`{}` has no output that ONNX can hold", method.name);

    let model = proto::Model {
        ir_version: IR_VERSION,
        producer_name: "pteron".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph: None,
        opsets: vec![proto::Opset { domain: Some(String::new()), version: OPSET }],
    };
    let constants = graph.finish(&mut declared);
    Model::assemble(&model, &declared, constants)
}

/// A file does not say which axes of a dynamic tensor vary, so all with a bound of `least` or more are symbolic.
fn describe(name: &str, tensor: &Tensor, least: usize) -> Result<proto::ValueInfo> {
    let dims = tensor.shape.iter().enumerate().map(|(axis, &size)| {
        let varies = tensor.dynamism != Dynamism::Static && size >= least;
        proto::Dimension {
            value: (!varies).then_some(size as i64),
            param: varies.then(|| format!("{name}_{axis}")),
        }
    });
    let element = proto::type_code(tensor.dtype).map_err(|error| error.within(format_args!("{name}")))?;
    let tensor = proto::TensorType { element, shape: Some(proto::Shape { dims: dims.collect() }) };
    Ok(proto::ValueInfo { name: name.into(), kind: Some(proto::Type { tensor: Some(tensor) }) })
}
