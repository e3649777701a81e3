//! A constant of the ONNX graph. It stays in its file, and is only rearranged as it is written.

use std::io::{self, Write};

use pteron::{Bytes, DType, Result, ensure};
use pteron_graph::View;
use pteron_runtime::element_count;

use super::proto;
use crate::model::Pieces;

/// Constants of up to this many bytes are compared by their contents, and the rest by their place.
const SMALL: usize = 64;

#[derive(Clone, Debug)]
pub struct Constant {
    pub dtype: DType,
    /// Stays inside `bytes`.
    view: View,
    bytes: Bytes,
}

impl Constant {
    /// `bytes` are row-major, and must fit the shape.
    pub fn new(dtype: DType, shape: &[usize], bytes: Bytes) -> Self {
        Self { dtype, view: View::dense(shape), bytes }
    }

    pub fn of(source: &pteron_graph::Constant) -> Result<Self> {
        ensure!(!source.has_fields(), "opset 10 has no {}-bit weights", source.bits());
        proto::type_code(source.dtype())?;
        Ok(Self { dtype: source.dtype(), view: source.view().clone(), bytes: source.storage().clone() })
    }

    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    pub fn byte_len(&self) -> usize {
        self.view.count() * self.dtype.size()
    }

    /// Whether it is one element, with no bit set.
    pub fn is_zero(&self) -> bool {
        let width = self.dtype.size();
        self.view.count() == 1
            && self.bytes[self.view.offset * width..][..width].iter().all(|&byte| byte == 0)
    }

    /// Axis `i` of the result is axis `order[i]`. `None` unless that is a permutation of all the axes.
    pub fn transposed(&self, order: &[usize]) -> Option<Self> {
        let is_valid =
            order.len() == self.shape().len() && (0..order.len()).all(|axis| order.contains(&axis));
        is_valid.then(|| Self { view: self.view.permute(order), ..self.clone() })
    }

    /// `None` unless strides can express it.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        element_count(shape).filter(|&count| count > 0)?;
        Some(Self { view: self.view.reshape(shape)?, ..self.clone() })
    }

    /// Writes the elements in row-major order.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let width = self.dtype.size();
        if self.view.is_contiguous() {
            let start = self.view.offset * width;
            return Pieces::from(self.bytes.slice(start..start + self.byte_len()).unwrap_or_default())
                .write_to(out);
        }
        let mut written = Ok(());
        self.view.for_each_run(&mut |start, len, stride| {
            if written.is_ok() {
                let mut offsets = (0..len).map(|index| (start + index * stride) * width);
                written = offsets.try_for_each(|offset| out.write_all(&self.bytes[offset..][..width]));
            }
        });
        self.bytes.release();
        written
    }

    /// Bytes that no different constant has. No large weight is read to find them.
    pub fn identity(&self) -> Vec<u8> {
        let runs = self.view.runs().into_iter().flat_map(<[usize; 2]>::from);
        let head = [self.dtype as usize, self.bytes.len(), self.view.offset, self.shape().len()];
        let numbers = head.into_iter().chain(self.shape().iter().copied()).chain(runs);
        let address = self.bytes.as_ptr().addr().to_le_bytes();
        let contents = if self.bytes.len() <= SMALL { &self.bytes[..] } else { &address };
        numbers.flat_map(usize::to_le_bytes).chain(contents.iter().copied()).collect()
    }
}
