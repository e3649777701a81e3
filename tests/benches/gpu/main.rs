//! Times the GPU's kernels with each size of tile, and whole models on the GPU and on the CPU:
//!
//! `cargo bench --features gpu --bench gpu -- [--device gpu:NAME] [--only TEXT] [MODEL.pte]...`

mod kernels;
mod models;

use std::time::{Duration, Instant};

use pteron::{Device, Method, Tensor, Value, ValueInfo};
use pteron_gpu::Gpu;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The shortest of the times that `work` gives in about half a second, after a first to warm up, in milliseconds.
fn fastest(mut work: impl FnMut() -> Result<Duration>) -> Result<f64> {
    work()?;
    let (start, mut best) = (Instant::now(), work()?);
    while start.elapsed() < Duration::from_millis(500) {
        best = best.min(work()?);
    }
    Ok(best.as_secs_f64() * 1e3)
}

/// Calls `then` with inputs of zeros. A dynamic one has its largest shape, unless it is of integers: that is one token.
fn with_zeros<T>(method: &mut Method, then: impl FnOnce(&mut Method, &[Value]) -> Result<T>) -> Result<T> {
    let infos = method.meta().inputs().to_vec();
    let tensors =
        infos.iter().filter_map(|info| if let ValueInfo::Tensor(info) = info { Some(info) } else { None });
    let zeros = vec![0u64; tensors.map(|info| info.shape().iter().product::<usize>() * 2).max().unwrap_or(0)];
    let shapes = Vec::from_iter(infos.iter().map(|info| match info {
        ValueInfo::Tensor(info) if info.is_dynamic() && !info.dtype().is_float() => {
            vec![1; info.shape().len()]
        }
        ValueInfo::Tensor(info) => info.shape().into(),
        _ => Vec::new(),
    }));
    let mut inputs = Vec::new();
    for (info, shape) in infos.iter().zip(&shapes) {
        inputs.push(match info {
            ValueInfo::Tensor(info) => {
                let len = shape.iter().product::<usize>() * info.dtype().size();
                Tensor::from_bytes(&bytemuck::cast_slice(&zeros)[..len], info.dtype(), shape)?.into()
            }
            ValueInfo::Scalar(scalar) => Value::Scalar(*scalar),
            ValueInfo::Text(text) => Value::Text(text),
            _ => Value::None,
        });
    }
    then(method, &inputs)
}

fn run() -> Result<()> {
    let (mut device, mut only, mut files) = (Device::Gpu, String::new(), Vec::new());
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--device" => device = arguments.next().unwrap_or_default().parse()?,
            "--only" => only = arguments.next().unwrap_or_default(),
            _ => files.push(argument),
        }
    }
    let gpu = Gpu::open(if let Device::NamedGpu(name) = &device { Some(name) } else { None })?;
    let (adapter, abilities) = (gpu.adapter(), gpu.abilities());
    println!("{} ({:?}, {}, {})\n{abilities:?}\n", adapter.name, adapter.kind, adapter.api, adapter.driver);
    kernels::time(&gpu, &only)?;
    models::time(device, &only, &files)
}

fn main() {
    if let Err(error) = run() {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}
