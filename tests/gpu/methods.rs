//! What a method on a GPU promises besides its results.

use std::time::Duration;

use pteron::{DType, Device, ErrorKind, Limits, MethodGroup, Options, Placement, Program};
use pteron_builder::{MethodBuilder, Spec, model};
use pteron_graph::Constant;

use crate::graphs::assert_alike;
use crate::programs::{Steps, call, floats, language_model, program, steps, tokens, values};

/// As a user asks for it.
fn options() -> Options {
    let device = std::env::var("PTERON_TEST_GPU").map_or(Device::Gpu, Device::NamedGpu);
    Options::new().device(device).placement(Placement::All)
}

/// Runs a test again in a process of its own, since it counts what is made on the device, or loses that.
fn is_alone(test: &str) -> bool {
    if std::env::var_os("PTERON_TEST_ALONE").is_some() {
        return true;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--ignored", "--exact", test]).env("PTERON_TEST_ALONE", "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
    false
}

fn names(steps: &Steps, device: &str) -> Vec<String> {
    steps.0.iter().filter(|step| step.1 == device).map(|step| step.0.clone()).collect()
}

#[test]
#[ignore = "it needs an adapter"]
fn state_on_the_device_is_reset_saved_and_restored() {
    let program = language_model();
    let [mut method, mut other] = [(); 2].map(|()| program.method_with("forward", &options()).unwrap());
    let (prompt, next) = (tokens(&[1, 2, 3], 0), tokens(&[4], 3));
    let on_zeros = call(&mut method, &next).unwrap();
    call(&mut method, &prompt).unwrap();
    let snapshot = method.snapshot().unwrap();
    assert!((1..3 * 4096).contains(&snapshot.byte_len()), "only the two pages that were written are kept");
    let expected = call(&mut method, &next).unwrap();
    assert_ne!(expected[0].floats().unwrap(), on_zeros[0].floats().unwrap());
    for method in [&mut method, &mut other] {
        call(method, &tokens(&[9; 200], 0)).unwrap();
        method.restore(&snapshot).unwrap();
        assert_alike(&call(method, &next).unwrap(), &expected, 0.0, "restored");
        method.reset().unwrap();
        assert_alike(&call(method, &next).unwrap(), &on_zeros, 0.0, "reset");
    }
    let refusal = program.method("forward").unwrap().restore(&snapshot).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
}

#[test]
#[ignore = "it needs an adapter"]
fn a_fault_after_an_update_spoils_the_state_until_a_reset() {
    let program = program(|m| {
        let (index, total) = (m.input(Spec::new(DType::I64, [1])), m.state(&[1.0f32, 2.0], [2]));
        total.assign(total + total);
        vec![m.call("aten::index_select.out", pteron_builder::args![total, 0i64, index], Spec::f32([1]))]
    });
    let mut method = program.method_with("forward", &options()).unwrap();
    let mut pick = |index| {
        call(&mut method, &[crate::programs::longs(&[index], &[1])]).map(|all| all[0].floats().unwrap())
    };
    assert_eq!(pick(1), Ok(vec![4.0]));
    assert!(pick(2).unwrap_err().contains("index 2 is out of range"));
    assert!(pick(1).unwrap_err().contains("half updated"));
    method.reset().unwrap();
    assert_eq!(call(&mut method, &[crate::programs::longs(&[0], &[1])]).unwrap()[0].floats().unwrap(), [2.0]);
}

#[test]
#[ignore = "it needs an adapter"]
fn a_token_moves_only_its_inputs_and_results_and_no_run_makes_anything() {
    if !is_alone("methods::a_token_moves_only_its_inputs_and_results_and_no_run_makes_anything") {
        return;
    }
    let (program, gpu) = (language_model(), crate::gpu());
    let mut method = program.method_with("forward", &options()).unwrap();
    let made = gpu.made_count();
    for (len, start) in [(3, 0), (270, 3), (1, 273)] {
        call(&mut method, &tokens(&vec![2; len], start)).unwrap();
    }
    assert_eq!(gpu.made_count(), made);
    let steps = steps(&mut method, &tokens(&[1], 274));
    let expected = [
        "upload",
        "check_indices",
        "aten::embedding.out",
        "tanh",
        "clamp",
        "llama::custom_sdpa.out",
        "download",
    ];
    assert_eq!((names(&steps, "gpu"), names(&steps, "cpu")), (expected.map(String::from).into(), Vec::new()));
    assert_eq!(steps.0.iter().map(|step| step.3).sum::<usize>(), 8 + 8 * 4);
}

fn layers(width: usize) -> (Program, Vec<Constant>) {
    let program = program(|m| {
        let weights = m.constant(&floats(&[width, width]).floats().unwrap(), [width, width]);
        let layer =
            |x| m.call("aten::mm.out", pteron_builder::args![x, weights], Spec::f32([width, width])).tanh();
        let x = layer(m.input(Spec::f32([width, width])));
        vec![layer(m.call("aten::cumsum.out", pteron_builder::args![x, 0i64, ()], x.spec()))]
    });
    (program, vec![floats(&[width, width])])
}

#[test]
#[ignore = "it needs an adapter"]
fn what_the_gpu_lacks_and_what_is_too_small_run_on_the_cpu() {
    for (width, placement, on_gpu) in
        [(8, Placement::All, 6), (8, Placement::Auto, 0), (256, Placement::Auto, 6)]
    {
        let (program, inputs) = layers(width);
        let steps =
            steps(&mut program.method_with("forward", &options().placement(placement)).unwrap(), &inputs);
        assert_eq!(names(&steps, "gpu").len(), on_gpu, "{:?}", steps.0);
        assert!(names(&steps, "cpu").contains(&"aten::cumsum.out".into()));
    }
}

#[test]
#[ignore = "it needs an adapter"]
fn limits_and_cancellation_hold() {
    let (program, inputs) = layers(64);
    let limited = |limits: Limits, options: Options| program.method_with("forward", &options.limits(limits));
    let large = self::program(|m| vec![m.input(Spec::new(DType::U8, [1 << 20])).relu()]);
    // As bytes it fits, and as the device's words it does not.
    let tight = Limits::new().max_memory(6 << 20);
    large.method_with("forward", &Options::new().limits(tight)).unwrap();
    let refusal = large.method_with("forward", &options().limits(tight)).unwrap_err();
    assert!(refusal.kind() == ErrorKind::Limit && refusal.to_string().contains("GPU's memory"), "{refusal}");
    let late =
        limited(Limits::new().timeout(Duration::ZERO), options()).unwrap().run(&values(&inputs)).map(drop);
    assert!(late.unwrap_err().to_string().contains("raise `timeout`"));

    /// Cancels the run once it has got so far.
    struct Stopper(pteron::Canceller, usize);
    impl pteron::Tracer for Stopper {
        fn enter(&mut self, _: usize) {}
        fn exit(&mut self, _: &pteron::Event) {
            self.1 = self.1.wrapping_sub(1);
            (self.1 == 0).then(|| self.0.cancel());
        }
    }
    let mut method = limited(Limits::new(), options()).unwrap();
    let expected = call(&mut method, &inputs).unwrap();
    for after in 1..4 {
        let mut stopper = Stopper(method.canceller(), after);
        assert_eq!(
            method.run_traced(&values(&inputs), &mut stopper).unwrap_err().kind(),
            ErrorKind::Cancelled
        );
        assert_alike(&call(&mut method, &inputs).unwrap(), &expected, 0.0, "after a cancellation");
    }
}

/// Methods that add to one total. `hosted` does that with an operator which only the CPU has.
fn totals() -> Program {
    let method = |name| {
        let m = MethodBuilder::new(name);
        let (x, state) = (m.input(Spec::f32([2])), m.shared_state(Spec::f32([2]), 0));
        let running = || m.call("aten::cumsum.out", pteron_builder::args![state, 0i64, ()], state.spec());
        state.assign(if name == "hosted" { state + x.relu() + running() * 0.0 } else { state + x.relu() });
        m.finish([state.copy()]).unwrap()
    };
    Program::from_bytes(model::Program::new(["a", "b", "hosted"].map(method)).to_bytes().unwrap()).unwrap()
}

#[test]
#[ignore = "it needs an adapter"]
fn a_group_keeps_its_state_on_the_device_unless_one_method_needs_it_on_the_host() {
    let inputs = [Constant::of_floats(&[1.0, -1.0], &[2]).unwrap()];
    for (other, is_on_device) in [("b", true), ("hosted", false)] {
        let mut group = totals().method_group(&["a", other], &options()).unwrap();
        assert_eq!(names(&steps(group.activate(0), &inputs), "cpu").is_empty(), is_on_device);
        let add = |group: &mut MethodGroup, name| {
            group.run(name, &values(&inputs)).unwrap()[0].as_slice::<f32>().unwrap()[0]
        };
        assert_eq!([add(&mut group, other), add(&mut group, "a")], [2.0, 3.0]);
        let snapshots = group.snapshot().unwrap();
        group.reset().unwrap();
        assert_eq!(add(&mut group, other), 1.0);
        group.restore(&snapshots).unwrap();
        assert_eq!([add(&mut group, "a"), add(&mut group, other)], [4.0, 5.0]);
    }
}

#[test]
#[ignore = "it needs an adapter"]
fn threads_share_the_device_and_not_their_state() {
    let program = totals();
    let count = |step: f32| {
        let mut group = program.method_group(&["a", "b"], &options()).unwrap();
        let inputs = [Constant::of_floats(&[step, -1.0], &[2]).unwrap()];
        for (turn, name) in (1..20u8).zip(["a", "b"].into_iter().cycle()) {
            let total = group.run(name, &values(&inputs)).unwrap()[0].as_slice::<f32>().unwrap();
            assert_eq!(total, [step * f32::from(turn), 0.0]);
        }
    };
    std::thread::scope(|scope| {
        [1.0, 2.0, 3.0].into_iter().for_each(|step| _ = scope.spawn(move || count(step)))
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn a_lost_device_is_an_error_and_the_next_load_opens_it_again() {
    if !is_alone("methods::a_lost_device_is_an_error_and_the_next_load_opens_it_again") {
        return;
    }
    let (program, inputs) = (language_model(), tokens(&[1, 2], 0));
    let mut method = program.method_with("forward", &options()).unwrap();
    let expected = call(&mut method, &inputs).unwrap();
    crate::gpu().destroy();
    let refusal = call(&mut method, &inputs).unwrap_err();
    assert!(refusal.contains("the GPU was lost") && refusal.contains("load the method again"), "{refusal}");
    assert!(method.reset().is_err() && method.snapshot().is_err());
    let mut again = program.method_with("forward", &options()).unwrap();
    assert_alike(&call(&mut again, &inputs).unwrap(), &expected, 0.0, "on the new device");
}
