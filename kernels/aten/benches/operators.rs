//! Times the FFTs on generated shapes, and the cost of tiny instructions: `cargo bench -p pteron-aten [fft|tiny]`.
//!
//! Each FFT is timed in turn with the bare transforms that it is made of, on dense rows and without moving data
//! between axes. The ratio is what layouts, steps and the interpreter add.

use std::hint::black_box;
use std::time::Instant;

use num_complex::Complex32;
use pteron_builder::{MethodBuilder, Spec, Var, args};
use pteron_fft::{Planned, RealFft};
use pteron_runtime::{DType, Method, Options, Program, Registry, Result};
use pteron_testing::rng::Rng;
use pteron_testing::spectral_shapes::{SpectralShape, SpectralShapes};

fn main() -> Result<()> {
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    if "fft".contains(&filter) {
        ffts()?;
    }
    if "tiny".contains(&filter) {
        tiny()?;
    }
    Ok(())
}

fn load(file: Vec<u8>) -> Result<Method> {
    let mut registry = Registry::new();
    registry.add_kernels(pteron_aten::kernels());
    let mut method = Program::new(file)?.method("forward", &Options::new(registry))?;
    method.run(&[])?;
    Ok(method)
}

/// The least microseconds that each took, when run in turns.
fn race<const N: usize>(rounds: usize, mut rivals: [&mut dyn FnMut(); N]) -> [f64; N] {
    let mut best = [f64::INFINITY; N];
    for _ in 0..rounds {
        for (rival, best) in rivals.iter_mut().zip(&mut best) {
            let start = Instant::now();
            rival();
            *best = best.min(start.elapsed().as_secs_f64() * 1e6);
        }
    }
    best
}

fn bare_transforms(shape: &SpectralShape) -> impl FnMut() {
    let (&len, others) = shape.sizes.split_last().expect("a shape has an axis");
    let rows: usize = others.iter().product();
    let real = RealFft::<f32>::new(len, true);
    let plans: Vec<_> = others.iter().map(|&len| f32::complex(len, true)).collect();
    let room = plans.iter().map(|plan| plan.get_inplace_scratch_len()).fold(real.room(), usize::max);
    let (signal, mut spectrum) = (vec![0.0; rows * len], vec![Complex32::ZERO; rows * (len / 2 + 1)]);
    let mut scratch = vec![Complex32::ZERO; room];
    move || {
        for (x, y) in signal.chunks(len).zip(spectrum.chunks_mut(len / 2 + 1)) {
            real.forward(x, y, &mut scratch);
        }
        plans.iter().for_each(|plan| plan.process_with_scratch(&mut spectrum, &mut scratch));
        black_box(&spectrum);
    }
}

fn ffts() -> Result<()> {
    println!(
        "{:<20}{:<12}{:<12}{:>12}{:>12}{:>8}",
        "rfftn, f32", "steps", "dim order", "pteron µs", "bare µs", "ratio"
    );
    for shape in (SpectralShapes { rng: Rng::new(0), regular: 0.5, max_elements: 1 << 20 }).take(20) {
        let m = MethodBuilder::new("forward");
        let x = shape.signal(&m, m.zeroed_state(Spec::f32(shape.stored()).with_dim_order(shape.order)));
        let y = m.call(
            "aten::_fft_r2c.out",
            args![x, shape.dims(), 0, true],
            shape.half_spectrum(DType::Complex64),
        );
        let mut method = load(m.build([y])?)?;
        let [ours, bare] = race(10, [&mut || assert!(method.run(&[]).is_ok()), &mut bare_transforms(&shape)]);
        let order: Vec<usize> = shape.order.axes(shape.sizes.len()).collect();
        let [sizes, steps, order] = [&shape.sizes, &shape.steps, &order].map(|list| format!("{list:?}"));
        println!("{sizes:<20}{steps:<12}{order:<12}{ours:>12.1}{bare:>12.1}{:>8.2}", ours / bare);
    }
    Ok(())
}

fn tiny() -> Result<()> {
    const CALLS: usize = 200;
    type Case = (&'static str, DType, for<'m> fn(Var<'m>, Var<'m>) -> Var<'m>);
    let cases: [Case; 14] = [
        ("add", DType::F32, |x, _| x + x),
        ("add, int64", DType::I64, |x, _| x + x),
        ("add, float16", DType::F16, |x, _| x + x),
        ("add a row", DType::F32, |x, row| x + row),
        ("multiply by a scalar", DType::F32, |x, _| {
            x.builder().call("aten::mul.Scalar_out", args![x, 2], x.spec())
        }),
        ("compare with a scalar", DType::I64, |x, _| x.lt(2)),
        ("relu", DType::F32, |x, _| x.relu()),
        ("sigmoid", DType::F32, |x, _| x.sigmoid()),
        ("cast", DType::I64, |x, _| x.to(DType::F32)),
        ("view_copy", DType::F32, |x, _| x.view_copy([8])),
        ("permute_copy", DType::F32, |x, _| x.permute([1, 0])),
        ("select_copy", DType::F32, |x, _| x.select(0, 1)),
        ("cat", DType::F32, |x, _| x.builder().cat(&[x, x], 0)),
        ("softmax", DType::F32, |x, _| x.softmax(1)),
    ];
    println!("{:<28}{:>8}", "instruction on [2, 4]", "ns");
    for (name, dtype, apply) in cases {
        let m = MethodBuilder::new("forward");
        let (x, row) = (m.zeroed_state(Spec::new(dtype, [2, 4])), m.zeroed_state(Spec::new(dtype, [4])));
        let results: Vec<Var> = (0..CALLS).map(|_| apply(x, row)).collect();
        let mut method = load(m.build(results.last().copied())?)?;
        let [time] = race(500, [&mut || assert!(method.run(&[]).is_ok())]);
        println!("{name:<28}{:>8.1}", time * 1e3 / CALLS as f64);
    }
    Ok(())
}
