//! Packs a layer's weights or a table as `shaders/weights.wgsl` reads them. Narrow ones stay narrow.

use std::ops::Range;

use num_integer::gcd;
use pteron_graph::{Coded, Coding, Constant, Weights};
use pteron_runtime::{Buffer, Bytes, DType, Result, Scalar, ensure};

use crate::lower::StoreId;
use crate::shader::{Kernel, wgsl};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    F32,
    F16,
    BF16,
    Bytes,
    Nibbles,
}

impl Format {
    fn of(codes: &Constant) -> Self {
        match codes.dtype() {
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            DType::U8 | DType::I8 if codes.bits() <= 4 => Self::Nibbles,
            DType::U8 | DType::I8 => Self::Bytes,
            _ => Self::F32,
        }
    }

    fn bits(self) -> usize {
        match self {
            Self::F32 => 32,
            Self::F16 | Self::BF16 => 16,
            Self::Bytes => 8,
            Self::Nibbles => 4,
        }
    }

    /// What is added to signed codes, since the shader reads them as unsigned.
    fn shift(self, codes: &Constant) -> u8 {
        if codes.dtype() == DType::I8 && self.bits() <= 8 { 1 << (self.bits() - 1) } else { 0 }
    }
}

/// A row of weights for each output.
pub(crate) struct Matrix {
    parts: Vec<Coded>,
    /// For its scales and biases.
    layer: Option<Weights>,
    pub rows: usize,
    pub depth: usize,
    /// Whether the rows of its two halves take turns, as a gate reads them.
    pub is_paired: bool,
    /// The rows of each group of a convolution, if each is to start a quartet.
    pub run: Option<usize>,
    format: Format,
    /// The columns that share their parameters, and the numbers that those take: none, a scale, or a whole record.
    group: usize,
    record: usize,
    /// The code that means zero, unless each record says.
    centre: f32,
}

impl Matrix {
    pub fn of_layer(weights: &Weights) -> Result<Self> {
        let depth = weights.shape().iter().product::<usize>() / weights.outputs();
        let nibbles = |(index, part): (usize, &Constant)| {
            let shape = [part.shape()[0], depth];
            let scales =
                if let Coding::Groups(_, all) = weights.coding() { all.get(index).cloned() } else { None };
            let offsets = Constant::of_number(Scalar::Int(8), DType::U8);
            let offsets = offsets.and_then(|eight| eight.with_view(eight.view().reshape(&[1, 1])?));
            Ok(Coded { scales, offsets, ..Coded::plain(Constant::of_nibbles(part.dense()?, shape)?, shape) })
        };
        let plain = |part: &Constant| Coded::plain(part.clone(), [part.view().count() / depth, depth]);
        let parts = match weights.coding() {
            Coding::Blocks(coded) => coded.to_vec(),
            Coding::Nibbles | Coding::Groups(..) => {
                weights.parts().iter().enumerate().map(nibbles).collect::<Result<_>>()?
            }
            _ => weights.parts().iter().map(plain).collect(),
        };
        Ok(Self { layer: Some(weights.clone()), ..Self::of_parts(parts) })
    }

    /// There must be at least one, and none may be empty.
    pub fn of_parts(parts: Vec<Coded>) -> Self {
        let (first, depth) = (Format::of(&parts[0].codes), parts[0].shape[1]);
        let format =
            if parts.iter().all(|part| Format::of(&part.codes) == first) { first } else { Format::F32 };
        let centre_of = |part: &Coded| {
            let offset = part.offsets.as_ref().map_or(Some(Scalar::Int(0)), Constant::uniform_element)?;
            let is_simple = part.terms.is_none() && part.palettes.is_none();
            is_simple.then(|| offset.to_f64() as f32 + f32::from(format.shift(&part.codes)))
        };
        let centre =
            centre_of(&parts[0]).filter(|&first| parts.iter().all(|part| centre_of(part) == Some(first)));
        let record =
            if centre.is_none() { 4 } else { usize::from(parts.iter().any(|part| part.scales.is_some())) };
        let group = parts.iter().map(Coded::group).fold(depth, gcd);
        let rows = parts.iter().map(|part| part.shape[0]).sum();
        Self {
            parts,
            layer: None,
            rows,
            depth,
            is_paired: false,
            run: None,
            format,
            group,
            record,
            centre: centre.unwrap_or(0.0),
        }
    }

    /// The words of a row's codes.
    fn words(&self) -> usize {
        self.depth.div_ceil(32 / self.format.bits())
    }

    /// How many quartets so many rows take.
    fn quartets(&self, rows: usize) -> usize {
        self.run.map_or(rows.div_ceil(4), |run| rows / run * run.div_ceil(4))
    }

    /// Where a row of a piece lies among the lanes of its quartets.
    fn lane(&self, row: usize) -> usize {
        self.run.map_or(row, |run| row / run * run.next_multiple_of(4) + row % run)
    }

    /// How many steps at a time lie within one group, and within one run of this length.
    pub fn grain(&self, run: usize) -> usize {
        gcd(run, self.group)
    }

    fn records_per_row(&self) -> usize {
        self.record.saturating_mul(self.depth / self.group)
    }

    fn palettes(&self) -> impl Iterator<Item = &Constant> {
        self.parts.iter().filter_map(|part| part.palettes.as_ref())
    }

    /// The bytes of the codes and of the numbers, for so many rows.
    pub fn bytes(&self, rows: usize) -> [usize; 2] {
        let palettes = self.palettes().map(|palettes| palettes.view().count()).fold(0, usize::saturating_add);
        let lanes = 4 * self.quartets(rows);
        let numbers = lanes.saturating_mul(self.records_per_row().saturating_add(2)).saturating_add(palettes);
        [lanes.saturating_mul(self.words()), numbers].map(|words| words.saturating_mul(4))
    }

    /// Cuts the rows into ranges that fit a binding, and that start quartets.
    pub fn pieces(&self, limit: usize) -> Result<Vec<Range<usize>>> {
        const MOST: usize = 256;
        let unit = self.run.unwrap_or(4);
        let ([codes, one], [_, shared]) = (self.bytes(unit), self.bytes(0));
        let rows = unit * (limit / codes).min(limit.saturating_sub(shared) / (one - shared).max(1));
        // A record names its palette by a float.
        let can_name = shared / 8 < 1 << 24;
        ensure!(
            rows > 0 && self.rows.div_ceil(rows) <= MOST && can_name,
            Unsupported,
            "its weights cannot be cut to fit the GPU's buffers of {limit} bytes"
        );
        Ok((0..self.rows).step_by(rows).map(|start| start..self.rows.min(start + rows)).collect())
    }

    /// Gives a kernel the functions that read a piece of so many rows.
    pub fn read_by(&self, kernel: Kernel, [codes, numbers]: [StoreId; 2], rows: usize) -> Kernel {
        let flag = match self.format {
            Format::F32 => "F32",
            Format::F16 => "F16",
            Format::BF16 => "BF16",
            Format::Bytes => "BYTES",
            Format::Nibbles => "NIBBLES",
        };
        let sizes = [
            ("depth", self.depth),
            ("quartets", self.quartets(rows)),
            ("group", self.group),
            ("palettes", 4 * self.quartets(rows) * (2 + self.records_per_row())),
            ("palette_len", self.palettes().next().map_or(0, |palettes| palettes.shape()[2])),
        ];
        let kernel = kernel.fix_sizes(sizes);
        kernel
            .with(wgsl!("weights"))
            .flag(flag, true)
            .constant("PER_WORD", 32 / self.format.bits())
            .flag("SCALES", self.record == 1)
            .flag("RECORDS", self.record == 4)
            .flag("PALETTES", self.palettes().next().is_some())
            .flag("CENTRED", self.centre != 0.0)
            .fix("centre", self.centre.to_bits())
            .bind("codes", codes, "vec4<u32>", false)
            .bind("numbers", numbers, "vec4<f32>", false)
    }

    /// The output that a packed row is of.
    fn output(&self, row: usize) -> usize {
        if self.is_paired { row % 2 * (self.rows / 2) + row / 2 } else { row }
    }

    /// The part that has a packed row, and its number there.
    fn locate(&self, row: usize) -> (usize, usize) {
        let (mut part, mut row) = (0, self.output(row));
        while row >= self.parts[part].shape[0] {
            (part, row) = (part + 1, row - self.parts[part].shape[0]);
        }
        (part, row)
    }

    pub fn pack_codes(&self, rows: Range<usize>) -> Result<Buffer> {
        // Each part's rows, and whether those of nibbles have two in a byte already.
        let source = |Coded { codes, shape, .. }: &Coded| match codes.nibble_rows() {
            _ if Format::of(codes) != self.format => {
                Ok((Constant::of_floats(&codes.floats()?, shape)?.dense()?, false))
            }
            Some(pairs) if codes.shape() == shape => Ok((pairs.dense()?, true)),
            _ => Ok((codes.dense()?, false)),
        };
        let sources = self.parts.iter().map(source).collect::<Result<Vec<(Bytes, bool)>>>()?;
        self.transposed(rows, [self.words(), 0], |row, out| {
            let (part, row) = self.locate(row);
            let ((bytes, is_packed), part) = (&sources[part], &self.parts[part]);
            let (len, shift) = (bytes.len() / part.shape[0], self.format.shift(&part.codes));
            let codes = &bytes[row * len..][..len];
            if self.format == Format::Nibbles && !is_packed {
                for (index, code) in codes.iter().enumerate() {
                    out[index / 2] |= (code.wrapping_add(shift) & 15) << (index % 2 * 4);
                }
            } else if shift > 0 {
                out.iter_mut().zip(codes).for_each(|(out, code)| *out = code.wrapping_add(shift));
            } else {
                out[..len].copy_from_slice(codes);
            }
        })
    }

    /// The first word of each row, then the second, and so on, and then so many `more`. `write` is given zeros.
    fn transposed(
        &self,
        rows: Range<usize>,
        [words, more]: [usize; 2],
        mut write: impl FnMut(usize, &mut [u8]),
    ) -> Result<Buffer> {
        /// So many rows fill a line of the cache.
        const BAND: usize = 16;
        let lanes = 4 * self.quartets(rows.len());
        let mut packed = Buffer::zeroed(4 * (lanes * words + more))?;
        let mut band = Buffer::zeroed(4 * BAND.min(rows.len()) * words)?;
        for first in (0..rows.len()).step_by(BAND) {
            let own = Vec::from_iter((first..rows.len().min(first + BAND)).map(|row| self.lane(row)));
            band.fill(0);
            let each = band.chunks_exact_mut(4 * words).take(own.len()).zip(rows.start + first..);
            each.for_each(|(out, row)| write(row, out));
            let band = band.as_chunks::<4>().0;
            for (word, line) in packed.as_chunks_mut::<4>().0.chunks_exact_mut(lanes).take(words).enumerate()
            {
                own.iter().enumerate().for_each(|(index, &lane)| line[lane] = band[index * words + word]);
            }
        }
        Ok(packed)
    }

    pub fn pack_numbers(&self, rows: Range<usize>) -> Result<Buffer> {
        let (scales, biases) =
            self.layer.as_ref().map_or((None, None), |layer| (layer.scale(), layer.bias()));
        let palettes = self.palettes().map(Constant::floats).collect::<Result<Vec<_>>>()?.concat();
        let mut packed =
            self.transposed(rows, [2 + self.records_per_row(), palettes.len()], |row, out| {
                let (output, mut out) = (self.output(row), out.as_chunks_mut().0.iter_mut());
                let mut push = |numbers: &[f32]| {
                    numbers.iter().zip(&mut out).for_each(|(own, out)| *out = own.to_le_bytes())
                };
                push(&[scales.map_or(1.0, |all| all[output]), biases.map_or(-0.0, |all| all[output])]);
                if self.record == 0 {
                    return;
                }
                let (index, row) = self.locate(row);
                let (part, earlier) = (&self.parts[index], self.palettes().take(index));
                let first_palette: usize =
                    earlier.map(|palettes| palettes.shape()[0] * palettes.shape()[1]).sum();
                for block in (0..self.depth).step_by(self.group).map(|column| part.block([row, column])) {
                    let offset = block.offset + f32::from(self.format.shift(&part.codes));
                    push(
                        &[block.scale, offset, block.term, (first_palette + block.palette) as f32]
                            [..self.record],
                    );
                }
            })?;
        let start = packed.len() - size_of_val(&palettes[..]);
        packed[start..].copy_from_slice(bytemuck::cast_slice(&palettes));
        Ok(packed)
    }

    /// Every constant that packing reads.
    pub fn constants(&self) -> impl Iterator<Item = &Constant> {
        self.parts.iter().flat_map(|part| [&part.codes].into_iter().chain(part.parameters()))
    }

    /// Appends bytes that no different matrix would, for as long as this one lives.
    pub fn identify(&self, key: &mut Vec<u8>) {
        key.extend(
            [self.parts.len(), self.depth, self.is_paired.into(), self.run.unwrap_or(0)]
                .iter()
                .flat_map(|size| size.to_le_bytes()),
        );
        for part in &self.parts {
            key.extend(
                [&part.palettes, &part.scales, &part.offsets, &part.terms].map(|own| u8::from(own.is_some())),
            );
        }
        self.constants().for_each(|constant| constant.identify(key));
        self.layer.iter().for_each(|layer| layer.identify(key));
    }
}
