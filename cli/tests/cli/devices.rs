//! `--device` and `pteron devices`. The tests that need an adapter take its name from `PTERON_TEST_GPU`.

use pteron_builder::{MethodBuilder, Spec, args};

use crate::shell::Shell;

pub fn device() -> String {
    std::env::var("PTERON_TEST_GPU").map_or("gpu".into(), |name| format!("gpu:{}", name.replace(' ', "~")))
}

#[test]
fn a_gpu_that_is_not_there_is_an_error_and_never_the_cpu() {
    let shell = Shell::with_model("tests/fixtures/residual.xnnpack.pte");
    assert_eq!(shell.json("devices")[0]["device"], "cpu");
    for command in ["run", "bench", "profile", "check", "inspect"] {
        shell.refuses(&format!("{command} m.pte --device gpu:no~such~adapter"), &["adapter"]);
    }
    shell.refuses("run m.pte --device gpu --no-optimize", &["only on the CPU"]);
    for wrong in ["--device tpu", "--device gpu:", "--placement some"] {
        assert_eq!(shell.pipe(&[], &format!("run m.pte {wrong}")).code, Some(2));
    }
    let steps = shell.json("profile m.pte --iterations 1")["steps"].take();
    assert!(steps[0].is_object() && steps.as_array().unwrap().iter().all(|step| step["device"] == "cpu"));
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_driver_the_error_names_the_cure() {
    let shell = Shell::with_model("tests/fixtures/residual.xnnpack.pte");
    for (arguments, code) in [("devices", 0), ("run m.pte --device gpu", 1)] {
        let output = shell
            .command(arguments)
            .env("VK_ICD_FILENAMES", "/none")
            .env("VK_DRIVER_FILES", "/none")
            .output();
        let output = output.unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(code) && text.contains("install the GPU's driver"), "{text}");
    }
}

#[test]
#[ignore = "it needs an adapter"]
fn the_commands_tell_what_runs_where() {
    let (shell, m) = (Shell::new(), MethodBuilder::new("forward"));
    let x = m.input(Spec::f32([4, 5])).tanh();
    shell.write("m.pte", m.build([m.call("aten::cumsum.out", args![x, 0i64, ()], x.spec()).relu()]).unwrap());
    let all = format!("m.pte --device {} --placement all", device());

    let parts = shell.json(&format!("inspect {all}"))["methods"][0]["parts"].take();
    let field = |items: &serde_json::Value, name| {
        Vec::from_iter(items.as_array().unwrap().iter().map(|item| item[name].clone()))
    };
    assert_eq!(field(&parts, "device"), ["gpu", "cpu", "gpu"]);
    assert_eq!(parts[0]["end"], "aten::cumsum.out: the GPU has no kernel for it");
    let small = shell.succeeds(&format!("inspect m.pte --device {}", device())).stdout;
    assert!(small.contains("1 part") && small.contains("too small to pay for its transfers"), "{small}");

    let steps = shell.json(&format!("profile {all} --iterations 1"))["steps"].take();
    assert_eq!(
        field(&steps, "name"),
        ["upload", "tanh", "download", "aten::cumsum.out", "upload", "clamp", "download"]
    );
    assert_eq!(field(&steps, "device"), ["gpu", "gpu", "gpu", "cpu", "gpu", "gpu", "gpu"]);
    assert_eq!(field(&steps, "dispatches"), [0, 1, 0, 0, 0, 1, 0]);
    assert_eq!(field(&steps, "moved_bytes"), [80, 0, 80, 0, 80, 0, 80]);

    let verdict = shell.succeeds(&format!("check {all}")).stdout;
    assert!(verdict.contains("the GPU and the CPU's plain path agree on 3 values"), "{verdict}");
    shell.refuses(&format!("check {all} --tolerance 0"), &["first to diverge", "tanh"]);
}
