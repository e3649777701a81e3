//! Operators that resize, resample or assemble images.

mod filter;
mod fold;
mod grid_sample;
mod upsample;

family!(fold, grid_sample, upsample);
