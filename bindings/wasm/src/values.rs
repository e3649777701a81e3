//! Values and signatures as JSON. Numbers travel as text, since JSON has neither NaN nor 64-bit integers.
#![forbid(unsafe_code)]

use pteron::foreign::Buffer;
use pteron::{DType, DimOrder, MethodMeta, Result, Scalar, Tensor, Value, ValueInfo, bail, error};
use serde_json::{Value as Json, json};

use crate::session::{items, text};

/// A run's inputs, with the shapes that its tensors borrow.
pub(crate) struct Inputs<'a>(Vec<(&'a Json, Vec<usize>)>);

impl<'a> Inputs<'a> {
    pub(crate) fn new(inputs: &'a [Json]) -> Self {
        // A size that does not fit in 32 bits is too large for any tensor, and is refused as such.
        let size = |size: &Json| size.as_u64().and_then(|size| size.try_into().ok()).unwrap_or(usize::MAX);
        Self(inputs.iter().map(|input| (input, items(&input["shape"]).iter().map(size).collect())).collect())
    }

    /// Each tensor takes the next of the parts.
    pub(crate) fn values(&'a self, parts: &'a [Buffer]) -> Result<Vec<Value<'a>>> {
        let mut parts = parts.iter();
        let values = self.0.iter().map(|(input, shape)| {
            let value = text(&input["value"]);
            let malformed = || error!(InvalidInput, "{value} is not a valid {}", text(&input["kind"]));
            Ok(match text(&input["kind"]) {
                "tensor" => {
                    let bytes = parts.next().map_or(&[][..], |part| part);
                    Tensor::from_bytes(bytes, dtype(text(&input["dtype"]))?, shape)?.into()
                }
                "bool" => (value == "true").into(),
                "int" => value.parse::<i64>().map_err(|_| malformed())?.into(),
                "double" => value.parse::<f64>().map_err(|_| malformed())?.into(),
                "string" => value.into(),
                _ => Value::None,
            })
        });
        values.collect()
    }
}

fn dtype(name: &str) -> Result<DType> {
    let found = (0..=u8::MAX.into()).filter_map(DType::from_code).find(|dtype| dtype.name() == name);
    found.ok_or_else(|| error!(InvalidInput, "there is no dtype called `{name}`"))
}

/// A tensor's elements stay where they are unless they have to be copied to `reordered`.
pub(crate) fn output(value: &Value, reordered: &mut Vec<Buffer>) -> Result<Json> {
    Ok(match value {
        Value::None => json!({ "kind": "none" }),
        Value::Scalar(value) => scalar(*value),
        Value::Text(text) => json!({ "kind": "string", "value": text }),
        Value::Tensor(tensor) => {
            let (mut address, len) = (tensor.bytes().as_ptr(), tensor.bytes().len());
            if !tensor.is_row_major() {
                let mut copy = Buffer::zeroed(len)?;
                tensor.copy_to(&mut copy, DimOrder::CONTIGUOUS)?;
                address = copy.as_ptr();
                reordered.push(copy);
            }
            let (dtype, shape, address) =
                (tensor.dtype().name(), tensor.shape(), address.expose_provenance());
            json!({ "kind": "tensor", "dtype": dtype, "shape": shape, "address": address, "length": len })
        }
        _ => bail!(Unsupported, "JavaScript has no form for {value}"),
    })
}

pub(crate) fn signature(meta: &MethodMeta) -> Json {
    let mut backends: Vec<_> = meta.delegates().iter().map(|delegate| delegate.backend.as_str()).collect();
    backends.sort_unstable();
    backends.dedup();
    json!({
        "name": meta.name(),
        "inputs": meta.inputs().iter().map(info).collect::<Json>(),
        "outputs": meta.outputs().iter().map(info).collect::<Json>(),
        "operators": meta.operators().map(|(name, _)| name).collect::<Json>(),
        "backends": backends,
        "externalKeys": meta.external_keys().collect::<Json>(),
        "bytesNeeded": meta.bytes_needed(),
    })
}

fn info(info: &ValueInfo) -> Json {
    match info {
        ValueInfo::Scalar(value) => scalar(*value),
        ValueInfo::Text(text) => json!({ "kind": "string", "value": text }),
        ValueInfo::Tensor(info) => {
            json!({ "kind": "tensor", "dtype": info.dtype().name(), "shape": info.shape(), "dynamic": info.is_dynamic() })
        }
        _ => json!({ "kind": "none" }),
    }
}

fn scalar(scalar: Scalar) -> Json {
    let (kind, value) = match scalar {
        Scalar::Bool(_) => ("bool", scalar.to_string()),
        Scalar::Int(_) => ("int", scalar.to_string()),
        Scalar::Double(_) => ("double", scalar.to_string().replace("inf", "Infinity")),
    };
    json!({ "kind": kind, "value": value })
}
