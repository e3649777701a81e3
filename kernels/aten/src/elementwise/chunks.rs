//! The general element-wise path: broadcasts, reorders and casts the operands a chunk at a time.

use super::driver::{Body, MAX_OPERANDS, Types};
use super::operand::Operand;
use crate::support::prelude::*;

/// One for each operand, and two to cast through.
const BUFFERS: usize = MAX_OPERANDS + 2;
/// The bytes of a buffer; and of one for tiny tensors, since clearing the large ones would take longer than the work.
const LARGE: usize = 2048;
const TINY: usize = 64;

#[derive(Clone, Copy)]
enum Access<'a> {
    Dense,
    Repeated,
    Strided(&'a Walk),
}

#[derive(Clone, Copy)]
struct Source<'a> {
    bytes: &'a [u8],
    dtype: DType,
    access: Access<'a>,
}

#[inline(never)]
pub fn drive_chunks(
    cx: &Context,
    operands: &[Operand],
    types: Types,
    out: &mut TensorMut,
    body: &dyn Body,
) -> Result<()> {
    let mut shape = operands[0].shape();
    let mut merged;
    for other in operands[1..].iter().map(Operand::shape).filter(|other| !other.is_empty()) {
        if shape.is_empty() {
            shape = other;
        } else if !same(shape, other) {
            merged = broadcast(shape, other)?;
            shape = &merged;
        }
    }
    out.resize(shape)?;

    let (mut scalars, mut walks) = ([0u64; MAX_OPERANDS], [const { None }; MAX_OPERANDS]);
    let mut sources = [Source { bytes: &[], dtype: DType::I64, access: Access::Repeated }; MAX_OPERANDS];
    for (((operand, source), bits), walk) in
        operands.iter().zip(&mut sources).zip(&mut scalars).zip(&mut walks)
    {
        let (dtype, common) = (operand.dtype(), types.common);
        ensure!(
            dtype == common || common == DType::Bool || Kind::of(dtype) <= Kind::of(common),
            "an operand is {dtype}, which cannot give a result in {common}"
        );
        match operand {
            Operand::Scalar(scalar) => {
                (source.dtype, *bits) = match scalar {
                    Scalar::Double(value) => (DType::F64, value.to_bits()),
                    whole => (DType::I64, whole.to_i64() as u64),
                };
                source.bytes = bytemuck::bytes_of(bits);
            }
            Operand::Tensor(x) => {
                let access = if x.numel() == 1 {
                    Access::Repeated
                } else if x.dim_order() == out.dim_order() && same(x.shape(), shape) {
                    Access::Dense
                } else {
                    let x = view(x).broadcast(shape)?.permute(out.dim_order().axes(shape.len()));
                    Access::Strided(walk.insert(Walk::new(&x.shape, &x.strides)))
                };
                *source = Source { bytes: x.bytes(), dtype, access };
            }
        }
    }

    let sources = &sources[..operands.len()];
    let widest =
        sources.iter().filter(|source| !matches!(source.access, Access::Repeated)).map(|s| s.dtype.size());
    let widest = widest.fold(types.lane.size().max(types.result.size()), usize::max);
    let (count, dtype) = (out.as_tensor().numel(), out.dtype());
    let job = Job { sources, types, dtype, body };
    if count <= TINY / widest {
        job.run(0, out.bytes_mut(), count.max(1), bytemuck::bytes_of_mut(&mut [[0u64; TINY / 8]; BUFFERS]));
    } else {
        for_rows(cx.threads(), out.bytes_mut(), dtype.size(), 1, &|first, target| {
            job.run(first, target, LARGE / widest, bytemuck::bytes_of_mut(&mut [[0u64; LARGE / 8]; BUFFERS]));
        });
    }
    Ok(())
}

struct Job<'a> {
    sources: &'a [Source<'a>],
    types: Types,
    /// Of the output.
    dtype: DType,
    body: &'a dyn Body,
}

impl Job<'_> {
    /// Computes `target`, which starts at element `first`, `chunk` elements at a time.
    fn run(&self, first: usize, mut target: &mut [u8], chunk: usize, buffers: &mut [u8]) {
        let (Types { lane, result, .. }, len) = (self.types, buffers.len() / BUFFERS);
        let (spare, buffers) = buffers.split_at_mut(2 * len);
        let mut start = first;
        while let Some(part) = target.split_off_mut(..target.len().min(chunk * self.dtype.size()))
            && !part.is_empty()
        {
            let count = part.len() >> self.dtype.size().trailing_zeros();
            let (mut inputs, mut buffers) = ([&[][..]; MAX_OPERANDS], &mut *buffers);
            for (source, input) in self.sources.iter().zip(&mut inputs) {
                let buffer;
                (buffer, buffers) = buffers.split_at_mut(len);
                let buffer = &mut buffer[..count * lane.size()];
                *input = match source.access {
                    Access::Repeated if start > first => buffer,
                    _ => self.load(source, start, count, buffer, spare),
                };
            }
            if result == self.dtype {
                self.body.run(&inputs, part);
            } else {
                let results = &mut spare[..count * result.size()];
                self.body.run(&inputs, results);
                convert(result, results, self.dtype, part);
            }
            start += count;
        }
    }

    /// `count` elements of an operand in the lane, from where they lie if they can be.
    fn load<'b>(
        &self,
        source: &Source<'b>,
        start: usize,
        count: usize,
        buffer: &'b mut [u8],
        spare: &mut [u8],
    ) -> &'b [u8] {
        let (Types { common, lane, .. }, width) = (self.types, source.dtype.size());
        let (raw, middle) = spare.split_at_mut(spare.len() / 2);
        let mut widen = |items: &[u8], count: usize, buffer: &mut [u8]| {
            if common == lane || common == source.dtype {
                return convert(source.dtype, items, lane, buffer);
            }
            let middle = &mut middle[..count * common.size()];
            convert(source.dtype, items, common, middle);
            convert(common, middle, lane, buffer);
        };
        let is_ready = source.dtype == lane && common == lane;
        match source.access {
            Access::Dense if is_ready => return &source.bytes[start * width..][..count * width],
            Access::Dense => widen(&source.bytes[start * width..][..count * width], count, buffer),
            Access::Repeated if is_ready => repeat(source.bytes, buffer),
            Access::Repeated => {
                widen(source.bytes, 1, &mut raw[..lane.size()]);
                repeat(&raw[..lane.size()], buffer);
            }
            Access::Strided(walk) if is_ready => walk.gather(width, source.bytes, start, buffer),
            Access::Strided(walk) => {
                walk.gather(width, source.bytes, start, &mut raw[..count * width]);
                widen(&raw[..count * width], count, buffer);
            }
        }
        buffer
    }
}
