//! Training, against what PyTorch makes of the same batches.

use pteron::train::{Optimizer, Trainer};
use pteron::{ErrorKind, Method, Options, Program, Tensor, Value};

use crate::common::{both_paths, fixture, path, run};

fn answers(name: &str) -> Method {
    fixture("training/answers").method(name).unwrap()
}

fn trainer(name: &str, options: &Options) -> Trainer {
    let program = fixture(&format!("training/{name}"));
    let program =
        if name == "external" { program.with_data(path("training/external.ptd")).unwrap() } else { program };
    Trainer::new(&program, "forward", options).unwrap()
}

fn losses(trainer: &mut Trainer, optimizer: &mut Optimizer, steps: std::ops::Range<usize>) -> Vec<f32> {
    let step = |step| {
        trainer.step(answers(&format!("batch{}", step % 4)).run(&[]).unwrap(), optimizer).unwrap() as f32
    };
    steps.map(step).collect()
}

fn weights(trainer: &Trainer) -> Vec<Vec<u8>> {
    trainer.named_parameters().map(|(_, tensor)| tensor.bytes().into()).collect()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{found:?}\n{expected:?}");
}

#[test]
fn twenty_steps_give_pytorchs_losses() {
    for (name, optimizer) in [
        ("sgd", Optimizer::sgd(0.2)),
        ("momentum", Optimizer::sgd(0.1).momentum(0.9).weight_decay(0.01)),
        ("dampened", Optimizer::sgd(0.1).momentum(0.8).dampening(0.3)),
        ("nesterov", Optimizer::sgd(0.1).momentum(0.8).nesterov(true)),
        ("adamw", Optimizer::adamw(0.05).weight_decay(0.1)),
    ] {
        for (program, options) in
            ["inline", "external", "xnnpack"].iter().flat_map(|name| both_paths().map(|o| (name, o)))
        {
            let found = losses(&mut trainer(program, &options), &mut optimizer.clone(), 0..20);
            assert_close(&found, &run(&mut answers(name), &[]));
        }
    }
}

#[test]
fn saved_weights_resume_training_and_serve_inference() {
    let (folder, mut sgd) = (tempfile::tempdir().unwrap(), answers("sgd"));
    let (file, expected) = (folder.path().join("trained.ptd"), sgd.run(&[]).unwrap());
    let [all_losses, logits] =
        [0, 1].map(|index| expected[index].as_tensor().unwrap().to_vec::<f32>().unwrap());
    for name in ["inline", "external"] {
        let resume = |data: &std::path::Path| {
            let program = fixture(&format!("training/{name}")).with_data(data).unwrap();
            Trainer::new(&program, "forward", &Options::new()).unwrap()
        };
        // The inference program's file has the frozen layer too, which is carried along.
        let mut first = resume(&path("training/inference.ptd"));
        losses(&mut first, &mut Optimizer::sgd(0.2), 0..8);
        first.save(&file).unwrap();
        let mut second = resume(&file);
        assert_close(&losses(&mut second, &mut Optimizer::sgd(0.2), 8..20), &all_losses[8..]);
        second.save(&file).unwrap();
        let mut inference =
            fixture("training/inference").with_data(&file).unwrap().method("forward").unwrap();
        assert_close(&run(&mut inference, &answers("batch0").run(&[]).unwrap()[..1]), &logits);
    }
}

#[test]
fn trainers_of_one_program_do_not_share_their_parameters() {
    let program: Program = fixture("training/inline");
    let [mut first, second] = [(); 2].map(|()| Trainer::new(&program, "forward", &Options::new()).unwrap());
    let start = weights(&second);
    losses(&mut first, &mut Optimizer::sgd(0.2), 0..1);
    assert!(weights(&first) != start && weights(&second) == start);
    let names = Vec::from_iter(first.named_gradients().unwrap().map(|(name, _)| name));
    assert_eq!(names, ["first.weight", "first.bias", "last.weight", "last.bias"]);
}

#[test]
fn a_bad_step_changes_nothing() {
    let (mut trainer, mut batch) = (trainer("inline", &Options::new()), answers("batch0"));
    let (start, batch, sgd) = (weights(&trainer), batch.run(&[]).unwrap(), &mut Optimizer::sgd(0.1));
    let spoilt = [Value::from(Tensor::new(&[f32::NAN; 30], [5, 6]).unwrap()), batch[1]];
    assert!(trainer.step(&spoilt, sgd).unwrap_err().to_string().contains("not finite"));
    assert!(trainer.apply(sgd).unwrap_err().to_string().contains("not finite"));
    for mut wrong in
        [Optimizer::sgd(-1.0), Optimizer::sgd(0.1).nesterov(true), Optimizer::adamw(0.1).momentum(0.9)]
    {
        assert_eq!(trainer.step(batch, &mut wrong).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(weights(&trainer), start);
    trainer.step(batch, sgd).unwrap();
    assert!(trainer.apply(sgd).unwrap_err().to_string().contains("no new gradients"));
}

#[test]
fn a_program_for_inference_is_told_apart() {
    let error = Trainer::new(&fixture("rows.portable"), "forward", &Options::new()).err().unwrap();
    assert!(error.to_string().contains("_export_forward_backward"), "{error}");
}
