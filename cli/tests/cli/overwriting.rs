//! No output replaces a file that the command reads, or another output.

use std::os::unix::fs::symlink;

use crate::shell::{Shell, floats};

#[test]
fn no_output_replaces_what_is_read() {
    let shell = Shell::with_model("tests/fixtures/external.pte");
    shell.copy("tests/fixtures/external.ptd", "m.ptd");
    shell.succeeds("models export mlp -o 1.pte --calls c.safetensors");
    for name in ["x.npz", "l.txt", "p.so", "times.html", "manifest.json", "tokenizer.json"] {
        shell.write(name, "kept");
    }
    shell.write("x-0.bin", floats(&[1.0]));
    std::fs::create_dir(shell.path("sub")).unwrap();
    symlink("m.pte", shell.path("soft.html")).unwrap();
    std::fs::hard_link(shell.path("m.pte"), shell.path("hard.npy")).unwrap();
    let contents = || Vec::from_iter(shell.list("").iter().map(|name| std::fs::read(shell.path(name)).ok()));
    let before = contents();
    for command in [
        "onnx m.pte --data m.ptd -o m.ptd",
        "lower m.pte --backend ExecutorBackend -o sub/../m.pte",
        "graph m.pte -o soft.html",
        "graph m.pte --profile times.html -o times.html",
        "run m.pte -o hard.npy",
        "run m.pte --etdump_path ./m.pte",
        "run m.pte --weight-cache m.pte",
        "run m.pte -i 0=x.npz:a@1x2 -o x.npz",
        "run m.pte --calls c.safetensors -o c.safetensors",
        "run m.pte --labels l.txt -o l.txt",
        "profile m.pte --plugin p.so --trace p.so",
        "bench m.pte --calls c.safetensors --weight-cache c.safetensors",
        "split 1.pte --at 3 -o .",
        "split 1.pte --at 3 -o new/deeper --top-level 1.pte",
        "split m.pte --tags manifest.json -o sub --top-level manifest.json",
        "--model_path m.pte --inputs x-0.bin --output_file x",
    ] {
        shell.refuses(command, &["which this command reads"]);
        assert!(contents() == before, "{command}");
    }
    for (tokenizer, read) in [(".", "tokenizer.json"), ("manifest.json", "manifest.json")]
        .iter()
        .filter(|_| cfg!(feature = "generate"))
    {
        let command = format!("generate m.pte --chat --tokenizer {tokenizer} --weight-cache {read}");
        shell.refuses(&command, &["which this command reads"]);
    }
    let stdin = std::fs::File::open(shell.path("x.npz")).unwrap();
    let done = shell.command("run m.pte -i - -o x.npz").stdin(stdin).output().unwrap();
    assert!(String::from_utf8_lossy(&done.stderr).contains("which this command reads"));
}

#[test]
fn two_outputs_cannot_share_a_file() {
    let shell = Shell::new();
    shell.succeeds("models export mlp -o m.pte");
    symlink("y.json", shell.path("dangling.json")).unwrap();
    for command in [
        "run m.pte -o y.json -o ./y.json",
        "run m.pte -o y.json -o dangling.json",
        "run m.pte -o y.json --etdump_path y.json",
        "profile m.pte --trace y.json --weight-cache y.json",
        "models export mlp -o y --calls y",
        "split m.pte --at 3 -o stages --top-level stages/0.pte",
    ] {
        shell.refuses(command, &["are the same file"]);
        assert_eq!(shell.list(""), ["dangling.json", "m.pte"]);
    }
    shell.succeeds("run m.pte -o /dev/null --etdump_path /dev/null");
}
