//! Hands weights that are narrower than f32 to the kernels that keep them so.

use pteron_compute::{Code, Compressed, CompressedRow, Isa, f16_to_f32, f32_to_f16};
use pteron_graph::{Block, Coded, Coding, Constant, Weights};
use pteron_runtime::{DType, Result, Serial, f16};

/// Fewer weights than this stay in the cache as floats anyway.
const FEW_WEIGHTS: usize = 8 << 10;
/// With fewer inputs, the scales would take back what the codes save.
const SHORT_ROW: usize = 16;
/// Fewer floats than this are not worth reading at load to see whether 16 bits hold them.
const MANY_WEIGHTS: usize = 128 << 10;

/// A layer's weights, and how they are to be kept.
pub(crate) struct Source<'a> {
    pub weights: &'a Weights,
    parts: Vec<Coded>,
    code: Code,
    group: usize,
}

impl<'a> Source<'a> {
    /// `None` if they are f32, or if widening them at load is better.
    pub fn of(weights: &'a Weights) -> Option<Self> {
        let count = weights.shape().iter().product::<usize>();
        let depth =
            Some(count / weights.outputs()).filter(|&depth| depth >= SHORT_ROW && count >= FEW_WEIGHTS)?;
        let parts: Vec<Coded> = match weights.coding() {
            Coding::Plain => weights
                .parts()
                .iter()
                .map(|part| Coded::plain(part.clone(), [part.shape()[0], depth]))
                .collect(),
            Coding::Blocks(parts) => parts.to_vec(),
            _ => return None,
        };
        let kind = |part: &Coded| Some((code_of(part)?, part.group()));
        let (code, group) = kind(parts.first()?)?;
        let source = Self { weights, parts, code, group };
        let is_whole = group == depth || group.is_multiple_of(code.per_word());
        let is_alike = source.parts.iter().all(|part| kind(part) == Some((code, group)));
        (is_whole && is_alike && source.packed_bytes() / 3 < count).then_some(source)
    }

    /// For f32 weights that are all exactly bf16, or all f16, as those of a model that was trained in 16 bits are.
    pub fn narrowed(weights: &'a Weights, isa: Isa) -> Option<Self> {
        let (count, depth) = (weights.shape().iter().product::<usize>(), weights.shape()[1]);
        let floats = |part: &'a Constant| {
            bytemuck::try_cast_slice::<_, f32>(part.reach()).ok().filter(|_| part.dtype() == DType::F32)
        };
        let all = weights.parts().iter().map(floats).collect::<Option<Vec<_>>>()?;
        let chunks = || all.iter().flat_map(|floats| floats.chunks(1024));
        let is_bf16 = |chunk: &[f32]| chunk.iter().fold(0, |bits, x| bits | x.to_bits()) & 0xFFFF == 0;
        let (mut halves, mut again) = ([f16::ZERO; 1024], [0.0; 1024]);
        let is_f16 = |chunk: &[f32]| {
            f32_to_f16(isa, chunk, &mut halves[..chunk.len()], &Serial);
            f16_to_f32(isa, &halves[..chunk.len()], &mut again[..chunk.len()], &Serial);
            bytemuck::cast_slice::<_, u8>(chunk) == bytemuck::cast_slice(&again[..chunk.len()])
        };
        if count < MANY_WEIGHTS || depth < SHORT_ROW || !matches!(weights.coding(), Coding::Plain) {
            return None;
        }
        let code =
            if chunks().all(is_bf16) { Code::BF16 } else { chunks().all(is_f16).then_some(Code::F16)? };
        let parts =
            weights.parts().iter().map(|part| Coded::plain(part.clone(), [part.shape()[0], depth])).collect();
        Some(Self { weights, parts, code, group: depth })
    }

    fn palettes_len(&self) -> usize {
        self.parts
            .iter()
            .map(palette_count)
            .fold(0, usize::saturating_add)
            .saturating_mul(self.code.entries())
    }

    /// About what the packed weights take.
    pub fn packed_bytes(&self) -> usize {
        let count = self.weights.shape().iter().product::<usize>();
        let header = 1 + usize::from(self.has_terms()) + usize::from(self.code.entries() > 0);
        let words =
            (count / self.code.per_word()).saturating_add((count / self.group).saturating_mul(header));
        words.saturating_add(self.palettes_len().saturating_mul(2)).saturating_mul(4)
    }

    fn has_terms(&self) -> bool {
        self.parts.iter().any(|part| {
            let offset = part.offsets.as_ref().map_or(Some(0.0), |all| Some(all.uniform_element()?.to_f64()));
            part.terms.is_some() || offset != Some(part.centre().into())
        })
    }

    /// Calls `pack` with the kernels' description of the weights.
    pub fn describe<T>(&self, pack: impl FnOnce(&Compressed) -> T) -> Result<T> {
        let (mut palettes, mut palette_outputs, mut first) = (Vec::new(), 0, 0);
        palettes.try_reserve_exact(self.palettes_len())?;
        for part in &self.parts {
            if let Some(own) = &part.palettes {
                for palette in own.floats()?.chunks_exact(own.shape()[2]) {
                    palettes.extend(
                        palette.iter().copied().chain(std::iter::repeat(0.0)).take(self.code.entries()),
                    );
                }
                // Only a power of two matters, since that is what a vector's lanes are.
                let run = if own.shape()[0] > 1 { part.shape[0] / own.shape()[0] } else { 0 };
                palette_outputs |= run | first;
            }
            first += part.shape[0];
        }
        let palette_outputs = palette_outputs & palette_outputs.wrapping_neg();
        let (code, group, row) =
            (self.code, self.group, &|output, row: CompressedRow| self.fill(output, row));
        Ok(pack(&Compressed {
            code,
            group,
            has_terms: self.has_terms(),
            palettes: &palettes,
            palette_outputs,
            row,
        }))
    }

    fn fill(&self, output: usize, to: CompressedRow) {
        let (mut row, mut earlier_palettes) = (output, 0);
        for part in &self.parts {
            if row >= part.shape[0] {
                (row, earlier_palettes) = (row - part.shape[0], earlier_palettes + palette_count(part));
                continue;
            }
            let (factor, centre) = (self.weights.scale().map_or(1.0, |scale| scale[output]), part.centre());
            for index in 0..to.scales.len() {
                let Block { palette, scale, offset, term } = part.block([row, index * self.group]);
                to.scales[index] = scale * factor;
                to.terms[index] = ((f32::from(centre) - offset) * scale + term) * factor;
                to.palettes[index] = (earlier_palettes + palette) as u32;
            }
            if part.codes.dtype() == DType::F32 {
                return write_halves(&part.codes, row, self.code, to.codes);
            }
            return write_codes(&part.codes, row, centre, self.code.bits(), to.codes);
        }
    }
}

fn palette_count(part: &Coded) -> usize {
    part.palettes.as_ref().map_or(0, |palettes| palettes.shape()[0] * palettes.shape()[1])
}

/// Codes of other widths take the next that there is a kernel for.
fn code_of(part: &Coded) -> Option<Code> {
    Some(match (part.codes.dtype(), part.palettes.is_some(), part.codes.bits() <= 4) {
        _ if part.codes.shape()[0] != part.shape[0] => return None,
        (DType::F16, ..) => Code::F16,
        (DType::BF16, ..) => Code::BF16,
        (DType::U8, true, true) => Code::Index4,
        (DType::U8, true, false) => Code::Index8,
        (DType::U8 | DType::I8, false, true) => Code::Signed4,
        (DType::U8 | DType::I8, false, false) => Code::Signed8,
        _ => return None,
    })
}

/// Writes one row of codes, less `centre`, as a stream of fields of `bits`.
fn write_codes(codes: &Constant, row: usize, centre: u8, bits: usize, to: &mut [u8]) {
    let (view, bytes) = (codes.view().slice(0, row, 1, 1), &codes.storage()[..]);
    let (start, len) = (view.offset as u64 * bits as u64, view.count() as u64 * bits as u64);
    if view.is_contiguous() && codes.bits() == bits && (start | len).is_multiple_of(8) {
        // Taking away half the range only flips each field's top bit.
        let (flip, turn) =
            (if bits == 4 { centre * 0x11 } else { centre }, 4 * u32::from(codes.is_high_first()));
        let from = &bytes[(start / 8) as usize..][..(len / 8) as usize];
        return to.iter_mut().zip(from).for_each(|(to, byte)| *to = byte.rotate_left(turn) ^ flip);
    }
    let mut next = 0;
    view.for_each_run(&mut |start, len, stride| {
        let each = (next..next + len).zip((0..len).map(|index| start + index * stride));
        match bits {
            16 => {
                let (to, from) = (to.as_chunks_mut::<2>().0, bytes.as_chunks().0);
                each.for_each(|(index, at)| to[index] = from[at]);
            }
            8 => each.for_each(|(index, at)| to[index] = codes.byte_at(at).wrapping_sub(centre)),
            _ => each.for_each(|(index, at)| {
                to[index / 2] |= (codes.byte_at(at).wrapping_sub(centre) & 15) << (index % 2 * 4);
            }),
        }
        next += len;
    });
}

/// Writes one row of a matrix of f32, whose elements `code` holds exactly.
fn write_halves(matrix: &Constant, row: usize, code: Code, to: &mut [u8]) {
    let (view, floats) = (matrix.view(), bytemuck::cast_slice::<_, f32>(matrix.reach()));
    let (floats, step) = (&floats[row * view.strides[0]..], view.strides[1]);
    match (code, bytemuck::try_cast_slice_mut::<_, f16>(to), step) {
        (Code::F16, Ok(halves), 1) => {
            f32_to_f16(Isa::current(), &floats[..view.shape[1]], &mut halves[..view.shape[1]], &Serial)
        }
        (Code::BF16, Ok(halves), 1) => {
            halves
                .iter_mut()
                .zip(&floats[..view.shape[1]])
                .for_each(|(half, x)| *half = f16::from_bits((x.to_bits() >> 16) as u16));
        }
        _ => {
            for (half, index) in to.as_chunks_mut().0.iter_mut().zip(0..view.shape[1]) {
                let x = floats[index * step];
                *half =
                    if code == Code::F16 { f16::from_f32(x).to_bits() } else { (x.to_bits() >> 16) as u16 }
                        .to_le_bytes();
            }
        }
    }
}
