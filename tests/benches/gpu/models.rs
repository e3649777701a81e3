//! Whole runs by the host's clock, transfers included. Two networks with random weights need no file.

use std::time::Instant;

use pteron::{Device, Options, Program};
use pteron_builder::{ConvOptions, MethodBuilder, Spec, Var};
use pteron_testing::blocks::{Mask, attention};
use pteron_testing::choices::Choices;
use pteron_testing::compare::weights;

use crate::{Result, fastest, with_zeros};

/// The layers of ResNet-18.
fn residual_network() -> Result<Program> {
    fn conv<'m>(x: Var<'m>, rng: &mut Choices, [outputs, taps, stride]: [usize; 3]) -> Var<'m> {
        let filter = weights(x.builder(), rng, &[outputs, x.shape()[1], taps, taps]);
        x.conv(filter, None, ConvOptions { stride, padding: taps / 2, ..ConvOptions::default() })
    }
    let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
    let mut x = conv(m.input(Spec::f32([1, 3, 224, 224])), rng, [64, 7, 2]).relu().max_pool2d(3, 2, 1);
    for channels in [64, 64, 128, 128, 256, 256, 512, 512] {
        let stride = channels / x.shape()[1];
        let skip = if stride == 1 { x } else { conv(x, rng, [channels, 1, stride]) };
        x = (conv(conv(x, rng, [channels, 3, stride]).relu(), rng, [channels, 3, 1]) + skip).relu();
    }
    Ok(Program::from_bytes(m.build([x.mean(&[2, 3], false).linear(weights(&m, rng, &[1000, 512]), None)])?)?)
}

/// The layers of MiniLM, on 128 tokens.
fn encoder() -> Result<Program> {
    let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
    let mut x = m.input(Spec::f32([1, 128, 384]));
    for _ in 0..6 {
        x = (attention(rng, [x, x], 12, Mask::None)[0] + x).layer_norm(None, None, 1e-5);
        let hidden = x.linear(weights(&m, rng, &[1536, 384]), None).gelu();
        x = (hidden.linear(weights(&m, rng, &[384, 1536]), None) + x).layer_norm(None, None, 1e-5);
    }
    Ok(Program::from_bytes(m.build([x])?)?)
}

/// The milliseconds of loading `forward`, and of a run.
fn measure(program: &Program, device: Device) -> Result<String> {
    let start = Instant::now();
    let mut method = program.method_with("forward", &Options::new().device(device))?;
    let load = start.elapsed().as_secs_f64() * 1e3;
    let run = with_zeros(&mut method, |method, inputs| {
        fastest(|| {
            let start = Instant::now();
            method.run(inputs)?;
            Ok(start.elapsed())
        })
    })?;
    Ok(format!("{load:>11.1}{run:>11.3}"))
}

pub fn time(device: Device, only: &str, files: &[String]) -> Result<()> {
    println!("\n{:30}{:>11}{:>11}{:>11}{:>11}", "ms", "GPU load", "GPU run", "CPU load", "CPU run");
    let row = |name: &str, program: Program| -> Result<()> {
        println!("{name:30}{}{}", measure(&program, device.clone())?, measure(&program, Device::Cpu)?);
        Ok(())
    };
    let built_in = [("residual network", residual_network as fn() -> _), ("encoder", encoder)];
    built_in
        .into_iter()
        .filter(|(name, _)| name.contains(only))
        .try_for_each(|(name, build)| row(name, build()?))?;
    files.iter().try_for_each(|file| row(file, Program::open(file)?))
}
