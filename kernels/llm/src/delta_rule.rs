//! The gated delta rule: linear attention, whose memory is one matrix for each head.

use pteron_parallel::for_each_chunk;
use pteron_runtime::{Context, Result, Tensor, TensorMut, bail, ensure};

/// For each token: `S = decay S`, then `S += k (beta (v - Sᵀ k))ᵀ`, and the result is `Sᵀ q`.
#[allow(clippy::too_many_arguments)]
pub(crate) fn gated_delta_rule(
    cx: &mut Context,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    decay: Tensor,
    beta: Tensor,
    initial: Tensor,
    mut out: TensorMut,
    mut last: TensorMut,
) -> Result<()> {
    let (&[batch, heads, tokens, depth], &[_, kv_heads, _, width]) = (query.shape(), value.shape()) else {
        bail!(
            "the query and the value must have 4 axes, but have shapes {:?} and {:?}",
            query.shape(),
            value.shape()
        );
    };
    let keys = [batch, kv_heads, tokens, depth];
    for (name, tensor, shape) in [
        ("key", &key, &keys[..]),
        ("value", &value, &[batch, kv_heads, tokens, width]),
        ("decay", &decay, if decay.rank() == 4 { &keys } else { &keys[..3] }),
        ("beta", &beta, &keys[..3]),
        ("state", &initial, &[batch, kv_heads, depth, width]),
    ] {
        ensure!(tensor.shape() == shape, "the {name} has shape {:?}, not {shape:?}", tensor.shape());
    }
    ensure!(heads.is_multiple_of(kv_heads), "{kv_heads} key heads do not divide {heads} query heads");
    out.resize(&[batch, heads, tokens, width])?;
    last.resize(initial.shape())?;
    let (out, last) = (out.as_mut_slice::<f32>()?, last.as_mut_slice::<f32>()?);
    last.copy_from_slice(initial.as_slice()?);
    if last.is_empty() || tokens == 0 {
        out.fill(0.0);
        return Ok(());
    }

    let (query, key, value) = (query.as_slice::<f32>()?, key.as_slice::<f32>()?, value.as_slice::<f32>()?);
    let (decay, beta, sharing) = (decay.as_slice::<f32>()?, beta.as_slice::<f32>()?, heads / kv_heads);
    // A task owns one run of scratch: a head's state, its results, and a row for the correction.
    let (state_len, out_len) = (depth * width, sharing * tokens * width);
    let mut work =
        cx.scratch::<f32>(last.len().saturating_add(out.len()).saturating_add(batch * kv_heads * width))?;
    let states = &*last;
    for_each_chunk(cx.threads(), &mut work, state_len + out_len + width, &|head, work| {
        let (state, rest) = work.split_at_mut(state_len);
        let (results, correction) = rest.split_at_mut(out_len);
        state.copy_from_slice(&states[head * state_len..][..state_len]);
        results.fill(0.0);
        for (token, at) in (head * tokens..(head + 1) * tokens).enumerate() {
            let key = &key[at * depth..][..depth];
            correction.copy_from_slice(&value[at * width..][..width]);
            for (channel, row) in state.chunks_exact_mut(width).enumerate() {
                let decay = decay[if decay.len() == beta.len() { at } else { at * depth + channel }];
                row.iter_mut().for_each(|element| *element *= decay);
                add_scaled(correction, -key[channel], row);
            }
            for (channel, row) in state.chunks_exact_mut(width).enumerate() {
                add_scaled(row, key[channel] * beta[at], correction);
                for (reader, results) in results.chunks_exact_mut(tokens * width).enumerate() {
                    let factor = query[((head * sharing + reader) * tokens + token) * depth + channel];
                    add_scaled(&mut results[token * width..][..width], factor, row);
                }
            }
        }
    });
    for (head, work) in work.chunks_exact(state_len + out_len + width).enumerate() {
        last[head * state_len..][..state_len].copy_from_slice(&work[..state_len]);
        out[head * out_len..][..out_len].copy_from_slice(&work[state_len..][..out_len]);
    }
    Ok(())
}

fn add_scaled(sums: &mut [f32], factor: f32, row: &[f32]) {
    sums.iter_mut().zip(row).for_each(|(sum, element)| *sum += factor * element);
}
