//! Operators that work along axes: reductions, scans, searches and sorts.

mod columns;
mod distance;
mod extreme;
pub(crate) mod moments;
pub(crate) mod rows;
mod scan;
mod search;
pub(crate) mod sort;
mod sum;

family!(distance, extreme, moments, scan, search, sort, sum);
