//! Writes new tokens into a cache of shape `[batch, length, heads, depth]`, in place.

use pteron_runtime::{Context, Ignored, InPlace, Result, Tensor, TensorMut, bail, ensure};

pub(crate) fn update_cache(
    _: &mut Context,
    value: Tensor,
    mut cache: InPlace,
    start: i64,
    mut out: TensorMut,
) -> Result<()> {
    out.bytes_mut().fill(0);
    append(&value, &mut cache, start)
}

/// Each token has a row of its own, as in a ring.
pub(crate) fn update_cache_with_indices(
    _: &mut Context,
    value: Tensor,
    mut cache: InPlace,
    _start: Ignored,
    indices: Tensor,
    mut out: TensorMut,
) -> Result<()> {
    let [batch, tokens, length, row_len] = sizes(&value, &cache)?;
    ensure!(
        indices.shape() == [batch, tokens],
        "the indices have shape {:?}, not [{batch}, {tokens}]",
        indices.shape()
    );
    let indices = indices.as_slice::<i64>()?;
    if let Some(index) =
        indices.iter().find(|&&index| !usize::try_from(index).is_ok_and(|index| index < length))
    {
        bail!("index {index} is out of range for a cache of {length} positions");
    }
    for (token, &index) in indices.iter().enumerate() {
        let row = token / tokens * length + index as usize;
        cache.first_bytes_mut((row + 1) * row_len)[row * row_len..]
            .copy_from_slice(&value.bytes()[token * row_len..][..row_len]);
    }
    out.bytes_mut().fill(0);
    Ok(())
}

/// Writes the tokens of `value` from position `start` on.
pub(crate) fn append(value: &Tensor, cache: &mut TensorMut, start: i64) -> Result<()> {
    let [batch, tokens, length, row_len] = sizes(value, cache)?;
    let start = end_of(start, tokens, length)? - tokens;
    if !value.bytes().is_empty() {
        let rows = (batch - 1) * length + start + tokens;
        let sequences = cache.first_bytes_mut(rows * row_len).chunks_mut(length * row_len);
        for (to, from) in sequences.zip(value.bytes().chunks_exact(tokens * row_len)) {
            to[start * row_len..][..from.len()].copy_from_slice(from);
        }
    }
    Ok(())
}

/// The position after `tokens` tokens from `start` on, if they fit a cache of `length`.
pub(crate) fn end_of(start: i64, tokens: usize, length: usize) -> Result<usize> {
    ensure!(start >= 0, "the start position {start} is negative");
    match usize::try_from(start).ok().and_then(|start| start.checked_add(tokens)) {
        Some(end) if end <= length => Ok(end),
        _ => bail!(
            "{tokens} tokens from position {start} on do not fit the cache of {length}; start again at 0, or export \
             with a longer context"
        ),
    }
}

/// The batch, the new tokens, the cache's length, and the bytes of a token.
fn sizes(value: &Tensor, cache: &TensorMut) -> Result<[usize; 4]> {
    let cache = cache.as_tensor();
    ensure!(value.dtype() == cache.dtype(), "a cache of {} cannot hold {}", cache.dtype(), value.dtype());
    ensure!(
        value.is_row_major() && cache.is_row_major(),
        Unsupported,
        "a cache and its updates must be row-major"
    );
    match (value.shape(), cache.shape()) {
        (&[batch, tokens, heads, depth], &[sequences, length, ref row @ ..])
            if batch == sequences && row == [heads, depth] =>
        {
            Ok([batch, tokens, length, heads.saturating_mul(depth).saturating_mul(value.dtype().size())])
        }
        (value, cache) => bail!("tokens of shape {value:?} do not match a cache of shape {cache:?}"),
    }
}
