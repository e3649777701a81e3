//! Attention over the part of a cache that is in use.
#![allow(clippy::too_many_arguments)]

use pteron_compute::{Attention, AttentionInputs, Decode, Isa, Strided, f32_to_bf16, f32_to_f16};
use pteron_runtime::{Context, DType, Ignored, InPlace, Result, Tensor, TensorMut, bail, ensure};

use crate::cache::{append, end_of};
use crate::heads::Heads;

pub(crate) fn custom_sdpa(
    cx: &mut Context,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    start: i64,
    mask: Option<Tensor>,
    _dropout: Ignored,
    causal: bool,
    scale: Option<f64>,
    out: TensorMut,
) -> Result<()> {
    let heads = |name, tensor| Heads::new(name, tensor, false, (None, None));
    let operands = [heads("query", &query)?, heads("key", &keys)?, heads("value", &values)?];
    attend(cx, operands, start, mask, causal, scale, out)
}

pub(crate) fn sdpa_with_kv_cache(
    cx: &mut Context,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mut keys: InPlace,
    mut values: InPlace,
    start: i64,
    _tokens: Ignored,
    mask: Option<Tensor>,
    dropout: Ignored,
    causal: bool,
    scale: Option<f64>,
    out: TensorMut,
) -> Result<()> {
    append(&key, &mut keys, start)?;
    append(&value, &mut values, start)?;
    custom_sdpa(cx, query, keys.as_tensor(), values.as_tensor(), start, mask, dropout, causal, scale, out)
}

pub(crate) fn custom_quantized_sdpa(
    cx: &mut Context,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    start: i64,
    mask: Option<Tensor>,
    _dropout: Ignored,
    causal: bool,
    scale: Option<f64>,
    query_zeros: Option<Tensor>,
    query_scales: Option<Tensor>,
    key_zeros: Option<Tensor>,
    key_scales: Option<Tensor>,
    value_zeros: Option<Tensor>,
    value_scales: Option<Tensor>,
    heads_first: bool,
    out: TensorMut,
) -> Result<()> {
    let operands = [
        Heads::new("query", &query, heads_first, (query_zeros, query_scales))?,
        Heads::new("key", &keys, heads_first, (key_zeros, key_scales))?,
        Heads::new("value", &values, heads_first, (value_zeros, value_scales))?,
    ];
    attend(cx, operands, start, mask, causal, scale, out)
}

fn attend(
    cx: &Context,
    [query, keys, values]: [Heads; 3],
    start: i64,
    mask: Option<Tensor>,
    causal: bool,
    scale: Option<f64>,
    mut out: TensorMut,
) -> Result<()> {
    let ([batch, heads, queries, depth], [_, kv_heads, length, _]) = (query.sizes, keys.sizes);
    ensure!(
        keys.sizes == [batch, kv_heads, length, depth]
            && values.sizes == keys.sizes
            && heads.is_multiple_of(kv_heads),
        "queries {:?}, keys {:?} and values {:?} do not match, as [batch, heads, tokens, depth]",
        query.sizes,
        keys.sizes,
        values.sizes
    );
    ensure!(mask.is_none() || !causal, "attention cannot both have a mask and be causal");
    out.resize(&if query.heads_first { query.sizes } else { [batch, queries, heads, depth] })?;
    ensure!(out.as_tensor().is_row_major(), Unsupported, "the result must be row-major");
    if query.sizes.contains(&0) {
        return Ok(());
    }
    let (mask, seen) = match mask {
        Some(mask) => read_mask(&mask, [queries, length]).map(|(mask, seen)| (Some(mask), seen))?,
        None => (None, end_of(start, queries, length)?),
    };
    if seen == 0 {
        out.bytes_mut().fill(0);
        return Ok(());
    }

    let scale = scale.map_or_else(|| 1.0 / libm::sqrtf(depth as f32), |scale| scale as f32);
    let (causal, value_depth) = (causal.then(|| seen - queries), depth);
    let shape = Attention {
        batch,
        heads,
        kv_heads,
        queries,
        keys: seen,
        depth,
        value_depth,
        scale,
        causal,
        zero_masked_rows: true,
        mask_replaces: false,
    };
    let (isa, threads, operands) = (Isa::current(), cx.threads(), [query, keys, values]);
    if out.dtype() == DType::F32 {
        return compute(cx, shape, operands, mask, out.data_mut()?);
    }
    let mut floats = cx.scratch(out.as_tensor().numel())?;
    compute(cx, shape, operands, mask, &mut floats)?;
    match out.dtype() {
        DType::F16 => f32_to_f16(isa, &floats, out.data_mut()?, threads),
        DType::BF16 => f32_to_bf16(isa, &floats, out.data_mut()?, threads),
        dtype => bail!("the result is {dtype}, but must be f32, f16 or bf16"),
    }
    Ok(())
}

/// Scratch is asked for as for the whole cache, which spares an allocation for each new token.
fn compute(
    cx: &Context,
    shape: Attention,
    [query, keys, values]: [Heads; 3],
    mask: Option<Strided<4>>,
    out: &mut [f32],
) -> Result<()> {
    let Attention { heads, kv_heads, queries, keys: seen, depth, scale, .. } = shape;
    let (isa, threads, length, [a, b, c]) =
        (Isa::current(), cx.threads(), keys.sizes[2], &mut [None, None, None]);
    let ([strides @ .., _], query) = (query.strides(queries), query.floats(cx, queries, a)?);
    if queries > 1 || cx.is_reference() || !depth.is_multiple_of(Decode::DEPTH_STEP) {
        let inputs = AttentionInputs {
            query,
            key: keys.floats(cx, seen, b)?,
            value: values.floats(cx, seen, c)?,
            mask,
        };
        if cx.is_reference() {
            shape.run_as_defined(inputs, (out, strides), &mut cx.scratch(length)?);
            return Ok(());
        }
        let mut scratch = cx.scratch(Attention { keys: length, ..shape }.scratch_len(threads.threads()))?;
        shape.run(isa, inputs, (out, strides), &mut scratch, threads);
        return Ok(());
    }
    let (decode, mask) = (
        Decode { heads, kv_heads, keys: seen, depth, scale, zero_masked_rows: true },
        mask.map(|mask| mask.data),
    );
    let mut scratch = cx.scratch(Decode { keys: length, ..decode }.scratch_len())?;
    for (sequence, (query, out)) in
        query.data.chunks(heads * depth).zip(out.chunks_mut(heads * depth)).enumerate()
    {
        keys.with_cache(sequence, |keys| {
            values.with_cache(sequence, |values| {
                decode.run(isa, (query, [keys, values], mask), out, &mut scratch, threads)
            });
        });
    }
    Ok(())
}

/// The mask as every head sees it, and how many keys there are up to the last that it lets through.
fn read_mask<'a>(mask: &Tensor<'a>, shape @ [_, length]: [usize; 2]) -> Result<(Strided<'a, 4>, usize)> {
    ensure!(mask.shape() == shape, "the mask has shape {:?}, not {shape:?}", mask.shape());
    let data = mask.as_slice::<f32>()?;
    let seen = data.rchunks_exact(length.max(1)).fold(0, |seen, row| {
        row[seen..].iter().rposition(|&term| term != f32::NEG_INFINITY).map_or(seen, |last| seen + last + 1)
    });
    Ok((Strided { data, strides: [0, 0, length, 1] }, seen))
}
