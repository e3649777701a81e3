//! Each mistake with a model gives one clear message, and exit code 1.

use pteron_builder::model::Delegate;
use pteron_builder::{MethodBuilder, Spec, args};

use crate::shell::{Shell, npy};

#[test]
fn a_file_that_is_not_a_program_is_named_for_what_it_is() {
    let shell = Shell::with_model("models/digits/digits.pte");
    let whole = shell.read("m.pte");
    for (bytes, looks_like) in [
        (&whole[..whole.len() / 2], "truncated"),
        (&whole[..5], "truncated"),
        (b"", "empty"),
        (b"PK\x03\x04\0\0\x08\x08\0\0archive/data.pkl", "torch.save"),
        (b"\x08\x0a\x12\x07pytorch\x1a\x052.1.0", "ONNX"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
    ] {
        shell.write("x.pte", bytes);
        for command in ["run", "bench", "inspect", "profile", "check"] {
            shell.refuses(&format!("{command} x.pte"), &["x.pte", looks_like]);
        }
    }
    shell.refuses("run absent.pte", &["absent.pte does not exist"]);
    shell.refuses("run .", &["is a folder"]);
}

#[test]
fn an_unknown_method_gets_the_list_of_known_ones() {
    let shell = Shell::with_model("tests/fixtures/total.pte");
    shell.refuses("run m.pte --method sum", &["no method `sum`", "add", "subtract"]);
    shell.refuses("run m.pte", &["--method", "add", "subtract"]);
}

#[test]
fn missing_weights_ask_for_their_file() {
    let shell = Shell::with_model("tests/fixtures/external.pte");
    shell.copy("tests/fixtures/external.ptd", "m.ptd");
    shell.refuses("run m.pte", &["is stored outside m.pte", "--data"]);
    shell.refuses("run m.pte --data absent.ptd", &["absent.ptd does not exist"]);
    shell.refuses("run m.ptd", &["--data"]);
    shell.succeeds("run m.pte --data m.ptd");
}

#[test]
fn a_wrong_count_dtype_rank_or_axis_is_explained() {
    let shell = Shell::echo([Spec::f32([2, 1]).dynamic(), Spec::f32([2])]);
    shell.write("ints.npy", npy(1, "<i4", false, "(2,)", &[0; 8]));
    shell.refuses("run m.pte -i ones", &["`forward` takes 2 inputs", "given 1"]);
    shell.refuses("run m.pte -i ones -i ones -i ones", &["`forward` takes 2 inputs", "given 3"]);
    shell
        .refuses("run m.pte -i ones -i ints.npy", &["input 1 of `forward`", "is int32, but must be float32"]);
    shell.refuses("run m.pte -i [1,2] -i ones", &["input 0 of `forward`", "must have rank 2"]);
    shell.refuses("run m.pte -i [[1],[2],[3]] -i ones", &["shape [3, 1], but axis 0 may be at most 2"]);
    shell.refuses("run m.pte -i ones -i [1]", &["shape [1], but axis 0 must be 2"]);
}

#[test]
fn everything_that_is_missing_is_reported_together() {
    for backend in
        ["QnnBackend", "EthosUBackend", "OpenvinoBackend", "TOSABackend", "VgfBackend", "CpuBackend"]
    {
        let (shell, m) = (Shell::new(), MethodBuilder::new("forward"));
        let x = m.input(Spec::f32([1]));
        let x = m.call("mine::first.out", args![x], x.spec());
        let x = m.call("mine::second.out", args![x], x.spec());
        let outputs = m.delegate(Delegate::new(backend, vec![0]), args![x], [x.spec()]);
        shell.write("m.pte", m.build(outputs).unwrap());
        shell.refuses("run m.pte", &[backend, "mine::first.out", "mine::second.out", "XnnpackPartitioner"]);
        assert!(shell.succeeds("inspect m.pte").stdout.contains(backend));
    }
}

#[test]
fn a_failing_instruction_is_named() {
    let shell = Shell::with_model("tests/fixtures/map.pte");
    shell.refuses("run m.pte -i 0,9,0", &["(aten::embedding.out) of `forward`", "index 9 is out of range"]);
}

#[test]
fn wrong_usage_exits_with_2() {
    for arguments in
        ["", "run", "fly m.pte", "run m.pte --threads 0", "run m.pte --calls c -i 1", "--model_path"]
    {
        assert_eq!(Shell::new().pipe(&[], arguments).code, Some(2), "pteron {arguments}");
    }
}
