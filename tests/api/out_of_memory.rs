//! However little memory there is, loading and running give a result or an error. An abort would end the test binary.

use pteron::{DType, ErrorKind, Options, Program, Result, Tensor, Value, ValueInfo};
use pteron_builder::{MethodBuilder, Spec, args};
use pteron_testing::allocator::{allocated, with_only};

use crate::common::{NETWORKS, both_paths, bytes, large_network_file, nested_total};

fn work(file: &'static [u8], options: &Options, zeros: &[u8]) -> Result<()> {
    let mut method = Program::from_bytes(file)?.method_with("forward", options)?;
    let infos = method.meta().inputs().to_vec();
    let inputs = infos.iter().map(|info| match info {
        ValueInfo::Tensor(info) => {
            Tensor::from_bytes(&zeros[..info.max_bytes()], info.dtype(), info.shape()).map(Value::from)
        }
        _ => unreachable!("every input here is a tensor"),
    });
    method.run(&inputs.collect::<Result<Vec<_>>>()?)?;
    let snapshot = method.snapshot()?;
    method.restore(&snapshot)
}

/// Raises the memory that is left from nothing, in steps of a few percent, until it is enough.
fn sweep(name: &str, file: Vec<u8>) {
    let (file, zeros) = (&*file.leak(), vec![0; 1 << 20]);
    for options in both_paths().map(|options| options.threads(1)) {
        // This also builds the standard registry, which is the process's and not the file's.
        let (result, most) = allocated(|| work(file, &options, &zeros));
        result.unwrap();
        let (mut left, mut failures) = (0, 0);
        while let Err(error) = with_only(left, || work(file, &options, &zeros)) {
            assert!(error.kind() == ErrorKind::Limit && left <= most, "{name} with {left} bytes: {error}");
            (left, failures) = (left + left / 24 + 1024, failures + 1);
        }
        assert!(failures > 0, "{name} never ran out");
    }
}

#[test]
fn small_networks_and_nested_programs() {
    NETWORKS.into_iter().for_each(|name| sweep(name, bytes(name)));
    sweep("nested", nested_total(3));
}

#[test]
fn large_weights() {
    use crate::quantised::payloads::{FILTERS, dynamic_layers, static_layer};
    sweep("floats", large_network_file().0);
    sweep("int8", static_layer(FILTERS[1], 0.01, 3));
    sweep("4 bits", dynamic_layers(FILTERS[3], true, 1));
}

#[test]
fn long_programs() {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([1, 64]));
    let end = (0..150).fold(x, |y, layer| {
        let weights = m.constant(&[layer as f32; 64 * 64], [64, 64]);
        (y.linear(weights * weights, None) + x).relu().view([64, 1]).view([1, 64])
    });
    sweep("layers", m.build([end]).unwrap());

    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([4]));
    sweep(
        "outputs",
        m.build(Vec::from_iter((0..1000).scan(x, |y, _| Some(std::mem::replace(y, *y + x))))).unwrap(),
    );
}

#[test]
fn state_and_plans_that_a_run_makes() {
    // A prime length takes the largest plan.
    const LEN: usize = 20_011;
    let m = MethodBuilder::new("forward");
    let (x, total) = (m.input(Spec::f32([LEN])), m.zeroed_state(Spec::f32([LEN])));
    let sum = total + x;
    total.assign(sum);
    let spectrum =
        m.call("aten::_fft_r2c.out", args![sum, [0], 0, true], Spec::new(DType::Complex64, [LEN / 2 + 1]));
    sweep("a spectrum", m.build([spectrum]).unwrap());
}
