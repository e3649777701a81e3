use pteron_graph::passes::fold::Folder;

use super::*;

fn after_folding(build: fn(&mut Builder) -> ValueId) -> Vec<&'static str> {
    let options = options();
    let cx = Loading::new(&Plan::default(), &options, &Cpu);
    let folder = Folder::new(&cx);
    after(&[&|graph: &mut Graph, node: &Node| folder.fold(graph, node)], build)
}

#[test]
fn rearranged_and_computed_weights_become_constants() {
    let names = after_folding(|b| {
        let (x, w) = (b.input(&[2, 12]), b.constant(&[5, 4, 3]));
        let w = b.op(Op::Permute(vec![2, 1, 0]), &[w]);
        let w = b.reshape(w, &[12, 5]);
        let w = b.unary(Unary::Tanh, w);
        b.op(Op::MatMul, &[x, w])
    });
    assert_eq!(names, ["matmul"]);
}

#[test]
fn a_tiny_constant_is_not_blown_up() {
    let names = after_folding(|b| {
        let one = b.constant(&[1]);
        let many = b.op(Op::Strided(View::dense(&[1]).expand(&[8 << 20]).unwrap()), &[one]);
        b.op(Op::Reduce(Reduction::Mean, 0..1), &[many])
    });
    assert_eq!(names, ["broadcast", "mean"]);
}

#[test]
fn products_of_constants_are_folded_unless_they_would_take_long() {
    fn product<const SIDE: usize>(b: &mut Builder) -> ValueId {
        let (x, table) = (b.input(&[SIDE, SIDE]), b.constant(&[SIDE, SIDE]));
        let projected = b.op(Op::MatMul, &[table, table]);
        b.op(Op::Binary(Binary::Add, None), &[x, projected])
    }
    assert_eq!(after_folding(product::<24>), ["add"]);
    assert_eq!(after_folding(product::<648>), ["matmul", "add"]);
}
