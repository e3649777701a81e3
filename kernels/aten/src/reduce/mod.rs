//! Operators that work along axes: reductions, scans and sorts.

mod extreme;
pub(crate) mod moments;
mod rows;
mod scan;
mod sort;
mod sum;

family!(extreme, moments, scan, sort, sum);
