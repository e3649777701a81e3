//! Classifies pictures.

use pteron::{DType, MethodMeta, Options, Program, Result, TensorInfo, ensure};

use crate::array::{Array, read_floats};
use crate::methods::{Methods, tensors};
use crate::picture::{Layout, Transform};
use crate::{Files, Picture, labels};

/// One of a classifier's answers.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Class {
    /// Its place among the model's outputs.
    #[serde(rename = "class")]
    pub index: usize,
    /// Its name, or its number if the model's files have no names.
    pub label: String,
    /// From 0 to 1.
    pub probability: f32,
}

/// A method's input for one picture.
pub(crate) struct PictureInput {
    dtype: DType,
    shape: Vec<usize>,
    transform: Transform,
}

impl PictureInput {
    pub fn new(info: &TensorInfo, files: &Files) -> Result<Self> {
        let (dtype, mut shape) = (info.dtype(), info.shape().to_vec());
        if info.is_dynamic() && shape.len() > 3 {
            shape[0] = 1;
        }
        let layout = Layout::of(&shape)?;
        let transform = match (Transform::read(files, layout)?, dtype) {
            (found, DType::U8) => found.map_or(Transform::plain(layout), Transform::unnormalised),
            (Some(found), _) => found,
            (None, _) => {
                let names = "preprocessor_config.json, nor timm's config.json";
                return Err(files.lacks(names, "says how pictures are scaled and normalised"));
            }
        };
        Ok(Self { dtype, shape, transform })
    }

    pub fn prepare(&self, picture: &Picture) -> Result<Array> {
        Array::floats(self.dtype, &self.shape, &self.transform.apply(picture)?)
    }
}

pub(crate) struct Classifier {
    pub methods: Methods,
    method: String,
    input: PictureInput,
    classes: usize,
    labels: Vec<String>,
    /// Whether each class has odds of its own, so that several may hold.
    is_independent: bool,
}

impl Classifier {
    /// The number of classes, if this is a classifier's signature.
    pub fn classes(meta: &MethodMeta) -> Option<usize> {
        let ([input], [output, ..]) = (&tensors(meta.inputs())[..], &tensors(meta.outputs())[..]) else {
            return None;
        };
        let is_picture = input.shape().len() == 4 && (input.dtype().is_float() || input.dtype() == DType::U8);
        match *output.shape() {
            [_, classes @ (1..)] if is_picture && meta.inputs().len() == 1 && output.dtype().is_float() => {
                Some(classes)
            }
            _ => None,
        }
    }

    pub fn load(program: &Program, meta: &MethodMeta, files: &Files, options: &Options) -> Result<Self> {
        let (classes, config) = (Self::classes(meta).unwrap_or_default(), files.object("config.json")?);
        let input = PictureInput::new(tensors(meta.inputs())[0], files)?;
        let labels = match files.labels()? {
            Some((name, labels)) => {
                ensure!(
                    labels.len() == classes,
                    InvalidInput,
                    "{} has {} labels, but the model has {classes} classes; give it one for each",
                    name.display(),
                    labels.len()
                );
                labels
            }
            None => Vec::new(),
        };
        let is_independent = classes == 1 || config["problem_type"] == "multi_label_classification";
        let (method, methods) = (meta.name().into(), Methods::load(program, &[meta.name()], options)?);
        Ok(Self { methods, method, input, classes, labels, is_independent })
    }

    pub fn classify(&mut self, picture: &Picture, top: usize) -> Result<Vec<Class>> {
        let (pixels, mut scores) = (self.input.prepare(picture)?, Vec::new());
        read_floats(&self.methods.run(&self.method, &[&pixels])?, 0..self.classes, &mut scores)?;
        let mut odds: Vec<f64> = scores.into_iter().map(f64::from).collect();
        if self.is_independent {
            odds.iter_mut().for_each(|score| *score = 1.0 / (1.0 + (-*score).exp()));
        } else if !labels::is_distribution(&odds) {
            odds = labels::softmax(&odds);
        }
        ensure!(
            odds.iter().all(|odds| odds.is_finite()),
            "the model's scores are not finite; if it is float16, export it as float32"
        );
        let class = |index: usize| {
            let label = self.labels.get(index).cloned().unwrap_or_else(|| index.to_string());
            Class { index, label, probability: odds[index] as f32 }
        };
        Ok(labels::ranked(&odds).into_iter().take(top).map(class).collect())
    }
}
