//! `pteron train`

use serde_json::Value;

use crate::shell::Shell;

fn shell() -> Shell {
    let shell = Shell::with_model("tests/fixtures/training/inline.pte");
    for name in ["answers.pte", "batches.safetensors", "inference.pte", "inference.ptd"] {
        shell.copy(&format!("tests/fixtures/training/{name}"), name);
    }
    shell
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array()
        .map_or_else(|| vec![list.as_f64().unwrap()], |items| items.iter().flat_map(numbers).collect())
}

#[test]
fn the_losses_and_the_weights_are_pytorchs() {
    let shell = shell();
    shell.write("x.json", shell.json("run answers.pte --method batch0")["out.0.0"]["data"].to_string());
    for (name, flags) in [
        ("momentum", "0.1 --momentum 0.9 --weight-decay 0.01"),
        ("adamw", "0.05 --optimizer adamw --weight-decay 0.1"),
    ] {
        let train = "train m.pte --data inference.ptd --calls batches.safetensors --epochs 5 -o out.ptd";
        let losses = shell.json(&format!("{train} --learning-rate {flags}"))["losses"].take();
        let logits = shell.json("run inference.pte --data out.ptd --input x.json")["out.0.0"]["data"].take();
        let expected = shell.json(&format!("run answers.pte --method {name}"));
        for (found, key) in [(losses, "out.0.0"), (logits, "out.0.1")] {
            let (found, expected) = (numbers(&found), numbers(&expected[key]["data"]));
            assert_eq!(found.len(), expected.len());
            assert!(
                found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4),
                "{found:?}\n{expected:?}"
            );
        }
    }
}

#[test]
fn a_loss_that_is_not_finite_keeps_the_last_good_weights() {
    let shell = shell();
    let flags = "--calls batches.safetensors --epochs 50 --learning-rate 1e6 --weight-decay 100 -o out.ptd";
    let done = shell.pipe(&[], &format!("train m.pte --data inference.ptd {flags}"));
    assert!(
        done.code == Some(1) && done.stderr.contains("not finite") && done.stderr.contains("out.ptd has"),
        "{}",
        done.stderr
    );
    let outputs = shell.json("run m.pte --data out.ptd --calls batches.safetensors");
    assert!(outputs["out.0.0"]["data"].is_f64());
    assert!(
        numbers(&shell.json("run inference.pte --data out.ptd --input zeros")["out.0.0"]["data"])
            .iter()
            .all(|x| x.is_finite())
    );
}

#[test]
fn mistakes_are_named_and_write_nothing() {
    let shell = shell();
    let rest = "--calls batches.safetensors -o out.ptd";
    shell.refuses(&format!("train m.pte --learning-rate -1 {rest}"), &["learning rate"]);
    shell.refuses(
        &format!("train inference.pte --data inference.ptd --learning-rate 1 {rest}"),
        &["_export_forward_backward"],
    );
    shell.refuses("train m.pte --learning-rate 1 --calls batches.safetensors -o m.pte", &["m.pte"]);
    assert!(!shell.path("out.ptd").exists());
}
