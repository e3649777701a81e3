//! The queries, keys or values of attention, however they are stored.

use pteron_compute::{Cache, Isa, Strided, bf16_to_f32, f16_to_f32};
use pteron_quant::{Affine, Sign, dequantize};
use pteron_runtime::{Context, DType, Result, Scratch, Serial, Tensor, bail, bf16, ensure, f16};

/// A row of `depth` numbers for each sequence, head and token.
#[derive(Clone, Copy)]
pub(crate) struct Heads<'a> {
    /// `[batch, heads, tokens, depth]`.
    pub sizes: [usize; 4],
    /// Whether memory has that order, rather than tokens before heads.
    pub heads_first: bool,
    elements: Elements<'a>,
}

#[derive(Clone, Copy)]
enum Elements<'a> {
    F32(&'a [f32]),
    F16(&'a [f16]),
    BF16(&'a [bf16]),
    /// With the zero point and the scale of each row.
    I8(&'a [u8], &'a [i8], &'a [f32]),
}

/// The zero points and the scales of a quantised operand.
pub(crate) type RowQuantisation<'a> = (Option<Tensor<'a>>, Option<Tensor<'a>>);

impl<'a> Heads<'a> {
    pub(crate) fn new(
        name: &str,
        tensor: &Tensor<'a>,
        heads_first: bool,
        rows: RowQuantisation<'a>,
    ) -> Result<Self> {
        let &[batch, second, third, depth] = tensor.shape() else {
            bail!("the {name} must have 4 axes, but has shape {:?}", tensor.shape());
        };
        ensure!(tensor.is_row_major(), Unsupported, "the {name} must be row-major");
        let elements = match (tensor.dtype(), rows) {
            (DType::F32, _) => Elements::F32(tensor.data()?),
            (DType::F16, _) => Elements::F16(tensor.data()?),
            (DType::BF16, _) => Elements::BF16(tensor.data()?),
            (DType::I8, (Some(zeros), Some(scales))) => {
                let shape = [batch, second, third, 1];
                let fits = zeros.shape() == shape && scales.shape() == shape;
                ensure!(fits, "the scales and zero points of the {name} must have shape {shape:?}");
                Elements::I8(tensor.bytes(), zeros.as_slice()?, scales.as_slice()?)
            }
            (dtype, _) => {
                bail!("the {name} is {dtype}, but must be f32, f16, bf16, or i8 with scales and zero points")
            }
        };
        let sizes = if heads_first { [batch, second, third, depth] } else { [batch, third, second, depth] };
        Ok(Self { sizes, heads_first, elements })
    }

    /// The strides of the four axes, were there only `tokens` tokens.
    pub(crate) fn strides(&self, tokens: usize) -> [usize; 4] {
        let [_, heads, _, depth] = self.sizes;
        let [head, token] = if self.heads_first { [tokens * depth, depth] } else { [depth, heads * depth] };
        [heads * tokens * depth, head, token, 1]
    }

    /// The first `tokens` tokens as f32. Other types are converted into `room`.
    pub(crate) fn floats<'b, 'cx>(
        &self,
        cx: &Context<'cx>,
        tokens: usize,
        room: &'b mut Option<Scratch<'cx, f32>>,
    ) -> Result<Strided<'b, 4>>
    where
        'a: 'b,
    {
        let [batch, heads, length, depth] = self.sizes;
        if let Elements::F32(data) = self.elements {
            return Ok(Strided { data, strides: self.strides(length) });
        }
        let data = room.insert(cx.scratch(batch * heads * tokens * depth)?);
        let together = if self.heads_first { 1 } else { heads };
        for (run, to) in data.chunks_exact_mut(together * tokens * depth).enumerate() {
            self.convert(run * together * length, to);
        }
        Ok(Strided { data, strides: self.strides(tokens) })
    }

    /// Calls `then` with one sequence's rows, as attention for one token reads them.
    pub(crate) fn with_cache<T>(&self, sequence: usize, then: impl FnOnce(Cache) -> T) -> T {
        let (depth, [batches, heads, tokens, _]) = (self.sizes[3], self.strides(self.sizes[2]));
        if let Elements::F32(data) = self.elements {
            return then(Cache::Floats(Strided {
                data: &data[sequence * batches..],
                strides: [heads, tokens, 1],
            }));
        }
        then(Cache::Converted(&|head, range, to| {
            for (token, to) in range.zip(to.chunks_exact_mut(depth)) {
                self.convert((sequence * batches + head * heads + token * tokens) / depth, to);
            }
        }))
    }

    /// Fills `to` with the rows from number `first` on, in memory order.
    fn convert(&self, first: usize, to: &mut [f32]) {
        let (isa, depth) = (Isa::current(), self.sizes[3]);
        let range = first * depth..first * depth + to.len();
        match self.elements {
            Elements::F32(data) => to.copy_from_slice(&data[range]),
            Elements::F16(data) => f16_to_f32(isa, &data[range], to, &Serial),
            Elements::BF16(data) => bf16_to_f32(isa, &data[range], to, &Serial),
            Elements::I8(data, zeros, scales) => {
                for (row, (from, to)) in
                    (first..).zip(data[range].chunks_exact(depth).zip(to.chunks_exact_mut(depth)))
                {
                    let affine = Affine { scale: scales[row], zero: zeros[row] as u8 ^ Sign::Signed.flip() };
                    dequantize(isa, from, affine, Sign::Signed, to, &Serial);
                }
            }
        }
    }
}
