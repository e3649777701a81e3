//! Transforms between real signals and the first half of their spectra.
//!
//! An even signal is read as half as many complex numbers. Their spectrum mixes those of the even and of the odd
//! samples, which frequencies `k` and `len / 2 - k` together tell apart. An odd signal takes a whole transform.

use std::f64::consts::PI;
use std::sync::Arc;

use num_complex::Complex;

use crate::{Fft, Planned};

/// A plan for one length and one direction. Neither direction normalises.
pub struct RealFft<T> {
    len: usize,
    inner: Arc<dyn Fft<T>>,
    /// For an even length, one for each pair of frequencies from `k = 1` on.
    twiddles: Vec<Complex<T>>,
}

fn number<T: Planned>(value: f64) -> T {
    T::from_f64(value).expect("it is a float")
}

impl<T: Planned> RealFft<T> {
    /// Plans [`forward`](Self::forward), or else [`inverse`](Self::inverse), for signals of `len > 0`.
    pub fn new(len: usize, forward: bool) -> Self {
        if len % 2 == 1 {
            return Self { len, inner: T::complex(len, forward), twiddles: Vec::new() };
        }
        let twiddles = (1..len.div_ceil(4)).map(|k| {
            let (sin, cos) = (-2.0 * PI / len as f64 * k as f64).sin_cos();
            let (re, im) = if forward { (0.5 * cos, 0.5 * sin) } else { (cos, -sin) };
            Complex::new(number(re), number(im))
        });
        Self { len, inner: T::complex(len / 2, forward), twiddles: twiddles.collect() }
    }

    /// The elements of workspace that a transform needs.
    pub fn room(&self) -> usize {
        let inner = &self.inner;
        inner.len()
            + if self.is_odd() { inner.get_inplace_scratch_len() } else { inner.get_outofplace_scratch_len() }
    }

    fn is_odd(&self) -> bool {
        self.len % 2 == 1
    }

    /// Writes the first `len / 2 + 1` frequencies of `signal`.
    pub fn forward(&self, signal: &[T], spectrum: &mut [Complex<T>], workspace: &mut [Complex<T>]) {
        let (points, scratch) = workspace.split_at_mut(self.inner.len());
        let (half, zero) = (self.len / 2, T::zero());
        if self.is_odd() {
            points.iter_mut().zip(signal).for_each(|(point, &x)| *point = x.into());
            self.inner.process_with_scratch(points, scratch);
            spectrum.copy_from_slice(&points[..=half]);
            spectrum[0].im = zero;
            return;
        }
        // The transform destroys its input.
        points.copy_from_slice(bytemuck::cast_slice(signal));
        self.inner.process_outofplace_with_scratch(points, &mut spectrum[..half], scratch);
        let (Complex { re: evens, im: odds }, one_half) = (spectrum[0], number::<T>(0.5));
        (spectrum[0], spectrum[half]) = ((evens + odds).into(), (evens - odds).into());
        self.mix_pairs(&mut spectrum[1..half], |mean, turned| {
            let mean = mean * one_half;
            [mean + turned, Complex::new(mean.re - turned.re, turned.im - mean.im)]
        });
        if half.is_multiple_of(2) {
            spectrum[half / 2] = spectrum[half / 2].conj();
        }
    }

    /// Writes the signal that has these `len / 2 + 1` frequencies. As in PyTorch, the imaginary parts that no real
    /// signal has, at frequency 0 and at exactly `len / 2`, are ignored.
    pub fn inverse(&self, spectrum: &[Complex<T>], signal: &mut [T], workspace: &mut [Complex<T>]) {
        let (points, scratch) = workspace.split_at_mut(self.inner.len());
        let half = self.len / 2;
        if self.is_odd() {
            let (given, mirrored) = points.split_at_mut(half + 1);
            given.copy_from_slice(spectrum);
            given[0].im = T::zero();
            mirrored.iter_mut().zip(spectrum.iter().rev()).for_each(|(point, x)| *point = x.conj());
            self.inner.process_with_scratch(points, scratch);
            return signal.iter_mut().zip(points).for_each(|(y, point)| *y = point.re);
        }
        points.copy_from_slice(&spectrum[..half]);
        points[0] = Complex::new(spectrum[0].re + spectrum[half].re, spectrum[0].re - spectrum[half].re);
        self.mix_pairs(&mut points[1..], |mean, turned| {
            [mean - turned, Complex::new(mean.re + turned.re, -turned.im - mean.im)]
        });
        if half.is_multiple_of(2) {
            points[half / 2] = (points[half / 2] + points[half / 2]).conj();
        }
        self.inner.process_outofplace_with_scratch(points, bytemuck::cast_slice_mut(signal), scratch);
    }

    /// Replaces each `a` and its mirror image `b` by `mix(a + conj b, -i (a - conj b) twiddle)`.
    #[inline(always)]
    fn mix_pairs(&self, values: &mut [Complex<T>], mix: impl Fn(Complex<T>, Complex<T>) -> [Complex<T>; 2]) {
        let (front, back) = values.split_at_mut(self.twiddles.len());
        for ((a, b), twiddle) in front.iter_mut().zip(back.iter_mut().rev()).zip(&self.twiddles) {
            let (sum, difference) = (*a + *b, *a - *b);
            let turned = Complex::new(
                sum.im * twiddle.re + difference.re * twiddle.im,
                sum.im * twiddle.im - difference.re * twiddle.re,
            );
            [*a, *b] = mix(Complex::new(sum.re, difference.im), turned);
        }
    }
}
