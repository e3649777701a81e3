//! Runs a program with and without the optimiser.

use std::cell::RefCell;
use std::sync::Once;

use pteron::{Event, Method, Options, Program, Tensor, Tracer, Value};
use pteron_builder::{MethodBuilder, Var};

use super::choices::Choices;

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

fn run(method: &mut Method, inputs: &[Value], names: &mut Names, label: &str) -> Vec<(Vec<usize>, Vec<f32>)> {
    let outputs = method.run_traced(inputs, names).unwrap_or_else(|error| panic!("{label}: {error}"));
    let tensors = outputs.iter().map(|output| output.as_tensor().unwrap());
    tensors.map(|tensor| (tensor.shape().to_vec(), tensor.to_vec().unwrap())).collect()
}

/// Makes one call for each list of input shapes, on both paths and on two thread counts. Returns the names of the
/// optimised steps of the last call, without views.
pub fn compare(pte: Vec<u8>, calls: &[Vec<Vec<usize>>], label: &str) -> Vec<String> {
    static LOGGER: Once = Once::new();
    LOGGER.call_once(|| {
        log::set_logger(&Warnings).map(|()| log::set_max_level(log::LevelFilter::Warn)).unwrap()
    });
    let program = Program::from_bytes(pte).unwrap();
    let [mut plain, mut optimised, mut threaded] =
        [(false, 1), (true, 1), (true, 3)].map(|(optimize, threads)| {
            let options = Options::new().optimize(optimize).threads(threads);
            program.method_with("forward", &options).unwrap_or_else(|error| panic!("{label}: {error}"))
        });
    assert_eq!(WARNINGS.take(), [""; 0], "{label}");

    let (mut rng, mut names) = (Choices::new(&[], 1), Names::default());
    for shapes in calls {
        let data: Vec<_> = shapes.iter().map(|shape| rng.floats(shape.iter().product(), 2.0)).collect();
        let inputs: Vec<Value> =
            data.iter().zip(shapes).map(|(x, shape)| Tensor::new(x, shape).unwrap().into()).collect();
        let expected = run(&mut plain, &inputs, &mut names, label);
        let on_threads = run(&mut threaded, &inputs, &mut names, label);
        names.0.clear();
        let found = run(&mut optimised, &inputs, &mut names, label);
        assert_eq!(found, on_threads, "{label}");
        for (output, ((shape, expected), (found_shape, found))) in expected.iter().zip(&found).enumerate() {
            assert_eq!(shape, found_shape, "{label}: output {output}");
            let tolerance = 2e-4 * expected.iter().fold(1.0f32, |largest, x| largest.max(x.abs()));
            let wrong = expected
                .iter()
                .zip(found)
                .position(|(a, b)| (a - b).abs() > tolerance || a.is_nan() != b.is_nan());
            assert_eq!(
                wrong.map(|i| (i, expected[i], found[i])),
                None,
                "{label}: output {output} of {:?}",
                names.0
            );
        }
    }
    names.0.into_iter().filter(|name| name != "view").collect()
}
