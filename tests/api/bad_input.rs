//! Mistakes get an error of the right kind, and spoil nothing.

use pteron::{ErrorKind, Options, Program, Registry, Tensor, Value};

use crate::common::{Example, assert_fails, both_paths, bytes, fixture, path, run, vector};

#[test]
fn a_method_works_after_each_wrong_input() {
    let (floats, ints) = ([0.0f32; 28], [0i64; 4]);
    let tensor =
        |shape: &'static [usize]| Value::from(Tensor::new(&floats[..shape.iter().product()], shape).unwrap());
    let mistakes = [
        (vec![], "`forward` takes 1 input (float32 up to [6, 4]), but was given 0"),
        (vec![tensor(&[1, 4]); 2], "but was given 2"),
        (
            vec![Tensor::new(&ints, [1, 4]).unwrap().into()],
            "input 0 of `forward` is int64, but must be float32",
        ),
        (vec![tensor(&[4])], "of rank 1, but must have rank 2"),
        (vec![tensor(&[7, 4])], "input 0 of `forward` has shape [7, 4], but axis 0 may be at most 6"),
        (vec![tensor(&[2, 5])], "axis 1 may be at most 4"),
        (vec![3i64.into()], "is 3, but must be float32 up to [6, 4]"),
    ];
    for program in [fixture("rows.portable"), fixture("rows.xnnpack")] {
        for options in both_paths() {
            let (example, mut forward) =
                (Example::of(&program), program.method_with("forward", &options).unwrap());
            for (inputs, message) in &mistakes {
                assert_fails(forward.run(inputs), ErrorKind::InvalidInput, message);
                example.check(&mut forward);
            }
            // The file does not say which axes are dynamic, so this one is found by the first layer.
            assert_fails(forward.run(&[tensor(&[2, 3])]), ErrorKind::Execution, "of `forward`");
            example.check(&mut forward);
        }
    }
}

#[test]
fn a_refused_input_leaves_the_state_alone() {
    let mut total = fixture("total").method("add").unwrap();
    assert_fails(total.run(&[vector(&[1.0f32])]), ErrorKind::InvalidInput, "axis 0 must be 2");
    assert_fails(total.execute(), ErrorKind::InvalidInput, "is not set");
    assert_eq!(run(&mut total, &[vector(&[1.0f32; 2])]), [11.0, 21.0]);
}

#[test]
fn missing_things_are_named() {
    assert_fails(Program::open(path("absent.pte")), ErrorKind::Io, "absent.pte does not exist");
    assert_fails(Program::open(path("external.ptd")), ErrorKind::InvalidFile, "it is a .ptd data file");
    assert_fails(
        fixture("external").with_data(path("cond.pte")),
        ErrorKind::InvalidFile,
        "it is a .pte program",
    );
    assert_fails(
        fixture("cond").method("backward"),
        ErrorKind::NotFound,
        "no method `backward` (it has: forward)",
    );
    for missing in ["\"XnnpackBackend\"", "aten::native_layer_norm.out"] {
        let result =
            fixture("rows.xnnpack").method_with("forward", &Options::new().registry(Registry::new()));
        assert_fails(result, ErrorKind::Unsupported, missing);
    }
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let file = bytes("rows.xnnpack");
    for len in (1..file.len()).step_by(7) {
        assert_fails(Program::from_bytes(file[..len].to_vec()), ErrorKind::InvalidFile, "truncated");
    }
}

#[test]
fn a_fixed_float_must_round_to_the_same_f32() {
    let cases: [(f64, &[f64], &[f64]); 5] = [
        (1e-5, &[1e-5f32 as f64], &[9e-5, 1.00001e-5, 0.0]),
        (1000.1, &[1000.1f32 as f64], &[1000.101]),
        (0.0, &[-0.0], &[1e-9, 1e-60]),
        (1e-60, &[], &[0.0, 2e-60]),
        (1e60, &[], &[2e60, f64::INFINITY, f64::NAN]),
    ];
    for (exported, same, others) in cases {
        let m = pteron_builder::MethodBuilder::new("forward");
        let file = m.build([m.fixed_input(exported)]).unwrap();
        let mut method = Program::from_bytes(file).unwrap().method("forward").unwrap();
        let mut give = |x| method.run(&[pteron::Value::Scalar(pteron::Scalar::Double(x))]).map(drop);
        same.iter().chain([&exported]).for_each(|&x| give(x).unwrap());
        others.iter().for_each(|&x| assert_fails(give(x), ErrorKind::InvalidInput, "the export fixed it"));
    }
}

#[test]
fn an_io_error_converts() {
    let read = || -> pteron::Result<Vec<u8>> { Ok(std::fs::read("nothing.pte")?) };
    assert_eq!(read().unwrap_err().kind(), pteron::ErrorKind::Io);
}
