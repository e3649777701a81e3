use pteron_graph::passes::{affine, attention, qkv::merge};

use super::attention_views::heads;
use super::*;

#[test]
fn layers_on_one_input_are_merged() {
    for (crossed, count) in [(false, 1), (true, 2)] {
        let stages: [&[Rule]; 2] = [&[&affine::fold, &attention::recognise], &[&merge]];
        let names = after_stages(&stages, |b| {
            let (x, other) = (b.input(&[2, 5, 7]), b.input(&[2, 5, 7]));
            let [q, k, v] = [if crossed { other } else { x }, x, x].map(|input| b.linear(input, 12));
            let k = b.with(Binary::Mul, k, 0.25);
            heads(b, [q, k, v])
        });
        assert_eq!(names.iter().filter(|name| **name == "linear").count(), count);
    }
}
