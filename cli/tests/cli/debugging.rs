//! What tells why a result differs from PyTorch's: `--expect`, `--dump`, `check` and shape errors.

use pteron_builder::{MethodBuilder, Spec, args};

use crate::shell::{Shell, floats, npy};

#[test]
fn saved_outputs_are_compared_in_any_format() {
    let shell = Shell::echo([Spec::f32([2, 2])]);
    let run = "run m.pte --input [[1,2],[3,4]]";
    shell.write("same.npy", npy(1, "<f4", true, "(2, 2)", &floats(&[1.0, 3.0, 2.0, 4.0])));
    shell.write("same.bin", floats(&[1.0, 2.0, 3.0, 4.000_01]));
    shell.write("same.csv", "1,2\n3,4\n");
    for name in ["same.safetensors", "same.npz", "same.json"] {
        shell.succeeds(&format!("{run} -o {name}"));
    }
    for name in shell.list(".").iter().filter(|name| name.starts_with("same")) {
        assert!(
            shell.succeeds(&format!("{run} --expect {name}")).stderr.contains("output 0 matches"),
            "{name}"
        );
    }
    let done = shell.pipe(&[], &format!("{run} --expect [[1,2],[3.5,4]]"));
    assert_eq!(done.code, Some(1));
    assert!(
        ["at [1, 0]", "3.5 is expected", "SNR 21.2 dB", "1 of 4"]
            .iter()
            .all(|part| done.stderr.contains(part)),
        "{}",
        done.stderr
    );
    shell.succeeds(&format!("{run} --expect [[1,2],[3.5,4]] --atol 0.6"));
    assert_eq!(shell.pipe(&[], "run m.pte --input [[1,2],[3,NaN]] --expect same.npy --atol 9").code, Some(1));
    shell.write("flat.npy", npy(1, "<f4", false, "(4,)", &floats(&[1.0, 2.0, 3.0, 4.0])));
    assert!(
        shell.pipe(&[], &format!("{run} --expect flat.npy")).stderr.contains("its shape is [2, 2], but [4]")
    );
}

/// `sqrt(x - 1) * 2`
fn root() -> Shell {
    let (shell, m) = (Shell::new(), MethodBuilder::new("forward"));
    let x = m.input(Spec::f32([2])) - 1.0;
    shell.write("m.pte", m.build([m.call("aten::sqrt.out", args![x], x.spec()) * 2.0]).unwrap());
    shell
}

#[test]
fn a_dump_has_each_instruction_and_each_node_of_a_payload() {
    let values = |shell: &Shell| {
        let file = shell.read("dump.safetensors");
        let (header, data) = file[8..].split_at(u64::from_le_bytes(file[..8].try_into().unwrap()) as usize);
        let header: serde_json::Map<_, _> = serde_json::from_slice(header).unwrap();
        let bytes = |entry: &serde_json::Value| {
            [0, 1].map(|end| entry["data_offsets"][end].as_u64().unwrap() as usize)
        };
        Vec::from_iter(
            header
                .iter()
                .map(|(name, entry)| (name.clone(), data[bytes(entry)[0]..bytes(entry)[1]].to_vec())),
        )
    };
    let shell = root();
    shell.succeeds("run m.pte --input [5,10] --dump dump.safetensors");
    let expected = [("0.0.sub", [4.0, 9.0]), ("0.1.sqrt", [2.0, 3.0]), ("0.2.mul", [4.0, 6.0])];
    assert_eq!(values(&shell), expected.map(|(name, numbers)| (name.to_owned(), floats(&numbers))));
    shell.refuses("run m.pte --dump dump.txt", &[".safetensors", ".npz"]);

    let shell = Shell::with_model("tests/fixtures/residual.xnnpack.pte");
    shell.succeeds("run m.pte --dump dump.safetensors");
    assert!(values(&shell).iter().filter(|(name, _)| name.contains(".node")).count() > 3);
}

#[test]
fn check_names_the_operator_that_makes_a_nan() {
    let shell = root();
    shell.succeeds("check m.pte --input [5,10]");
    shell.refuses(
        "check m.pte --input [0,10]",
        &["output 0 holds NaN", "made by aten::sqrt.out (instruction 1)"],
    );
    shell.refuses("check m.pte --input [NaN,10]", &["in an input or a weight of aten::sub"]);
    assert!(shell.succeeds("check m.pte --input [Infinity,10]").stderr.contains("the first infinity"));
}

#[test]
fn a_shape_error_names_the_inputs_that_disagree() {
    let (shell, m) = (Shell::new(), MethodBuilder::new("forward"));
    let [a, b] = [(); 2].map(|()| m.input(Spec::f32([8]).dynamic()));
    shell.write("m.pte", m.build([a + b]).unwrap());
    for path in ["", "--no-optimize"] {
        let parts = ["input 0 has size 3 along axis 0", "input 1 has 2"];
        shell.refuses(&format!("run m.pte --input [1,2,3] --input [1,2] {path}"), &parts);
    }
}

#[test]
fn a_profile_starts_with_the_total_and_numbers_the_nodes() {
    let done = Shell::with_model("tests/fixtures/residual.xnnpack.pte").succeeds("profile m.pte");
    assert!(
        done.stdout.starts_with("total ") && done.stdout.contains(" 0/1 ") && done.stdout.contains(" 0/2 "),
        "{}",
        done.stdout
    );
}
