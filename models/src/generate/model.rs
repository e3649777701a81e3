//! A language model's calling convention, and what its cache holds.

use pteron::{
    DType, Method, Options, Program, Result, Scalar, Tensor, TensorInfo, Value, ValueInfo, bail, bf16,
    ensure, f16,
};

/// How a model is told where its tokens go.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Positions {
    /// It has no cache, and takes the whole sequence each time.
    Whole,
    /// The position of the first token, as from `export_llm`.
    Start,
    /// Each token's position, as from optimum-executorch.
    Listed,
}

/// A method that scores the token after a sequence. It remembers what its KV cache holds, if it has one.
#[derive(Debug)]
pub struct LanguageModel {
    method: Method,
    positions: Positions,
    /// The most tokens in one call.
    chunk: usize,
    context: usize,
    vocabulary: usize,
    pub(super) stop_tokens: Vec<u32>,
    /// The tokens that `logits` follows.
    seen: Vec<u32>,
    /// Whether the cache may hold more than `seen`, because a run failed.
    is_spoilt: bool,
    logits: Vec<f32>,
}

impl LanguageModel {
    /// Loads a method, usually `forward`, and reads the program's metadata methods.
    pub fn load(program: &Program, method: &str, options: &Options) -> Result<Self> {
        let meta = program.meta(method)?;
        let is_ids = |info: &TensorInfo, rank| {
            matches!(info.dtype(), DType::I64 | DType::I32) && info.shape().len() == rank
        };
        let convention = match meta.inputs() {
            [ValueInfo::Tensor(tokens)] => Some((tokens, Positions::Whole)),
            [ValueInfo::Tensor(tokens), ValueInfo::Tensor(positions)] if is_ids(positions, 1) => {
                Some((tokens, if positions.shape()[0] > 1 { Positions::Listed } else { Positions::Start }))
            }
            _ => None,
        };
        let convention =
            convention.filter(|(tokens, _)| is_ids(tokens, 2) && matches!(tokens.shape(), [1, (1..)]));
        let logits = match meta.outputs() {
            [ValueInfo::Tensor(logits), ..] if logits.dtype().is_float() => logits.shape(),
            _ => &[],
        };
        let (Some((tokens, positions)), &[.., vocabulary @ 1..=0xFFFF_FFFF]) = (convention, logits) else {
            let list =
                |values: &[ValueInfo]| values.iter().map(ValueInfo::to_string).collect::<Vec<_>>().join(", ");
            bail!(
                Unsupported,
                "`{method}` is not a language model: it takes ({}) and gives ({}), where int64 tokens [1, T], with a \
                 KV cache their positions, and logits were expected",
                list(meta.inputs()),
                list(meta.outputs())
            )
        };

        let setting =
            |name| Ok::<_, pteron::Error>(constants(program, name)?.first().map(|&value| value as usize));
        let (mut chunk, mut context) = (tokens.shape()[1], tokens.shape()[1]);
        if positions == Positions::Whole {
            ensure!(
                tokens.is_dynamic() || chunk == 1 || logits.iter().rev().nth(1) == Some(&chunk),
                Unsupported,
                "`{method}` takes exactly {chunk} tokens and scores only the last; export it with dynamic shapes"
            );
        } else {
            ensure!(
                tokens.is_dynamic() || chunk == 1,
                Unsupported,
                "`{method}` takes exactly {chunk} tokens at a time; export it with dynamic shapes, or for 1 token"
            );
            let Some(length) = setting("get_max_context_len")?.or(setting("get_max_seq_len")?) else {
                bail!(
                    Unsupported,
                    "the program does not tell its cache's length; export it with `get_max_seq_len`"
                )
            };
            context = length;
            if setting("enable_dynamic_shape")? == Some(0) {
                chunk = 1;
            }
        }
        let stop_tokens = [constants(program, "get_eos_ids")?, constants(program, "get_eos_id")?].concat();
        let method = program.method_with(method, options)?;
        let (seen, logits) = Default::default();
        Ok(Self {
            method,
            positions,
            chunk,
            context,
            vocabulary,
            stop_tokens,
            seen,
            is_spoilt: false,
            logits,
        })
    }

    /// The most tokens that a sequence may have.
    pub fn context_len(&self) -> usize {
        self.context
    }

    /// The number of tokens that the model knows.
    pub fn vocabulary_len(&self) -> usize {
        self.vocabulary
    }

    /// How many of these tokens the cache already holds.
    pub(super) fn cached(&self, tokens: &[u32]) -> usize {
        let goes_on = self.positions != Positions::Whole && !self.is_spoilt && tokens.starts_with(&self.seen);
        if goes_on { self.seen.len() } else { 0 }
    }

    /// The logits of the token after these. If they extend the last call's, only the new ones are computed.
    pub fn logits(&mut self, tokens: &[u32]) -> Result<&[f32]> {
        let (len, context, vocabulary) = (tokens.len(), self.context, self.vocabulary);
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
        if self.is_spoilt || (cached < self.seen.len() && self.positions != Positions::Whole) {
            self.method.reset()?;
        }
        self.seen.truncate(cached);
        self.is_spoilt = true;
        tokens[cached..].chunks(self.chunk).try_for_each(|chunk| self.feed(chunk))?;
        self.is_spoilt = false;
        Ok(&self.logits)
    }

    fn feed(&mut self, tokens: &[u32]) -> Result<()> {
        let (start, count) = (self.seen.len() as i64, tokens.len());
        let mut ids: Vec<i64> = tokens.iter().map(|&token| token.into()).collect();
        let is_padded =
            matches!(&self.method.meta().inputs()[0], ValueInfo::Tensor(info) if !info.is_dynamic());
        if is_padded {
            ids.resize(self.chunk, 0);
        }
        self.set(0, &ids, &[1, ids.len()])?;
        match self.positions {
            Positions::Whole => {}
            Positions::Start => self.set(1, &[start], &[1])?,
            Positions::Listed => self.set(1, &(start..).take(count).collect::<Vec<_>>(), &[count])?,
        }
        let (output, width) = (self.method.execute()?[0].as_tensor()?, self.vocabulary);
        let rows = output.numel() / width;
        ensure!(
            output.shape().last() == Some(&width) && (rows == 1 || rows >= count),
            "the logits are {:?}",
            output.shape()
        );
        let first = (rows.min(count) - 1) * width;
        let row = first..first + width;
        self.logits.clear();
        match output.dtype() {
            DType::F16 => self.logits.extend(output.as_slice::<f16>()?[row].iter().map(|x| x.to_f32())),
            DType::BF16 => self.logits.extend(output.as_slice::<bf16>()?[row].iter().map(|x| x.to_f32())),
            _ => self.logits.extend_from_slice(&output.as_slice()?[row]),
        }
        self.seen.extend_from_slice(tokens);
        Ok(())
    }

    fn set(&mut self, input: usize, numbers: &[i64], shape: &[usize]) -> Result<()> {
        if matches!(&self.method.meta().inputs()[input], ValueInfo::Tensor(info) if info.dtype() == DType::I32)
        {
            let narrow: Vec<i32> = numbers.iter().map(|&number| number as i32).collect();
            return self.method.set_input(input, Tensor::new(&narrow, shape)?.into());
        }
        self.method.set_input(input, Tensor::new(numbers, shape)?.into())
    }
}

/// The counts, ids or truth values that a constant method gives; none if the program lacks it.
fn constants(program: &Program, name: &str) -> Result<Vec<u32>> {
    let mut numbers = Vec::new();
    if program.method_names().any(|method| method == name) {
        for value in program.method_with(name, &Options::new().threads(1))?.run(&[])? {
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
