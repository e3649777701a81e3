//! Writes the `quantized_decomposed::` conversions of an undelegated model as engine operations.

use pteron_runtime::DType;

use super::{Clamped, Quant, affine, unsigned};
use crate::graph::{Argument, Call, Constant, Graph, Op, ValueId, Weights};

/// A value that equals the call's output, if it converts a whole tensor with constant parameters.
pub(crate) fn claim(
    graph: &mut Graph,
    call: &Call,
    inputs: &[ValueId],
    outputs: &[ValueId],
) -> Option<ValueId> {
    let name = call.name().strip_prefix("quantized_decomposed::")?;
    let (&[x], &[result]) = (inputs, outputs) else { return None };
    let dtype = graph[if name == "quantize_per_tensor.out" { result } else { x }].dtype;
    let zero = call.number(2).filter(|zero| zero.fract() == 0.0)?;
    let affine = affine(call.number(1)? as f32, zero as i64, dtype)?;
    match name {
        // The pass computes on bytes later, once it is known what else uses the operand.
        "quantize_per_tensor.out" => {
            let (min, max) = (unsigned(call.int(3)?, dtype)?, unsigned(call.int(4)?, dtype)?);
            let to = (min <= max).then_some(Clamped { affine, min, max })?;
            let bytes = graph.add(Op::Quant(Quant::Encode(to)), &[x]).ok()?;
            graph.with_sign(bytes, dtype).ok()
        }
        "dequantize_per_tensor.out" => graph.dequantize(x, affine).ok(),
        _ => None,
    }
}

/// The constant behind a layer's filter: floats, or the symmetric bytes that they are dequantised from.
pub(crate) struct Stored {
    pub constant: Constant,
    /// For bytes: one scale, or one for each index of an axis.
    scales: Option<(Vec<f32>, usize)>,
}

impl Stored {
    pub fn of(graph: &Graph, value: ValueId) -> Option<Self> {
        match &graph[value].constant {
            Some(constant) => {
                (constant.dtype() == DType::F32).then(|| Self { constant: constant.clone(), scales: None })
            }
            None => Self::dequantized(graph, value).filter(|_| graph[value].dtype == DType::F32),
        }
    }

    pub(super) fn dequantized(graph: &Graph, value: ValueId) -> Option<Self> {
        let (bytes, scales, axis) = match graph.made_by(value)? {
            (Op::Quant(Quant::Decode(from)), &[unsigned]) if from.zero == 128 => {
                match graph.made_by(unsigned)? {
                    (Op::Quant(Quant::Table(entries, _)), &[bytes])
                        if **entries == super::encode::table(|byte| byte ^ 0x80) =>
                    {
                        (bytes, vec![from.scale], 0)
                    }
                    _ => return None,
                }
            }
            (Op::Call(call), inputs) if call.name() == "quantized_decomposed::dequantize_per_channel.out" => {
                let operand = |position: usize| match call.args.get(position)? {
                    Argument::Input(index) => Some(inputs[*index]),
                    _ => None,
                };
                let elements =
                    |position| graph[operand(position)?].constant.as_ref().filter(|c| c.shape().len() == 1);
                let is_zero =
                    |zeros: &Constant| zeros.dense().is_ok_and(|bytes| bytes.iter().all(|&byte| byte == 0));
                let (bytes, axis) = (operand(0)?, usize::try_from(call.int(3)?).ok()?);
                let scales =
                    elements(1).filter(|scales| graph[bytes].bounds().get(axis) == scales.shape().first())?;
                let scales = match scales.dtype() {
                    DType::F64 => bytemuck::try_cast_slice(&scales.dense().ok()?)
                        .ok()?
                        .iter()
                        .map(|&s: &f64| s as f32)
                        .collect(),
                    _ => scales.floats().ok()?,
                };
                (call.is_none(2) || elements(2).is_some_and(is_zero)).then_some((bytes, scales, axis))?
            }
            _ => return None,
        };
        let constant = graph[bytes].constant.clone().filter(|constant| constant.dtype() == DType::I8)?;
        scales
            .iter()
            .all(|scale| scale.is_finite())
            .then_some(Self { constant, scales: Some((scales, axis)) })
    }

    /// A layer's weights, where `filter` is the constant rearranged and its `axis` ran over the outputs of a group.
    pub fn weights(
        &self,
        filter: Constant,
        axis: usize,
        outputs: usize,
        bias: Option<&Constant>,
    ) -> Option<Weights> {
        let mut weights = Weights::new(filter, outputs, None).ok()?;
        if let Some((scales, along)) = &self.scales {
            if scales.len() > 1 && *along != axis {
                return None;
            }
            weights.multiply(&scales.iter().copied().cycle().take(outputs).collect::<Vec<_>>());
        }
        if let Some(bias) = bias {
            weights.add(&bias.floats().ok().filter(|bias| bias.len() == outputs)?);
        }
        Some(weights)
    }
}
