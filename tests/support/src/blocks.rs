//! Attention and rotary embeddings, as the exporter writes them out.

use pteron::DType;
use pteron_builder::{Dim, Spec, Var, args};

use crate::choices::Choices;
use crate::compare::weights;

/// How attention hides keys. The tensors broadcast to the scores.
#[derive(Clone, Copy)]
pub enum Mask<'m> {
    None,
    Added(Var<'m>),
    /// `where` puts this number in place of the scores that the condition names.
    Chosen(Var<'m>, f32),
    /// The same by `masked_fill`.
    Filled(Var<'m>, f32),
}

pub fn size_of(x: Var<'_>, axis: usize) -> Dim<'_> {
    if x.spec().dynamic { x.sym_size(axis as i64).into() } else { x.shape()[axis].into() }
}

/// `x` broadcast to sizes whose bounds are its own, as the exporter does to each operand of a product.
pub fn expanded<'m>(x: Var<'m>, sizes: &[Dim<'m>]) -> Var<'m> {
    let spec = x.spec().with_dim_order(pteron::DimOrder::CONTIGUOUS);
    x.builder().call("aten::expand_copy.out", args![x, sizes.to_vec(), false], spec)
}

/// Attention from `x` to `memory`, both `[batch, length, channels]`, with PyTorch's guard for rows that are wholly
/// masked. Returns the result, and then the values on the way that something else could use too.
pub fn attention<'m>(
    rng: &mut Choices,
    [x, memory]: [Var<'m>; 2],
    heads: usize,
    mask: Mask<'m>,
) -> [Var<'m>; 4] {
    let (m, [batch, _, channels]) = (x.builder(), x.shape()[..].try_into().unwrap());
    let t = size_of(x, 1);
    let s = if memory.index() == x.index() { t } else { size_of(memory, 1) };
    let [b, h, n, d, c] = [batch, heads, batch * heads, channels / heads, channels].map(Dim::from);
    let [q, k, v] = [(x, t, [0, 2, 1, 3]), (memory, s, [0, 2, 3, 1]), (memory, s, [0, 2, 1, 3])].map(
        |(x, length, axes)| {
            let projected = x.linear(weights(m, rng, &[channels; 2]), Some(weights(m, rng, &[channels])));
            projected.view([b, length, h, d]).permute(axes)
        },
    );
    let matrices = |x: Var<'m>, rows, columns| expanded(x, &[b, h, rows, columns]).view([n, rows, columns]);
    let scores = matrices(q * 0.7, t, d).matmul(matrices(k * 0.7, d, s)).view([b, h, t, s]);
    let logits = match mask {
        Mask::None => scores,
        Mask::Added(mask) => scores + mask,
        Mask::Chosen(hidden, fill) => hidden.choose(m.constant(&[fill], []), scores),
        Mask::Filled(hidden, fill) => {
            m.call("aten::masked_fill.Scalar_out", args![scores, hidden, f64::from(fill)], scores.spec())
        }
    };
    let (soft, truth) = (logits.softmax(-1), logits.spec().with_dtype(DType::Bool));
    let not = |x: Var<'m>| m.call("aten::logical_not.out", args![x], x.spec());
    let visible = not(m.call("aten::eq.Scalar_out", args![logits, f64::NEG_INFINITY], truth.clone()));
    let mut rows = truth;
    rows.shape[3] = 1;
    let hidden = not(m.call("aten::any.out", args![visible, -1, true], rows));
    let safe = hidden.choose(m.call("aten::full_like.out", args![soft, 0, ()], soft.spec()), soft);
    let mixed = matrices(safe, t, s).matmul(matrices(v, s, d));
    [mixed.view([b, h, t, d]).permute([0, 2, 1, 3]).view([b, t, c]), k, scores, soft]
}

/// Turns the halves of the last axis, which is even, by some angles.
pub fn rotary<'m>(x: Var<'m>, cos: Var<'m>, sin: Var<'m>) -> Var<'m> {
    let half = x.shape()[x.shape().len() - 1] as i64 / 2;
    x * cos + x.builder().cat(&[-x.slice(-1, half, 2 * half), x.slice(-1, 0, half)], -1) * sin
}

/// `x` with a new axis of size 1.
pub fn unsqueezed(x: Var<'_>, axis: usize) -> Var<'_> {
    let mut shape = x.shape();
    shape.insert(axis, 1);
    let spec = Spec::new(x.dtype(), shape);
    let spec = if x.spec().dynamic { spec.dynamic() } else { spec };
    x.builder().call("aten::unsqueeze_copy.out", args![x, axis], spec)
}

/// Reflects, or else replicates, `amount` pixels at each edge of the last two axes.
pub fn padded(x: Var<'_>, amount: usize, reflects: bool) -> Var<'_> {
    let (mut spec, name) =
        (x.spec(), if reflects { "aten::reflection_pad2d.out" } else { "aten::replication_pad2d.out" });
    spec.shape.iter_mut().rev().take(2).for_each(|size| *size += 2 * amount);
    x.builder().call(name, args![x, [amount as i64; 4]], spec)
}

/// A group norm of a static image or, without `groups`, an instance norm of a single one.
pub fn normalised<'m>(rng: &mut Choices, x: Var<'m>, groups: Option<usize>) -> Var<'m> {
    let (m, shape) = (x.builder(), x.shape());
    let [gamma, beta] = [(); 2].map(|()| weights(m, rng, &shape[1..2]));
    let [batch, channels, pixels] = [shape[0], shape[1], shape[2..].iter().product()].map(|size| size as i64);
    let (name, arguments, statistics) = match groups {
        Some(groups) => (
            "aten::native_group_norm.out",
            Vec::from_iter(args![x, gamma, beta, batch, channels, pixels, groups as i64, 0.1]),
            Spec::f32([shape[0], groups]),
        ),
        None => (
            "aten::_native_batch_norm_legit.no_stats_out",
            Vec::from_iter(args![x, gamma, beta, true, 0.1, 0.1]),
            Spec::f32([shape[1]]),
        ),
    };
    m.call_multi(name, arguments, [x.spec(), statistics.clone(), statistics])[0]
}

/// ShuffleNet's exchange of channels between two halves.
pub fn shuffled(x: Var<'_>) -> Var<'_> {
    let shape = x.shape();
    x.view_copy([shape[0], 2, shape[1] / 2, shape[2], shape[3]]).transpose(1, 2).view_copy(shape)
}

/// Each pixel twice along both axes.
pub fn enlarged(x: Var<'_>) -> Var<'_> {
    let mut spec = x.spec();
    spec.shape[2..].iter_mut().for_each(|size| *size *= 2);
    x.builder().call("aten::upsample_nearest2d.vec_out", args![x, (), [2.0, 2.0]], spec)
}
