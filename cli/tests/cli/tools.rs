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
fn the_graph_of_a_transformer_agrees_with_its_profile() {
    let names = [
        ("xnnpack", ["FullyConnected", "BatchMatMul", "Softmax", "Reshape"]),
        ("portable", ["aten::addmm.out", "aten::bmm.out", "aten::_softmax.out", "aten::expand_copy.out"]),
    ];
    for (flow, [layer, product, softmax, view]) in names {
        let shell = Shell::with_model(&format!("tests/fixtures/encoder.{flow}.pte"));
        let mut profile = shell.json("profile m.pte --iterations 1");
        // Times that tell the steps apart.
        let steps = profile["steps"].as_array_mut().unwrap();
        steps.iter_mut().zip(1..).for_each(|(step, time)| step["min_ms"] = json!(time));
        let steps = steps.clone();
        shell.write("times.json", profile.to_string());
        shell.succeeds("graph m.pte --profile times.json -o m.html");
        shell.succeeds("graph m.pte --profile times.json -o m.dot");
        let [page, dot] = ["m.html", "m.dot"].map(|name| String::from_utf8(shell.read(name)).unwrap());
        // Each has its number, operation, step, results and time.
        let rows = Vec::from_iter(page.lines().filter(|line| line.starts_with("<div id=r")).map(|line| {
            let cells = line.split("</span>").flat_map(|cell| cell.split("</a>"));
            Vec::from_iter(cells.map(|cell| cell.rsplit('>').next().unwrap()))
        }));
        let labels = |name| Vec::from_iter(rows.iter().filter(|row| row[1] == name).map(|row| row[2]));
        assert_eq!(labels(layer), ["linear"; 6]);
        assert_eq!([labels(product), labels(softmax)].concat(), ["attention"; 3]);
        assert!(labels(view).len() >= 4 && labels(view).iter().all(|&label| label == "free"));

        assert_eq!(rows.iter().filter(|row| !row[4].is_empty()).count(), steps.len());
        for step in &steps {
            let name = step["name"].as_str().unwrap();
            let row = rows.iter().find(|row| row[4] == format!("{}.000 ms", step["min_ms"])).unwrap();
            let heaviest = match name {
                "linear" => layer,
                "attention" => product,
                _ => "aten::native_layer_norm.out",
            };
            assert_eq!([row[1], row[2]], [heaviest, name]);
            assert!(
                dot.contains(&format!(
                    "{} {heaviest}\\n{}\\n({name})\\n{}.0",
                    row[0], row[3], step["min_ms"]
                ))
            );
            if name != "attention" {
                let count = |sizes: &mut dyn Iterator<Item = u64>| sizes.product::<u64>();
                let shown = row[3].split(['[', ']']).nth(1).unwrap().split(',');
                let made = step["outputs"][0].as_array().unwrap().iter();
                let shown = count(&mut shown.map(|size| size.parse().unwrap()));
                // The queries, keys and values are one step.
                assert!([shown, 3 * shown].contains(&count(&mut made.map(|size| size.as_u64().unwrap()))));
            }
        }
    }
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
    shell.succeeds("-bundleio_atol 0.5 -model_path m.bpte");
    shell.refuses("run m.bpte --input ones", &["own cases"]);

    // The wrong case expects 0.25 in place of 0. Off by 0.004, it passes at the runner's tolerance alone.
    let mut bundle = shell.read("m.bpte");
    let at =
        bundle.windows(8).position(|pair| pair[..4] == 0.25f32.to_le_bytes() && pair[4..] != [0; 4]).unwrap();
    bundle[at..at + 4].copy_from_slice(&0.004f32.to_le_bytes());
    shell.write("m.bpte", bundle);
    assert!(shell.succeeds("--model_path m.bpte").stderr.contains("index[2] Test_result: PASS"));
    assert_eq!(shell.pipe(&[], "run m.bpte").code, Some(1));
}

#[test]
fn an_etdump_has_a_run_for_each_execution_and_a_name_for_each_step() {
    let shell = Shell::with_model("tests/fixtures/residual.xnnpack.pte");
    for path in ["", "--no-optimize"] {
        shell.succeeds(&format!("run m.pte --etdump_path dump {path}"));
        let dump = String::from_utf8_lossy(&shell.read("dump")).into_owned();
        let mut steps =
            Vec::from_iter(dump.split('\0').filter(|text| text.contains("conv") && text.contains("(node")));
        let count = steps.len();
        steps.sort();
        steps.dedup();
        assert!(count > 1 && steps.len() == count, "{steps:?}");
    }
    shell.succeeds("--model_path m.pte --method_name forward --num_executions 3 --etdump_path dump");
    assert_eq!(String::from_utf8_lossy(&shell.read("dump")).matches("Method::execute").count(), 3);
}

#[test]
fn the_scratch_of_a_cortex_m_operator_is_not_read() {
    let shell = Shell::with_model("tests/fixtures/layers.m55.pte");
    assert!(!shell.succeeds("verify m.pte").stdout.contains("before"));
}
