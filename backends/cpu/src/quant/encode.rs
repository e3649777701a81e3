//! Computes on bytes what lies between two conversions.

use pteron_compute::Isa;
use pteron_graph::{Binary, Graph, Op, Pad, Pool, Reduction, Unary, ValueId};
use pteron_runtime::{DType, Scalar, Serial};

use super::{Affine, Clamped, Quant, Table, layers};

/// How many operations it looks back through.
const MAX_DEPTH: usize = 12;

pub(super) fn table(entry: impl Fn(u8) -> u8) -> Table {
    std::array::from_fn(|byte| entry(byte as u8))
}

/// Quantised elements as `u8` or as `i8`, which are 128 less.
pub(super) fn with_sign(graph: &mut Graph, value: ValueId, dtype: DType) -> Option<ValueId> {
    if graph[value].dtype == dtype {
        Some(value)
    } else {
        look_up(graph, value, table(|byte| byte ^ 0x80), dtype)
    }
}

/// Applies a table. Successive tables merge, and one that changes nothing is left out.
pub(super) fn look_up(graph: &mut Graph, value: ValueId, entries: Table, dtype: DType) -> Option<ValueId> {
    let (source, entries) = match Quant::behind(graph, value) {
        Some((Quant::Table(first, _), source)) => (source, first.map(|byte| entries[usize::from(byte)])),
        _ => (value, entries),
    };
    if graph[source].dtype == dtype && entries == table(|byte| byte) {
        return Some(source);
    }
    Quant::Table(Box::new(entries), dtype).add(graph, &[source])
}

/// The unsigned bytes nearest to a float value.
pub(super) fn encode(graph: &mut Graph, value: ValueId, to: Clamped, depth: usize) -> Option<ValueId> {
    in_bytes(graph, value, to, depth).or_else(|| Quant::Encode(to).add(graph, &[value]))
}

/// The same, if they can be had without computing the value in floats.
fn in_bytes(graph: &mut Graph, value: ValueId, to: Clamped, depth: usize) -> Option<ValueId> {
    if let Some((bytes, from)) = decoded(graph, value, 0) {
        return look_up(graph, bytes, table(|byte| to.byte(from.real(byte))), DType::U8);
    }
    // What has another user is computed in floats anyway.
    let (op, inputs) = graph.made_by(value).filter(|_| graph[value].uses() <= 1 && depth < MAX_DEPTH)?;
    let (mut op, inputs) = (op.clone(), inputs.to_vec());
    let to = match op.activation_mut().and_then(Option::take) {
        Some(Unary::Clamp { min, max }) => to.after_clamp(min, max),
        Some(_) => return None,
        None => to,
    };
    match (&op, &inputs[..]) {
        (&Op::Unary(Unary::Clamp { min, max }), &[x]) => {
            in_bytes(graph, x, to.after_clamp(min, max), depth + 1)
        }
        (&Op::Unary(function), &[x]) => {
            let (bytes, from) = decoded(graph, x, 0)?;
            let mut reals: [f32; 256] = std::array::from_fn(|byte| from.real(byte as u8));
            pteron_compute::unary_in_place(Isa::current(), function, &mut reals, &Serial);
            look_up(graph, bytes, reals.map(|real| to.byte(real)), DType::U8)
        }
        (Op::Concat(_), _) => {
            let parts =
                inputs.iter().map(|&part| encode(graph, part, to, depth + 1)).collect::<Option<Vec<_>>>()?;
            graph.add(op, &parts).ok()
        }
        (Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, _), &[a, b]) => {
            let ((a, a_affine), (b, b_affine)) = (decoded(graph, a, 0)?, decoded(graph, b, 0)?);
            Quant::Static(op, [a_affine, b_affine], to).add(graph, &[a, b])
        }
        (Op::Pool(Pool::Max, ..), &[x]) => {
            let (bytes, from) = decoded(graph, x, 0)?;
            let largest = Quant::Static(op, [from; 2], from.into()).add(graph, &[bytes])?;
            look_up(graph, largest, table(|byte| to.byte(from.real(byte))), DType::U8)
        }
        (_, &[x]) if is_mean(&op) || layers::takes_bytes(&op) => {
            let (bytes, from) = decoded(graph, x, 0)?;
            Quant::Static(op, [from; 2], to).add(graph, &[bytes])
        }
        (_, &[x]) => {
            let op = moving_bytes(&op, |fill| Some(to.byte(fill)))?;
            let bytes = in_bytes(graph, x, to, depth + 1)?;
            graph.add(op, &[bytes]).ok()
        }
        _ => None,
    }
}

/// The bytes that `value` was decoded from, rearranged as it has been since.
fn decoded(graph: &mut Graph, value: ValueId, depth: usize) -> Option<(ValueId, Affine)> {
    let (op, &[x]) = graph.made_by(value).filter(|_| depth < MAX_DEPTH)? else { return None };
    if let Some(Quant::Decode(from)) = op.private() {
        return Some((x, *from));
    }
    let op = moving_bytes(op, |_| Some(0)).map(|_| op.clone())?;
    let (bytes, from) = decoded(graph, x, depth + 1)?;
    let op = moving_bytes(&op, |fill| Some(from.byte(fill)).filter(|&byte| from.real(byte) == fill))?;
    Some((graph.add(op, &[bytes]).ok()?, from))
}

/// Whether it averages elements, and no padding.
fn is_mean(op: &Op) -> bool {
    match op {
        Op::Pool(Pool::AverageWithPadding, window, _) => [window.pad_before, window.pad_after] == [[0; 2]; 2],
        _ => matches!(op, Op::Pool(Pool::Average, ..) | Op::Reduce(Reduction::Mean, _)),
    }
}

/// The same operation for bytes, if it only moves elements and `encode` has a byte for its padding.
fn moving_bytes(op: &Op, encode: impl FnOnce(f32) -> Option<u8>) -> Option<Op> {
    match op {
        Op::Copy | Op::Reshape(_) | Op::Permute(_) | Op::Slice(_) | Op::Broadcast(_) => Some(op.clone()),
        Op::Pad(Pad { sizes, fill }) => Some(Op::Pad(Pad {
            sizes: sizes.clone(),
            fill: Scalar::Int(encode(fill.to_f64() as f32)?.into()),
        })),
        _ => None,
    }
}
