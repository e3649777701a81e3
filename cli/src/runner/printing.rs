//! The lines that `executor_runner` prints, which scripts look for.

use std::io::{self, Write};

use pteron::{DType, Scalar, Tensor, Value};

use super::Print;
use crate::number::Number;
use crate::text::printable;

/// A summary has this many elements from each end.
const EDGE: usize = 100;
const LINE: usize = 10;

pub fn log(line: impl std::fmt::Display) {
    _ = writeln!(io::stderr(), "{line}");
}

pub(super) fn outputs(print: Print, outputs: &[Value], out: &mut dyn Write) -> io::Result<()> {
    outputs.iter().enumerate().try_for_each(|(index, value)| match (print, value) {
        (Print::None, _) => Ok(()),
        (Print::All, Value::Tensor(tensor)) => (0..tensor.numel())
            .try_for_each(|at| writeln!(out, "Output[{index}][{at}]: {}", typed(tensor, at))),
        (Print::All, _) => writeln!(out, "Output[{index}]: Not Tensor"),
        (Print::Summary, _) => writeln!(out, "OutputX {index}: {}", summary(value)),
    })
}

/// An element, in the order of the memory.
fn element(tensor: &Tensor, at: usize) -> Number {
    let size = tensor.dtype().size();
    Number::read(tensor.dtype(), &tensor.bytes()[at * size..][..size])
}

fn typed(tensor: &Tensor, at: usize) -> String {
    let name = match tensor.dtype() {
        DType::F32 => "float",
        DType::I32 => "int",
        DType::I8 => "char",
        DType::Bool if tensor.bytes()[at] == 0 => return "(bool) false (0x0)".into(),
        DType::Bool => return "(bool) true  (0x1)".into(),
        dtype => dtype.name(),
    };
    match element(tensor, at) {
        Number::Float(number) if number.is_nan() => format!("({name}) nan"),
        Number::Float(number) => format!("({name}) {number:.6}"),
        number => format!("({name}) {number}"),
    }
}

fn summary(value: &Value) -> String {
    let truth = |is: bool| String::from(if is { "True" } else { "False" });
    match value {
        Value::Tensor(tensor) => {
            let item = |at: usize| match element(tensor, at) {
                number if tensor.dtype() == DType::Bool => truth(number.real() != 0.0),
                Number::Float(number) => general(number),
                number => number.to_string(),
            };
            let sizes = list(tensor.rank(), &|axis| tensor.shape()[axis].to_string());
            format!("tensor(sizes={sizes}, {})", list(tensor.numel(), &item))
        }
        Value::Scalar(Scalar::Double(number)) => general(*number),
        Value::Scalar(Scalar::Bool(is)) => truth(*is),
        Value::Scalar(Scalar::Int(number)) => number.to_string(),
        Value::Text(text) => format!("\"{}\"", printable(text)),
        _ => "None".into(),
    }
}

fn list(len: usize, item: &dyn Fn(usize) -> String) -> String {
    if len <= LINE {
        return format!("[{}]", Vec::from_iter((0..len).map(item)).join(", "));
    }
    let lines = |range: std::ops::Range<usize>| -> String {
        range
            .enumerate()
            .map(|(nth, at)| format!("{}{}, ", if nth % LINE == 0 { "\n    " } else { "" }, item(at)))
            .collect()
    };
    if len <= 2 * EDGE {
        format!("[{}\n]", lines(0..len))
    } else {
        format!("[{}\n    ...,{}\n]", lines(0..EDGE), lines(len - EDGE..len))
    }
}

/// C's `%g`, with a point after a whole number.
fn general(number: f64) -> String {
    let scientific = format!("{number:.5e}");
    let Some((digits, Ok(exponent))) =
        scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>()))
    else {
        return scientific.to_lowercase();
    };
    match exponent {
        5 => format!("{number:.0}."),
        -4..5 => format!("{number:.0$}", (5 - exponent) as usize).trim_end_matches('0').into(),
        _ => format!("{}e{exponent:+03}", digits.trim_end_matches('0').trim_end_matches('.')),
    }
}

#[test]
fn floats_have_six_digits_as_in_c() {
    let numbers =
        [2.0, -0.0, 0.1, 1.234_567_8, 123_456.4, 999_999.7, 1e-4, 2.5e-5, f64::NAN, f64::NEG_INFINITY];
    assert_eq!(
        numbers.map(general),
        ["2.", "-0.", "0.1", "1.23457", "123456.", "1e+06", "0.0001", "2.5e-05", "nan", "-inf"]
    );
}
