//! Turns the command line's inputs into calls.

pub mod calls;
pub mod fit;
mod normalize;
#[cfg(feature = "pictures")]
mod picture;
pub mod source;
pub mod spec;

use std::cell::Cell;
use std::path::PathBuf;

use pteron::{MethodMeta, Result, ValueInfo, bail, ensure};

use crate::array::Array;
use crate::claims;
use crate::model::MethodArgs;
use crate::text::count;
pub use calls::Call;
use fit::Target;
pub use fit::filled;
use normalize::Normalize;
use source::Source;
use spec::Spec;

/// Where a method's inputs come from.
#[derive(clap::Args)]
pub struct InputArgs {
    /// An input: a file, numbers such as 3 or [[1,2],[3,4]], or ones, zeros or random (repeatable)
    ///
    /// Files are .npy, .npz, .safetensors, .json, .csv or other text, pictures, or raw .bin; - is stdin.
    /// Inputs go in order, unless they start with N=. FILE:NAME picks one of several arrays, and a final
    /// @1x3x8x8 sets the shape. With no --input, tensors are ones (for `check`, random).
    #[arg(long, short, value_name = "[N=]INPUT", allow_hyphen_values = true)]
    input: Vec<std::ffi::OsString>,
    /// How to scale pictures: unit (0 to 1), raw (0 to 255), imagenet, or MEAN,STD of the unit values
    ///
    /// Without it, the configuration of transformers or timm beside the model is followed. If there is none, a float
    /// input needs it, unless both it and the picture are grey.
    #[arg(long, value_name = "HOW", requires = "input", allow_hyphen_values = true)]
    normalize: Option<Normalize>,
    /// A safetensors file of calls to make in order: tensor `in.C.P` is input P of call C
    #[arg(long, value_name = "FILE", conflicts_with = "input")]
    calls: Option<PathBuf>,
    /// Whether a picture has been prepared as the files beside the model say.
    #[arg(skip)]
    pub follows_side_files: Cell<bool>,
}

impl InputArgs {
    #[cfg(feature = "tools")]
    pub fn are_given(&self) -> bool {
        !self.input.is_empty() || self.calls.is_some()
    }

    pub fn claim(&self) -> Result<()> {
        claim_all(&self.input)?;
        self.calls.iter().try_for_each(|path| claims::read(path))
    }

    /// At least one call. A calls file is read without opening the model.
    pub fn read(&self, model: &MethodArgs) -> Result<Vec<Call>> {
        match &self.calls {
            Some(path) => calls::read(path),
            None => self.read_for(&model.meta()?, model, "ones"),
        }
    }

    /// Like [`read`](Self::read), with `default` for every tensor if no input is given.
    pub fn read_for(&self, meta: &MethodMeta, model: &MethodArgs, default: &str) -> Result<Vec<Call>> {
        if let Some(path) = &self.calls {
            return calls::read(path);
        }
        let (mut given, mut call) = (self.assign(meta)?, Call::default());
        let has_picture = given.iter().flatten().any(|(_, source)| matches!(source, Source::Picture(_)));
        ensure!(
            has_picture || self.normalize.is_none(),
            InvalidInput,
            "--normalize is for pictures, but no input is one"
        );
        for (index, (info, given)) in meta.inputs().iter().zip(&mut given).enumerate() {
            if given.is_none() && matches!(info, ValueInfo::Tensor(_)) {
                let spec = Spec::parse(default.as_ref())?;
                *given = spec.open()?.pop().map(|source| (spec, source));
            }
            let array = match (given.take(), info) {
                (Some((spec, source)), _) => {
                    let place = format!("input {index} of `{}` ({spec})", meta.name());
                    let (normalize, seed) = (self.normalize.as_ref(), model.seed.wrapping_add(index as u64));
                    let beside = Some((&*model.program.model, &self.follows_side_files));
                    let target =
                        Target { info, shape: spec.shape.as_deref(), place: &place, normalize, beside, seed };
                    target.fit(source).map_err(|error| error.within(format_args!("{place}")))?
                }
                (None, ValueInfo::Scalar(stored)) => Some(Array::from_scalar(*stored)?),
                (None, _) => None,
            };
            array.into_iter().for_each(|array| call.insert(index, array));
        }
        Ok(vec![call])
    }

    /// Opens each input, and puts it at its position. What the export fixed may be left out, but no tensor.
    fn assign(&self, meta: &MethodMeta) -> Result<Vec<Option<(Spec, Source)>>> {
        let (name, inputs) = (meta.name(), meta.inputs());
        let mut slots: Vec<Option<(Spec, Source)>> = inputs.iter().map(|_| None).collect();
        let mut given = Vec::new();
        for argument in &self.input {
            let spec = Spec::parse(argument)?;
            let next = spec.position.unwrap_or(given.len());
            let sources = match inputs.get(next) {
                Some(ValueInfo::Text(_)) => vec![Source::Word(spec.to_string())],
                _ => spec.open()?,
            };
            for (offset, source) in sources.into_iter().enumerate() {
                given.push((spec.position.map(|first| first.saturating_add(offset)), spec.clone(), source));
            }
        }
        let is_tensor = |index: usize| matches!(inputs[index], ValueInfo::Tensor(_));
        let (total, tensors) = (given.len(), (0..inputs.len()).filter(|&index| is_tensor(index)).count());
        let wrong_count = || {
            let signature: Vec<String> = inputs.iter().map(ValueInfo::to_string).collect();
            format!(
                "`{name}` takes {} ({}), but was given {total}",
                count(inputs.len(), "input"),
                signature.join(", ")
            )
        };
        let skips_fixed = total == tensors && given.iter().all(|(position, ..)| position.is_none());
        given.sort_by_key(|(position, ..)| position.is_none());
        let mut unvisited = 0..slots.len();
        for (position, spec, source) in given {
            let free =
                || unvisited.find(|&index| slots[index].is_none() && (!skips_fixed || is_tensor(index)));
            let Some(index) = position.or_else(free) else { bail!(InvalidInput, "{}", wrong_count()) };
            let Some(slot) = slots.get_mut(index) else {
                bail!(
                    InvalidInput,
                    "`{name}` has no input {index}: it takes {}, numbered from 0",
                    inputs.len()
                )
            };
            ensure!(slot.replace((spec, source)).is_none(), InvalidInput, "input {index} is given twice");
        }
        if let Some(index) =
            (0..slots.len()).find(|&index| total > 0 && slots[index].is_none() && is_tensor(index))
        {
            bail!(InvalidInput, "{}; add one such as --input {index}=ones", wrong_count());
        }
        Ok(slots)
    }
}

/// Claims the files that some arguments name. A mistake in one is reported when it is read.
pub fn claim_all(arguments: &[std::ffi::OsString]) -> Result<()> {
    let specs = arguments.iter().filter_map(|argument| Spec::parse(argument).ok());
    specs.filter_map(|spec| spec.file()).try_for_each(|path| claims::read(&path))
}
