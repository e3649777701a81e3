//! SIMD arithmetic on slices. This crate knows no tensor and owns no thread.
#![no_std]
