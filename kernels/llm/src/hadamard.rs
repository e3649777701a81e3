//! The Walsh-Hadamard transform, with which SpinQuant models spread outliers over a row before it is quantised.

use pteron_compute::tasks::{ELEMENT_WORK, for_rows};
use pteron_compute::{Isa, bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};
use pteron_runtime::{Context, DType, DimOrder, Result, Shape, Tensor, TensorMut, bail, ensure};

/// The other factor that a row's length may have, beside a power of two.
const ORDER: usize = 28;

/// Transforms each row of the last axis.
pub(crate) fn transform(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    let (len, dtype, isa, threads) =
        (x.shape().last().copied().unwrap_or(1), x.dtype(), Isa::current(), cx.threads());
    let run = if len.is_multiple_of(ORDER) { len / ORDER } else { len };
    ensure!(run.is_power_of_two(), "the last axis has {len} elements, but must have 2^k or {ORDER} × 2^k");
    ensure!(out.dtype() == dtype, "the result is {}, but must be {dtype}", out.dtype());
    let (shape, mut bytes) = (Shape::new(x.shape())?, cx.scratch::<u8>(x.bytes().len())?);
    x.copy_to(&mut bytes, DimOrder::CONTIGUOUS)?;
    let (dense, mut floats) = (Tensor::from_bytes(&bytes, dtype, &*shape)?, cx.scratch::<f32>(x.numel())?);
    match dtype {
        DType::F32 => floats.copy_from_slice(dense.data()?),
        DType::F16 => f16_to_f32(isa, dense.data()?, &mut floats, threads),
        DType::BF16 => bf16_to_f32(isa, dense.data()?, &mut floats, threads),
        _ => bail!("the operand is {dtype}, but must be f32, f16 or bf16"),
    }
    for_rows(threads, &mut floats, len, 8 * ELEMENT_WORK, &|_, rows| {
        for row in rows.chunks_exact_mut(len) {
            row.chunks_exact_mut(run).for_each(butterflies);
            if run < len {
                mix_runs(row, run);
            }
        }
    });
    match dtype {
        DType::F32 => bytes.copy_from_slice(bytemuck::cast_slice(&floats)),
        DType::F16 => {
            f32_to_f16(isa, &floats, bytemuck::try_cast_slice_mut(&mut bytes).unwrap_or_default(), threads)
        }
        _ => f32_to_bf16(isa, &floats, bytemuck::try_cast_slice_mut(&mut bytes).unwrap_or_default(), threads),
    }
    out.copy_from(&Tensor::from_bytes(&bytes, dtype, &*shape)?)
}

/// The orthonormal transform of 2^k numbers.
fn butterflies(run: &mut [f32]) {
    for half in (0..run.len().ilog2()).map(|level| 1 << level) {
        for pair in run.chunks_exact_mut(2 * half) {
            let (low, high) = pair.split_at_mut(half);
            low.iter_mut().zip(high).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
        }
    }
    let scale = 1.0 / libm::sqrtf(run.len() as f32);
    run.iter_mut().for_each(|x| *x *= scale);
}

/// Multiplies the 28 runs of a row by [`MATRIX`]. As in ExecuTorch this is not normalised: the weights allow for it.
fn mix_runs(row: &mut [f32], run: usize) {
    const LANES: usize = 16;
    for start in (0..run).step_by(LANES) {
        let (count, mut inputs) = (LANES.min(run), [[0.0; LANES]; ORDER]);
        for (input, from) in inputs.iter_mut().zip(row.chunks_exact(run)) {
            input[..count].copy_from_slice(&from[start..][..count]);
        }
        for (signs, to) in MATRIX.iter().zip(row.chunks_exact_mut(run)) {
            let mut sums = [0.0; LANES];
            for (sign, input) in signs.iter().zip(&inputs) {
                sums.iter_mut().zip(input).for_each(|(sum, x)| *sum += f32::from(*sign) * x);
            }
            to[start..][..count].copy_from_slice(&sums[..count]);
        }
    }
}

/// Williamson's Hadamard matrix of order 28: four circulants of order 7, laid out as a quaternion multiplies.
/// Circulant `k` is positive on its diagonal and `k` places to either side.
const MATRIX: [[i8; ORDER]; ORDER] = {
    const BLOCK_SIGNS: [[i8; 4]; 4] = [[1, 1, 1, 1], [-1, 1, -1, 1], [-1, 1, 1, -1], [-1, -1, 1, 1]];
    let (mut matrix, mut index) = ([[0; ORDER]; ORDER], 0);
    while index < ORDER * ORDER {
        let (row, column) = (index / ORDER, index % ORDER);
        let (circulant, apart) = ((row / 7) ^ (column / 7), (row % 7).abs_diff(column % 7));
        let is_positive = apart == 0 || apart == circulant || apart == 7 - circulant;
        matrix[row][column] = BLOCK_SIGNS[row / 7][column / 7] * if is_positive { 1 } else { -1 };
        index += 1;
    }
    matrix
};
