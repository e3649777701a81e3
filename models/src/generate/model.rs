//! A language model's methods, and what its cache holds.

use pteron::{DType, Limits, MethodGroup, Options, Program, Result, Scalar, Value, bail, ensure, error};

use super::convention::{Convention, Positions};

/// A model that scores the token after a sequence. It remembers what its KV cache holds, if it has one.
#[derive(Debug)]
pub struct LanguageModel {
    methods: MethodGroup,
    /// The method that can take any sequence.
    main: Convention,
    /// One for several tokens at once, which shares the cache.
    prefill: Option<Convention>,
    context: usize,
    pub(super) stop_tokens: Vec<u32>,
    /// The tokens that `logits` follows.
    seen: Vec<u32>,
    /// Whether the cache may hold more than `seen`, because a run failed.
    is_spoilt: bool,
    logits: Vec<f32>,
}

impl LanguageModel {
    /// Loads a method, usually `forward`, and reads the program's metadata methods.
    ///
    /// If the program has `prefill` and `decode` in place of `forward`, that name loads the pair.
    pub fn load(program: &Program, method: &str, options: &Options) -> Result<Self> {
        let (mut main, prefill) = match method {
            "forward" if Self::is_pair(program) => pair(program)?,
            _ => (Convention::of(&program.meta(method)?)?, None),
        };
        let setting =
            |name| constants(program, name).map(|values| values.first().map(|&value| value as usize));
        let Convention { method, chunk, .. } = &main;
        let context = if main.positions == Positions::Whole {
            ensure!(
                main.is_dynamic || main.scores_all,
                Unsupported,
                "`{method}` takes exactly {chunk} tokens and scores only the last; export it with dynamic shapes"
            );
            *chunk
        } else {
            ensure!(
                main.is_dynamic || *chunk == 1,
                Unsupported,
                "`{method}` takes exactly {chunk} tokens at a time; export it with dynamic shapes, or for 1 token"
            );
            let length = match setting("get_max_context_len")?.or(setting("get_max_seq_len")?) {
                Some(stated) => Some(stated),
                None => program.cache_length(method)?,
            };
            if setting("enable_dynamic_shape")? == Some(0) {
                main.chunk = 1;
            }
            length.ok_or_else(|| {
                error!(
                    Unsupported,
                    "the length of the program's cache is unknown; export it with `get_max_seq_len`"
                )
            })?
        };
        let stop_tokens = [constants(program, "get_eos_ids")?, constants(program, "get_eos_id")?].concat();
        let names: Vec<&str> = prefill.iter().chain([&main]).map(|one| one.method.as_str()).collect();
        let methods = program.method_group(&names, options)?;
        let (seen, logits) = Default::default();
        Ok(Self { methods, main, prefill, context, stop_tokens, seen, is_spoilt: false, logits })
    }

    /// Whether the program has the methods `prefill` and `decode`, and no `forward`.
    pub fn is_pair(program: &Program) -> bool {
        has(program, "prefill") && has(program, "decode") && !has(program, "forward")
    }

    /// The most tokens that a sequence may have.
    pub fn context_len(&self) -> usize {
        self.context
    }

    /// The number of tokens that the model knows.
    pub fn vocabulary_len(&self) -> usize {
        self.main.vocabulary
    }

    /// How many of these tokens the cache already holds.
    pub(super) fn cached(&self, tokens: &[u32]) -> usize {
        let has_cache = self.main.positions != Positions::Whole;
        if has_cache && !self.is_spoilt && tokens.starts_with(&self.seen) { self.seen.len() } else { 0 }
    }

    /// The logits of the token after these. If they extend the last call's, only the new ones are computed.
    pub fn logits(&mut self, tokens: &[u32]) -> Result<&[f32]> {
        let (len, context, vocabulary) = (tokens.len(), self.context, self.vocabulary_len());
        ensure!(
            (1..=context).contains(&len),
            InvalidInput,
            "there are {len} tokens, but the model takes 1 to {context}"
        );
        let cached = self.cached(tokens);
        if let Some(token) = tokens[cached..].iter().find(|&&token| token as usize >= vocabulary) {
            bail!(
                InvalidInput,
                "the tokenizer does not fit the model: it gave token {token}, of only {vocabulary}"
            );
        }
        // Going back to an earlier position would do for a plain cache, but not for a ring or a recurrent state.
        let goes_back = cached < self.seen.len() && self.main.positions != Positions::Whole;
        if std::mem::replace(&mut self.is_spoilt, true) || goes_back {
            self.methods.reset()?;
        }
        self.seen.truncate(cached);
        while self.seen.len() < len {
            let (start, left) = (self.seen.len(), len - self.seen.len());
            let suits = |prefill: &&Convention| {
                let can_start = start == 0 || prefill.positions != Positions::Whole;
                can_start && left >= if prefill.is_dynamic { 2 } else { prefill.chunk }
            };
            let method = self.prefill.as_ref().filter(suits).unwrap_or(&self.main);
            let chunk = &tokens[start..][..left.min(method.chunk)];
            method.run(&mut self.methods, chunk, start, &mut self.logits)?;
            self.seen.extend_from_slice(chunk);
        }
        self.is_spoilt = false;
        Ok(&self.logits)
    }
}

fn has(program: &Program, method: &str) -> bool {
    program.method_names().any(|name| name == method)
}

/// `decode` and `prefill`, or if each has a cache of its own, the one that can do all the work.
fn pair(program: &Program) -> Result<(Convention, Option<Convention>)> {
    let metas = [program.meta("decode")?, program.meta("prefill")?];
    let (decode, prefill) = (Convention::of(&metas[0])?, Convention::of(&metas[1])?);
    ensure!(
        decode.vocabulary == prefill.vocabulary && decode.positions != Positions::Whole,
        Unsupported,
        "`prefill` and `decode` do not fit: both must give the same logits, and `decode` must take a position"
    );
    // `share_mutable_buffers` puts the cache in a second arena.
    let is_shared = metas.iter().all(|meta| meta.arena_sizes().get(1).is_some_and(|&size| size > 0));
    Ok(match is_shared {
        true => (decode, Some(prefill)),
        false if prefill.is_dynamic && prefill.positions != Positions::Whole => (prefill, None),
        false => (decode, None),
    })
}

/// The counts, ids or truth values that a constant method gives; none if the program lacks it.
fn constants(program: &Program, name: &str) -> Result<Vec<u32>> {
    let (mut numbers, mut limits) = (Vec::new(), Limits::default());
    limits.max_memory = 1 << 20;
    if has(program, name) {
        for value in program.method_with(name, &Options::new().threads(1).limits(limits))?.run(&[])? {
            match value {
                Value::Scalar(scalar @ (Scalar::Int(_) | Scalar::Bool(_))) => numbers.push(scalar.to_i64()),
                Value::Tensor(tensor) if tensor.dtype() == DType::I64 => {
                    numbers.extend(tensor.to_vec::<i64>()?)
                }
                _ => {}
            }
        }
    }
    Ok(numbers.into_iter().filter_map(|number| number.try_into().ok()).collect())
}
