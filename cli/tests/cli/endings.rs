//! Signals, limits and changed files end the command with a message, and leave no partial file.
//!
//! A named pipe holds the command at a known place, so that nothing here races.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};

use pteron_builder::{MethodBuilder, Spec};

use crate::shell::Shell;

/// Sums with 8 MB of weights, in three instructions, and a named pipe.
fn with_pipe(name: &str) -> Shell {
    const N: usize = 1 << 20;
    let (shell, m) = (Shell::new(), MethodBuilder::new("forward"));
    let y = m.input(Spec::f32([1])) + m.constant(&vec![1.0f32; N], [N]) + m.constant(&vec![2.0f32; N], [N]);
    shell.write("m.pte", m.build([y.relu()]).unwrap());
    assert!(Command::new("mkfifo").arg(shell.path(name)).status().unwrap().success());
    shell
}

fn ending(child: Child) -> (ExitStatus, String) {
    let output = child.wait_with_output().unwrap();
    (output.status, String::from_utf8(output.stderr).unwrap())
}

#[test]
fn time_runs_out_on_any_blocked_pipe() {
    let shell = with_pipe("pipe.npy");
    for command in ["bench m.pte -i pipe.npy", "inspect pipe.npy", "run m.pte -o y.safetensors -o pipe.npy"] {
        shell.refuses(&format!("{command} --timeout 200ms"), &["raise --timeout"]);
        assert_eq!(shell.list(""), ["m.pte", "pipe.npy"]);
    }
    let mut unread = shell.command("run m.pte --json --timeout 200ms").spawn().unwrap();
    assert_eq!(unread.wait().unwrap().code(), Some(1));
}

#[test]
fn memory_that_adds_up_ends_the_command() {
    let shell = with_pipe("pipe.npy");
    File::create(shell.path("x.bin")).unwrap().set_len(30 << 20).unwrap();
    shell.refuses(
        "run m.pte -i x.bin -i x.bin -i pipe.npy --max-memory 16M --timeout 1m",
        &["raise --max-memory"],
    );
}

#[cfg(feature = "tools")]
#[test]
fn a_signal_leaves_no_part_of_a_split() {
    let (shell, m) = (with_pipe("pipe"), MethodBuilder::new("forward"));
    // More stages than are kept open, of which the last outgrows the pipe.
    let y = (0..120).fold(m.input(Spec::f32([1])), |x, _| x.sin())
        + m.constant(&vec![1.0f32; 1 << 18], [1 << 18]);
    shell.write("m.pte", m.build([y]).unwrap());
    std::fs::create_dir(shell.path("out")).unwrap();
    std::fs::rename(shell.path("pipe"), shell.path("out/120.pte")).unwrap();
    shell.write("out/0.pte", "old");
    let cuts = Vec::from_iter((1..=120).map(|at| at.to_string())).join(",");
    let child = shell.command(&format!("split m.pte --at {cuts} -o out")).spawn().unwrap();
    let _pipe = File::open(shell.path("out/120.pte")).unwrap();
    assert!(
        Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap().success()
    );
    let (status, stderr) = ending(child);
    assert_eq!((status.signal(), &*stderr), (Some(15), "error: stopped by SIGTERM\n"));
    assert_eq!(shell.list("out"), ["0.pte", "120.pte"]);
    assert_eq!(shell.read("out/0.pte"), b"old");
}

#[test]
fn a_model_that_is_cut_short_is_named_and_a_renamed_one_is_harmless() {
    for is_renamed in [false, true] {
        let shell = with_pipe("pipe.txt");
        let child = shell.command("run m.pte -i pipe.txt -o y.npy").spawn().unwrap();
        let mut pipe = File::options().write(true).open(shell.path("pipe.txt")).unwrap();
        if is_renamed {
            shell.write("new.pte", "");
            std::fs::rename(shell.path("new.pte"), shell.path("m.pte")).unwrap();
        } else {
            shell.write("m.pte", "");
        }
        pipe.write_all(b"1").unwrap();
        drop(pipe);
        let (status, stderr) = ending(child);
        assert_eq!(status.code(), Some(i32::from(!is_renamed)), "{stderr}");
        assert_eq!(stderr.contains("m.pte was changed while it was in use"), !is_renamed, "{stderr}");
        assert_eq!(shell.path("y.npy").exists(), is_renamed);
    }
}

/// The first reads the lost pages itself, and the second hands them to the system.
#[cfg(feature = "tools")]
#[test]
fn a_tool_survives_losing_its_model() {
    let shell = with_pipe("pipe");
    let model = shell.read("m.pte");
    let child = shell.command("split m.pte --tags pipe -o out").spawn().unwrap();
    let mut pipe = File::options().write(true).open(shell.path("pipe")).unwrap();
    shell.write("m.pte", "");
    pipe.write_all(b"a\nb\nb\n").unwrap();
    drop(pipe);
    let split = ending(child);

    shell.write("m.pte", model);
    let child = shell.command("onnx m.pte -o pipe").spawn().unwrap();
    let mut pipe = File::open(shell.path("pipe")).unwrap();
    shell.write("m.pte", "");
    pipe.read_to_end(&mut Vec::new()).unwrap();
    for (status, stderr) in [split, ending(child)] {
        assert!(status.code() == Some(1) && stderr.contains("m.pte was changed"), "{status}: {stderr}");
    }
    assert_eq!(shell.list(""), ["m.pte", "pipe"]);
}

#[cfg(feature = "tools")]
#[test]
fn tools_read_weights_in_place() {
    let (shell, m) = (Shell::new(), MethodBuilder::new("forward"));
    let weight = m.constant(&vec![1.0f32; 9 << 20], [9 << 20]);
    let index = m.input(Spec::new(pteron_builder::DType::I64, [1]));
    let y = m.call("aten::index_select.out", pteron_builder::args![weight, 0, index], Spec::f32([1]));
    shell.write("m.pte", m.build([y.sin()]).unwrap());
    for command in [
        "verify m.pte",
        "graph m.pte -o g.html",
        "onnx m.pte -o /dev/null",
        "lower m.pte --backend ExecutorBackend -o /dev/null",
        "split m.pte --at 1 -o out --top-level /dev/null",
    ] {
        shell.succeeds(&format!("{command} --max-memory 1M"));
    }
}
