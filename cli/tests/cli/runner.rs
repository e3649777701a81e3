//! The flags of ExecuTorch's `executor_runner`.

use std::io::{BufRead, BufReader, Write};

use pteron_builder::{DimOrder, MethodBuilder, Spec};

use crate::shell::{Shell, floats};

#[test]
fn missing_inputs_are_ones_and_each_output_gets_a_raw_file() {
    let shell = Shell::echo([Spec::f32([2]), Spec::f32([1])]);
    shell.write("a.bin", floats(&[3.0, 4.0]));
    for (flags, base) in [
        ("--model_path m.pte --inputs a.bin --cpu_threads -1 --print_output none --output_file", "spaced"),
        (
            "-model_path=m.pte --inputs=a.bin --data_path= --cpu_threads=1 --print_output=none -output_file",
            "joined",
        ),
    ] {
        assert_eq!(shell.succeeds(&format!("{flags} {base}")).stdout, "");
        assert_eq!(shell.read(&format!("{base}-0.bin")), floats(&[3.0, 4.0]));
        assert_eq!(shell.read(&format!("{base}-1.bin")), floats(&[1.0]));
    }
    shell.refuses("--model_path m.pte --inputs a.bin,a.bin", &["a.bin has 8 bytes", "input 1", "takes 4"]);
    shell.refuses("--model_path m.pte --inputs a.bin,a.bin,a.bin", &["takes 2 inputs"]);
}

#[test]
fn executions_share_state() {
    let done = Shell::with_model("tests/fixtures/total.pte")
        .succeeds("--method_name add --model_path m.pte --num_executions 3");
    assert_eq!(done.stdout, "OutputX 0: tensor(sizes=[2], [13., 23.])\n");
    assert!(done.stderr.contains("Model executed successfully 3 time(s) in "), "{}", done.stderr);
}

#[test]
fn all_prints_every_element() {
    let shell = Shell::echo([Spec::f32([300])]);
    let lines = String::from_iter((0..300).map(|at| format!("Output[0][{at}]: (float) 1.000000\n")));
    assert_eq!(shell.succeeds("--model_path m.pte --print_output all").stdout, lines);
    assert!(shell.succeeds("--model_path m.pte").stdout.contains("..."));
}

#[test]
fn raw_files_are_in_memory_order() {
    let (shell, m) = (Shell::new(), MethodBuilder::new("forward"));
    let x = m.input(Spec::f32([1, 2, 1, 2]).with_dim_order(DimOrder::CHANNELS_LAST));
    shell.write("m.pte", m.build([x]).unwrap());
    shell.write("x.bin", floats(&[1.0, 3.0, 2.0, 4.0]));
    let done = shell.succeeds("--model_path m.pte --inputs x.bin --output_file y");
    assert!(done.stdout.ends_with("[1., 3., 2., 4.])\n"), "{}", done.stdout);
    assert_eq!(shell.read("y-0.bin"), shell.read("x.bin"));
}

#[test]
fn the_default_method_is_the_first() {
    let shell = Shell::with_model("tests/fixtures/total.pte");
    assert_eq!(shell.succeeds("--model_path m.pte").stdout, "OutputX 0: tensor(sizes=[2], [11., 21.])\n");
}

#[test]
fn a_server_reads_its_inputs_anew_for_each_line() {
    let shell = Shell::with_model("tests/fixtures/total.pte");
    shell.write("x.bin", []);
    shell.refuses("--model_path m.pte --server_mode", &["--output_file"]);
    let mut server =
        shell.command("--model_path m.pte --server_mode --inputs x.bin --output_file y").spawn().unwrap();
    let (mut stdin, mut log) =
        (server.stdin.take().unwrap(), BufReader::new(server.stderr.take().unwrap()).lines());
    for (x, total) in [([1.0, 2.0], [11.0, 22.0]), ([5.0, 5.0], [16.0, 27.0])] {
        shell.write("x.bin", floats(&x));
        stdin.write_all(b"\n").unwrap();
        assert!(log.any(|line| line.unwrap() == "SERVER MODE DONE"));
        assert_eq!(shell.read("y-0.bin"), floats(&total));
    }
    drop(stdin);
    assert!(server.wait().unwrap().success());
}
