//! The commands that work on files ahead of time.

use serde_json::{Value, json};

use crate::shell::Shell;

fn with_mlp() -> Shell {
    let shell = Shell::new();
    shell.succeeds("models export mlp -o m.pte --calls in.safetensors");
    shell
}

#[test]
fn split_and_lowered_programs_give_the_same_results() {
    let shell = with_mlp();
    assert_eq!(shell.succeeds("models list").stdout.lines().count(), 21);
    shell.succeeds("split m.pte --at 3,6 -o stages --top-level top.pte");
    shell.succeeds("lower m.pte --backend ExecutorBackend --spec a=b=c -o nested.pte");
    let run = |model: &str| shell.json(&format!("run {model} --calls in.safetensors --no-optimize"));
    for model in ["top.pte", "nested.pte"] {
        assert_eq!(run(model), run("m.pte"));
        shell.succeeds(&format!("verify {model}"));
    }
    let manifest: Value = serde_json::from_slice(&shell.read("stages/manifest.json")).unwrap();
    assert_eq!(manifest["stages"][0]["outputs"], manifest["stages"][1]["inputs"]);
    assert_eq!(manifest["stages"][2]["instructions"][0], json!([6, 0]));
    shell.succeeds("run stages/2.pte");
    shell.refuses("lower m.pte --backend Npu -o x.pte", &["Npu", "backend_demo"]);
    shell.refuses("split m.pte --at 99 -o none", &["99", "11"]);
    assert!(!shell.path("none").exists() && !shell.path("x.pte").exists());
}

#[test]
fn tags_come_from_lines_or_json() {
    let shell = with_mlp();
    let stages = |tags: &str| {
        shell.write("tags", tags);
        shell.succeeds("split m.pte --tags tags -o stages").stdout.lines().count()
    };
    assert_eq!(stages(&format!("\u{FEFF}{}{}\r\n", "cpu\r\n".repeat(5), " npu \r\n".repeat(6))), 2);
    assert_eq!(
        stages(r#"{"order": ["w", 1, "end"], "tags": ["w", 1, 1, "w", 1, 1, "w", 1, 1, "w", "end"]}"#),
        3
    );
    shell.write("tags", "a\n\na\n");
    shell.refuses("split m.pte --tags tags -o stages", &["instruction 1", "no tag"]);
}

#[test]
fn verify_lists_violations_and_fails() {
    let shell = with_mlp();
    shell.write("npu.TOML", "operators = ['aten::addmm.out', 'aten::permute_copy.out']");
    let done = shell.pipe(&[], "verify m.pte --dialect npu.TOML --json");
    let report: Value = serde_json::from_str(&done.stdout).unwrap();
    let places =
        Value::from_iter(report["violations"].as_array().unwrap().iter().map(|v| v["instruction"].clone()));
    assert_eq!((done.code, places), (Some(1), json!([2, 5, 8])));
    assert_eq!(shell.json("verify m.pte --dialect core-aten")["ok"], true);
    shell.refuses("verify m.pte --dialect edge", &["edge", "functional"]);
}

#[test]
fn graphs_and_onnx_files_are_written_or_refused() {
    let shell = with_mlp();
    shell.write("times.json", shell.succeeds("profile m.pte --iterations 1 --json").stdout);
    shell.succeeds("graph m.pte --profile times.json -o m.html");
    shell.succeeds("graph m.pte -o m.DOT");
    shell.succeeds("onnx m.pte -o m.onnx");
    assert!(String::from_utf8(shell.read("m.html")).unwrap().contains(" ms</span>"));
    assert!(shell.read("m.DOT").starts_with(b"digraph"));
    shell.refuses("graph m.pte -o m.png", &[".html", ".dot"]);
    shell.copy("tests/fixtures/cond.pte", "cond.pte");
    shell.refuses("onnx cond.pte -o cond.onnx", &["control flow"]);
    assert!(shell.path("m.onnx").exists() && !shell.path("cond.onnx").exists());
}

#[test]
fn a_bundle_reports_on_each_case() {
    let shell = Shell::new();
    shell.copy("tests/fixtures/cases.bpte", "m.bpte");
    let done = shell.pipe(&[], "run m.bpte --etdump_path run.etdp");
    let passed = Vec::from_iter(done.stdout.lines().map(|line| line.contains("passed")));
    assert_eq!((done.code, passed), (Some(1), vec![true, true, false]));
    assert_eq!(&shell.read("run.etdp")[8..12], b"ED00");
    shell.succeeds("run m.bpte --atol 0.5");
    shell.succeeds("--model_path m.bpte --bundleio_atol=0.5");
    shell.refuses("run m.bpte --input ones", &["own cases"]);
}
