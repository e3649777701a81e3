//! Attention and rotary embeddings. They are written out as PyTorch does, for the passes to recognise like any other.

use pteron_graph::{Compare, Op, Reduction, Unary};
use pteron_runtime::{DType, Result, Scalar, ensure};

use super::{Array, Int, Item, Note, items};

/// From this many queries on, causal attention is worth a kernel that skips what the mask hides.
const MANY_QUERIES: usize = 256;

/// The operands are `[.., heads, tokens, depth]`. Keys and values may have fewer heads than the queries.
pub(crate) struct Attention<'b> {
    pub keys: Array<'b>,
    pub values: Array<'b>,
    /// Added to the scores, or if it is bools, true for those to keep.
    pub mask: Option<Array<'b>>,
    /// By default, one over the root of the depth.
    pub scale: Option<f64>,
    /// Whether the last query sees all keys, and each before it one fewer.
    pub is_causal: bool,
}

impl<'b> Array<'b> {
    pub fn attend(
        self,
        Attention { mut keys, mut values, mut mask, scale, is_causal }: Attention<'b>,
    ) -> Result<Self> {
        let (b, rank) = (self.b, self.rank());
        ensure!(rank >= 2 && keys.rank() >= 2, InvalidFile, "it needs matrices, not {:?}", self.dims());
        let scale = scale.unwrap_or(1.0 / (self.dim(-1)?.bound as f64).sqrt());
        let heads = |x: Self| x.dim(-3).map_or(1, |dim| dim.bound);
        let sharers = heads(self).checked_div(heads(keys)).filter(|_| keys.rank() == rank).unwrap_or(1);
        if is_causal {
            let whole = |x: Self| match x.note() {
                Some(Note::Prefix { whole, axis: 2, end }) => Some((b.array(whole), end)),
                _ => None,
            };
            let caches = whole(keys).zip(whole(values)).filter(|(keys, values)| keys.1 == values.1);
            let suits = rank == 4
                && mask.is_none()
                && keys.dims() == values.dims()
                && keys.bounds()[0] == self.bounds()[0];
            let queries = self.size(rank - 2)?;
            if suits && (caches.is_some() || sharers > 1 || self.dim(-2)?.bound >= MANY_QUERIES) {
                // This reads a cache where it lies, and only as far as it is filled.
                let ((keys, end), (values, _)) = match caches {
                    Some(caches) => caches,
                    None => ((keys, keys.size(2)?), (values, 0i64.into())),
                };
                let leading = items![keys, values, &end.sub(&queries)?, Item::None, 0.0, true, scale];
                return self.map(
                    "llama::custom_quantized_sdpa.out",
                    &[&leading[..], &vec![Item::None; 6], &items![true]].concat(),
                );
            }
            let (end, one) = (keys.size(keys.rank() - 2)?, Int::from(1i64));
            let last_seen = b.arange(&end.sub(&queries)?, &end, &one)?.unsqueeze(&[1])?;
            let seen = b.arange(&0i64.into(), &end, &one)?.compare(Compare::Le, last_seen)?;
            mask = Some(match mask {
                Some(mask) if mask.dtype() == DType::Bool => seen.logical(pteron_graph::Math::And, mask)?,
                Some(mask) => seen.select(mask, mask.like(f64::NEG_INFINITY)?)?,
                None => seen,
            });
        }
        if sharers > 1 && heads(keys) > 1 {
            let is_for_all = |mask: Self| heads(mask) == 1 && mask.dim(-2).map_or(true, |dim| dim.bound == 1);
            if self.dim(-2)? == pteron_graph::Dim::ONE && mask.is_none_or(is_for_all) {
                // The heads that share keys become rows of one head, so that no cache is copied.
                let rows = self.reshape_from(rank - 3, &[heads(keys), sharers, self.dim(-1)?.bound])?;
                let result =
                    rows.attend(Attention { keys, values, mask, scale: Some(scale), is_causal: false })?;
                return result.reshape_from(rank - 3, &[heads(self), 1, values.dim(-1)?.bound]);
            }
            (keys, values) =
                (keys.repeat(rank - 3, &sharers.into())?, values.repeat(rank - 3, &sharers.into())?);
        }
        let scores = self.matmul(keys.transposed()?)?.times(scale)?;
        let Some(mask) = mask else { return scores.op(Op::Softmax)?.matmul(values) };
        let hidden = scores.like(f64::NEG_INFINITY)?;
        let logits =
            if mask.dtype() == DType::Bool { mask.select(scores, hidden)? } else { scores.add(mask)? };
        // In PyTorch, a query that sees no key gives zeros.
        let sees =
            logits.compare(Compare::Eq, hidden)?.not()?.reduce(Reduction::Any, &[logits.rank() - 1], true)?;
        let weights = logits.op(Op::Softmax)?;
        sees.not()?.select(weights.filled(Scalar::Int(0), weights.dtype())?, weights)?.matmul(values)
    }

    /// Turns each pair of neighbours along the last axis. The tables broadcast against the pairs.
    pub fn rotate_neighbours(self, cos: Self, sin: Self) -> Result<Self> {
        let (last, depth) = (self.axis(-1)?, self.dim(-1)?.bound);
        let pairs = self.reshape_from(last, &[depth / 2, 2])?;
        let (real, imaginary) = (pairs.pick(last + 1, &0i64.into())?, pairs.pick(last + 1, &1i64.into())?);
        let turned = [real.mul(cos)?.sub(imaginary.mul(sin)?)?, real.mul(sin)?.add(imaginary.mul(cos)?)?];
        Self::stack(&turned, -1)?.reshape_from(last, &[depth])
    }

    /// Turns each element of the last axis with the one half that axis away. The tables have an entry for both.
    pub fn rotate_halves(self, cos: Self, sin: Self) -> Result<Self> {
        let (last, depth) = (self.axis(-1)?, self.dim(-1)?.bound);
        let (x, half) = (self.reshape_from(last, &[depth])?, depth as i64 / 2);
        let turned =
            Self::concat(&[x.part(last, half, i64::MAX)?.unary(Unary::Neg)?, x.part(last, 0, half)?], -1)?;
        x.mul(cos)?.add(turned.mul(sin)?)
    }

    /// With `change` applied to the first `len` elements of the last axis.
    pub fn change_first(self, len: usize, change: impl FnOnce(Self) -> Result<Self>) -> Result<Self> {
        let (last, depth) = (self.axis(-1)?, self.dim(-1)?.bound);
        if len >= depth {
            return change(self);
        }
        let x = self.reshape_from(last, &[depth])?;
        Self::concat(&[change(x.part(last, 0, len as i64)?)?, x.part(last, len as i64, i64::MAX)?], -1)
    }
}
