//! The instructions that rearrange elements, or read and write them by indices. Negative indices count from the end.

use pteron_graph::Dim;
use pteron_runtime::{Result, Scalar, bail, ensure};

use super::node::Node;
use super::operators::Rule;
use crate::array::{Array, Edge, Int, items, natural};

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::Tensor;
    Some(match name {
        "Reshape" => Tensor(1, |n| n.tensor(0)?.reshape(&n.ints(2)?)),
        "Transpose" => Tensor(1, |n| n.tensor(0)?.permute(&n.tensor(0)?.axes(&n.wholes(2)?)?)),
        "ExpandDims" => Tensor(1, |n| n.tensor(0)?.unsqueeze(&[n.whole(2)?])),
        "Squeeze" => Tensor(1, |n| n.tensor(0)?.squeeze(&n.tensor(0)?.reduced_axes(&n.wholes(2)?)?)),
        "BroadcastTo" => Tensor(1, |n| n.tensor(0)?.broadcast(&n.ints(2)?)),
        "Tile" => Tensor(1, |n| n.tensor(0)?.tile(&n.ints(2)?)),
        "Repeat" => Tensor(1, |n| n.along(3).and_then(|(x, axis)| x.repeat(axis, &n.int(2)?))),
        "Flip" => Tensor(1, |n| n.tensor(0)?.flip(&n.tensor(0)?.axes(&n.wholes(2)?)?)),
        "Roll" => Tensor(1, |n| {
            let x = n.tensor(0)?;
            x.map("roll.out", &items![&n.ints(2)?[..], &x.axes(&n.wholes(3)?)?[..]])
        }),
        "Tril" => Tensor(1, |n| n.tensor(0)?.triangle(n.whole(2)?, false)),
        "Triu" => Tensor(1, |n| n.tensor(0)?.triangle(n.whole(2)?, true)),
        "Concatenate" => Tensor(1, |n| Array::concat(&n.tensors(0)?, n.whole(2)?)),
        "Stack" => Tensor(1, |n| Array::stack(&n.tensors(0)?, n.whole(2)?)),
        "Split" => Rule::Other(split),
        "Pad" => Tensor(1, |n| {
            let edge = match &*n.text(3)? {
                "constant" => Edge::Fill(Scalar::Double(n.float(4, 0.0)?)),
                "edge" => Edge::Replicate,
                _ => bail!(Unsupported, "its mode is unknown; update pteron"),
            };
            n.tensor(0)?.pad(&n.ints(2)?, edge)
        }),
        "AsStrided" => Tensor(1, |n| {
            let (sizes, offset) = (n.ints(2)?, n.number(4, 0i64)?);
            n.tensor(0)?.map_to(
                "as_strided_copy.out",
                &items![&sizes[..], &n.ints(3)?[..], offset],
                n.b.dims(&sizes)?,
            )
        }),
        "Slice" => Tensor(1, |n| {
            let x = n.tensor(0)?;
            x.slice(x.axis(n.int(2)?.known()?)?, &n.int(3)?, &n.int(4)?, n.number(5, 1i32)?.into())
        }),
        "SliceUpdate" => Tensor(2, |n| {
            let (x, start, end) = (n.tensor(0)?, n.int(4)?, n.int(5)?);
            if start == end {
                return Ok(x);
            }
            x.with_slice(x.axis(n.int(3)?.known()?)?, &start, &end, n.number(6, 1i32)?.into(), n.tensor(1)?)
        }),
        "IndexCopy" => {
            Tensor(3, |n| n.along(4).and_then(|(x, axis)| x.put(axis, &[n.tensor(2)?], n.tensor(1)?, false)))
        }
        "Take" => Tensor(1, |n| {
            let ((x, axis), index) = (n.along(3)?, n.inner(2)?);
            match index.number(3, 0u8)? {
                0 => x.pick(axis, &index.number(0, 0i64)?.into()),
                1 => x.pick(axis, &index.variable(1)?.unwrap_or(crate::array::Item::None).int()?),
                _ => x.take(axis, index.tensor(2)?.wrapped(x, axis)?),
            }
        }),
        "TakeAlongAxis" => {
            Tensor(2, |n| n.along(3).and_then(|(x, axis)| x.take_along(axis, n.tensor(1)?.wrapped(x, axis)?)))
        }
        "ScatterAdd" => Tensor(3, |n| {
            let (x, axis) = n.along(4)?;
            x.put_along(axis, n.tensor(1)?.wrapped(x, axis)?, n.tensor(2)?, Some("sum"))
        }),
        "Gather" => Tensor(2, gather),
        _ => return None,
    })
}

fn split(n: &Node) -> Result<()> {
    let ((x, axis), slots, mut sizes) = (n.along(3)?, n.slots(1)?, n.ints(2)?);
    // One size is that of every part.
    if let [size] = &sizes[..] {
        sizes = vec![size.clone(); slots.len()];
    }
    ensure!(
        sizes.len() == slots.len(),
        InvalidFile,
        "it has {} sizes for {} parts",
        sizes.len(),
        slots.len()
    );
    slots
        .into_iter()
        .zip(x.split(axis, &sizes)?)
        .try_for_each(|(slot, part)| n.frame.set(slot, part.into(), None))
}

/// The result has the axes of the indices, and then all of the operand's, each of a given size.
fn gather<'b>(n: &Node<'b, '_>) -> Result<Array<'b>> {
    let (mut x, indices, sizes) = (n.tensor(0)?, n.tensors(1)?, n.wholes(4)?);
    let axes = x.axes(&n.wholes(3)?)?;
    ensure!(
        axes.len() == indices.len() && sizes.len() == x.rank(),
        InvalidFile,
        "its sizes do not fit {:?}",
        x.dims()
    );
    for (axis, (&size, dim)) in sizes.iter().zip(x.dims()).enumerate() {
        match axes.contains(&axis) {
            true => ensure!(size == 1, Unsupported, "it gathers slices of {size} along an indexed axis"),
            false if dim.is_fixed() && dim != Dim::fixed(natural(size)?) => {
                x = x.slice(axis, &Int::from(0i64), &size.into(), 1)?
            }
            false => {}
        }
    }
    let others = (0..x.rank()).filter(|axis| !axes.contains(axis));
    let picked = x.permute(&Vec::from_iter(axes.iter().copied().chain(others)))?.index(&indices)?;
    let leading = picked.rank() + axes.len() - x.rank();
    picked.unsqueeze(&Vec::from_iter(axes.iter().map(|&axis| (leading + axis) as i64)))
}
