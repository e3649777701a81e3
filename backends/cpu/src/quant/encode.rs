//! Adds conversions to a graph, and computes on bytes what lies between two of them.

use pteron_compute::Isa;
use pteron_runtime::{DType, Result, Serial};

use super::{Affine, Clamped, Quant, Table, layers};
use crate::graph::{Binary, Graph, Op, Pad, Pool, Unary, ValueId};

/// How many operations it looks back through.
const MAX_DEPTH: usize = 12;

pub(super) fn table(entry: impl Fn(u8) -> u8) -> Table {
    std::array::from_fn(|byte| entry(byte as u8))
}

impl Graph {
    /// The unsigned bytes nearest to a float value.
    pub fn quantize(&mut self, value: ValueId, to: Clamped) -> Result<ValueId> {
        self.encode(value, to, 0)
    }

    /// What `u8` or `i8` elements mean.
    pub fn dequantize(&mut self, value: ValueId, from: Affine) -> Result<ValueId> {
        let bytes = self.with_sign(value, DType::U8)?;
        self.add(Op::Quant(Quant::Decode(from)), &[bytes])
    }

    /// Quantised elements as `u8` or as `i8`, which are 128 less.
    pub fn with_sign(&mut self, value: ValueId, dtype: DType) -> Result<ValueId> {
        if self[value].dtype == dtype {
            Ok(value)
        } else {
            self.look_up(value, table(|byte| byte ^ 0x80), dtype)
        }
    }

    /// Applies a table. Successive tables merge, and one that changes nothing is left out.
    pub(super) fn look_up(&mut self, value: ValueId, entries: Table, dtype: DType) -> Result<ValueId> {
        let (source, entries) = match self.made_by(value) {
            Some((Op::Quant(Quant::Table(first, _)), &[source])) => {
                (source, first.map(|byte| entries[usize::from(byte)]))
            }
            _ => (value, entries),
        };
        if self[source].dtype == dtype && entries == table(|byte| byte) {
            return Ok(source);
        }
        self.add(Op::Quant(Quant::Table(Box::new(entries), dtype)), &[source])
    }

    fn encode(&mut self, value: ValueId, to: Clamped, depth: usize) -> Result<ValueId> {
        self.in_bytes(value, to, depth).map_or_else(|| self.add(Op::Quant(Quant::Encode(to)), &[value]), Ok)
    }

    /// The bytes of `value`, if they can be had without computing it in floats.
    pub(super) fn in_bytes(&mut self, value: ValueId, to: Clamped, depth: usize) -> Option<ValueId> {
        if let Some((bytes, from)) = self.decoded(value, 0) {
            return self.look_up(bytes, table(|byte| to.byte(from.real(byte))), DType::U8).ok();
        }
        // What has another user is computed in floats anyway.
        let (op, inputs) = self.made_by(value).filter(|_| self[value].uses() <= 1 && depth < MAX_DEPTH)?;
        let (mut op, inputs) = (op.clone(), inputs.to_vec());
        let to = match op.activation_mut().and_then(Option::take) {
            Some(Unary::Clamp { min, max }) => to.after_clamp(min, max),
            Some(_) => return None,
            None => to,
        };
        match (&op, &inputs[..]) {
            (&Op::Unary(Unary::Clamp { min, max }), &[x]) => {
                self.in_bytes(x, to.after_clamp(min, max), depth + 1)
            }
            (&Op::Unary(function), &[x]) => {
                let (bytes, from) = self.decoded(x, 0)?;
                let mut reals: [f32; 256] = std::array::from_fn(|byte| from.real(byte as u8));
                pteron_compute::unary_in_place(Isa::current(), function, &mut reals, &Serial);
                self.look_up(bytes, reals.map(|real| to.byte(real)), DType::U8).ok()
            }
            (Op::Concat(_), _) => {
                let parts = inputs
                    .iter()
                    .map(|&part| self.encode(part, to, depth + 1).ok())
                    .collect::<Option<Vec<_>>>()?;
                self.add(op, &parts).ok()
            }
            (Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, _), &[a, b]) => {
                let ((a, a_affine), (b, b_affine)) = (self.decoded(a, 0)?, self.decoded(b, 0)?);
                self.add(Op::Quant(Quant::Static(Box::new(op), [a_affine, b_affine], to)), &[a, b]).ok()
            }
            (Op::Pool(Pool::Max, ..), &[x]) => {
                let (bytes, from) = self.decoded(x, 0)?;
                let largest = self
                    .add(Op::Quant(Quant::Static(Box::new(op), [from; 2], from.into())), &[bytes])
                    .ok()?;
                self.look_up(largest, table(|byte| to.byte(from.real(byte))), DType::U8).ok()
            }
            (_, &[x]) if is_mean(&op) || layers::takes_bytes(&op) => {
                let (bytes, from) = self.decoded(x, 0)?;
                self.add(Op::Quant(Quant::Static(Box::new(op), [from; 2], to)), &[bytes]).ok()
            }
            (_, &[x]) => {
                let op = moving_bytes(&op, |fill| Some(to.byte(fill)))?;
                let bytes = self.in_bytes(x, to, depth + 1)?;
                self.add(op, &[bytes]).ok()
            }
            _ => None,
        }
    }

    /// The bytes that `value` was decoded from, rearranged as it has been since.
    fn decoded(&mut self, value: ValueId, depth: usize) -> Option<(ValueId, Affine)> {
        let (op, &[x]) = self.made_by(value).filter(|_| depth < MAX_DEPTH)? else { return None };
        if let Op::Quant(Quant::Decode(from)) = op {
            return Some((x, *from));
        }
        moving_bytes(op, |_| Some(0))?;
        let op = op.clone();
        let (bytes, from) = self.decoded(x, depth + 1)?;
        let op = moving_bytes(&op, |fill| Some(from.byte(fill)).filter(|&byte| from.real(byte) == fill))?;
        Some((self.add(op, &[bytes]).ok()?, from))
    }
}

/// Whether it averages elements, and no padding.
fn is_mean(op: &Op) -> bool {
    match op {
        Op::Pool(Pool::AverageWithPadding, window, _) => [window.pad_before, window.pad_after] == [[0; 2]; 2],
        _ => matches!(op, Op::Pool(Pool::Average, ..) | Op::Mean(_)),
    }
}

/// The same operation for bytes, if it only moves elements and `encode` has a byte for its padding.
fn moving_bytes(op: &Op, encode: impl FnOnce(f32) -> Option<u8>) -> Option<Op> {
    match op {
        Op::Copy | Op::Reshape(_) | Op::Permute(_) | Op::Slice(_) | Op::Gather(_) => Some(op.clone()),
        Op::Pad(Pad { sizes, fill }) => {
            let fill = encode(f32::from_le_bytes(fill[..].try_into().ok()?))?;
            Some(Op::Pad(Pad { sizes: sizes.clone(), fill: vec![fill] }))
        }
        _ => None,
    }
}
