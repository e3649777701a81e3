//! Single operations, by the device's own clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pteron::{DType, Event, Tracer, standard_registry};
use pteron_gpu::{Gpu, GpuTarget, TILES};
use pteron_graph::{
    Attention, Coding, Constant, Conv, ConvShape, Graph, Layout, Linear, Loading, Norm, Op, Unary, Weights,
    Window, standalone,
};
use pteron_runtime::plan::Plan;

use crate::{Result, fastest, with_zeros};

/// An operation, and the shapes of its operands.
type Case = (Op, Vec<Vec<usize>>);

fn weights(dtype: DType, shape: &[usize]) -> Result<Constant> {
    Ok(Constant::new(vec![0x3c; shape.iter().product::<usize>() * dtype.size()].into(), dtype, shape)?)
}

/// With no type, it has 4-bit weights in groups, and quantises its input.
fn linear(dtype: Option<DType>, [rows, inputs, outputs]: [usize; 3]) -> Result<Case> {
    let weights = match dtype {
        Some(dtype) => Weights::new(weights(dtype, &[outputs, inputs])?, outputs, None)?,
        None => {
            let coding = Coding::Groups(32, vec![weights(DType::BF16, &[outputs, inputs / 32])?]);
            Weights::of_nibbles(weights(DType::U8, &[outputs, inputs / 2])?, inputs, coding, None)?
        }
    };
    Ok((Op::Linear(Linear { weights, activation: None }), vec![vec![rows, inputs]]))
}

fn convolution(side: usize, channels: usize, groups: usize) -> Result<Case> {
    let window = Window { pad_before: [1; 2], pad_after: [1; 2], ..Window::new([3, 3]) };
    let shape = ConvShape { window, groups, inputs: channels, outputs: channels };
    let weights = Weights::new(weights(DType::F32, &shape.filter_shape())?, channels, None)?;
    Ok((Op::Conv(Conv::new(shape, weights)), vec![vec![1, side, side, channels]]))
}

fn attention(queries: usize, keys: usize) -> Case {
    let layout = |axes| Layout::Permuted { axes, first_head: 0 };
    let op = Attention {
        heads: 16,
        shared_heads: 4,
        scale: 0.125,
        zero_masked_rows: false,
        mask_replaces: false,
        layouts: [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(layout),
        output_axes: Some([0, 2, 1]),
    };
    (Op::Attention(Box::new(op)), vec![vec![1, queries, 16, 64], vec![1, keys, 4, 64], vec![1, keys, 4, 64]])
}

/// Adds up the steps that dispatch. Without timestamps it takes the host's time, which includes the wait.
struct Stopwatch {
    start: Instant,
    time: Duration,
    flops: u64,
}

impl Tracer for Stopwatch {
    fn enter(&mut self, _: usize) {
        self.start = Instant::now();
    }

    fn exit(&mut self, event: &Event) {
        if let Some(work) = event.device_work().filter(|work| work.dispatches > 0) {
            self.time += work.time.unwrap_or_else(|| self.start.elapsed());
            self.flops += event.flops();
        }
    }
}

/// Milliseconds, and GFLOP/s if it multiplies.
fn measure(target: &GpuTarget, (op, shapes): &Case) -> Result<String> {
    let mut graph = Graph::default();
    let inputs = shapes
        .iter()
        .map(|shape| graph.input(DType::F32, shape, false))
        .collect::<pteron::Result<Vec<_>>>()?;
    let result = graph.add(op.clone(), &inputs)?;
    graph.output(result);
    let options = pteron_runtime::Options::new(standard_registry());
    let mut flops = 0;
    let milliseconds = with_zeros(
        &mut standalone(graph, &Loading::new(&Plan::default(), &options, target))?,
        |method, inputs| {
            fastest(|| {
                let mut watch = Stopwatch { start: Instant::now(), time: Duration::ZERO, flops: 0 };
                method.run_traced(inputs, &mut watch)?;
                flops = watch.flops;
                Ok(watch.time)
            })
        },
    )?;
    let rate = if flops > 0 { format!("({:.1})", flops as f64 / milliseconds / 1e6) } else { String::new() };
    Ok(format!("{milliseconds:>11.3} {rate:<9}"))
}

pub fn time(gpu: &Arc<Gpu>, only: &str) -> Result<()> {
    let (square, row) = ([512, 1024, 1024], [1, 4096, 4096]);
    let norm = Norm { subtracts_mean: true, epsilon: 1e-5, gamma: Some(vec![1.0; 1024]), beta: None };
    let tiled = [
        ("linear 512x1024x1024, f32", linear(Some(DType::F32), square)?),
        ("linear 512x1024x1024, f16", linear(Some(DType::F16), square)?),
        ("linear 512x1024x1024, int8", linear(Some(DType::I8), square)?),
        ("linear 512x1024x1024, 8da4w", linear(None, square)?),
        ("matmul 8x256x64x256", (Op::MatMul, vec![vec![8, 256, 64], vec![8, 64, 256]])),
        ("conv 3x3, 56x56x64", convolution(56, 64, 1)?),
        ("conv 3x3, 7x7x512", convolution(7, 512, 1)?),
    ];
    let others = [
        ("one row 4096x4096, f32", linear(Some(DType::F32), row)?),
        ("one row 4096x4096, f16", linear(Some(DType::F16), row)?),
        ("one row 4096x4096, 8da4w", linear(None, row)?),
        ("depthwise 3x3, 56x56x144", convolution(56, 144, 144)?),
        ("attention, 256 on 256", attention(256, 256)),
        ("attention, 1 on 2048", attention(1, 2048)),
        ("layer norm 512x1024", (Op::Norm(norm), vec![vec![512, 1024]])),
        ("softmax 512x1024", (Op::Softmax, vec![vec![512, 1024]])),
        ("gelu 512x4096", (Op::Unary(Unary::Gelu), vec![vec![512, 4096]])),
    ];
    let heads = TILES.map(|(kind, _)| format!("{:>11} {:9}", format!("{kind:?}"), ""));
    println!("{:30}{}", "ms (GFLOP/s), with tiles for", heads.concat());
    let mut target = GpuTarget::new(gpu.clone());
    for (name, case) in tiled.iter().filter(|(name, _)| name.contains(only)) {
        let cells = TILES.iter().map(|&(_, tiles)| {
            target.abilities.tiles = tiles;
            measure(&target, case)
        });
        println!("{name:30}{}", cells.collect::<Result<String>>()?);
    }
    println!("\nms (GFLOP/s)");
    for (name, case) in others.iter().filter(|(name, _)| name.contains(only)) {
        println!("{name:30}{}", measure(&target, case)?);
    }
    Ok(())
}
