//! Movement, indexing, reductions, images and composites.

use pteron::{DType, Scalar};
use pteron_graph::{
    Attention, Dim, GroupNorm, Layout, Norm, Op, Pad, Pairing, Pool, Reduction, Slice, Unary, View, Window,
};

use crate::graphs::{Case, SPECIAL, check, constant};

pub fn window(case: &mut Case) -> Window {
    let mut pair = |range: std::ops::Range<usize>| [(); 2].map(|()| case.rng.usize(range.clone()));
    let (kernel, stride, dilation) = (pair(1..4), pair(1..3), pair(1..3));
    let [pad_before, pad_after] =
        [(); 2].map(|()| pair(0..2)).map(|pad| [0, 1].map(|axis| pad[axis].min(kernel[axis] / 2)));
    Window { kernel, stride, dilation, pad_before, pad_after }
}

#[test]
#[ignore = "it needs an adapter"]
fn movement() {
    check(6, 0.0, "movement", |case| {
        let (dtype, shape) =
            (case.rng.pick(&[DType::F32, DType::U8, DType::I64]), [case.size(), 3, case.size()]);
        let (x, axis) = (case.input(dtype, &shape), case.rng.usize(0..3));
        let turned = case.add(Op::Permute(vec![2, 0, 1]), &[x]);
        case.show(Op::Reshape(Dim::of_bounds(&[shape[2] * shape[0], 3], false)), &[turned]);
        let slice = Slice { axis, start: case.rng.pick(&[0, 1, -2]), end: 50, step: case.rng.usize(1..4) };
        let part = case.add(Op::Slice(slice), &[x]);
        let copy = case.add(Op::Copy, &[x]);
        case.show(Op::Concat(axis), &[part, copy, part]);
        case.show(Op::Pad(Pad { sizes: vec![[0, 1], [2, 0], [1, 3]], fill: Scalar::Int(7) }), &[turned]);
        case.show(Op::Strided(View::dense(&shape).slice(1, 1, 2, 1).permute(&[1, 2, 0])), &[x]);
        case.show(Op::Broadcast(Dim::of_bounds(&[2, shape[0], 3, shape[2]], false)), &[x]);
        case.show(Op::Fill(Scalar::Int(5), dtype), &[x]);
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn indexing() {
    check(6, 1e-6, "indexing", |case| {
        let (dtype, shape) = (case.rng.pick(&[DType::F32, DType::I64]), [case.size(), case.size(), 3]);
        let (x, axis, count) = (case.input(dtype, &shape), case.rng.usize(0..3), case.size());
        let list = case.indices(shape[axis], &[count]);
        case.show(Op::Take(axis), &[x, list]);
        // Fewer than the operand on the other axes, and with repeats on this one.
        let mut own = shape.map(|size| size.div_ceil(2));
        own[axis] = count;
        let (indices, source) =
            (case.indices(shape[axis], &own), case.input(dtype, &own.map(|size| size + 1)));
        case.show(Op::Gather(axis), &[x, indices]);
        [false, true]
            .into_iter()
            .for_each(|adds| case.show(Op::Scatter { axis, adds }, &[x, indices, source]));
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn reductions() {
    use Reduction::*;
    for (dtype, kinds) in [
        (DType::F32, &[Sum, Mean, Product, Max, Min, ArgMax, ArgMin][..]),
        (DType::I64, &[Sum, Product, Max, ArgMin]),
        (DType::Bool, &[Any]),
    ] {
        check(6, 3e-5, &format!("reductions of {dtype}"), |case| {
            let (shape, axis) =
                ([case.size(), case.rng.pick(&[1, 3, 70, 131]), case.size()], case.rng.usize(0..3));
            let x = case.input(dtype, &shape);
            kinds.iter().for_each(|&kind| case.show(Op::Reduce(kind, axis..axis + 1), &[x]));
            case.show(Op::Reduce(if dtype == DType::Bool { Max } else { Min }, 0..2), &[x]);
        });
    }
    check(1, 0.0, "reductions of ties and special values", |case| {
        let numbers = Vec::from_iter((0..30 * 9).map(|_| Scalar::Double(case.rng.pick(&SPECIAL))));
        let x = case.given(constant(numbers, DType::F32, &[30, 9]));
        [Max, Min, ArgMax, ArgMin].into_iter().for_each(|kind| case.show(Op::Reduce(kind, 1..2), &[x]));
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn pools_and_resizing() {
    check(8, 1e-5, "images", |case| {
        let shape = [case.rng.usize(1..3), case.rng.usize(5..12), case.rng.usize(5..12), case.size()];
        let (x, window) = (case.floats(&shape), window(case));
        case.show(Op::Pool(Pool::Max, window, None), &[x]);
        case.show(Op::Pool(Pool::Average, window, Some(Unary::RELU)), &[x]);
        case.show(Op::Pool(Pool::AverageWithPadding, window, None), &[x]);
        case.show(Op::ArgMaxPool(Window { dilation: [1; 2], ..window }), &[x]);
        let (size, aligns_corners) = ([case.size(), case.size()], case.rng.one_in(2));
        case.show(Op::Resize(size, aligns_corners), &[x]);
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn norms_softmax_and_rotations() {
    check(4, 3e-5, "rows", |case| {
        let (rows, len) = (case.size(), case.rng.pick(&[6, 66, 130]));
        let x = case.floats(&[2, rows, len]);
        case.show(Op::Softmax, &[x]);
        for subtracts_mean in [false, true] {
            let (gamma, beta) =
                (Some(case.rng.floats(len, 1.0)), subtracts_mean.then(|| case.rng.floats(len, 1.0)));
            case.show(Op::Norm(Norm { subtracts_mean, epsilon: 1e-3, gamma, beta }), &[x]);
        }
        let angles = [case.floats(&[rows, len]), case.floats(&[2, 1, len])];
        case.show(Op::Rotate(Pairing::Halves), &[x, angles[0], angles[1]]);
        let operands = [case.floats(&[2, rows, 5, 2]), case.floats(&[rows, 5]), case.floats(&[1, 5])];
        case.show(Op::Rotate(Pairing::Neighbours), &operands);
        for (is_planar, shape) in [(true, [2, 6, rows, 5]), (false, [2, rows, 5, 6])] {
            let (x, [gamma, beta]) = (case.floats(&shape), [(); 2].map(|()| case.rng.floats(6, 1.0)));
            let norm = GroupNorm {
                is_planar,
                groups: case.rng.pick(&[1, 3, 6]),
                epsilon: 1e-3,
                gamma,
                beta,
                activation: None,
            };
            case.show(Op::GroupNorm(Box::new(norm)), &[x]);
        }
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn attention() {
    check(16, 3e-5, "attention", |case| {
        let (shared_heads, sharing, batch) =
            (case.rng.usize(1..3), case.rng.usize(1..4), case.rng.usize(1..3));
        // Few queries on many keys take the two kernels for decoding.
        let (queries, keys) = case.rng.pick(&[(1, 601), (2, 300), (1, 9), (7, 70), (33, 5), (90, 150)]);
        let (heads, depth, value_depth) = (
            shared_heads * sharing,
            case.rng.pick(&[1, 8, 13, 24, 67]),
            case.rng.pick(&[3, 5, 64, 70, 132, 261]),
        );
        let q = case.floats(&[batch, queries, heads, depth]);
        let k = case.floats(&[1, keys, shared_heads + 1, depth]);
        let v = case.floats(&[batch, shared_heads, keys, value_depth]);
        // Some rows are wholly masked.
        let hidden = Vec::from_iter((0..queries * keys).map(|at| at / keys % 3 == 1 || case.rng.one_in(3)));
        let terms = hidden
            .into_iter()
            .map(|is_hidden| Scalar::Double(if is_hidden { f64::NEG_INFINITY } else { 0.0 }));
        let mask = case.given(constant(terms, DType::F32, &[queries, keys]));
        let op = Attention {
            heads,
            shared_heads,
            scale: 0.3,
            zero_masked_rows: case.rng.one_in(2),
            mask_replaces: case.rng.one_in(2),
            layouts: [
                Layout::Permuted { axes: [0, 2, 1, 3], first_head: 0 },
                Layout::Permuted { axes: [0, 2, 3, 1], first_head: 1 },
                Layout::Dense,
            ],
            output_axes: Some(case.rng.pick(&[[0, 1, 2], [0, 2, 1], [2, 0, 1]])),
        };
        let count = case.rng.pick(&[3, 4, 4]);
        case.show(Op::Attention(Box::new(op)), &[q, k, v, mask][..count]);
    });
}
