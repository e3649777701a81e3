//! Updates in place, inside a region.

use pteron::{DType, Program};
use pteron_builder::{MethodBuilder, Spec, Var, args};
use pteron_testing::choices::Choices;
use pteron_testing::compare::{compare, weights};
use pteron_testing::spy::regions;

/// The steps of a method on `[1, 1, 2, 4]`, which must be one region, and right in three runs.
fn steps(body: impl for<'m> Fn(&'m MethodBuilder, Var<'m>) -> Vec<Var<'m>>) -> Vec<String> {
    let (m, shape) = (MethodBuilder::new("forward"), vec![1, 1, 2, 4]);
    let pte = m.build(body(&m, m.input(Spec::f32(&shape)))).unwrap();
    assert_eq!(regions(&Program::from_bytes(pte.clone()).unwrap()).len(), 1);
    compare(pte, &vec![vec![shape]; 3], "state")
}

#[test]
fn layers_with_caches_are_one_region_and_no_cache_is_copied() {
    let names = steps(|m, mut x| {
        let (rng, count) = (&mut Choices::new(&[], 0), m.zeroed_state(Spec::new(DType::I64, [1])));
        for _ in 0..2 {
            let position = m.call_scalar("aten::_local_scalar_dense", args![count]);
            let [keys, values] = [(); 2].map(|()| {
                let (cache, token) =
                    (m.zeroed_state(Spec::f32([1, 8, 2, 4])), x.linear(weights(m, rng, &[4, 4]), None));
                m.call("llama::update_cache.out", args![token, cache, position], Spec::f32([1]));
                cache
            });
            let y = m.call(
                "llama::custom_sdpa.out",
                args![x, keys, values, position, (), 0.0, true, ()],
                x.spec(),
            );
            x = y.linear(weights(m, rng, &[4, 4]), None) + x;
        }
        count.assign(count + 1i64);
        vec![x]
    });
    assert!(!names.iter().any(|name| ["copy", "move", "add"].contains(&&**name)), "{names:?}");
}

#[test]
fn a_layer_that_is_fused_past_an_update_still_reads_the_old_version() {
    let names = steps(|m, x| {
        let state = m.state(&[0.5f32; 8], x.shape());
        let y = state.linear(weights(m, &mut Choices::new(&[], 0), &[4, 4]), None);
        state.assign(x);
        vec![y.relu()]
    });
    assert_eq!(names, ["copy", "aten::copy_", "linear"]);
}

#[test]
fn copies_and_parts_of_an_old_version_keep_their_contents() {
    steps(|m, x| {
        let state = m.state(&[0.5f32; 8], x.shape());
        let (whole, row, flat) = (state.copy(), state.select(2, 1), state.view_copy([8usize]));
        state.assign(state + x);
        let between = state.copy();
        state.assign(state * 0.5);
        vec![whole, row + 1.0, flat.tanh(), between, state.view([4usize, 2]).copy()]
    });
}

#[test]
fn two_states_can_trade_their_contents() {
    steps(|m, x| {
        let [a, b] = [1.0f32, 2.0].map(|number| m.state(&[number; 8], x.shape()));
        let saved = a.copy();
        a.assign(b);
        b.assign(saved);
        vec![a - b + x]
    });
}

#[test]
fn a_computed_tensor_can_be_changed_in_place() {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([3, 2]));
    let y = x.tanh();
    let (before, indices) = (y.copy(), vec![Some(m.constant(&[1i64], [1]))]);
    m.call_raw("aten::index_put_", args![y, indices, x.select(0, 0), false, y]);
    compare(m.build([y - before, y]).unwrap(), &vec![vec![vec![3, 2]]; 2], "in place");
}
