//! How one method of a language model is called.

use pteron::{
    DType, MethodGroup, MethodMeta, Result, Tensor, TensorInfo, Value, ValueInfo, bail, bf16, ensure, f16,
};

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
    dtypes: Vec<DType>,
}

impl Convention {
    pub fn of(meta: &MethodMeta) -> Result<Self> {
        let is_ids = |info: &TensorInfo, rank| {
            matches!(info.dtype(), DType::I64 | DType::I32) && info.shape().len() == rank
        };
        let inputs = match meta.inputs() {
            [ValueInfo::Tensor(tokens)] => Some((tokens, Positions::Whole, vec![tokens.dtype()])),
            [ValueInfo::Tensor(tokens), ValueInfo::Tensor(places)] if is_ids(places, 1) => {
                let positions = if places.shape()[0] > 1 { Positions::Listed } else { Positions::Start };
                Some((tokens, positions, vec![tokens.dtype(), places.dtype()]))
            }
            _ => None,
        };
        let inputs = inputs.filter(|(tokens, ..)| is_ids(tokens, 2) && matches!(tokens.shape(), [1, (1..)]));
        let logits = match meta.outputs() {
            [ValueInfo::Tensor(logits), ..] if logits.dtype().is_float() => logits.shape(),
            _ => &[],
        };
        let method = meta.name().to_owned();
        let (Some((tokens, positions, dtypes)), &[.., vocabulary @ 1..=0xFFFF_FFFF]) = (inputs, logits)
        else {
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
        let (chunk, is_dynamic) = (tokens.shape()[1], tokens.is_dynamic());
        let scores_all = chunk == 1 || logits.iter().rev().nth(1) == Some(&chunk);
        Ok(Self { method, positions, chunk, is_dynamic, scores_all, vocabulary, dtypes })
    }

    /// Runs the method on tokens that start at this position, and puts the last one's logits in `logits`.
    pub fn run(
        &self,
        group: &mut MethodGroup,
        tokens: &[u32],
        start: usize,
        logits: &mut Vec<f32>,
    ) -> Result<()> {
        let count = tokens.len();
        let mut ids: Vec<i64> = tokens.iter().map(|&token| token.into()).collect();
        if !self.is_dynamic {
            ids.resize(self.chunk, 0);
        }
        let places = if self.positions == Positions::Listed { count } else { 1 };
        let shapes: [&[usize]; 2] = [&[1, ids.len()], &[places]];
        let wide = [ids, (start as i64..).take(places).collect()];
        let narrow = wide.each_ref().map(|numbers| numbers.iter().map(|&n| n as i32).collect::<Vec<_>>());
        let inputs = self.dtypes.iter().enumerate().map(|(input, dtype)| match dtype {
            DType::I32 => Tensor::new(&narrow[input], shapes[input]).map(Value::from),
            _ => Tensor::new(&wide[input], shapes[input]).map(Value::from),
        });
        let output = group.run(&self.method, &inputs.collect::<Result<Vec<_>>>()?)?[0].as_tensor()?;
        let (width, rows) = (self.vocabulary, output.numel() / self.vocabulary);
        ensure!(
            output.shape().last() == Some(&width) && (rows == 1 || rows >= count),
            "the logits are {:?}",
            output.shape()
        );
        let first = (rows.min(count) - 1) * width;
        let row = first..first + width;
        logits.clear();
        match output.dtype() {
            DType::F16 => logits.extend(output.as_slice::<f16>()?[row].iter().map(|x| x.to_f32())),
            DType::BF16 => logits.extend(output.as_slice::<bf16>()?[row].iter().map(|x| x.to_f32())),
            _ => logits.extend_from_slice(&output.as_slice()?[row]),
        }
        Ok(())
    }
}
