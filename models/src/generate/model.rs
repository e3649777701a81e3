//! A language model's methods, and what its cache holds.

use std::sync::Arc;

use pteron::{Options, Program, Result, TensorInfo, bail, ensure, error};

use super::Sequence;
use super::convention::{Convention, EMBEDDING, Positions};
use crate::array::Array;
use crate::methods::{Methods, constant, constants, has, signature, tensors};

/// The most tokens of a prompt in one run, which is how long a cancellation can wait. More would be no faster.
const MAX_CHUNK: usize = 128;

/// A shorter prefix is quicker to compute again than to keep.
const LEAST_KEPT: usize = 4;

/// A method that runs before the decoder.
#[derive(Clone, Debug)]
pub(crate) struct Encoder {
    pub method: &'static str,
    pub input: TensorInfo,
    /// Whether its output goes among the tokens' embeddings. Otherwise the decoder attends to it.
    pub is_inserted: bool,
    /// The token that the program states for it: the placeholder, or else the one that the decoder starts from.
    pub token: Option<u32>,
}

/// Each layout's encoder and decoder, the constant method with its token, and whether the output is inserted.
const LAYOUTS: [(&str, &str, &str, bool); 5] = [
    ("vision_encoder", "text_decoder", "vision_token_id", true),
    ("image_encoder", "text_decoder", "vision_token_id", true),
    ("audio_encoder", "text_decoder", "audio_token_id", true),
    ("encoder", "text_decoder", "decoder_start_token_id", false),
    ("encode", "decode", "decoder_start_token_id", false),
];

impl Encoder {
    /// The program's encoder and the name of its decoder, if it has them.
    pub fn find(program: &Program) -> Result<Option<(Self, &'static str)>> {
        let layout =
            LAYOUTS.into_iter().find(|(encoder, decoder, ..)| has(program, encoder) && has(program, decoder));
        let Some((method, decoder, token, is_inserted)) = layout else { return Ok(None) };
        let meta = program.meta(method)?;
        let (&[input], 1) = (&tensors(meta.inputs())[..], meta.inputs().len()) else {
            bail!(Unsupported, "`{method}` {}, but an encoder must take one tensor", signature(&meta))
        };
        Ok(Some((
            Self { method, input: input.clone(), is_inserted, token: constant(program, token)? },
            decoder,
        )))
    }
}

/// A model that scores the token after a sequence. It remembers what its KV cache holds, if it has one.
pub struct LanguageModel {
    pub(crate) methods: Methods,
    /// The method that can take any sequence.
    main: Convention,
    /// One for several tokens at once, which shares the cache.
    prefill: Option<Convention>,
    pub(crate) encoder: Option<Encoder>,
    pub(crate) context: usize,
    pub(crate) stop_tokens: Vec<u32>,
    /// What `logits` follows.
    seen: Sequence,
    /// Whether the cache may hold more than `seen`, because a run failed.
    is_spoilt: bool,
    pub(crate) logits: Vec<f32>,
    /// The positions that every layer's cache holds before a ring wraps, or 0 if that is unknown.
    room: usize,
    /// How far the cache has been written since its reset.
    reach: usize,
    /// Whether writing an earlier position again is like never having gone on from it, once that has been tried.
    rewinds: Option<bool>,
    /// How many tokens have been computed.
    pub(super) computed: usize,
}

impl std::fmt::Debug for LanguageModel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("LanguageModel")
            .field("main", &self.main)
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}

impl LanguageModel {
    /// Loads a method, usually `forward`, and reads the program's metadata methods.
    ///
    /// If the program has no `forward`, that name loads its `prefill` and `decode`, or its encoder and decoder.
    pub fn load(program: &Program, method: &str, options: &Options) -> Result<Self> {
        let is_default = method == "forward" && !has(program, method);
        let (encoder, decoder) = if is_default { Encoder::find(program)? } else { None }.unzip();
        let embedding =
            encoder.as_ref().filter(|it| it.is_inserted).map(|_| program.meta(EMBEDDING)).transpose()?;
        let (mut main, prefill) = match decoder {
            Some(decoder) => {
                let ids = embedding.as_ref().and_then(|meta| tensors(meta.inputs()).first().copied());
                (Convention::of(&program.meta(decoder)?, ids, embedding.is_none())?, None)
            }
            None if is_default && Self::is_pair(program) => pair(program)?,
            None => (Convention::of(&program.meta(method)?, None, false)?, None),
        };
        let setting = |name| constant(program, name).map(|value| value.map(|value| value as usize));
        let Convention { method, chunk, .. } = &main;
        let (cache, window) = (program.cache_length(method)?, setting("sliding_window")?);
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
            main.chunk =
                if setting("enable_dynamic_shape")? == Some(0) { 1 } else { main.chunk.min(MAX_CHUNK) };
            setting("get_max_context_len")?.or(setting("get_max_seq_len")?).or(cache).ok_or_else(|| {
                error!(
                    Unsupported,
                    "the length of the program's cache is unknown; export it with `get_max_seq_len`"
                )
            })?
        };
        let stop_tokens = [constants(program, "get_eos_ids")?, constants(program, "get_eos_id")?].concat();
        let decoders = prefill.iter().chain([&main]).map(|one| one.method.as_str());
        let others = encoder.iter().map(|it| it.method).chain(embedding.map(|_| EMBEDDING));
        let methods = Methods::load(
            program,
            &decoders.chain(others.map(|name| -> &str { name })).collect::<Vec<_>>(),
            options,
        )?;
        let room = cache.map_or(0, |cache| cache.min(window.unwrap_or(cache)));
        let (seen, logits, is_spoilt, reach, rewinds, computed) = Default::default();
        Ok(Self {
            methods,
            main,
            prefill,
            encoder,
            context,
            stop_tokens,
            seen,
            is_spoilt,
            logits,
            room,
            reach,
            rewinds,
            computed,
        })
    }

    /// Whether the program has the methods `prefill` and `decode`, and no `forward`.
    pub fn is_pair(program: &Program) -> bool {
        has(program, "prefill") && has(program, "decode") && !has(program, "forward")
    }

    /// Whether this is the signature of a causal model.
    pub(crate) fn is_causal(meta: &pteron::MethodMeta) -> bool {
        Convention::of(meta, None, false).is_ok()
    }

    /// The most tokens that a sequence may have.
    pub fn context_len(&self) -> usize {
        self.context
    }

    /// The number of tokens that the model knows.
    pub fn vocabulary_len(&self) -> usize {
        self.main.vocabulary
    }

    /// The logits of the token after these. What they share with the last call's is not computed again.
    pub fn logits(&mut self, tokens: &[u32]) -> Result<&[f32]> {
        let sequence = Sequence { tokens: tokens.into(), ..Sequence::default() };
        while !self.advance(&sequence)? {}
        Ok(&self.logits)
    }

    /// Runs the encoder.
    pub(crate) fn encode(&mut self, input: &Array) -> Result<Arc<Array>> {
        let method = self.encoder.as_ref().map_or("encoder", |encoder| encoder.method);
        Array::copy_of(&self.methods.run(method, &[input])?).map(Arc::new)
    }

    /// Computes one more chunk of the sequence, and says whether `logits` now follows all of it.
    pub(crate) fn advance(&mut self, sequence: &Sequence) -> Result<bool> {
        let (tokens, context, vocabulary) = (&sequence.tokens, self.context, self.vocabulary_len());
        let len = tokens.len();
        ensure!(
            (1..=context).contains(&len),
            InvalidInput,
            "there are {len} tokens, but the model takes 1 to {context}"
        );
        let shared = if self.is_spoilt { 0 } else { sequence.shared(&self.seen) };
        if shared == len && len == self.seen.tokens.len() {
            return Ok(true);
        }
        if let Some(token) = tokens[shared..].iter().find(|&&token| token as usize >= vocabulary) {
            bail!(
                InvalidInput,
                "the tokenizer does not fit the model: it gave token {token}, of only {vocabulary}"
            );
        }
        let has_cache = self.main.positions != Positions::Whole;
        let mut start = if has_cache { shared.min(len - 1) } else { 0 };
        let was_spoilt = std::mem::replace(&mut self.is_spoilt, true);
        if was_spoilt || (has_cache && start < self.seen.tokens.len() && !self.can_rewind(sequence, start)?) {
            self.methods.reset()?;
            (start, self.reach) = (0, 0);
        }
        let left = len - start;
        let suits = |prefill: &&Convention| {
            let can_start = start == 0 || prefill.positions != Positions::Whole;
            can_start && left >= if prefill.is_dynamic { 2 } else { prefill.chunk }
        };
        let method = self.prefill.as_ref().filter(suits).unwrap_or(&self.main);
        let end = start + left.min(method.chunk);
        method.run(&mut self.methods, sequence, &tokens[start..end], start, &mut self.logits)?;
        self.seen.clone_from(sequence);
        self.seen.tokens.truncate(end);
        (self.is_spoilt, self.reach, self.computed) =
            (false, self.reach.max(end), self.computed + end - start);
        Ok(end == len)
    }

    /// Whether the cache can go back to this position. A plain one can, but not a ring that has wrapped, nor a
    /// recurrent state. Files do not say which they have, so the first time it is tried: a token's logits must come out
    /// with the same bits before and after another token has followed it.
    fn can_rewind(&mut self, sequence: &Sequence, position: usize) -> Result<bool> {
        if position < LEAST_KEPT || self.reach.max(position + 2) > self.room.min(self.context) {
            return Ok(false);
        }
        if self.rewinds.is_none() {
            let (token, last) = (sequence.tokens[position], self.seen.tokens[self.seen.tokens.len() - 1]);
            let other = (last + 1) % self.main.vocabulary as u32;
            let mut first = Vec::new();
            self.main.run(&mut self.methods, sequence, &[token], position, &mut first)?;
            self.main.run(&mut self.methods, sequence, &[other], position + 1, &mut self.logits)?;
            self.main.run(&mut self.methods, sequence, &[token], position, &mut self.logits)?;
            self.rewinds = Some(first == self.logits);
        }
        Ok(self.rewinds == Some(true))
    }
}

/// `decode` and `prefill`, or if each has a cache of its own, the one that can do all the work.
fn pair(program: &Program) -> Result<(Convention, Option<Convention>)> {
    let metas = [program.meta("decode")?, program.meta("prefill")?];
    let (decode, mut prefill) =
        (Convention::of(&metas[0], None, false)?, Convention::of(&metas[1], None, false)?);
    ensure!(
        decode.vocabulary == prefill.vocabulary && decode.positions != Positions::Whole,
        Unsupported,
        "`prefill` and `decode` do not fit: both must give the same logits, and `decode` must take a position"
    );
    if prefill.is_dynamic && prefill.positions != Positions::Whole {
        prefill.chunk = prefill.chunk.min(MAX_CHUNK);
    }
    // `share_mutable_buffers` puts the cache in a second arena.
    let is_shared = metas.iter().all(|meta| meta.arena_sizes().get(1).is_some_and(|&size| size > 0));
    Ok(match is_shared {
        true => (decode, Some(prefill)),
        false if prefill.is_dynamic && prefill.positions != Positions::Whole => (prefill, None),
        false => (decode, None),
    })
}
