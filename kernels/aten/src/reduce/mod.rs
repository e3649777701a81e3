//! Operators that work along axes: reductions, scans and sorts.

mod distance;
mod extreme;
pub(crate) mod moments;
pub(crate) mod rows;
mod scan;
mod sort;
mod sum;

family!(distance, extreme, moments, scan, sort, sum);
