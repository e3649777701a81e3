//! The models without weights. Each shows one feature of the format.

use pteron_builder::model::Delegate;
use pteron_builder::{Dim, Spec, Var, args};

use super::Net;

pub fn tensor_item(net: &Net) -> Vec<Var<'_>> {
    let sizes = [net.item_input(10).item(), net.item_input(20).item()];
    vec![net.builder.call("aten::full.out", args![sizes, 1], Spec::f32([100, 100]).dynamic())]
}

pub fn repeat(net: &Net) -> Vec<Var<'_>> {
    let (x, y) = (net.dynamic_input(4, 10), net.dynamic_input(5, 10));
    let times = [Dim::from(x.sym_size(0)), 1.into()];
    let rows = net.builder.call("aten::repeat.out", args![y, times], Spec::f32([10, 10]).dynamic());
    vec![rows * rows, y + y]
}

pub fn model_with_unused_arg(net: &Net) -> Vec<Var<'_>> {
    let (x, _unused) = (net.input(&[4]), net.input(&[5]));
    vec![x.sin()]
}

pub fn identity(net: &Net) -> Vec<Var<'_>> {
    vec![net.input(&[3, 4]).copy()]
}

pub fn reshape(net: &Net) -> Vec<Var<'_>> {
    vec![net.input(&[2, 3, 4]).view_copy([6, 4])]
}

pub fn transpose(net: &Net) -> Vec<Var<'_>> {
    vec![net.input(&[2, 3, 4]).transpose(net.fixed_input(0), net.fixed_input(2))]
}

pub fn mul(net: &Net) -> Vec<Var<'_>> {
    vec![net.input(&[3, 2]) * net.input(&[3, 2])]
}

pub fn elementwise_add(net: &Net) -> Vec<Var<'_>> {
    vec![net.input(&[1, 3]) + net.input(&[1, 3])]
}

pub fn basic_sin_max(net: &Net) -> Vec<Var<'_>> {
    vec![net.input(&[100]).sin()]
}

pub fn composite_delegate(net: &Net) -> Vec<Var<'_>> {
    let [a, b, scale] = [(); 3].map(|()| net.input(&[1, 3]));
    let add = Delegate::new("backend_demo", &b"basic_module_add"[..]);
    vec![net.builder.delegate(add, args![a, b], [a.spec()])[0] * scale]
}

pub fn bmm(net: &Net) -> Vec<Var<'_>> {
    vec![net.input(&[3, 5, 7]).matmul(net.input(&[3, 7, 4]))]
}

pub fn tensor_split(net: &Net) -> Vec<Var<'_>> {
    sections(net.input(&[7, 4]), net.fixed_input(3))
}

/// `torch.tensor_split` along axis 0: the first pieces take what does not divide evenly.
pub fn sections(x: Var<'_>, count: i64) -> Vec<Var<'_>> {
    let rows = x.shape()[0] as i64;
    let start = |piece: i64| piece * (rows / count) + piece.min(rows % count);
    (0..count).map(|piece| x.slice(0, start(piece), start(piece + 1))).collect()
}

pub fn tensor_split_with_sizes(net: &Net) -> Vec<Var<'_>> {
    let (x, size, axis) = (net.input(&[4, 7]), net.fixed_input(3) as usize, net.fixed_input(1));
    let len = x.shape()[axis as usize];
    let sizes: Vec<usize> = (0..len).step_by(size).map(|start| size.min(len - start)).collect();
    x.split(&sizes, axis)
}

pub fn cat(net: &Net) -> Vec<Var<'_>> {
    let [a, b, _unused] = [3, 5, 1].map(|width| net.input(&[2, width]));
    vec![net.builder.cat(&[a, b], 1)]
}

pub fn no_op(net: &Net) -> Vec<Var<'_>> {
    vec![net.input(&[3, 4])]
}
