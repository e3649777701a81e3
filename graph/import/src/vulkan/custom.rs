//! The delegate's own operators on floats.

use pteron_graph::{Compare, Reduction};
use pteron_runtime::{Result, Scalar};

use super::Call;
use super::operators::Rule;
use crate::array::{Array, Attention, Int, Item, items};

pub(super) fn find(name: &str) -> Option<Rule> {
    Some(match name.strip_prefix("et_vk.")? {
        "apply_rotary_emb" => Rule::Several(|c| {
            let (cos, sin) = (for_all_heads(c.tensor(2)?)?, for_all_heads(c.tensor(3)?)?);
            Ok(items![c.tensor(0)?.rotate_neighbours(cos, sin)?, c.tensor(1)?.rotate_neighbours(cos, sin)?]
                .into())
        }),
        "apply_rotary_emb_hf" => Rule::Several(rotate_halves),
        "apply_rotary_emb_interleaved" => Rule::One(|c| {
            let x = c.tensor(0)?;
            let pairs = c.tensor(1)?.reshape(&[-1, x.dim(-1)?.bound as i64 / 2, 2].map(Int::from))?;
            x.rotate_neighbours(pairs.pick(2, &0i64.into())?, pairs.pick(2, &1i64.into())?)
        }),
        "sdpa" => Rule::One(|c| {
            let scale = (!matches!(c.arg(4), Item::None)).then(|| c.float(4)).transpose()?;
            let (keys, values, mask) = (c.tensor(1)?, c.tensor(2)?, c.optional(3)?);
            c.tensor(0)?.attend(Attention { keys, values, mask, scale, is_causal: false })
        }),
        "grid_priors" => Rule::One(grid_priors),
        "linear_dW" => Rule::One(|c| {
            let rows =
                |x: Array| Ok::<_, pteron_runtime::Error>([-1, x.dim(-1)?.bound as i64].map(Int::from));
            let (gradient, x) = (c.tensor(0)?, c.tensor(1)?);
            gradient.reshape(&rows(gradient)?)?.transposed()?.matmul(x.reshape(&rows(x)?)?)
        }),
        "fused_ce" => Rule::Several(cross_entropy),
        _ => return None,
    })
}

/// A table of `[tokens, angles]`, for operands of `[batch, tokens, heads, depth]`.
fn for_all_heads(table: Array) -> Result<Array> {
    table.unsqueeze(&[-2])
}

fn rotate_halves<'b>(c: &Call<'b>) -> Result<Vec<Item<'b>>> {
    let (queries, start) = (c.tensor(0)?, c.arg(4).int()?);
    let end = start.add(&queries.size(1)?)?;
    let rows = |table: Array<'b>| for_all_heads(table.slice(table.axis(-2)?, &start, &end, 1)?);
    let (cos, sin) = (rows(c.tensor(2)?)?, rows(c.tensor(3)?)?);
    let rotate = |x: Array<'b>| x.change_first(cos.dim(-1)?.bound, |x| x.rotate_halves(cos, sin));
    Ok(items![rotate(queries)?, rotate(c.tensor(1)?)?].into())
}

/// The column and the row of each pixel, shifted and scaled.
fn grid_priors<'b>(c: &Call<'b>) -> Result<Array<'b>> {
    let x = c.tensor(0)?;
    let sizes = [x.size(x.axis(-2)?)?, x.size(x.axis(-1)?)?];
    let centres = |size: &Int| {
        c.b.arange(&0i64.into(), size, &1i64.into())?.float()?.plus(c.float(2)?)?.times(c.float(1)?)
    };
    let (columns, rows) =
        (centres(&sizes[1])?.broadcast(&sizes)?, centres(&sizes[0])?.unsqueeze(&[1])?.broadcast(&sizes)?);
    Array::stack(&[columns, rows], -1)?.reshape(&[-1i64, 2].map(Int::from))
}

/// The loss, and its gradient. Rows whose label is negative do not count.
fn cross_entropy<'b>(c: &Call<'b>) -> Result<Vec<Item<'b>>> {
    let (logits, labels, count) = (c.tensor(0)?, c.tensor(1)?.unsqueeze(&[1])?, c.float(2)?);
    let (counts, zero) = (labels.is(Compare::Ge, 0.0)?, logits.like(0.0)?);
    let picked = logits.take_along(1, counts.select(labels, labels.like(0.0)?)?)?;
    let losses = counts.select(logits.log_sum_exp(&[1], true)?.sub(picked)?, zero)?;
    let is_label = c.b.arange(&0i64.into(), &logits.size(1)?, &1i64.into())?.compare(Compare::Eq, labels)?;
    let gradient = counts.select(logits.softmax(-1)?.sub(is_label)?, zero)?;
    let divisor = c.b.number(Scalar::Double(count), logits.dtype())?;
    Ok(items![losses.reduce(Reduction::Sum, &[0, 1], false)?.div(divisor)?, gradient.div(divisor)?].into())
}
