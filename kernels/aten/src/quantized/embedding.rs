//! Embeddings from tables of 8, 4 or 2 bits. Only the rows that are named are read.

use crate::index::row_of;
use crate::support::prelude::*;

/// A kernel for a table of so many bits, with any further parameters that are ignored.
macro_rules! embedding {
    ($bits:literal $(, $Extra:ty)?) => {
        |cx: &mut Context,
         table: Tensor,
         scales: Tensor,
         zeros: Option<Tensor>,
         _: Ignored,
         _: Ignored,
         indices: Tensor,
         $(_: $Extra,)?
         out: TensorMut| embedding(cx, $bits, &table, &scales, zeros.as_ref(), &indices, out)
    };
}

kernels! {
    "quantized_decomposed::embedding_2bit.dtype_out" => embedding!(2, Ignored),
    "quantized_decomposed::embedding_2bit.out" => embedding!(2),
    "quantized_decomposed::embedding_4bit.dtype_out" => embedding!(4, Ignored),
    "quantized_decomposed::embedding_4bit.out" => embedding!(4),
    "quantized_decomposed::embedding_byte.dtype_out" => embedding!(8, Ignored),
    "quantized_decomposed::embedding_byte.out" => embedding!(8),
}

/// The number of groups in each of `rows` rows of `columns`, given scales of `[rows]` or `[rows, groups]`.
pub(super) fn groups_of(
    scales: &Tensor,
    zeros: Option<&Tensor>,
    rows: usize,
    columns: usize,
) -> Result<usize> {
    let (shape, groups) = (scales.shape(), scales.shape().size(1));
    ensure!(
        matches!(shape.len(), 1 | 2) && shape[0] == rows && groups > 0 && columns.is_multiple_of(groups),
        "scales of shape {shape:?} do not divide {rows} rows of {columns} into groups"
    );
    if let Some(zeros) = zeros {
        ensure!(
            zeros.numel() == scales.numel(),
            "zero points of shape {:?} do not match scales of {shape:?}",
            zeros.shape()
        );
    }
    Ok(groups)
}

fn embedding(
    cx: &Context,
    bits: usize,
    table: &Tensor,
    scales: &Tensor,
    zeros: Option<&Tensor>,
    indices: &Tensor,
    mut out: TensorMut,
) -> Result<()> {
    let (&[rows, width], DType::I8 | DType::U8) = (table.shape(), table.dtype()) else {
        bail!("the table is {} of shape {:?}, not a matrix of bytes", table.dtype(), table.shape());
    };
    let (columns, zeros) = (width.saturating_mul(8 / bits), zeros.filter(|zeros| zeros.numel() > 0));
    let groups = groups_of(scales, zeros, rows, columns)?;
    out.resize(&indices.shape().spliced(indices.rank(), 0, &[columns])?)?;
    let indices = &*read_indices(cx, indices)?;
    indices.iter().try_for_each(|&index| row_of(index, rows).map(drop))?;
    let (signed, table) = (table.dtype() == DType::I8, &*view(table).read_as(cx, table.dtype())?);
    write(cx, &mut out, |out: &mut [f32]| {
        let pick = |x: Option<&Tensor>| {
            let mut picked = cx.scratch::<f32>(indices.len() * groups)?;
            let Some(x) = x else {
                picked.fill(0.0);
                return Ok(picked);
            };
            let (bytes, len) = (view(x).read_as(cx, x.dtype())?, groups * x.dtype().size());
            for (row, &index) in picked.chunks_exact_mut(groups).zip(indices) {
                convert(
                    x.dtype(),
                    &bytes[index as usize * len..][..len],
                    DType::F32,
                    bytemuck::cast_slice_mut(row),
                );
            }
            Ok::<_, pteron_runtime::Error>(picked)
        };
        let (scales, zeros) = (&*pick(Some(scales))?, &*pick(zeros)?);
        for_rows(cx.threads(), out, columns, columns / 2, &|first, out| {
            for (position, row) in (first..).zip(out.chunks_exact_mut(columns)) {
                unpack(bits, signed, &table[indices[position] as usize * width..][..width], row);
                for (group, values) in (position * groups..).zip(row.chunks_exact_mut(columns / groups)) {
                    let (scale, zero) = (scales[group], zeros[group]);
                    values.iter_mut().for_each(|y| *y = (*y - zero) * scale);
                }
            }
        });
        Ok(())
    })
}

/// The two levels that each byte, or half of one, stands for. With 4 bits the first is in the high bits, but with 2 in
/// the low ones.
const fn levels<const N: usize>(shifts: [usize; 2]) -> [[f32; 2]; N] {
    let (mut table, count, mut index) = ([[0.0; 2]; N], N.isqrt(), 0);
    while index < 2 * N {
        table[index / 2][index % 2] =
            (((index / 2) >> shifts[index % 2]) % count) as f32 - (count / 2) as f32;
        index += 1;
    }
    table
}

static NIBBLES: [[f32; 2]; 256] = levels([4, 0]);
static CRUMBS: [[f32; 2]; 16] = levels([0, 2]);

fn unpack(bits: usize, signed: bool, bytes: &[u8], row: &mut [f32]) {
    match bits {
        2 => {
            for (y, &byte) in row.as_chunks_mut().0.iter_mut().zip(bytes) {
                let ([a, b], [c, d]) = (CRUMBS[usize::from(byte & 15)], CRUMBS[usize::from(byte >> 4)]);
                *y = [a, b, c, d];
            }
        }
        4 => {
            row.as_chunks_mut().0.iter_mut().zip(bytes).for_each(|(y, &byte)| *y = NIBBLES[usize::from(byte)])
        }
        _ => convert(
            if signed { DType::I8 } else { DType::U8 },
            bytes,
            DType::F32,
            bytemuck::cast_slice_mut(row),
        ),
    }
}
