//! `pteron ops` for one model.

use pteron_builder::{MethodBuilder, Spec, args};

use crate::shell::Shell;

#[test]
fn the_registry_of_the_firmware_example_is_current() {
    let shell = Shell::with_model("examples/cortex-m/model/digits.pte");
    shell.copy("examples/cortex-m/src/bin/digits/registry.rs", "registry.rs");
    assert_eq!(
        shell.succeeds("ops m.pte --rust").stdout,
        String::from_utf8(shell.read("registry.rs")).unwrap()
    );
}

#[test]
fn nested_programs_and_backends_are_needed_too() {
    let shell = Shell::with_model("models/demo/composite_delegate.pte");
    let (source, list) = (shell.succeeds("ops m.pte --rust").stdout, shell.succeeds("ops m.pte").stdout);
    assert!(source.contains("    \"aten::mul.out\",\n"), "{source}");
    assert!(source.contains("registry.add_backend(pteron_demo::AddBackend);"), "{source}");
    assert!(list.contains("aten::mul.out\n") && list.contains("backend backend_demo\n"), "{list}");
    assert!(!source.contains("relu") && !list.contains("relu"));
}

#[test]
fn an_unknown_operator_becomes_a_comment_that_its_name_cannot_end() {
    let (shell, m) = (Shell::new(), MethodBuilder::new("forward"));
    let y = m.call("mine::a\nb.out", args![m.input(Spec::f32([1]))], Spec::f32([1]));
    shell.write("m.pte", m.build([y]).unwrap());
    let done = shell.succeeds("ops m.pte --rust");
    assert!(done.stdout.contains("    // Add a kernel for \"mine::a\\nb.out\".\n"), "{}", done.stdout);
    assert!(done.stdout.contains("[Kernel; 0]") && done.stderr.contains("mine::a"));
}

#[test]
fn rust_needs_a_model() {
    let shell = Shell::new();
    shell.refuses("ops absent --rust", &["absent", "does not exist"]);
    assert_eq!(shell.pipe(&[], "ops --rust").code, Some(2));
}
