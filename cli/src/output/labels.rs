//! `--labels`: the names of a classifier's classes.

use std::path::Path;

use pteron::{MethodMeta, Result, ValueInfo, ensure};
use pteron_models::labels as names;

use crate::array::Array;
use crate::files;
use crate::number::Number;
use crate::text::table;

/// How many rows of a batch are shown.
const MAX_ROWS: usize = 16;

pub struct Labels(Vec<String>);

/// The length of the axis that may hold classes: the last that is longer than 1.
fn classes(shape: &[usize]) -> usize {
    shape.iter().copied().rfind(|&size| size != 1).unwrap_or(1)
}

impl Labels {
    pub fn read(path: &Path, meta: &MethodMeta) -> Result<Self> {
        let (text, name) = (files::read_text(path)?, path.display());
        let names =
            if files::extension(path) == "json" { names::from_json(&text) } else { names::from_lines(&text) };
        let names = names.map_err(|why| why.within(format_args!("{name}")))?;
        Self::fitted(names, path, meta)
    }

    /// Those in the files beside a model, if it has any.
    #[cfg(feature = "pictures")]
    pub fn beside(model: &Path, meta: &MethodMeta) -> Option<Self> {
        let found = crate::side_files::open(model).and_then(|files| files.labels());
        let labels =
            found.and_then(|found| found.map(|(path, names)| Self::fitted(names, &path, meta)).transpose());
        labels
            .inspect_err(|why| crate::text::note(format_args!("the classes are not named, since {why}")))
            .ok()?
    }

    fn fitted(names: Vec<String>, path: &Path, meta: &MethodMeta) -> Result<Self> {
        let name = path.display();
        let fits = |info: &ValueInfo| matches!(info, ValueInfo::Tensor(info) if classes(info.shape()) == names.len());
        ensure!(
            meta.outputs().iter().any(fits),
            InvalidInput,
            "{name} has {} labels, but no output has that many classes (outputs: {})",
            names.len(),
            meta.outputs().iter().map(ValueInfo::to_string).collect::<Vec<_>>().join(", ")
        );
        Ok(Self(names))
    }

    /// The best classes in each row, if the array has a score for each class.
    pub fn top(&self, array: &Array, count: usize) -> Option<String> {
        if classes(&array.shape) != self.0.len() || array.bytes.is_empty() {
            return None;
        }
        let scores: Vec<f64> = array.numbers().take(MAX_ROWS * self.0.len()).map(Number::real).collect();
        let (total, mut text) =
            (array.numbers().len() / self.0.len(), format!("{} {:?}\n", array.dtype, array.shape));
        for (index, row) in scores.chunks(self.0.len()).enumerate() {
            text += &if total > 1 { format!("row {index} of {total}\n") } else { String::new() };
            text += &self.row(row, count, array.dtype.is_float());
        }
        Some(text)
    }

    /// Scores that are not probabilities already are taken as logits, and shown too.
    fn row(&self, scores: &[f64], count: usize, is_float: bool) -> String {
        let (is_distribution, shares) = (names::is_distribution(scores), names::softmax(scores));
        let line = |class: usize| {
            let (score, name) = (scores[class], self.0[class].clone());
            let percent = |share: f64| format!("{:5.1}%", 100.0 * share);
            match (is_float, is_distribution) {
                (false, _) => [score.to_string(), name, format!("(class {class})")],
                (_, true) => [percent(score), name, format!("(class {class})")],
                _ => {
                    [percent(shares[class]), name, format!("(class {class}, logit {})", Number::Float(score))]
                }
            }
        };
        table(1, names::ranked(scores).into_iter().take(count).map(line))
    }
}
