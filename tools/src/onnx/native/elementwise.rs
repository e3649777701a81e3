//! Operations that work element by element, in whatever order of axes their operands come.

use pteron::{DType, Result, bail, ensure};
use pteron_graph::{Binary, Math, Op};

use super::{Held, Native, Wire};
use crate::onnx::graph::attributes;

impl<'g> Native<'g, '_> {
    pub(super) fn elementwise(&self) -> Result<Held<'g>> {
        if let Some(product) = self.product_plus_bias()? {
            return Ok(self.plain(product));
        }
        let lead = self.lead();
        let operands = Vec::from_iter(self.inputs.iter().map(|input| input.aligned_with(lead)));
        Ok(lead.with(match (&self.node.op, &operands[..]) {
            (Op::Cast(_), &[x]) => x,
            (Op::Unary(function), &[x]) => x.widen().apply(*function)?,
            (Op::Binary(function, None), &[x, y]) => x.widen().combine(*function, y.widen()),
            (Op::Math(Math::Pow), &[x, y]) => x.widen().power(y.widen(), self.number(1))?,
            (Op::Math(function), &[x, ref rest @ ..]) => x.math(*function, rest.first().copied())?,
            (Op::Compare(test), &[x, y]) => x.widen().compare(*test, y.widen()),
            (Op::Select, &[condition, x, y]) => condition.choose(x.widen(), y.widen()),
            (Op::Quantize(dtype, range), &[x, scale, ref offset @ ..]) => {
                let range = [*range.start() as f64, *range.end() as f64];
                match self.whole_parameters()? {
                    Some((scale, offset)) => x.quantize(scale, offset, range, *dtype),
                    None => x.quantize_channels(scale, offset.first().copied(), range),
                }
            }
            (Op::Dequantize, &[x, scale, ref offset @ ..]) => match self.whole_parameters()? {
                Some((scale, offset)) => x.dequantize(scale, offset),
                None => x.dequantize_channels(scale, offset.first().copied()),
            },
            _ => bail!("there is no rule for it"),
        }))
    }

    /// What an operand holds, if it is a constant with no axes.
    fn number(&self, index: usize) -> Option<f64> {
        let input = self.inputs.get(index).filter(|input| input.value.rank() == 0)?;
        Some(self.source.element(input.id)?.to_f64())
    }

    /// The scale and offset, if they are one pair for the whole tensor. If not, they must broadcast.
    fn whole_parameters(&self) -> Result<Option<(f64, f64)>> {
        let mut counts =
            self.inputs[1..].iter().flat_map(|input| input.value.shape.iter().zip(&self.out.shape));
        let broadcasts = counts.all(|(count, size)| count.bound == 1 || count.bound == size.bound);
        ensure!(broadcasts, "opset 10 has no quantisation in groups");
        Ok(self.number(1).zip(if self.inputs.len() > 2 { self.number(2) } else { Some(0.0) }))
    }

    /// A linear layer as one `Gemm`, which is what accelerators look for. The `MatMul` is then left unused.
    fn product_plus_bias(&self) -> Result<Option<Wire<'g>>> {
        let (Op::Binary(Binary::Add, None), [product, bias]) = (&self.node.op, &self.inputs[..]) else {
            return Ok(None);
        };
        match (self.source.made_only_for(product.id), &product.value.shape[..], &bias.value.shape[..]) {
            (Some((Op::MatMul, &[a, b])), [_, columns], [count])
                if self.out.dtype == DType::F32 && count.is_fixed() && count == columns =>
            {
                let others = [(self.find)(b)?.materialized(), bias.wire];
                Ok(Some((self.find)(a)?.materialized().op("Gemm", &others, attributes![])))
            }
            _ => Ok(None),
        }
    }
}
