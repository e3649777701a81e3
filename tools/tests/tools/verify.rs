use pteron_builder::{DType, MethodBuilder, Spec, args};
use pteron_tools::model::{Delegate, Instruction, Method, Program};
use pteron_tools::verify::{AllowList, Dialect, Dialects, Mutated, Subject, verify};

use crate::{fixture, tangled};

fn found(method: &Method, dialect: &dyn Dialect) -> Vec<String> {
    let violations = verify(Program::new([method.clone()]).to_bytes().unwrap(), dialect);
    let place = |instruction: Option<usize>| instruction.map_or("-".into(), |at| at.to_string());
    violations
        .iter()
        .map(|violation| format!("{} {}", place(violation.instruction), violation.rule))
        .collect()
}

fn built_in(method: &Method, name: &str) -> Vec<String> {
    found(method, Dialects::default().find(name).unwrap())
}

/// A core operator, one that is not, an unknown one and a delegate.
fn mixed() -> Method {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([2])).sin();
    let y = m.call("mine::op.out", args![m.call("aten::max.unary_out", args![x], Spec::f32([]))], x.spec());
    m.finish(m.delegate(Delegate::new("backend_demo", &b"basic_module_add"[..]), args![x, y], [x.spec()]))
        .unwrap()
}

#[test]
fn exported_programs_pass() {
    let dialects = Dialects::default();
    for name in ["cond", "map", "total", "shared_total", "external", "unplanned", "rows.portable"] {
        for dialect in ["runnable", "core-aten", "functional"] {
            assert_eq!(
                verify(fixture(&format!("{name}.pte")), dialects.find(dialect).unwrap()),
                [],
                "{name}"
            );
        }
    }
}

#[test]
fn dialects_differ_in_their_operators() {
    assert_eq!(built_in(&mixed(), "runnable"), ["2 operator"]);
    assert_eq!(built_in(&mixed(), "core-aten"), ["1 operator", "2 operator", "3 backend"]);
    assert_eq!(built_in(&mixed(), "functional"), [""; 0]);
}

#[test]
fn only_state_may_be_mutated() {
    let m = MethodBuilder::new("forward");
    let (x, constant) = (m.input(Spec::f32([2])), m.constant(&[1.0f32; 2], [2]));
    for target in [m.zeroed_state(x.spec()), x.view([1, 2]), constant, x.et_view([2, 1]).et_view([2])] {
        target.assign(constant);
    }
    let method = m.finish([x]).unwrap();
    assert_eq!(built_in(&method, "functional"), ["3 mutation", "4 mutation", "5 mutation"]);
    assert_eq!(built_in(&method, "runnable"), ["4 mutation"]);
}

#[test]
fn every_violation_is_listed() {
    let m = MethodBuilder::new("forward");
    let (x, never) = (m.input(Spec::f32([2])), m.empty(Spec::new(DType::I8, [2])));
    let y = m.call("aten::sin.out", args![1.0], x.spec()) + never;
    let mut method = m.finish(m.delegate(Delegate::new("", Vec::new()), args![y], [x.spec()])).unwrap();
    method.instructions.push(Instruction::Free { value: 99 });
    method.inputs.push(x.index());
    method.outputs.push(99);
    method.delegates[0].specs = None;
    method.tensor_mut(y.index()).unwrap().allocation.as_mut().unwrap().offset = 1 << 20;
    let expected = "- memory-plan, - signature, - signature, 0 arguments, 1 read-before-write, 2 backend, \
                    2 lowered-module, 2 lowered-module, 2 lowered-module, 3 index";
    assert_eq!(built_in(&method, "runnable").join(", "), expected);
}

#[test]
fn a_result_of_one_branch_is_not_there_after_it() {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([1]));
    let mut leaked = x;
    let first = || {
        leaked = x.sin();
        [x]
    };
    let [y] = m.cond(x.gt(0), first, || [x]);
    assert_eq!(built_in(&m.finish([y + leaked]).unwrap(), "functional"), ["6 read-before-write"]);
}

#[test]
fn nested_programs_and_foreign_files_are_reported() {
    let m = MethodBuilder::new("forward");
    let (x, nested) = (m.input(Spec::f32([2])), Program::new([mixed()]).to_bytes().unwrap());
    let file = m.build(m.delegate(Delegate::new("ExecutorBackend", nested), args![x], [x.spec()])).unwrap();
    let dialects = Dialects::default();
    let violations = verify(file, dialects.find("runnable").unwrap());
    assert!(
        violations.iter().any(|v| v.to_string().starts_with("instruction 2 of `forward/delegate 0/forward`"))
    );
    assert_eq!(verify(b"not a program".to_vec(), dialects.find("functional").unwrap())[0].rule, "file");
}

#[test]
fn users_add_dialects_by_trait_or_by_toml() {
    struct Stateless;
    impl Dialect for Stateless {
        fn name(&self) -> &str {
            "stateless"
        }

        fn check(&self, subject: &mut Subject) {
            for (at, _) in subject.mutations().iter().filter(|(_, what)| matches!(what, Mutated::State(_))) {
                subject.report(Some(*at), "state", "it changes state");
            }
        }
    }
    let mut dialects = Dialects::default();
    dialects.add(Stateless);
    let parse = |text| AllowList::parse(text, "d.toml", &dialects);
    assert_eq!(found(&tangled().methods[0], &parse("extends = 'stateless'").unwrap()), ["7 state"]);
    let check = |text| found(&mixed(), &parse(text).unwrap());
    assert_eq!(
        check("\u{FEFF}operators = ['aten::max', 'aten::si']\r\n"),
        ["0 operator", "2 operator", "3 backend"]
    );
    assert_eq!(check("extends = 'core-aten'\noperators = ['mine::*']\nbackends = ['*']"), ["1 operator"]);
    assert_eq!(check("extends = 'functional'\noperators = ['aten::*']"), ["2 operator"]);
    for (text, why) in [
        ("\nname =", "line 2"),
        ("ops = []", "`ops`"),
        ("operators = [1]", "list"),
        ("extends = 'x'", "stateless"),
    ] {
        assert!(parse(text).is_err_and(|error| error.to_string().contains(why)), "{text}");
    }
}
