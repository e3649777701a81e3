//! The `llama::` operators, whose caches are `[batch, length, heads, depth]`. A position only changes a view of one.

use pteron_graph::{Size, ValueId};
use pteron_runtime::{DType, Result, bail, ensure};

use super::attention::Scoring;
use super::calls::Arguments;
use super::indexing::Indices;
use super::jobs::{Window, narrowed};
use super::{ArrayId, Counted, Lowering};
use crate::array::Array;

/// The position after `tokens` tokens from `start` on, if they fit a cache of `length`.
fn end_of(start: i64, tokens: usize, length: usize) -> Result<usize> {
    ensure!(start >= 0, "the start position {start} is negative");
    match usize::try_from(start).ok().and_then(|start| start.checked_add(tokens)) {
        Some(end) if end <= length => Ok(end),
        _ => bail!(
            "{tokens} tokens from position {start} on do not fit the cache of {length}; start again at 0, or export \
             with a longer context"
        ),
    }
}

fn ensure_match(cache: &Array, tokens: &Array) -> Result<()> {
    let (cache, tokens) = (cache.shape(), tokens.shape());
    let fits = [0, 2, 3].into_iter().all(|axis| cache[axis] == tokens[axis]);
    ensure!(fits, "tokens of shape {tokens:?} do not match a cache of shape {cache:?}");
    Ok(())
}

impl Lowering<'_> {
    fn cache(&mut self, tokens: ValueId, cache: ValueId) -> Result<ArrayId> {
        let (own, all) = (&self.graph[tokens], &self.graph[cache]);
        let fits = own.dtype == all.dtype && [own.rank(), all.rank()] == [4; 2] && all.state.is_some();
        ensure!(fits, Unsupported, "its tokens do not match its cache");
        self.array(cache)
    }

    fn append(&mut self, tokens: ValueId, cache: ValueId, start: Size) -> Result<()> {
        let from = [self.cache(tokens, cache)?, self.array(tokens)?];
        let window = self.look(&from, &[start], |arrays, numbers| {
            let (cache, count) = (&arrays[0], arrays[1].shape()[1]);
            ensure_match(cache, &arrays[1])?;
            Ok(cache.slice(1, end_of(numbers[0], count, cache.shape()[1])? - count, count, 1))
        })?;
        self.put(tokens, from[0], Some(Window { array: window, axis: 1 }))
    }

    /// With indices, each token has a position of its own.
    pub(super) fn update_cache(&mut self, args: Arguments, has_indices: bool) -> Result<()> {
        let (tokens, cache) = (args.tensor(0)?, args.tensor(1)?);
        ensure!(self.graph[args.result()?].uses() == 0, Unsupported, "its result is used");
        if !has_indices {
            return self.append(tokens, cache, args.size(2)?);
        }
        let (cache, indices) = (
            self.cache(tokens, cache)?,
            Indices { counted: Counted::Positions, ..Indices::plain(args.tensor(3)?, 1) },
        );
        self.write_by(cache, indices, (tokens, false), |cache, indices, tokens| {
            ensure_match(cache, tokens)?;
            let (given, wanted) = (indices.shape(), &tokens.shape()[..2]);
            ensure!(given == wanted, "the indices have shape {given:?}, not {wanted:?}");
            Ok([indices.splice(2, 0, [(1, 0); 2]).repeated(tokens.shape()), *tokens])
        })
    }

    /// If it `appends`, the new keys and values come after the queries, and their number after the position.
    pub(super) fn attend_to_cache(&mut self, args: Arguments, appends: bool) -> Result<()> {
        let (first, rest) = if appends { (3, 7) } else { (1, 4) };
        let (values, start) =
            ([args.tensor(0)?, args.tensor(first)?, args.tensor(first + 1)?], args.size(first + 2)?);
        let (mask, is_causal) = (args.optional_tensor(rest)?, args.number(rest + 2)?.to_i64() != 0);
        let scale = if args.is_none(rest + 3) { None } else { Some(args.number(rest + 3)?.to_f64() as f32) };
        let (graph, id) = (self.graph, args.result()?);
        let is_heads = |&value: &ValueId| graph[value].rank() == 4 && graph[value].dtype.is_float();
        let is_mask = |mask: ValueId| graph[mask].dtype == DType::F32 && !is_causal;
        ensure!(
            values.iter().chain([&id]).all(is_heads) && mask.is_none_or(is_mask),
            Unsupported,
            "its operands do not fit it"
        );
        if appends {
            self.append(args.tensor(1)?, values[1], start)?;
            self.append(args.tensor(2)?, values[2], start)?;
        }
        let mut from =
            values.iter().chain(&mask).map(|&value| self.stored(value)).collect::<Result<Vec<_>>>()?;
        let result = self.define(id, None, (&from, &[]), |arrays, _| {
            let [q, k, v] = [0, 1, 2].map(|index| arrays[index].permute([0, 2, 1, 3]));
            let (q, k, v) = (q.shape(), k.shape(), v.shape());
            ensure!(
                [k[0], k[3]] == [q[0], q[3]] && v == k && q[1].is_multiple_of(k[1]),
                "queries {q:?}, keys {k:?} and values {v:?} do not match, as [batch, heads, tokens, depth]"
            );
            let (mask, wanted) = (arrays.get(3).map(Array::shape), [q[2], k[2]]);
            ensure!(
                mask.is_none_or(|mask| mask == wanted),
                "the mask has shape {:?}, not {wanted:?}",
                mask.unwrap_or_default()
            );
            Ok(arrays[0].packed())
        })?;
        let queries = from[0];
        for (index, axes) in [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].into_iter().enumerate() {
            from[index] = self.look(&[from[index], queries], &[start], move |arrays, numbers| {
                let (own, is_whole) = (arrays[0], index == 0 || mask.is_some() || arrays[1].count() == 0);
                let seen = if is_whole {
                    own.shape()[1]
                } else {
                    end_of(numbers[0], arrays[1].shape()[1], own.shape()[1])?
                };
                Ok(own.slice(1, 0, seen, 1).permute(axes))
            })?;
        }
        let scoring = Scoring {
            scale,
            is_causal,
            zeroes_masked_rows: true,
            mask_replaces: false,
            output_axes: [0, 2, 1],
        };
        let mut job = self.attend(id, result, &from, graph[values[1]].shape[1].bound, scoring)?;
        job.expr = narrowed(job.expr, graph[id].dtype)?;
        self.offer(id, job)
    }
}
