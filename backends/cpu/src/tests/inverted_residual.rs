use pteron_graph::passes::epilogue;

use super::*;
use crate::blocks::inverted_residual as fuse;

#[test]
fn blocks_are_grouped_with_their_activations_and_residuals() {
    for size in [5, 48] {
        let rules: [&[Rule]; 2] = [&[&epilogue::fuse], &[&fuse]];
        let names = after_stages(&rules, |b| {
            let x = b.input(&[1, size, size, 8]);
            let y = b.conv(x, 8, 3, 8);
            let y = b.conv(y, 8, 1, 1);
            let mut z = y;
            for (kernel, groups) in [(1, 1), (3, 96)] {
                z = b.conv(z, 96, kernel, groups);
                z = b.unary(Unary::HardSwish, z);
            }
            z = b.conv(z, 8, 1, 1);
            b.binary(Binary::Add, z, y)
        });
        assert_eq!(names, ["inverted_residual"; 2]);
    }
}
