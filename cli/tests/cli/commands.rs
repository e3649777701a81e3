//! What each command prints when all is well.

use safetensors::tensor::TensorView;
use serde_json::json;

use crate::shell::{Shell, floats};

/// A folder whose `m.pte` keeps a total, and whose `calls` adds [1, 2] to it twice.
fn totals() -> Shell {
    let (shell, bytes) = (Shell::with_model("tests/fixtures/total.pte"), floats(&[1.0, 2.0]));
    let view = || TensorView::new(safetensors::Dtype::F32, vec![2], &bytes).unwrap();
    shell.write("calls", safetensors::serialize([("in.0.0", view()), ("in.1.0", view())], None).unwrap());
    shell
}

#[test]
fn the_demo_programs_run() {
    let composite = Shell::with_model("models/demo/composite_delegate.pte");
    assert_eq!(composite.data("-i 1,2,3 -i 4,5,6 -i 2,2,-1"), json!([[10.0, 14.0, -9.0]]));
    let sine = Shell::with_model("models/demo/basic_sin_max.pte").data("");
    assert!((sine[99].as_f64().unwrap() - 1f64.sin()).abs() < 1e-6);
}

#[test]
fn calls_share_the_state_of_one_method() {
    let outputs = totals().json("run m.pte --method add --calls calls");
    assert_eq!(
        [&outputs["out.0.0"]["data"], &outputs["out.1.0"]["data"]],
        [&json!([11.0, 22.0]), &json!([12.0, 24.0])]
    );
}

#[test]
fn bench_reports_every_call_of_every_iteration() {
    let report = totals().json("bench m.pte --method add --calls calls --iterations 3");
    let runs = report["runs_ms"].as_array().unwrap();
    assert_eq!(runs.iter().map(|calls| calls.as_array().unwrap().len()).collect::<Vec<_>>(), [2, 2, 2]);
    assert!(report["load_ms"].is_f64());
}

#[test]
fn inspect_and_profile_name_operators_and_backends() {
    let shell = Shell::with_model("models/demo/composite_delegate.pte");
    for command in ["inspect m.pte", "inspect m.pte --json", "profile m.pte --no-optimize --iterations 1"] {
        let text = shell.succeeds(command).stdout;
        assert!(text.contains("backend_demo") && text.contains("aten::mul.out"), "{text}");
    }
}

#[test]
fn check_compares_values_inside_the_method() {
    for name in ["residual.portable", "residual.xnnpack", "rows.portable", "rows.xnnpack", "cond", "map"] {
        let text = Shell::with_model(&format!("tests/fixtures/{name}.pte")).succeeds("check m.pte").stdout;
        assert!(text.contains("agree on") && !text.contains(" 0 values"), "{name}: {text}");
    }
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(Shell::new().succeeds(&format!("completions {shell}")).stdout.contains("no-optimize"));
    }
}
