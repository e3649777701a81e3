//! What an instruction costs, and how loading grows with the number of them. Run it with
//! `cargo bench --bench interpreter`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pteron::{Options, Program, Tensor};
use pteron_builder::{MethodBuilder, Spec};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A chain of element-wise operators on four floats.
fn chain(len: usize) -> Result<Vec<u8>> {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([4]));
    let end = (0..len).fold(x, |y, position| match position % 4 {
        0 => y + x,
        1 => y * x,
        2 => y.relu(),
        _ => y - x,
    });
    Ok(m.build([end])?)
}

/// The shortest of the times that fit in about half a second, in nanoseconds.
fn fastest(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, mut best) = (Instant::now(), Duration::MAX);
    while start.elapsed() < Duration::from_millis(500) {
        let before = Instant::now();
        work()?;
        best = best.min(before.elapsed());
    }
    Ok(best.as_secs_f64() * 1e9)
}

fn main() -> Result<()> {
    println!("nanoseconds for each instruction");
    println!(
        "{:>12} {:>12} {:>14} {:>12} {:>14}",
        "instructions", "plain run", "optimised run", "plain load", "optimised load"
    );
    for len in [1_000, 10_000, 100_000] {
        let pte: &'static [u8] = chain(len)?.leak();
        let inputs = [Tensor::new(&[0.5f32, -0.25, 0.125, 0.75], [4])?.into()];
        let (mut runs, mut loads) = (Vec::new(), Vec::new());
        for optimize in [false, true] {
            let options = Options::new().optimize(optimize).threads(1);
            let load = || Program::from_bytes(pte)?.method_with("forward", &options);
            loads.push(fastest(|| Ok(black_box(load()).map(drop)?))? / len as f64);
            let mut method = load()?;
            runs.push(fastest(|| Ok(black_box(method.run(&inputs)).map(drop)?))? / len as f64);
        }
        println!("{len:12} {:12.1} {:14.1} {:12.0} {:14.0}", runs[0], runs[1], loads[0], loads[1]);
    }
    Ok(())
}
