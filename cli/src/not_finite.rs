//! Finds the steps that first give a NaN, and an infinity.

use pteron::{Event, Tensor};

use crate::number::Number;

/// Whether a tensor holds a NaN, and whether an infinity.
pub fn kinds(tensor: &Tensor) -> [bool; 2] {
    let dtype = tensor.dtype();
    let bytes = if dtype.is_float() || dtype.is_complex() { tensor.bytes() } else { &[] };
    let parts = bytes.chunks_exact(dtype.size()).flat_map(|bytes| match Number::read(dtype, bytes) {
        Number::Complex(re, im) => [re, im],
        number => [number.real(), 0.0],
    });
    parts.fold([false; 2], |[nan, infinity], part| [nan | part.is_nan(), infinity | part.is_infinite()])
}

fn any_of<'a>(tensors: impl Iterator<Item = Tensor<'a>>) -> [bool; 2] {
    tensors.map(|tensor| kinds(&tensor)).fold([false; 2], |all, own| [all[0] | own[0], all[1] | own[1]])
}

/// What to say of each, once it has come up.
#[derive(Default)]
pub struct Firsts {
    pub nan: Option<String>,
    pub infinity: Option<String>,
    /// Whether that infinity was computed from finite numbers. One that a mask is filled with gives way to such.
    is_overflow: bool,
}

impl Firsts {
    /// `path` has the instructions of the enclosing delegates, and then the step's own.
    pub fn note(&mut self, path: &[usize], event: &Event) {
        if self.nan.is_some() {
            return;
        }
        let [nan, infinity] = any_of(event.outputs().map(|(tensor, _)| tensor));
        if !(nan || (infinity && !self.is_overflow)) {
            return;
        }
        let (main, [had_nan, had_infinity]) = (event.lineage().main, any_of(event.inputs()));
        let node = main.node.map(|node| format!(", node {node} of its payload")).unwrap_or_default();
        let outer: String =
            path.iter().rev().skip(1).map(|at| format!(" in the delegate at instruction {at}")).collect();
        let step = format!("{} (instruction {}{node}{outer})", event.name(), event.instruction());
        let is_fill = ["full", "scalar_tensor", "fill", "where", "select"]
            .iter()
            .any(|name| event.name().contains(name));
        if infinity && !self.is_overflow && (self.infinity.is_none() || !(had_infinity || is_fill)) {
            let source = if had_infinity { "is in an input or a weight of" } else { "is made by" };
            (self.infinity, self.is_overflow) =
                (Some(format!("the first infinity {source} {step}")), !(had_infinity || is_fill));
        }
        self.nan = nan.then(|| match &self.infinity {
            _ if had_nan => format!("the first NaN is in an input or a weight of {step}"),
            Some(infinity) if had_infinity => {
                format!("the first NaN is made by {step}, from an infinity; {infinity}")
            }
            _ => format!("the first NaN is made by {step}"),
        });
    }
}
