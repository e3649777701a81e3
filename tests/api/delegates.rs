//! Programs that were lowered for Vulkan, Core ML and MLX, against eager PyTorch's answers.

use std::sync::Arc;

use pteron::{
    Args, Backend, Bytes, CompileSpec, Context, Delegate, ErrorKind, InitContext, Options, Program, Registry,
    Result, Tensor, standard_registry,
};

use crate::common::{Example, assert_close, assert_fails, both_paths, bytes, fixture, run, vector};

/// Each flow, and its backend's id.
pub const FLOWS: [(&str, &str); 3] =
    [("vulkan", "VulkanBackend"), ("coreml", "CoreMLBackend"), ("mlx", "MLXBackend")];

/// The fixtures that carry an example, each with its backend.
pub fn networks() -> impl Iterator<Item = (String, &'static str)> {
    let each =
        |(flow, id)| ["residual", "encoder", "rows", "nibbles"].map(|name| (format!("{name}.{flow}"), id));
    let more = ["recurrent.coreml", "functions.coreml"].map(|name| (name.into(), "CoreMLBackend"));
    FLOWS.into_iter().flat_map(each).chain(more)
}

/// A fixture in which some text has been replaced by another of its length.
fn patched(name: &str, replacements: &[(&str, &str)]) -> Program {
    let mut file = bytes(name);
    for (old, new) in replacements {
        let places = Vec::from_iter((0..file.len()).filter(|&at| file[at..].starts_with(old.as_bytes())));
        assert!(!places.is_empty(), "{name} lacks {old}");
        places.into_iter().for_each(|at| file[at..][..old.len()].copy_from_slice(new.as_bytes()));
    }
    Program::from_bytes(file).unwrap()
}

#[test]
fn networks_give_pytorchs_answers() {
    for (name, id) in networks() {
        let program = fixture(&name);
        assert!(
            program.meta("forward").unwrap().delegates().iter().any(|found| found.backend == id),
            "{name}"
        );
        for options in both_paths() {
            Example::of(&program).check(&mut program.method_with("forward", &options).unwrap());
        }
    }
}

#[test]
fn a_size_may_change_from_run_to_run() {
    for (flow, _) in FLOWS {
        let program = fixture(&format!("rows.{flow}"));
        let (Example { input, expected, .. }, mut method) =
            (Example::of(&program), program.method("forward").unwrap());
        for rows in [2, 6, 1] {
            let x = Tensor::new(&input[..4 * rows], [rows, 4]).unwrap();
            assert_close(&run(&mut method, &[x.into()]), &expected[..3 * rows]);
        }
    }
}

#[test]
fn a_payloads_state_is_kept_reset_and_restored() {
    for ((flow, _), options) in FLOWS.into_iter().flat_map(|flow| both_paths().map(|path| (flow, path))) {
        let program = fixture(&format!("sum.{flow}"));
        let [mut first, mut second] = [(); 2].map(|()| program.method_with("forward", &options).unwrap());
        let x = [vector(&[1.0f32, 2.0])];
        assert_eq!([run(&mut first, &x), run(&mut first, &x)], [[2.0, 4.0], [4.0, 8.0]], "{flow}");
        let snapshot = first.snapshot().unwrap();
        first.reset().unwrap();
        assert_eq!([run(&mut first, &x), run(&mut second, &x)], [[2.0, 4.0]; 2], "{flow}");
        second.restore(&snapshot).unwrap();
        assert_eq!(run(&mut second, &x), [6.0, 12.0], "{flow}");
    }
}

#[test]
fn each_method_runs_its_own_function_of_a_shared_package() {
    let program = fixture("functions.coreml");
    let Example { input, expected, .. } = Example::of(&program);
    assert!(program.meta("single").unwrap().delegates()[0].processed.starts_with(b"CMJR"));
    let row = Tensor::new(&input[4..8], [1, 4]).unwrap();
    assert_close(&run(&mut program.method("single").unwrap(), &[row.into()]), &expected[3..6]);
}

#[test]
fn operations_that_are_lacking_are_listed_together() {
    let cases = [
        ("rows.vulkan", [("aten.gelu", "aten.gulp"), ("layer_norm", "layer_form")]),
        ("rows.coreml", [("gelu", "gulp"), ("layer_norm", "layer_form")]),
    ];
    for (name, replacements) in cases {
        for (_, lacking) in replacements {
            assert_fails(patched(name, &replacements).method("forward"), ErrorKind::Unsupported, lacking);
        }
    }
}

#[test]
fn a_precompiled_core_ml_model_is_refused_with_the_cure() {
    // The package's index is stored backwards.
    let program = patched("rows.coreml", &[("\"egakcaplm.ledom\"", "\"cledomlm.ledom\" ")]);
    assert_fails(program.method("forward"), ErrorKind::Unsupported, "MODEL_TYPE.MODEL");
}

#[test]
fn a_registry_without_the_backend_names_its_feature() {
    for (flow, _) in FLOWS {
        let loaded = fixture(&format!("rows.{flow}"))
            .method_with("forward", &Options::new().registry(Registry::new()));
        assert_fails(loaded, ErrorKind::Unsupported, &format!("feature `{flow}`"));
    }
}

#[test]
fn an_applications_own_backend_wins() {
    struct Sevens(&'static str);
    impl Backend for Sevens {
        fn id(&self) -> &str {
            self.0
        }
        fn init(&self, _: &mut InitContext, _: Bytes, _: &[CompileSpec]) -> Result<Box<dyn Delegate>> {
            Ok(Box::new(Self(self.0)))
        }
    }
    impl Delegate for Sevens {
        fn input_count(&self) -> usize {
            1
        }
        fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
            args.output(1)?.as_mut_slice()?.fill(7.0f32);
            Ok(())
        }
    }
    for (flow, id) in FLOWS {
        let (program, mut registry) = (fixture(&format!("nibbles.{flow}")), standard_registry());
        registry.add_backend(Sevens(id));
        let mut method =
            program.method_with("forward", &Options::new().registry(Arc::new(registry))).unwrap();
        assert_eq!(run(&mut method, &Example::of(&program).inputs()), [7.0; 16], "{flow}");
    }
}
