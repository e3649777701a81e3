//! Runs a program with and without the optimiser.

use std::cell::RefCell;
use std::sync::{Arc, Once};

use pteron::{Event, Method, Options, Program, Result, Tensor, Tracer, Value};
use pteron_builder::{MethodBuilder, Var};

use crate::choices::Choices;
use crate::tiny::Tiny;

/// A constant whose products keep the size of their inputs.
pub fn weights<'m>(m: &'m MethodBuilder, rng: &mut Choices, shape: &[usize]) -> Var<'m> {
    let fan_in: usize = shape.iter().skip(1).product();
    m.constant(&rng.floats(shape.iter().product(), 1.5 / (fan_in as f32).sqrt()), shape)
}

thread_local!(static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

/// The engine warns when it gives up on a region, which would make a comparison pass for nothing.
struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        WARNINGS.with_borrow_mut(|warnings| warnings.push(record.args().to_string()));
    }

    fn flush(&self) {}
}

#[derive(Default)]
struct Names(Vec<String>);

impl Tracer for Names {
    fn enter(&mut self, _: usize) {}

    fn exit(&mut self, event: &Event) {
        self.0.push(event.name().into());
    }
}

type Outputs = Vec<(Vec<usize>, Vec<f32>)>;

fn run(method: &mut Method, inputs: &[Value], names: &mut Names) -> Result<Outputs> {
    let tensors = method.run_traced(inputs, names)?.iter().map(|output| output.as_tensor().unwrap());
    Ok(tensors.map(|tensor| (tensor.shape().to_vec(), tensor.to_vec().unwrap())).collect())
}

/// The steps of one run on zeros.
pub fn steps_of(program: &Program, options: &Options, shape: &[usize]) -> Vec<String> {
    let (zeros, mut names) = (vec![0.0f32; shape.iter().product()], Names::default());
    let mut method = load(program, options, "steps");
    method.run_traced(&[Tensor::new(&zeros, shape).unwrap().into()], &mut names).unwrap();
    names.0
}

/// Makes one call for each list of input shapes, on both paths, on two thread counts and on two targets. Returns the names of the
/// optimised steps of the last call, without views.
pub fn compare(pte: Vec<u8>, calls: &[Vec<Vec<usize>>], label: &str) -> Vec<String> {
    compare_calls(pte, calls, false, label)
}

/// As [`compare`], but it leaves out the calls that the plain path refuses, and makes all a second time with special
/// values among the inputs.
pub fn compare_where_plain_runs(pte: Vec<u8>, calls: &[Vec<Vec<usize>>], label: &str) -> Vec<String> {
    compare_calls(pte, &[calls, calls].concat(), true, label)
}

/// Makes the same calls on another processor and on the reference path, whose loops spread no NaN further than
/// PyTorch does. The signs of that processor's zeros are its own.
pub fn compare_with_reference(pte: Vec<u8>, calls: &[Vec<Vec<usize>>], options: &Options, label: &str) {
    let (program, mut rng) = (Program::from_bytes(pte).unwrap(), Choices::new(&[], 1));
    let mut methods = [&Options::new().reference(), options].map(|options| load(&program, options, label));
    for (index, shapes) in calls.iter().chain(calls).enumerate() {
        let data = numbers_for(shapes, index >= calls.len(), &mut rng);
        let (inputs, mut names) = (tensors(&data, shapes), Names::default());
        let [expected, found] = methods.each_mut().map(|method| {
            names.0.clear();
            let mut outputs = run(method, &inputs, &mut names)?;
            outputs.iter_mut().flat_map(|output| &mut output.1).for_each(|number| *number += 0.0);
            Result::<_>::Ok(outputs)
        });
        let label = format!("{label}: call {index}, on {shapes:?}, of {:?}", names.0);
        match expected {
            Ok(expected) => assert_alike(
                &expected,
                &found.unwrap_or_else(|error| panic!("{label}: {error}")),
                2e-4,
                &label,
            ),
            Err(_) => methods.iter_mut().for_each(|method| method.reset().unwrap()),
        }
    }
}

fn numbers_for(shapes: &[Vec<usize>], is_rough: bool, rng: &mut Choices) -> Vec<Vec<f32>> {
    let mut data: Vec<_> = shapes.iter().map(|shape| rng.floats(shape.iter().product(), 2.0)).collect();
    data.iter_mut().filter(|_| is_rough).for_each(|numbers| add_special_values(rng, numbers));
    data
}

fn tensors<'a>(data: &'a [Vec<f32>], shapes: &'a [Vec<usize>]) -> Vec<Value<'a>> {
    data.iter().zip(shapes).map(|(x, shape)| Tensor::new(x, shape).unwrap().into()).collect()
}

/// Loads `forward`, and checks that the engine has given up on no region of it.
pub fn load(program: &Program, options: &Options, label: &str) -> Method {
    static LOGGER: Once = Once::new();
    LOGGER.call_once(|| {
        log::set_logger(&Warnings).map(|()| log::set_max_level(log::LevelFilter::Warn)).unwrap()
    });
    let method = program.method_with("forward", options).unwrap_or_else(|error| panic!("{label}: {error}"));
    assert_eq!(WARNINGS.take(), [""; 0], "{label}");
    method
}

fn compare_calls(pte: Vec<u8>, calls: &[Vec<Vec<usize>>], is_rough: bool, label: &str) -> Vec<String> {
    let (program, one) = (Program::from_bytes(pte).unwrap(), || Options::new().threads(1));
    let ways = [one().optimize(false), one().target(Arc::new(Tiny::default())), one().threads(3), one()];
    let mut methods = ways.map(|options| load(&program, &options, label));

    let (mut rng, mut last) = (Choices::new(&[], 1), Vec::new());
    for (index, shapes) in calls.iter().enumerate() {
        let data = numbers_for(shapes, is_rough && index >= calls.len() / 2, &mut rng);
        let inputs = tensors(&data, shapes);
        let mut names = Names::default();
        let [expected, on_two_targets, on_threads, found] = methods.each_mut().map(|method| {
            names.0.clear();
            run(method, &inputs, &mut names)
        });
        if is_rough && expected.is_err() {
            methods.iter_mut().for_each(|method| method.reset().unwrap());
            continue;
        }
        let label = format!("{label}: call {index}, on {shapes:?}, of {:?}", names.0);
        let [expected, on_two_targets, on_threads, found] = [expected, on_two_targets, on_threads, found]
            .map(|outputs| outputs.unwrap_or_else(|error| panic!("{label}: {error}")));
        assert_alike(&on_threads, &found, 0.0, &label);
        assert_alike(&expected, &found, 2e-4, &label);
        assert_alike(&expected, &on_two_targets, 2e-4, &format!("{label}, on two targets"));
        last = names.0;
    }
    last.into_iter().filter(|name| name != "view").collect()
}

/// Either many zeros of both signs, or one number that is not finite, which leaves most results to compare.
fn add_special_values(rng: &mut Choices, numbers: &mut [f32]) {
    match rng.usize(0..3) {
        0 => numbers.iter_mut().for_each(|number| *number *= 0.0),
        1 => numbers.iter_mut().step_by(2).for_each(|number| *number *= 0.0),
        _ if numbers.is_empty() => {}
        _ => {
            numbers[rng.usize(0..256) % numbers.len()] =
                rng.pick(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY])
        }
    }
}

/// Finite numbers may differ by `precision` of the largest. Two zeros must have one sign.
fn assert_alike(expected: &Outputs, found: &Outputs, precision: f32, label: &str) {
    for (output, ((shape, expected), (found_shape, found))) in expected.iter().zip(found).enumerate() {
        assert_eq!(shape, found_shape, "{label}: output {output}");
        let largest =
            expected.iter().filter(|x| x.is_finite()).fold(1.0f32, |largest, x| largest.max(x.abs()));
        let is_alike = |a: f32, b: f32| match a == b {
            // Arm's vector maximum takes a positive zero for the larger, so there a ReLU may or may not clear one.
            true => a.to_bits() == b.to_bits() || cfg!(target_arch = "aarch64"),
            false => (a - b).abs() <= precision * largest || a.is_nan() && b.is_nan(),
        };
        let wrong = expected.iter().zip(found).position(|(&a, &b)| !is_alike(a, b));
        assert_eq!(wrong.map(|i| (i, expected[i], found[i])), None, "{label}: output {output}");
    }
}
