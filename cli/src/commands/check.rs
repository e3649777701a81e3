//! `pteron check`

use pteron::{Method, Result, Value, bail, ensure};

use crate::array::Array;
use crate::divergence::{Compared, Comparison, Difference, Recording};
use crate::input::InputArgs;
use crate::model::MethodArgs;
use crate::not_finite::kinds;
use crate::text::{count, note};
use crate::{files, memory};

#[derive(clap::Args)]
#[command(mut_arg("no_optimize", |arg| arg.hide(true)))]
pub struct Check {
    #[command(flatten)]
    model: MethodArgs,
    #[command(flatten)]
    inputs: InputArgs,
    /// The largest difference allowed, as a share of a tensor's largest magnitude [default: 0.001, or 0.05 after
    /// 8- or 16-bit numbers]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    tolerance: Option<f64>,
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| *share >= 0.0).ok_or("write a number that is not negative, such as 1e-4")
}

impl Check {
    pub fn execute(&self) -> Result<()> {
        self.model.claim()?;
        self.inputs.claim()?;
        let program = self.model.program.open()?;
        let (name, options) = (self.model.name(&program)?, self.model.options()?);
        let mut optimised = program.method_with(name, &options.clone().optimize(true))?;
        let mut plain = program.method_with(name, &options.reference())?;
        let meta = plain.meta().clone();
        // Ones would hide a transposed weight or a shifted window.
        let calls = self.inputs.read_for(&meta, &self.model, "random")?;
        let mut agreement = Agreement::default();
        for (index, call) in calls.iter().enumerate() {
            let result = agreement.extend(&mut optimised, &mut plain, &call.values(&meta)?, self.tolerance);
            result.map_err(
                |why| if calls.len() > 1 { why.within(format_args!("call {index}")) } else { why },
            )?;
        }
        let Agreement { values, outputs, largest } = agreement;
        let paths = if self.model.device.is_gpu() {
            "the GPU and the CPU's plain path"
        } else {
            "the optimised and the plain path"
        };
        files::print(format_args!(
            "{paths} agree on {} and {}; the largest difference is {largest:.1e}\n",
            count(values, "value"),
            count(outputs, "output")
        ))
    }
}

#[derive(Default)]
struct Agreement {
    values: usize,
    outputs: usize,
    largest: f64,
}

impl Agreement {
    /// Makes one call on both paths. The error names the first value that diverges.
    fn extend(
        &mut self,
        optimised: &mut Method,
        plain: &mut Method,
        inputs: &[Value],
        tolerance: Option<f64>,
    ) -> Result<()> {
        let copy = |values: &[Value]| values.iter().map(Array::from_value).collect::<Result<Vec<_>>>();
        let mut recording = Recording::new(memory::ceiling() / 2);
        let got = optimised.run_traced(inputs, &mut recording).and_then(copy);
        let mut comparison = Comparison::new(recording, tolerance);
        let expected = plain.run_traced(inputs, &mut comparison).and_then(copy);
        let (got, expected) = match (got, expected) {
            (Ok(got), Ok(expected)) => (got, expected),
            (Err(_), Err(error)) => return Err(error),
            (Err(error), _) => bail!("only the optimised path fails: {error}"),
            (_, Err(error)) => bail!("only the plain path fails: {error}"),
        };
        let (tolerance, firsts) = (comparison.tolerance(), std::mem::take(&mut comparison.firsts));
        for Compared { key, steps, difference } in comparison.finish()? {
            self.add(difference, format_args!("{key}, from {steps}"))?;
            self.values += 1;
        }
        for (position, (got, expected)) in got.iter().zip(&expected).enumerate() {
            if let (Some(got), Some(expected)) = (got, expected) {
                if got.shape != expected.shape {
                    bail!(
                        "output {position} has shape {:?}, but {:?} on the plain path",
                        got.shape,
                        expected.shape
                    );
                }
                self.add(Difference::of(got, expected, tolerance), format_args!("output {position}"))?;
                self.outputs += 1;
            }
        }
        // An infinity inside is usually a mask's, and one in an output may be meant.
        let mut has_infinity = false;
        for (position, expected) in expected.iter().enumerate() {
            let [nan, infinity] = expected
                .as_ref()
                .map_or(Ok([false; 2]), |array| array.tensor().map(|tensor| kinds(&tensor)))?;
            let cause = firsts.nan.as_deref().unwrap_or("it comes straight from an input or a weight");
            ensure!(
                !nan,
                "output {position} holds NaN on both paths: {cause}; if the inputs are out of the model's range, give real ones"
            );
            has_infinity |= infinity;
        }
        firsts.nan.into_iter().chain(firsts.infinity.filter(|_| has_infinity)).for_each(note);
        Ok(())
    }

    fn add(&mut self, difference: Difference, name: std::fmt::Arguments) -> Result<()> {
        if let Some(excess) = difference.excess {
            bail!("the first to diverge is {name}: {excess}; --no-optimize runs the plain path");
        }
        self.largest = self.largest.max(difference.size);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use pteron::{Options, Program, Tensor};
    use pteron_builder::{MethodBuilder, Spec};

    use super::*;

    /// `relu(x) * [1, factor] * 0`. A wrong factor stands for a wrong optimisation, which the output does not show.
    fn method(factor: f32) -> Method {
        let m = MethodBuilder::new("forward");
        let y = m.input(Spec::f32([2])).relu() * m.constant(&[1.0, factor], [2]) * m.constant(&[0.0f32], [1]);
        let program = Program::from_bytes(m.build([y]).unwrap()).unwrap();
        program.method_with("forward", &Options::new().optimize(false)).unwrap()
    }

    fn check(factor: f32, tolerance: Option<f64>) -> Result<()> {
        let x = Tensor::new(&[1.0f32, 1.0], [2])?.into();
        Agreement::default().extend(&mut method(factor), &mut method(2.0), &[x], tolerance)
    }

    #[test]
    fn the_first_value_that_diverges_is_named() {
        let message = check(2.5, None).unwrap_err().to_string();
        for part in
            ["from instruction 1 (aten::mul.out)", "element 1 of float32 [2] is 2.5, but 2 on the plain"]
        {
            assert!(message.contains(part), "{message}");
        }
    }

    #[test]
    fn the_tolerance_is_a_share_of_the_largest_magnitude_and_never_covers_nan() {
        assert!(check(2.001, None).is_ok() && check(2.003, None).is_err());
        assert!(check(2.5, Some(0.26)).is_ok() && check(2.5, Some(0.24)).is_err());
        assert!(check(f32::NAN, Some(1e9)).is_err());
    }
}
