//! Adds up a method's weights, wherever they are stored.

use std::collections::HashSet;

use pteron_graph::Constant;
use pteron_import::Subgraph;

use super::typed;
use crate::model::{Data, Method, Tensor, Value};

/// Ordered by size.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    pub bytes: u64,
    pub label: String,
}

impl Weight {
    pub fn of_tensor(tensor: &Tensor) -> Self {
        Self {
            bytes: tensor.byte_len().unwrap_or(0) as u64,
            label: typed(tensor.dtype, &tensor.shape, false),
        }
    }

    pub fn of_constant(constant: &Constant) -> Self {
        let (count, dtype, shape) = (constant.view().count() as u64, constant.dtype(), constant.shape());
        let bytes = count.saturating_mul(constant.bits() as u64).div_ceil(8);
        let name = if constant.has_fields() { format!("int{}", constant.bits()) } else { dtype.to_string() };
        Self { bytes, label: typed(name, shape, false) }
    }
}

/// Counts once what several tensors or payloads share.
#[derive(Default)]
pub struct Total {
    pub bytes: u64,
    addresses: HashSet<usize>,
    keys: HashSet<String>,
}

impl Total {
    pub fn add_method(&mut self, method: &Method) {
        for value in &method.values {
            let Value::Tensor(tensor) = value else { continue };
            let is_new = match (&tensor.data, &tensor.name) {
                _ if !tensor.is_constant() || tensor.byte_len() == Some(0) => false,
                (Data::Stored(bytes), _) => self.addresses.insert(bytes.as_ptr().addr()),
                (_, key) => key.as_ref().is_none_or(|key| self.keys.insert(key.clone())),
            };
            self.add_if(is_new, tensor.byte_len().unwrap_or(0) as u64);
        }
    }

    /// For a payload that has not been added before.
    pub fn add_payload(&mut self, payload: &dyn Subgraph) {
        for (key, bytes) in payload.constant_sizes() {
            let is_new = key.is_none_or(|key| self.keys.insert(key.into()));
            self.add_if(is_new, bytes);
        }
    }

    fn add_if(&mut self, is_new: bool, bytes: u64) {
        self.bytes = self.bytes.saturating_add(if is_new { bytes } else { 0 });
    }
}
