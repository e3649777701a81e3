//! Embeds texts, as sentence-transformers does.

use pteron::{DType, MethodMeta, Options, Program, Result, bail, ensure};
use serde_json::Value;

use crate::Files;
use crate::array::{Array, read_floats};
use crate::generate::Tokenizer;
use crate::methods::{Methods, is_ids, tensors};

/// How the tokens' vectors become one.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Pooling {
    First,
    Max,
    Mean,
    MeanByRoot,
    WeightedMean,
    Last,
}

/// Each with its flag and its name in the configuration, in the order that several are joined.
const POOLINGS: [(Pooling, &str, &str); 6] = [
    (Pooling::First, "pooling_mode_cls_token", "cls"),
    (Pooling::Max, "pooling_mode_max_tokens", "max"),
    (Pooling::Mean, "pooling_mode_mean_tokens", "mean"),
    (Pooling::MeanByRoot, "pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    (Pooling::WeightedMean, "pooling_mode_weightedmean_tokens", "weightedmean"),
    (Pooling::Last, "pooling_mode_lasttoken", "lasttoken"),
];

impl Pooling {
    /// `rows` are those of the tokens from `skipped` on.
    fn apply(self, rows: &[&[f32]], skipped: usize, column: usize) -> f32 {
        let (values, count) = (rows.iter().map(|row| row[column]), rows.len() as f32);
        let weights = (skipped + 1..).take(rows.len()).map(|weight| weight as f32);
        match self {
            Self::First => rows[0][column],
            Self::Last => rows[rows.len() - 1][column],
            Self::Max => values.fold(f32::MIN, f32::max),
            Self::Mean => values.sum::<f32>() / count,
            Self::MeanByRoot => values.sum::<f32>() / count.sqrt(),
            Self::WeightedMean => {
                values.zip(weights.clone()).map(|(value, weight)| value * weight).sum::<f32>()
                    / weights.sum::<f32>()
            }
        }
    }
}

/// What the sentence-transformers files say.
#[derive(Default)]
pub(crate) struct Recipe {
    /// None if the program pools.
    poolings: Vec<Pooling>,
    normalises: bool,
    lowers_case: bool,
    max_tokens: Option<usize>,
    /// What goes before each text, and whether its tokens are left out of the pool.
    prefix: String,
    skips_prefix: bool,
}

impl Recipe {
    pub fn read(files: &Files, meta: &MethodMeta) -> Result<Self> {
        let is_pooled = tensors(meta.outputs())[0].shape().len() == 2;
        let (modules, mut recipe) = (files.json("modules.json")?, Self::default());
        if modules.is_null() && !is_pooled {
            return Err(files.lacks("modules.json", "says how the tokens' vectors become one"));
        }
        for module in modules.as_array().into_iter().flatten() {
            match module["type"].as_str().unwrap_or_default().rsplit('.').next().unwrap_or_default() {
                "Normalize" => recipe.normalises = true,
                // A program that gives one vector has done these itself.
                _ if is_pooled => {}
                "Transformer" => {}
                "Pooling" => recipe.read_pooling(files, module["path"].as_str().unwrap_or("1_Pooling"))?,
                step => bail!(
                    Unsupported,
                    "{} has a step `{step}`, which the program does not include; export the whole model, so that it \
                     gives one vector",
                    files.path("modules.json").display()
                ),
            }
        }
        ensure!(
            is_pooled || !recipe.poolings.is_empty(),
            InvalidInput,
            "{} names no pooling that is known; copy it and its folders from the model's page on Hugging Face",
            files.path("modules.json").display()
        );
        let (own, tokenizer) =
            (files.object("sentence_bert_config.json")?, files.object("tokenizer_config.json")?);
        let stated = own["max_seq_length"].as_u64().or(tokenizer["model_max_length"].as_u64());
        recipe.max_tokens = stated.and_then(|count| count.try_into().ok());
        recipe.lowers_case = own["do_lower_case"] == true;
        let config = files.object("config_sentence_transformers.json")?;
        let prefix = config["default_prompt_name"].as_str().and_then(|name| config["prompts"][name].as_str());
        Ok(Self { prefix: prefix.unwrap_or_default().into(), ..recipe })
    }

    fn read_pooling(&mut self, files: &Files, folder: &str) -> Result<()> {
        let name = format!("{folder}/config.json");
        let config = files.object(&name)?;
        if config.is_null() {
            return Err(files.lacks(&name, "says how the tokens' vectors become one"));
        }
        let by_name = |name: &Value| POOLINGS.iter().find(|known| name == known.2).map(|known| known.0);
        self.poolings = match &config["pooling_mode"] {
            Value::Null => {
                POOLINGS.iter().filter(|known| config[known.1] == true).map(|known| known.0).collect()
            }
            Value::Array(names) => names.iter().map(by_name).collect::<Option<_>>().unwrap_or_default(),
            name => by_name(name).into_iter().collect(),
        };
        self.skips_prefix = config["include_prompt"] == false;
        Ok(())
    }
}

pub(crate) struct Embedder {
    pub methods: Methods,
    method: String,
    /// Of the ids, the mask and the segments, as far as the method takes them.
    dtypes: Vec<DType>,
    /// The inputs' shape, if it is fixed.
    fixed: Option<[usize; 2]>,
    max_tokens: usize,
    recipe: Recipe,
}

impl Embedder {
    /// Whether it takes ids and a mask, and gives a vector for each text or for each token.
    pub fn fits(meta: &MethodMeta) -> bool {
        let (inputs, outputs) = (tensors(meta.inputs()), tensors(meta.outputs()));
        let ([ids, rest @ ..], [output, ..]) = (&inputs[..], &outputs[..]) else { return false };
        let is_text = is_ids(ids, 2) && rest.iter().all(|input| input.shape() == ids.shape());
        let is_vectors = output.dtype().is_float() && matches!(output.shape(), [_, (1..)] | [_, _, (1..)]);
        is_text
            && is_vectors
            && inputs.len() == meta.inputs().len()
            && inputs.len() <= 3
            && !ids.shape().contains(&0)
    }

    pub fn load(program: &Program, meta: &MethodMeta, recipe: Recipe, options: &Options) -> Result<Self> {
        let (inputs, method) = (tensors(meta.inputs()), meta.name());
        let shape = [inputs[0].shape()[0], inputs[0].shape()[1]];
        let fixed = (!inputs[0].is_dynamic()).then_some(shape);
        ensure!(
            fixed.is_none() || inputs.len() > 1,
            Unsupported,
            "`{method}` takes exactly {} tokens and no mask; export it with a mask, or with dynamic shapes",
            shape[1]
        );
        let max_tokens = recipe.max_tokens.unwrap_or(usize::MAX).min(shape[1]);
        let (dtypes, methods) =
            (inputs.iter().map(|it| it.dtype()).collect(), Methods::load(program, &[method], options)?);
        Ok(Self { methods, method: method.into(), dtypes, fixed, max_tokens, recipe })
    }

    /// A text's vector, and whether the text was cut.
    pub fn embed(&mut self, tokenizer: &Tokenizer, text: &str) -> Result<(Vec<f32>, bool)> {
        let recipe = &self.recipe;
        let encode = |text: &str| match recipe.lowers_case {
            true => tokenizer.encode_cut(&text.trim().to_lowercase(), self.max_tokens),
            false => tokenizer.encode_cut(text.trim(), self.max_tokens),
        };
        let (tokens, is_cut) = encode(&format!("{}{text}", recipe.prefix))?;
        let count = tokens.len();
        ensure!(count > 0, InvalidInput, "the text is empty, and this model needs a token; give some text");
        // Alone, the prefix ends with the token that closes a text.
        let skips = recipe.skips_prefix && !recipe.prefix.is_empty();
        let skipped = if skips { encode(&recipe.prefix)?.0.len().clamp(1, count) - 1 } else { 0 };

        let shape = self.fixed.unwrap_or([1, count]);
        let rows = [tokens.into_iter().map(i64::from).collect(), vec![1; count], Vec::new()];
        let input = |(&dtype, mut row): (&DType, Vec<i64>)| {
            row.resize(shape[1], 0);
            Array::integers(dtype, &shape, &row.repeat(shape[0]))
        };
        let inputs = self.dtypes.iter().zip(rows).map(input).collect::<Result<Vec<_>>>()?;
        let output = self.methods.run(&self.method, &inputs.iter().collect::<Vec<_>>())?;
        let (width, mut vector) = (output.shape().last().copied().unwrap_or(0).max(1), Vec::new());
        read_floats(&output, 0..width * if recipe.poolings.is_empty() { 1 } else { count }, &mut vector)?;
        ensure!(
            vector.iter().all(|value| value.is_finite()),
            "the model's vectors are not finite; if it is float16, export it as float32"
        );
        if !recipe.poolings.is_empty() {
            let rows: Vec<&[f32]> = vector.chunks(width).collect();
            let pool = |(pooling, column): (Pooling, usize)| {
                let skipped = if pooling == Pooling::First { 0 } else { skipped };
                pooling.apply(&rows[skipped..], skipped, column)
            };
            let places =
                recipe.poolings.iter().flat_map(|&pooling| (0..width).map(move |column| (pooling, column)));
            vector = places.map(pool).collect();
        }
        if recipe.normalises {
            let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-12);
            vector.iter_mut().for_each(|value| *value /= length);
        }
        Ok((vector, is_cut))
    }
}
