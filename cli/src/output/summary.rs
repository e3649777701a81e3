//! Shows an output to a person.

use std::fmt::Write;

use super::{Content, Output};
use crate::array::Array;
use crate::number::Number;
use crate::text::printable;

/// A tensor up to this size is shown whole.
const SMALL: usize = 64;
/// How many elements are shown at each end of a larger one.
const EDGE: usize = 4;

/// The output's type and values, on whole lines. Unless it is wanted `in_full`, a large tensor is abridged.
pub fn summary(output: &Output, in_full: bool) -> String {
    match &output.content {
        Content::Tensor(array) => {
            let count = array.numbers().len();
            let values = if in_full || count <= SMALL { whole(array) } else { abridged(array) };
            format!("{} {:?}\n{values}", array.dtype, array.shape)
        }
        Content::Scalar(array) => format!("{}\n", list(array.numbers())),
        Content::Text(text) => format!("\"{}\"\n", printable(text)),
        Content::None => "None\n".into(),
    }
}

fn list(numbers: impl Iterator<Item = Number>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(", ")
}

/// One line for each run of the last axis that is longer than 1.
fn whole(array: &Array) -> String {
    let width = array.shape.iter().copied().rfind(|&size| size > 1).unwrap_or(1);
    let numbers: Vec<Number> = array.numbers().collect();
    numbers.chunks(width).map(|row| format!("  [{}]\n", list(row.iter().copied()))).collect()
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
