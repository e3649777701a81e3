//! Operators that find elements by tensors of indices or by masks.

mod advanced;
mod bag;
mod gather;
mod mask;
mod scatter;

family!(advanced, bag, gather, mask, scatter);

use crate::support::prelude::*;

/// The position that `index` names, for operators that do not count from the end.
#[inline]
fn plain_position(index: i64, axis: usize, size: usize) -> Result<usize> {
    let position = usize::try_from(index).ok().filter(|&position| position < size);
    position.ok_or_else(|| error!("index {index} is out of range for axis {axis}, of size {size}"))
}

/// The row of an embedding table that `index` names.
#[inline]
pub(crate) fn row_of(index: i64, rows: usize) -> Result<usize> {
    let row = usize::try_from(index).ok().filter(|&row| row < rows);
    row.ok_or_else(|| error!("index {index} is out of range for {rows} rows"))
}
