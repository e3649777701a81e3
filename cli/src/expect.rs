//! `--expect`: compares a run's outputs with saved ones.

use std::ffi::OsString;

use pteron::{DType, DimOrder, Result, TensorInfo, ValueInfo, bail, ensure, error};

use crate::array::Array;
use crate::commands::check::share;
use crate::input::fit::Target;
use crate::input::source::Source;
use crate::input::spec::Spec;
use crate::number::Number;
use crate::output::Output;
use crate::text::{count, note};

#[derive(clap::Args, Clone, Copy)]
pub struct Tolerances {
    /// The relative error that --expect or the cases of a .bpte allow
    #[arg(long, alias = "bundleio_rtol", value_name = "X", value_parser = share)]
    pub rtol: Option<f64>,
    /// The absolute error that they allow on top of that
    #[arg(long, alias = "bundleio_atol", value_name = "X", value_parser = share)]
    pub atol: Option<f64>,
}

/// Which output a saved array is for.
enum Place {
    /// A call and a position, from a name such as `out.0.1`.
    Named(usize, usize),
    /// Among all outputs, call after call.
    Numbered(usize),
}

/// Saved outputs. They are read before the run, so that a mistake does not cost one.
pub struct Expected(Vec<(Place, Spec, Source)>);

impl Expected {
    pub fn read(arguments: &[OsString]) -> Result<Self> {
        let (mut all, mut next) = (Vec::new(), 0);
        for argument in arguments {
            let spec = Spec::parse(argument)?;
            let place = |name: &str| {
                let (call, position) = name.strip_prefix("out.")?.split_once('.')?;
                Some(Place::Named(call.parse().ok()?, position.parse().ok()?))
            };
            let mut named = Vec::new();
            // A file that `--output` wrote names its outputs, and may hold inputs too.
            let others = spec.open_with(&mut |arrays| {
                named.extend(arrays.extract_if(.., |(name, _)| place(name).is_some()));
                !named.is_empty()
            });
            next = spec.position.unwrap_or(next);
            for source in others.map_err(|why| why.within(format_args!("--expect {spec}")))? {
                all.push((Place::Numbered(next), spec.clone(), source));
                next = next.saturating_add(1);
            }
            all.extend(
                named.into_iter().filter_map(|(name, source)| Some((place(&name)?, spec.clone(), source))),
            );
        }
        Ok(Self(all))
    }

    /// Reports on each saved output, and fails if one differs.
    pub fn compare(self, outputs: &[Output], tolerances: Tolerances) -> Result<()> {
        let (total, mut failed, has_calls) = (self.0.len(), 0, outputs.iter().any(|output| output.call > 0));
        for (place, spec, source) in self.0 {
            let output = match place {
                Place::Named(call, position) => {
                    outputs.iter().find(|output| (output.call, output.position) == (call, position))
                }
                Place::Numbered(index) => outputs.get(index),
            };
            let output = output.ok_or_else(|| {
                error!(
                    InvalidInput,
                    "--expect {spec} holds an output that the run lacks: it gave {}",
                    outputs.len()
                )
            })?;
            let name = if has_calls {
                format!("call {}, output {}", output.call, output.position)
            } else {
                format!("output {}", output.position)
            };
            let Some(got) = output.array() else {
                bail!(InvalidInput, "{name} holds no numbers to compare with {spec}")
            };
            let (matches, report) = verdict(got, &as_array(source, &spec, got)?, tolerances);
            failed += usize::from(!matches);
            note(format_args!("{name} {}: {report}", if matches { "matches" } else { "DIFFERS" }));
        }
        if (1..outputs.len()).contains(&total) {
            note(format_args!("{} had nothing to be compared with", count(outputs.len() - total, "output")));
        }
        ensure!(
            failed == 0,
            "mismatch in {failed} of {}; `pteron check` tests the optimiser, --dump saves what lies between, and --rtol and \
             --atol set the tolerance",
            count(total, "output")
        );
        Ok(())
    }
}

/// What has no dtype or shape of its own takes the output's.
fn as_array(source: Source, spec: &Spec, got: &Array) -> Result<Array> {
    let dtype = match source {
        Source::Array(array) if spec.shape.is_none() => return Ok(array),
        Source::Array(ref array) => array.dtype,
        Source::Raw(_) | Source::Picture(_) => got.dtype,
        _ => {
            if got.dtype.is_float() {
                DType::F64
            } else {
                got.dtype
            }
        }
    };
    let (info, place) = (
        ValueInfo::Tensor(TensorInfo::new(dtype, got.shape.clone(), DimOrder::CONTIGUOUS, false)?),
        format!("--expect {spec}"),
    );
    let array = Target {
        info: &info,
        shape: spec.shape.as_deref(),
        place: &place,
        normalize: None,
        beside: None,
        seed: 0,
    }
    .fit(source);
    array
        .and_then(|array| array.ok_or_else(|| error!(InvalidInput, "it holds no numbers")))
        .map_err(|why| why.within(format_args!("{place}")))
}

/// Whether they match, and the worst element and the SNR.
fn verdict(got: &Array, expected: &Array, tolerances: Tolerances) -> (bool, String) {
    let long_axes = |array: &Array| Vec::from_iter(array.shape.iter().copied().filter(|&size| size != 1));
    if long_axes(got) != long_axes(expected) {
        return (false, format!("its shape is {:?}, but {:?} is expected", got.shape, expected.shape));
    }
    let parts =
        |number: Number| if let Number::Complex(re, im) = number { [re, im] } else { [number.real(), 0.0] };
    let finite = expected.numbers().flat_map(parts).filter(|part| part.is_finite());
    let (largest, signal) =
        finite.fold((0f64, 0.0), |(largest, sum), part| (largest.max(part.abs()), sum + part * part));
    let is_narrow = |array: &Array| array.dtype.is_float() && array.dtype.size() < 4;
    let [rtol, floor] = match got.dtype.is_float() || got.dtype.is_complex() {
        true if is_narrow(got) || is_narrow(expected) => [2e-2, 1e-2],
        true => [1e-4, 1e-4],
        false => [0.0; 2],
    };
    let given = tolerances
        .rtol
        .or(tolerances.atol)
        .map(|_| [tolerances.rtol, tolerances.atol].map(Option::unwrap_or_default));
    let [rtol, atol] = given.unwrap_or([rtol, floor * largest]);
    // The worst is the furthest off among those beyond the tolerance, if any is.
    let (mut worst, mut wrong, mut noise) = (None::<((bool, f64), usize, [Number; 2])>, 0, 0.0);
    for (index, (a, b)) in got.numbers().zip(expected.numbers()).enumerate() {
        let gap = match (a, b) {
            (Number::Int(a), Number::Int(b)) => a.abs_diff(b) as f64,
            _ => parts(a).into_iter().zip(parts(b)).map(crate::divergence::gap).fold(0.0, f64::hypot),
        };
        let is_wrong = gap.is_infinite() || gap > atol + rtol * parts(b).into_iter().fold(0.0, f64::hypot);
        (wrong, noise) = (wrong + usize::from(is_wrong), noise + gap * gap);
        worst = worst.filter(|worst| worst.0 >= (is_wrong, gap)).or(Some(((is_wrong, gap), index, [a, b])));
    }
    let Some(((_, gap), index, numbers)) = worst.filter(|_| noise > 0.0) else {
        return (true, "every element is equal; SNR inf dB".into());
    };
    let strides = (1..=got.shape.len()).map(|axis| got.shape[axis..].iter().product::<usize>());
    let position = Vec::from_iter(strides.zip(&got.shape).map(|(stride, size)| index / stride % size));
    let [a, b] = numbers.map(|number| crate::divergence::in_full(number, got.dtype));
    let beyond = if wrong > 0 {
        format!("; {wrong} of {} are beyond the tolerance", got.numbers().len())
    } else {
        String::new()
    };
    let snr = 10.0 * (signal / noise).log10();
    (
        wrong == 0,
        format!(
            "the worst element, {index} at {position:?}, is {a}, but {b} is expected (off by {gap:.1e}); SNR {snr:.1} dB{beyond}"
        ),
    )
}
