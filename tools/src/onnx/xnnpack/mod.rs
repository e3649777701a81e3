//! Translates an XNNPACK graph.
//!
//! Everything is computed in f32. A quantised value is held as the real numbers that it stands for, after it
//! has been quantised and dequantised.

mod nodes;

use std::collections::HashMap;

use pteron::{Bytes, DType, Result, Scalar, bail, ensure, error};
use pteron_runtime::element_count;
use pteron_schema::{XnnpackPayload, xnn};

use super::graph::{Wire, inverse};
use super::method::{Translator, memory_layout};
use crate::model::{Delegate, Dynamism, Tensor};
use crate::payload::{self, INPUT_FLAG, Node, OUTPUT_FLAG};

/// A value whose transposition is put off, so that XNNPACK's changes to and from NHWC cancel out.
#[derive(Clone)]
struct Held<'g> {
    wire: Wire<'g>,
    /// Axis `i` of the value is axis `axes[i]` of the wire.
    axes: Vec<usize>,
}

impl<'g> Held<'g> {
    fn plain(wire: Wire<'g>, rank: usize) -> Self {
        Self { wire, axes: (0..rank).collect() }
    }

    /// The tensor whose axis `i` is the value's axis `order[i]`.
    fn arranged(&self, order: &[usize]) -> Result<Wire<'g>> {
        Ok(self.wire.transpose(&self.permuted(order)?.axes))
    }

    fn permuted(&self, order: &[usize]) -> Result<Self> {
        let is_valid = order.len() == self.axes.len() && (0..order.len()).all(|axis| order.contains(&axis));
        ensure!(is_valid, "a value has the wrong rank");
        Ok(Self { wire: self.wire, axes: order.iter().map(|&axis| self.axes[axis]).collect() })
    }

    fn materialized(&self) -> Wire<'g> {
        self.wire.transpose(&self.axes)
    }

    fn map(&self, function: impl FnOnce(Wire<'g>) -> Wire<'g>) -> Self {
        Self { wire: function(self.wire), axes: self.axes.clone() }
    }
}

struct Values<'g, 'p> {
    payload: &'p XnnpackPayload<Bytes>,
    file: Bytes,
    declared: HashMap<u32, (xnn::Dense<'p>, Option<xnn::Quantized<'p>>)>,
    held: HashMap<u32, Held<'g>>,
    /// Whether the declared sizes are the real ones.
    is_static: bool,
}

/// `tensors` and `inputs` have an entry for each argument of the call. Returns its outputs.
pub fn translate<'g>(
    translator: &mut Translator<'g>,
    delegate: &Delegate,
    payload: &XnnpackPayload<Bytes>,
    tensors: &[Option<&Tensor>],
    inputs: &[Option<Wire<'g>>],
) -> Result<Vec<Wire<'g>>> {
    let declared = payload::values(payload.graph()).map(|value| (value.0.id(), value)).collect();
    let is_static = tensors.iter().flatten().all(|tensor| tensor.dynamism == Dynamism::Static);
    let file = delegate.processed.clone().unwrap_or_default();
    let mut values = Values { payload, file, declared, held: HashMap::new(), is_static };
    let argument = |value: xnn::Dense| {
        let tensor = tensors.get(value.argument() as usize).copied().flatten();
        tensor.ok_or_else(|| error!("argument {} is not a tensor", value.argument()))
    };
    let flagged =
        |flag| payload::values(payload.graph()).map(|value| value.0).filter(move |v| v.flags() & flag != 0);
    translator.charge(values.declared.len())?;
    for value in flagged(INPUT_FLAG) {
        let (tensor, wire) = (argument(value)?, inputs.get(value.argument() as usize).copied().flatten());
        let wire = wire.ok_or_else(|| error!("an input has no value"))?;
        let wire = values
            .scale_of(value.id())
            .map_or_else(|| wire.cast(DType::F32), |(scale, zero)| wire.dequantize(scale, zero));
        let axes = layout(tensor).0;
        let held = if axes.is_empty() { Held::plain(wire.unsqueeze(0..1), 1) } else { Held { wire, axes } };
        values.held.insert(value.id(), held);
    }
    for source in payload.graph().nodes().unwrap_or_default() {
        translator.charge(1)?;
        let node = Node::of(source).ok_or_else(|| error!("it has a node of an unknown kind"))?;
        let name = format!("XNNPACK's {}", source.op_type().variant_name().unwrap_or_default());
        let result = values.node(translator, source, node);
        let Some(held) = translator.tolerate(&name, result)? else {
            // With the value's rank unknown, the nodes after it would be refused for no fault of theirs.
            return Ok(tensors.iter().map(|_| translator.placeholder(DType::F32)).collect());
        };
        values.held.insert(node.ends().1, held);
    }
    let mut outputs: Vec<xnn::Dense> = flagged(OUTPUT_FLAG).collect();
    outputs.sort_by_key(|value| value.argument());
    outputs.into_iter().map(|value| values.output(translator, value.id(), argument(value)?)).collect()
}

impl<'g> Values<'g, '_> {
    fn node(&mut self, translator: &Translator<'g>, source: xnn::Node, node: Node) -> Result<Held<'g>> {
        let (inputs, output) = node.ends();
        let operands = inputs.iter().map(|&id| self.get(translator, id)).collect::<Result<Vec<_>>>()?;
        let mut result = nodes::translate(source.op_type(), node, &operands, self.static_dims(inputs[0]))?;
        if let Some(bounds) = source.clamp().map(|bounds| (f64::from(bounds.min()), f64::from(bounds.max())))
            && bounds != (f64::NEG_INFINITY, f64::INFINITY)
        {
            result.wire = result.wire.clip(bounds.0, bounds.1);
        }
        let is_dynamic =
            |id| self.declared.get(id).is_some_and(|v| v.0.datatype() == 9 || v.0.dynamic_datatype() != 0);
        ensure!(!inputs.iter().chain([&output]).any(is_dynamic), "opset 10 has no dynamic quantisation");
        if let Some((scale, zero)) = self.scale_of(output) {
            result.wire = quantize(result.wire, scale, zero).dequantize(scale, zero);
        }
        Ok(result)
    }

    fn output(&mut self, translator: &Translator<'g>, id: u32, tensor: &Tensor) -> Result<Wire<'g>> {
        let (held, (order, sizes)) = (self.get(translator, id)?, layout(tensor));
        let wire = match held.arranged(&inverse(&order)) {
            Ok(wire) => wire,
            Err(error) if tensor.dynamism != Dynamism::Static => return Err(error),
            Err(_) => held.materialized().reshape_to(&sizes).transpose(&inverse(&order)),
        };
        Ok(self.scale_of(id).map_or(wire, |(scale, zero)| quantize(wire, scale, zero)))
    }

    fn scale_of(&self, id: u32) -> Option<(f64, i64)> {
        let params = self.declared.get(&id)?.1?.params_as_per_tensor()?;
        Some((params.scale().into(), params.zero_point().into()))
    }

    fn static_dims(&self, id: u32) -> Option<Vec<usize>> {
        self.declared.get(&id).filter(|_| self.is_static).map(|(value, _)| sizes(value.dims()))
    }

    fn get(&mut self, translator: &Translator<'g>, id: u32) -> Result<Held<'g>> {
        if let Some(held) = self.held.get(&id) {
            return Ok(held.clone());
        }
        let declared = self.declared.get(&id).filter(|(value, _)| value.constant() != 0);
        let &(value, quantized) =
            declared.ok_or_else(|| error!("value {id} is read before it is written"))?;
        let dtype = match value.datatype() {
            1 => DType::F32,
            2 => DType::F16,
            3 | 6 => DType::I8,
            5 | 7 => DType::I32,
            _ => bail!("opset 10 has no 4-bit or bfloat16 weights"),
        };
        let dims = sizes(value.dims());
        let mut wire = self.constant(translator, value.constant(), dtype, &dims)?;
        if let Some(params) = quantized.and_then(|quantized| quantized.params_as_per_channel()) {
            let axis = params.axis() as usize;
            let count = *dims.get(axis).ok_or_else(|| error!("a weight has no channel axis"))?;
            let scales = match (params.scales_constant(), Vec::from_iter(params.scales().unwrap_or_default()))
            {
                (0, scales) => translator.graph.vector(&scales, DType::F32),
                (index, _) => self.constant(translator, index, DType::F32, &[count])?,
            };
            wire = wire.cast(DType::F32) * scales.along(axis, dims.len());
        } else if let Some((scale, zero)) = self.scale_of(id) {
            wire = wire.dequantize(scale, zero);
        }
        Ok(self.held.entry(id).or_insert(Held::plain(wire.cast(DType::F32), dims.len())).clone())
    }

    fn constant(
        &self,
        translator: &Translator<'g>,
        index: u32,
        dtype: DType,
        dims: &[usize],
    ) -> Result<Wire<'g>> {
        let (graph, index) = (self.payload.graph(), index as usize);
        let stored = match graph.constants().unwrap_or_default().iter().nth(index) {
            Some(entry) => match entry.key().filter(|key| !key.is_empty()) {
                Some(key) => Some(translator.named_data(key)?),
                None => self
                    .payload
                    .constants()
                    .get(entry.offset() as usize..)
                    .and_then(|rest| self.file.part(rest)),
            },
            None => {
                let blob = graph.inline_constants().unwrap_or_default().iter().nth(index);
                blob.and_then(|blob| self.file.slice(self.payload.locate(blob.bytes()?.bytes())))
            }
        };
        let len =
            element_count(dims).filter(|_| dims.len() <= 6).and_then(|count| count.checked_mul(dtype.size()));
        let bytes = stored.zip(len).and_then(|(stored, len)| stored.slice(0..len));
        Ok(translator.graph.constant(
            dtype,
            dims,
            bytes.ok_or_else(|| error!("a weight is missing or too short"))?,
        ))
    }
}

/// The axes that XNNPACK sees, and their sizes. They are in memory order, unless that is also row-major order.
fn layout(tensor: &Tensor) -> (Vec<usize>, Vec<usize>) {
    let (order, sizes) = memory_layout(tensor);
    let is_row_major = order.iter().filter(|&&axis| tensor.shape[axis] != 1).is_sorted();
    if is_row_major { ((0..order.len()).collect(), tensor.shape.clone()) } else { (order, sizes) }
}

fn quantize(x: Wire<'_>, scale: f64, zero_point: i64) -> Wire<'_> {
    x.quantize(scale, x.graph.scalar(Scalar::Int(zero_point), DType::I8))
}

fn sizes(items: Option<pteron_schema::flatbuffers::Vector<u32>>) -> Vec<usize> {
    items.unwrap_or_default().iter().map(|item| item as usize).collect()
}
