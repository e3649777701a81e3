//! Shows an output to a person.

use std::fmt::{self, Write};

use super::{Content, Output};
use crate::array::Array;
use crate::number::Number;
use crate::text::printable;

/// A tensor up to this size is shown whole.
const SMALL: usize = 64;
/// How many elements are shown at each end of a larger one.
const EDGE: usize = 4;

/// The output's type and values, on whole lines. Unless it is wanted `in_full`, a large tensor is abridged.
pub struct Summary<'a> {
    pub output: &'a Output,
    pub in_full: bool,
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.output.content {
            Content::Tensor(array) => {
                writeln!(f, "{} {:?}", array.dtype, array.shape)?;
                let is_whole = self.in_full || array.numbers().len() <= SMALL;
                if is_whole { whole(array, f) } else { f.write_str(&abridged(array)) }
            }
            Content::Scalar(array) => writeln!(f, "{}", list(array.numbers())),
            Content::Text(text) => writeln!(f, "\"{}\"", printable(text)),
            Content::None => writeln!(f, "None"),
        }
    }
}

fn list(numbers: impl Iterator<Item = Number>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(", ")
}

/// One line for each run of the last axis that is longer than 1.
fn whole(array: &Array, f: &mut fmt::Formatter) -> fmt::Result {
    let width = array.shape.iter().copied().rfind(|&size| size > 1).unwrap_or(1);
    array.numbers().enumerate().try_for_each(|(index, number)| {
        let (before, after) = (
            if index % width == 0 { "  [" } else { ", " },
            if (index + 1) % width == 0 { "]\n" } else { "" },
        );
        write!(f, "{before}{number}{after}")
    })
}

fn abridged(array: &Array) -> String {
    let (numbers, count) = (array.numbers(), array.numbers().len());
    let (first, last) = (list(numbers.clone().take(EDGE)), list(numbers.clone().skip(count - EDGE)));
    let mut text = format!("  [{first}, ..., {last}]\n");
    let ordered = numbers.clone().enumerate().filter(|(_, number)| !number.real().is_nan());
    let compare = |a: &(usize, Number), b: &(usize, Number)| a.1.real().total_cmp(&b.1.real());
    // The least under the reversed order is the first of equal maxima.
    let (least, most) = (ordered.clone().min_by(compare), ordered.clone().min_by(|a, b| compare(b, a)));
    if let (Some((_, least)), Some((at, most)), false) = (least, most, array.dtype.is_complex()) {
        let mean =
            ordered.clone().map(|(_, number)| number.real()).sum::<f64>() / ordered.clone().count() as f64;
        _ = writeln!(text, "  min {least}, mean {}, max {most} at index {at}", Number::Float(mean));
    }
    if let not_numbers @ 1.. = count - ordered.count() {
        _ = writeln!(text, "  {not_numbers} of {count} are NaN");
    }
    text
}
