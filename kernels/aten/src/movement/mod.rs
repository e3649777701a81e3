//! Operators that make or move elements without computing on them.

pub(crate) mod copy;
mod create;
mod join;
mod pad;
mod random;
mod rearrange;
mod reshape;
mod slice;

family!(copy, create, join, pad, random, rearrange, reshape, slice);
