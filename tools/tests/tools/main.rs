//! Tests of each tool, on programs from the builder and on the repository's exported fixtures.

mod bundled;
mod damaged;
mod draw;
mod kit;
mod lower;
mod onnx;
mod split;
mod verify;

use pteron::{Options, Tensor, Value};
use pteron_builder::{Dim, MethodBuilder, Spec};
use pteron_tools::model::Program;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn load(program: &Program) -> pteron::Method {
    let file = program.to_bytes().unwrap();
    assert_eq!(pteron_tools::verify::verify(file.clone(), &pteron_tools::verify::Runnable::default()), []);
    pteron::Program::from_bytes(file)
        .unwrap()
        .method_with("forward", &Options::new().optimize(false).threads(1))
        .unwrap()
}

/// The outputs of three calls with one input, of shape `[rows, 2]`.
fn results(program: &Program) -> Vec<String> {
    let (mut method, mut all) = (load(program), Vec::new());
    for input in [&[1.0f32, -2.0, 0.5, 3.0][..], &[0.25, 4.0], &[-1.0, -2.0, 3.0, 4.0, 5.0, 6.0]] {
        let outputs = method.run(&[Tensor::new(input, [input.len() / 2, 2]).unwrap().into()]).unwrap();
        all.extend(
            outputs.iter().map(|output: &Value| format!("{output} {:?}", output.as_slice::<f32>().ok())),
        );
    }
    all
}

/// Has all that makes a method hard to take apart: both kinds of view, computed sizes, state and a shared constant.
fn tangled() -> Program {
    let m = MethodBuilder::new("forward");
    let (x, total) = (m.input(Spec::f32([3, 2]).dynamic()), m.state(&[10.0f32, 20.0], [2]));
    let (step, rows) = (m.constant(&[0.5f32, 1.5], [2]), x.sym_size(0));
    let flat = (x * step + total).view([Dim::from(rows * 2)]);
    let sums = m.call("aten::sum.IntList_out", pteron_builder::args![x, [0], false, ()], Spec::f32([2]));
    total.assign(total + sums);
    let column = (sums + step).view([2, 1]);
    let outputs = pteron_builder::args![
        flat.sin().view([Dim::from(rows), 2.into()]) + total,
        column + column,
        x,
        step,
        rows,
        flat
    ];
    Program::new([m.finish(outputs).unwrap()])
}
