//! Fourier transforms, of any size and over any axes.

mod fft;
mod plans;

family!(fft);
