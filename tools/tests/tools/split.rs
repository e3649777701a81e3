use std::collections::BTreeSet;

use pteron_builder::{MethodBuilder, Spec, args};
use pteron_tools::lower::{built_in, lower};
use pteron_tools::model::{Data, Program};
use pteron_tools::split::{split_at, split_by_tags};

use crate::{fixture, load, results, tangled};

#[test]
fn every_pair_of_cuts_keeps_the_results() {
    let program = tangled();
    let (expected, count) = (results(&program), program.methods[0].instructions.len());
    for cuts in (1..count).flat_map(|first| (first + 1..count).map(move |second| [first, second])) {
        let top = split_at(&program, "forward", &cuts).unwrap().top_level().unwrap();
        assert_eq!(results(&top), expected, "{cuts:?}");
    }
}

#[test]
fn any_tags_are_refused_or_keep_the_results() {
    let (program, mut random) = (tangled(), fastrand::Rng::with_seed(1));
    let (expected, order) = (results(&program), ["a", "b", "c"]);
    let (mut tags, mut accepted) = (vec![Some("b"); program.methods[0].instructions.len()], 0);
    for _ in 0..150 {
        let at = random.usize(..tags.len());
        let old = std::mem::replace(&mut tags[at], random.choice(order));
        let Ok(split) = split_by_tags(&program, "forward", &order, &tags) else {
            tags[at] = old;
            continue;
        };
        assert_eq!(results(&split.top_level().unwrap()), expected, "{tags:?}");
        accepted += 1;
    }
    assert!((40..150).contains(&accepted), "{accepted}");
}

#[test]
fn stages_hold_their_constants_and_map_old_names_to_new() {
    let m = MethodBuilder::new("forward");
    let (x, weight) = (m.input(Spec::f32([2])), m.constant(&[1.0f32, 2.0], [2]));
    let program = Program::new([m.finish([(x + weight).sin() * weight]).unwrap()]);
    let split = split_at(&program, "forward", &[1, 2]).unwrap();
    let held = split.stages.iter().map(|stage| {
        let value = stage.values.get(&weight.index())?;
        Some(matches!(stage.program.methods[0].tensor(*value)?.data, Data::Stored(_)))
    });
    assert_eq!(Vec::from_iter(held), [Some(true), None, Some(true)]);
    assert_eq!(Vec::from_iter(split.stages[2].instructions.clone()), [(2, 0)]);
    assert_eq!(
        (&split.stages[1].outputs, &split.stages[2].outputs),
        (&split.stages[2].inputs, &split.outputs)
    );
}

#[test]
fn errors_name_the_instructions() {
    let m = MethodBuilder::new("forward");
    let (x, state) = (m.input(Spec::f32([2])), m.zeroed_state(Spec::f32([2])));
    let y = state.sin().cos();
    state.assign(x);
    let program = Program::new([m.finish([y]).unwrap()]);
    let error = |tags: [&str; 3]| {
        let tags = tags.map(|tag| Some(tag).filter(|tag| !tag.is_empty()));
        split_by_tags(&program, "forward", &["a", "b"], &tags).unwrap_err().to_string()
    };
    let (sin, cos) = ("instruction 0 (aten::sin.out, tag \"b\")", "instruction 1 (aten::cos.out, tag \"a\")");
    assert!(error(["b", "a", "b"]).starts_with(&format!("{cos} uses a result of {sin}")));
    assert!(
        error(["b", "b", "a"]).contains(&format!("(aten::copy_, tag \"a\") changes a tensor that {sin}"))
    );
    assert!(error(["a", "", "a"]).starts_with("instruction 1 (aten::cos.out) has no tag"));
    assert!(error(["a", "a", "z"]).contains("not in the list"));
    assert!(split_at(&program, "forward", &[2, 1]).is_err() && split_at(&program, "forward", &[3]).is_err());
    let branching = Program::read(fixture("cond.pte")).unwrap();
    assert!(split_at(&branching, "forward", &[1]).unwrap_err().to_string().contains("straight-line"));
}

#[test]
fn an_unplanned_buffer_with_a_first_value_is_state() {
    let m = pteron_builder::MethodBuilder::new("forward");
    let x = m.input(pteron_builder::Spec::f32([3, 2]).dynamic());
    let [total, view] = [&[2][..], &[1, 2]].map(|shape| m.constant(&[10.0f32, 20.0], shape).named("total"));
    let y = x + view;
    total.assign(total * 2.0);
    let program = pteron_tools::model::Program::new([m.finish([y]).unwrap()]);
    let split = pteron_tools::split::split_at(&program, "forward", &[1]).unwrap();
    assert_eq!(crate::results(&split.top_level().unwrap()), crate::results(&program));
    assert!(crate::results(&program)[1].contains("[20.25, 44.0]"));
}

#[test]
fn stages_and_nested_programs_do_not_repeat_random_numbers() {
    let m = MethodBuilder::new("forward");
    let draws = [(); 4].map(|()| m.call("aten::rand.out", args![vec![2i64]], Spec::f32([2])));
    let program = Program::new([m.finish(draws).unwrap()]);
    let drawn = |program: &Program| -> Vec<u32> {
        let mut method = load(program);
        let outputs = method.run(&[]).unwrap();
        outputs.iter().flat_map(|output| output.as_slice::<f32>().unwrap()).map(|x| x.to_bits()).collect()
    };
    let halves = split_at(&program, "forward", &[2]).unwrap();
    let nested = lower(&program, built_in("ExecutorBackend").unwrap(), &[]).unwrap().program;
    assert_eq!(drawn(&halves.top_level().unwrap()), drawn(&program));
    assert_eq!(drawn(&nested), drawn(&program));

    let quarters =
        halves.stages.iter().flat_map(|half| split_at(&half.program, "forward", &[1]).unwrap().stages);
    for stages in [halves.stages.clone(), quarters.collect()] {
        assert_eq!(BTreeSet::from_iter(stages.iter().flat_map(|stage| drawn(&stage.program))).len(), 8);
    }
}
