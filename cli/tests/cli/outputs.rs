//! Summaries, top classes and saved outputs.

use pteron_builder::{DType, MethodBuilder, Spec};
use serde_json::json;

use crate::shell::Shell;

#[test]
fn every_saved_format_reads_back() {
    let shell = Shell::echo([Spec::f32([1, 2]), Spec::new(DType::I64, [])]);
    let expected = json!({
        "out.0.0": { "dtype": "float32", "shape": [1, 2], "data": [[0.1, "NaN"]] },
        "out.0.1": { "dtype": "int64", "shape": [], "data": 9007199254740993i64 },
    });
    let archive = cfg!(feature = "npz").then_some("-o y.npz");
    for files in
        ["-o y.safetensors", "-o Y.JSON", "-o a.npy -o b.npy", "-o a.bin -o b.bin"].into_iter().chain(archive)
    {
        assert_eq!(shell.succeeds(&format!("run m.pte -i 0.1,nan -i 9007199254740993 {files}")).stdout, "");
        assert_eq!(shell.json(&format!("run m.pte {}", files.replace("-o", "-i"))), expected, "{files}");
    }
    let header = b"\x93NUMPY\x01\0\x76\0{'descr': '<f4', 'fortran_order': False, 'shape': (1, 2, ), }";
    assert!(shell.read("a.npy").starts_with(header) && shell.read("a.npy").len() == 128 + 8);
}

#[test]
fn bfloat16_is_widened_for_numpy() {
    let shell = Shell::echo([Spec::new(DType::BF16, [1])]);
    assert!(shell.succeeds("run m.pte -i 1.5 -o y.npy").stderr.contains("saved as float32"));
    assert_eq!(shell.data("-i y.npy"), json!([1.5]));
}

#[test]
fn a_large_tensor_is_abridged() {
    let shell = Shell::echo([Spec::f32([100])]);
    shell.write(
        "x.txt",
        (0..100).map(|i| if i == 50 { "nan\n".into() } else { format!("{i}\n") }).collect::<String>(),
    );
    assert_eq!(
        shell.succeeds("run m.pte -i x.txt").stdout,
        "output 0: float32 [100]\n  [0.0, 1.0, 2.0, 3.0, ..., 96.0, 97.0, 98.0, 99.0]\n  \
         min 0.0, mean 49.4949, max 99.0 at index 99\n  1 of 100 are NaN\n"
    );
}

#[test]
fn labels_name_the_top_classes() {
    let shell = Shell::echo([Spec::f32([1, 3])]);
    shell.write("l.txt", "\u{FEFF}cat\r\ndog\r\nowl\r\n\r\n");
    shell.write("l.json", r#"{"id2label": {"2": "owl", "0": "cat", "1": "dog"}}"#);
    for labels in ["l.txt", "l.json"] {
        let done = shell.succeeds(&format!("run m.pte -i 0.3,0.1,0.6 --labels {labels} --top 2"));
        assert_eq!(
            done.stdout,
            "output 0: float32 [1, 3]\n   60.0%  owl  (class 2)\n   30.0%  cat  (class 0)\n"
        );
    }
    let logits = shell.succeeds("run m.pte -i 0,2,0 --labels l.txt --top 1").stdout;
    assert!(logits.ends_with("78.7%  dog  (class 1, logit 2.0)\n"), "{logits}");
    shell.write("l.txt", "background\ncat\ndog\nowl\n");
    shell.refuses("run m.pte --labels l.txt", &["4 labels", "float32 [1, 3]"]);
}

#[test]
fn a_failure_leaves_the_old_file() {
    let shell = Shell::echo([Spec::f32([1]), Spec::f32([1])]);
    shell.write("y.npy", "old");
    shell.refuses("run m.pte -o y.npy", &["gives 2 arrays", ".npz"]);
    shell.refuses("run m.pte -i [[1]] -i 1 -o y.npy -o z.npy", &["rank"]);
    shell.refuses("run m.pte -o m.pte", &["does not tell the format"]);
    shell.refuses("run m.pte -o absent/y.json", &["folder does not exist"]);
    assert_eq!(shell.read("y.npy"), b"old");
    assert_eq!(shell.list(""), ["m.pte", "y.npy"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let done = Shell::echo([Spec::f32([1000])]).command("run m.pte --json").stdout(writer).output().unwrap();
    assert_eq!((done.status.code(), &done.stderr[..]), (Some(0), &[][..]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    let shell = Shell::echo([Spec::f32([1])]);
    shell.refuses("run m.pte -o y.json -o /dev/full", &["cannot write /dev/full"]);
    assert_eq!(shell.list(""), ["m.pte"]);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let done = shell.command("run m.pte").stdout(full).output().unwrap();
    assert_eq!(done.status.code(), Some(1));
    assert!(done.stderr.starts_with(b"error: cannot write the output"));
}

#[test]
fn names_from_files_cannot_steer_the_terminal() {
    let (shell, m) = (Shell::new(), MethodBuilder::new("\x1b[2Jname\u{9b}"));
    let outputs = [m.input(Spec::f32([1])).into(), pteron_builder::Arg::from("\x1b]0;text\x07\u{9b}")];
    shell.write("m.pte", m.build(outputs).unwrap());
    shell.write("l.txt", "\x1b[31mlabel");
    shell.write("x.csv", "1\n\x1b[1m2");
    for command in [
        "run m.pte --labels l.txt",
        "run m.pte --json",
        "run m.pte --method other",
        "run m.pte -i x.csv",
        "inspect m.pte",
        "inspect m.pte --json",
        "bench m.pte --iterations 1 --json",
        "profile m.pte --iterations 1",
    ] {
        let done = shell.pipe(&[], command);
        let text = done.stdout + &done.stderr;
        assert!(
            !text.is_empty() && !text.contains(|c: char| c.is_control() && c != '\n'),
            "{command}: {text:?}"
        );
    }
}
