//! Valid memory plans in which tensors share bytes in awkward ways.

use pteron_builder::model::{Allocation, Method, Program};
use pteron_builder::{MethodBuilder, Spec, Var};
use pteron_testing::compare::compare;

/// Puts each tensor at its offset, counted in floats, in an arena of its own.
fn placed(mut method: Method, places: &[(Var, u64)]) -> Vec<u8> {
    let arena = method.arena_sizes.len() as u32;
    method.arena_sizes.push(1 << 20);
    for (tensor, offset) in places {
        method.tensor_mut(tensor.index()).unwrap().allocation =
            Some(Allocation { arena, offset: 4 * offset });
    }
    Program::new([method]).to_bytes().unwrap()
}

#[test]
fn a_tensor_may_span_parts_of_two_results() {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([8]));
    let (a, b, across) = (x.tanh(), x + 1.0, m.empty(Spec::f32([8])));
    let y = across * x;
    let pte = placed(m.finish([y]).unwrap(), &[(a, 0), (b, 8), (across, 4), (x, 32), (y, 64)]);
    assert_eq!(compare(pte, &[vec![vec![8]], vec![vec![8]]], "span"), ["tanh", "add", "multiply"]);
}

#[test]
fn a_later_result_may_overwrite_part_of_an_output() {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([8]));
    let (a, b) = (x.tanh(), x.sigmoid());
    compare(placed(m.finish([a, b]).unwrap(), &[(a, 0), (b, 4), (x, 32)]), &[vec![vec![8]]], "overwrite");
}

#[test]
fn outputs_may_take_each_others_inputs_bytes() {
    let m = MethodBuilder::new("forward");
    let (x, y) = (m.input(Spec::f32([8])), m.input(Spec::f32([8])));
    // Without the copies, which the optimiser drops, the first store would spoil the second.
    let (saved_x, saved_y) = (x.copy(), y.copy());
    let (a, b) = (saved_y.copy(), saved_x.copy());
    let places = [(x, 0), (y, 8), (saved_x, 16), (saved_y, 24), (a, 0), (b, 8)];
    compare(placed(m.finish([a, b]).unwrap(), &places), &[vec![vec![8]; 2]], "swap");
}

#[test]
fn a_fused_result_may_lie_on_its_own_input() {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([4, 8]));
    let product = x.linear(m.constant(&[0.25f32; 64], [8, 8]), None);
    let y = product.relu();
    let pte = placed(m.finish([y]).unwrap(), &[(x, 0), (product, 64), (y, 0)]);
    assert_eq!(compare(pte, &[vec![vec![4, 8]]], "in place"), ["linear", "move"]);
}

#[test]
fn views_without_a_step_show_a_large_input_until_its_bytes_are_used_again() {
    let m = MethodBuilder::new("forward");
    let (x, [before, after]) =
        (m.input(Spec::f32([1 << 15])), [(); 2].map(|()| m.empty(Spec::f32([128, 256]))));
    let first = before.tanh();
    let second = first + 1.0;
    let y = after * first;
    let places = [(x, 0), (before, 0), (first, 1 << 15), (second, 0), (after, 0), (y, 1 << 16)];
    compare(placed(m.finish([y]).unwrap(), &places), &vec![vec![vec![1 << 15]]; 2], "views");
}
