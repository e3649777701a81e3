//! Quantised models give the right numbers, and get them from the integer kernels.

mod patterns;
pub mod payloads;

use pteron::{Event, Options, Program, Tensor, Tracer};

/// The names of the steps that compute something.
#[derive(Default)]
struct Steps(Vec<String>);

impl Tracer for Steps {
    fn enter(&mut self, _: usize) {}

    fn exit(&mut self, event: &Event) {
        if !["permute", "transpose", "broadcast", "slice", "copy", "move"].contains(&event.name()) {
            self.0.push(event.name().into());
        }
    }
}

/// Numbers between -1 and 1.
pub fn numbers(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| 2.0 * random.f32() - 1.0).collect()
}

/// The output for the input `numbers(0, ..)`, and the steps that made it.
pub fn trace(file: &[u8], shape: &[usize], options: &Options) -> (Vec<f32>, Vec<String>) {
    let mut method = Program::from_bytes(file.to_vec()).unwrap().method_with("forward", options).unwrap();
    let (input, mut steps) = (numbers(0, shape.iter().product()), Steps::default());
    let outputs = method.run_traced(&[Tensor::new(&input, shape).unwrap().into()], &mut steps).unwrap();
    (outputs[0].as_tensor().unwrap().to_vec().unwrap(), steps.0)
}

/// Rounding may fall the other way for a few elements, by one `step`.
#[track_caller]
fn assert_rounds_alike(got: &[f32], expected: &[f32], step: f32) {
    assert_eq!(got.len(), expected.len());
    assert!(expected.iter().any(|x| (x - expected[0]).abs() > 4.0 * step), "the case is too flat to tell");
    let errors: Vec<f32> = got.iter().zip(expected).map(|(a, b)| (a - b).abs() / step).collect();
    let wrong = errors.iter().filter(|&&error| error > 0.01).count();
    assert!(
        errors.iter().all(|&error| error < 1.01) && wrong <= 1 + got.len() / 20,
        "{got:?} is not {expected:?}"
    );
}
