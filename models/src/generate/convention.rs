//! How one method of a language model is called.

use pteron::{DType, MethodMeta, Result, TensorInfo, bail, ensure, error};

use super::Sequence;
use crate::array::{Array, read_floats};
use crate::methods::{Methods, is_ids, signature, tensors};

/// How a method is told where its tokens go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Positions {
    /// It takes the sequence from its start.
    Whole,
    /// The position of the first token, as from `export_llm`.
    Start,
    /// Each token's position, as from optimum-executorch.
    Listed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Input {
    Tokens(DType),
    /// What `token_embedding` makes of tokens of this type.
    Embeddings(DType),
    Positions(DType),
    /// The encoder's output.
    Source,
}

#[derive(Debug)]
pub(super) struct Convention {
    pub method: String,
    pub positions: Positions,
    /// The most tokens in one call, or without `is_dynamic` the exact number.
    pub chunk: usize,
    pub is_dynamic: bool,
    /// Whether it gives logits after each token, and not only after the last.
    pub scores_all: bool,
    pub vocabulary: usize,
    inputs: Vec<Input>,
}

pub(super) const EMBEDDING: &str = "token_embedding";

impl Convention {
    /// `embedding` is the input of `token_embedding`, if the method takes embeddings in place of tokens.
    pub fn of(meta: &MethodMeta, embedding: Option<&TensorInfo>, has_source: bool) -> Result<Self> {
        let (infos, method) = (tensors(meta.inputs()), meta.name().to_owned());
        let is_rows = |info: &TensorInfo| info.dtype().is_float() && info.shape().len() == 3;
        let input = |(place, info): (usize, &&TensorInfo)| match (place, embedding) {
            (0, None) if is_ids(info, 2) => Some(Input::Tokens(info.dtype())),
            (0, Some(ids)) if is_rows(info) && is_ids(ids, 2) => Some(Input::Embeddings(ids.dtype())),
            (1.., _) if is_ids(info, 1) => Some(Input::Positions(info.dtype())),
            (1.., _) if is_rows(info) && has_source => Some(Input::Source),
            _ => None,
        };
        let places: Vec<_> = infos.iter().filter(|info| is_ids(info, 1)).collect();
        let inputs = infos.iter().enumerate().map(input).collect::<Option<Vec<_>>>().filter(|inputs| {
            let is_whole = inputs.len() == meta.inputs().len()
                && inputs.len() == 1 + places.len() + usize::from(has_source);
            is_whole && places.len() <= 1 && matches!(infos[0].shape(), [1, (1..), ..])
        });
        let logits = match tensors(meta.outputs()).first() {
            Some(logits) if logits.dtype().is_float() => logits.shape(),
            _ => &[],
        };
        let (Some(inputs), &[.., vocabulary @ 1..=0xFFFF_FFFF]) = (inputs, logits) else {
            bail!(
                Unsupported,
                "`{method}` is not a language model: it {}, where int64 tokens [1, T], with a KV cache their \
                 positions, and logits were expected",
                signature(meta)
            )
        };
        let positions = match places.first().map(|info| info.shape()[0]) {
            None => Positions::Whole,
            Some(2..) => Positions::Listed,
            Some(_) => Positions::Start,
        };
        let (mut chunk, is_dynamic) = (infos[0].shape()[1], infos[0].is_dynamic());
        let scores_all = chunk == 1 || logits.iter().rev().nth(1) == Some(&chunk);
        if let Some(ids) = embedding {
            let most = ids.shape()[1];
            ensure!(
                most == 1 || (most > 1 && ids.is_dynamic()),
                Unsupported,
                "`{EMBEDDING}` takes exactly {most} tokens; export it with dynamic shapes"
            );
            chunk = if is_dynamic { chunk.min(most) } else { chunk };
        }
        Ok(Self { method, positions, chunk, is_dynamic, scores_all, vocabulary, inputs })
    }

    /// Runs the method on tokens that start at this position of the sequence, and puts the last one's logits in `logits`.
    pub fn run(
        &self,
        methods: &mut Methods,
        sequence: &Sequence,
        tokens: &[u32],
        start: usize,
        logits: &mut Vec<f32>,
    ) -> Result<()> {
        let count = tokens.len();
        let mut ids: Vec<i64> = tokens.iter().map(|&token| token.into()).collect();
        if !self.is_dynamic {
            ids.resize(self.chunk, 0);
        }
        let places: Vec<i64> =
            (start as i64..).take(if self.positions == Positions::Listed { count } else { 1 }).collect();
        let make = |input: &Input| match *input {
            Input::Tokens(dtype) => Array::integers(dtype, &[1, ids.len()], &ids).map(Some),
            Input::Positions(dtype) => Array::integers(dtype, &[places.len()], &places).map(Some),
            Input::Embeddings(dtype) => {
                let ids = Array::integers(dtype, &[1, ids.len()], &ids)?;
                let mut embeddings = Array::copy_of(&methods.run(EMBEDDING, &[&ids])?)?;
                let fits = |rows: &Array| {
                    (rows.dtype, rows.shape.last()) == (embeddings.dtype, embeddings.shape.last())
                };
                ensure!(
                    sequence.inserts.iter().all(|(_, rows)| fits(rows)),
                    Unsupported,
                    "the encoder's vectors are not like those of `{EMBEDDING}`; export it with its projection"
                );
                sequence.insert_into(&mut embeddings, start);
                Ok(Some(embeddings))
            }
            Input::Source => Ok(None),
        };
        let made = self.inputs.iter().map(make).collect::<Result<Vec<_>>>()?;
        let inputs = made
            .iter()
            .map(|input| input.as_ref().or(sequence.source.as_deref()))
            .collect::<Option<Vec<_>>>();
        let inputs = inputs
            .ok_or_else(|| error!(InvalidInput, "this model has an encoder; use it through a `Generator`"))?;
        let output = methods.run(&self.method, &inputs)?;
        let (width, rows) = (self.vocabulary, output.numel() / self.vocabulary);
        ensure!(
            output.shape().last() == Some(&width) && (rows == 1 || rows >= count),
            "the logits are {:?}",
            output.shape()
        );
        let first = (rows.min(count) - 1) * width;
        read_floats(&output, first..first + width, logits)
    }
}
