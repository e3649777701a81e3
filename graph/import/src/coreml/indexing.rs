//! The operations that read or write where a tensor of indices says. A negative index counts from the end.

use pteron_graph::{Compare, Dim, Unary};
use pteron_runtime::{DType, Result, ensure};

use super::node::Node;
use super::operators::Rule;
use crate::array::{Array, items};

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::One;
    Some(match name {
        "gather" => One(|n| {
            let ((x, axis), indices) = (n.along("x", 0)?, n.tensor("indices")?);
            match n.size("batch_dims", 0)? {
                0 => x.take(axis, indices.wrapped(x, axis)?),
                batch if batch == axis => x.index(&batched(indices, batch, vec![indices])?),
                _ => n.refuse("batch_dims"),
            }
        }),
        "gather_along_axis" => One(|n| {
            n.along("x", 0).and_then(|(x, axis)| x.take_along(axis, n.tensor("indices")?.wrapped(x, axis)?))
        }),
        "gather_nd" => One(|n| {
            let indices = coordinates(n)?;
            n.x()?.index(&batched(indices[0], n.size("batch_dims", 0)?, indices)?)
        }),
        "scatter" => One(|n| {
            let ((x, axis), (values, how), indices) =
                (n.along("data", 0)?, updates(n)?, n.tensor("indices")?);
            if matches!(how, None | Some("sum")) {
                return x.put(axis, &[indices], values, how.is_some());
            }
            let each = indices
                .wrapped(x, axis)?
                .unsqueeze(&Vec::from_iter((1..x.rank() - axis).map(|back| -(back as i64))))?;
            x.put_along(axis, each.broadcast_like(values)?, values, how)
        }),
        "scatter_along_axis" => One(|n| {
            let ((x, axis), (values, how)) = (n.along("data", 0)?, updates(n)?);
            x.put_along(axis, n.tensor("indices")?.wrapped(x, axis)?, values, how)
        }),
        "scatter_nd" => One(|n| match updates(n)? {
            (values, how @ (None | Some("sum"))) => {
                n.tensor("data")?.put(0, &coordinates(n)?, values, how.is_some())
            }
            _ => n.refuse("mode"),
        }),
        "one_hot" => One(|n| {
            let classes = n.b.arange(&0i64.into(), &n.item("one_hot_vector_size")?.int()?, &1i64.into())?;
            let is_on = n
                .tensor("indices")?
                .unsqueeze(&[-1])?
                .compare(Compare::Eq, classes)?
                .move_axis(-1, n.whole("axis", -1)?)?;
            let value = |name: &str, absent: f64| n.optional(name)?.map_or_else(|| classes.like(absent), Ok);
            is_on.select(value("on_value", 1.0)?, value("off_value", 0.0)?)
        }),
        "non_zero" => One(|n| {
            let x = n.x()?;
            n.b.call_one(
                "nonzero.out",
                &items![x],
                DType::I64,
                vec![Dim::unknown(x.count()), Dim::fixed(x.rank())],
            )
        }),
        _ => return None,
    })
}

/// The indices for each axis, which the last axis of `indices` holds.
fn coordinates<'b>(n: &Node<'b, '_>) -> Result<Vec<Array<'b>>> {
    let indices = n.tensor("indices")?;
    let count = indices.fixed_size(-1)?;
    ensure!(
        (1..=pteron_runtime::MAX_RANK).contains(&count),
        InvalidFile,
        "its indices have {count} coordinates"
    );
    (0..count).map(|index| indices.pick(indices.rank() - 1, &index.into())).collect()
}

/// `indices`, after those that pair the first axes of `like` with an operand's.
fn batched<'b>(like: Array<'b>, batch: usize, indices: Vec<Array<'b>>) -> Result<Vec<Array<'b>>> {
    let positions = |axis: usize| {
        let all = like.b.arange(&0i64.into(), &like.size(axis)?, &1i64.into())?;
        all.regroup(&Vec::from_iter((0..like.rank()).map(|other| (other == axis).then_some(0))))
    };
    (0..batch).map(positions).chain(indices.into_iter().map(Ok)).collect()
}

/// The values to scatter, and PyTorch's name for how they are combined with those that are there.
fn updates<'b>(n: &Node<'b, '_>) -> Result<(Array<'b>, Option<&'static str>)> {
    let values = n.tensor("updates")?;
    Ok(match n.text("mode", "add")? {
        "update" => (values, None),
        "add" => (values, Some("sum")),
        "sub" => (values.unary(Unary::Neg)?, Some("sum")),
        "mul" => (values, Some("prod")),
        "div" => (values.unary(Unary::Reciprocal)?, Some("prod")),
        "max" => (values, Some("amax")),
        "min" => (values, Some("amin")),
        _ => return n.refuse("mode"),
    })
}
