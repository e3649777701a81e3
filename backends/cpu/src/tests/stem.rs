use pteron_graph::passes::padding::absorb;

use super::*;
use crate::blocks::read_in_place;

#[test]
fn only_zeros_become_padding() {
    for (fill, expected) in [(0.0f32, &["conv"][..]), (1.0, &["permute", "pad", "conv"])] {
        let names = after_stages(&[&[&absorb], &[&read_in_place]], |b| {
            let x = b.input(&[2, 3, 9, 8]);
            let y = b.op(Op::Permute(vec![0, 2, 3, 1]), &[x]);
            let sizes = vec![[0, 0], [0, 1], [2, 1], [0, 0]];
            let y = b.op(Op::Pad(Pad { sizes, fill: Scalar::Double(fill.into()) }), &[y]);
            b.conv(y, 5, 3, 1)
        });
        assert_eq!(names, expected);
    }
}
