//! The weights with which interpolation along one axis mixes its inputs.

use pteron_runtime::Scratch;

use crate::support::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub struct Filter {
    pub cubic: bool,
    /// Whether the filter widens to cover every input when shrinking.
    pub antialias: bool,
    pub align_corners: bool,
}

/// For each output, `width` inputs and their weights.
pub struct Taps<'a, T> {
    pub width: usize,
    pub inputs: Scratch<'a, usize>,
    pub weights: Scratch<'a, T>,
}

/// Keys's cubic kernel at a distance, with the parameter `a`.
pub fn cubic<T: Real + Float>(distance: T, a: f64) -> T {
    let (x, number) = (distance.abs(), T::from_f64);
    if x < T::ONE {
        (number(a + 2.0) * x - number(a + 3.0)) * x * x + T::ONE
    } else if x >= number(2.0) {
        T::ZERO
    } else {
        (((x - number(5.0)) * x + number(8.0)) * x - number(4.0)) * number(a)
    }
}

impl Filter {
    /// Positions are computed in `T`, as PyTorch does, since their rounding shows in the result.
    pub fn taps<'a, T: Real + Float>(
        self,
        cx: &Context<'a>,
        input: usize,
        output: usize,
        factor: Option<f64>,
    ) -> Result<Taps<'a, T>> {
        let (number, half) = (|n: usize| T::from_i64(n as i64), T::from_f64(0.5));
        let scale = match factor {
            _ if self.align_corners && output == 1 => T::ZERO,
            _ if self.align_corners => number(input - 1) / number(output - 1),
            Some(factor) if factor > 0.0 => T::from_f64(1.0 / factor),
            _ => number(input) / number(output),
        };
        let (reach, stretch) = (1 + usize::from(self.cubic), scale.max(T::ONE));
        let support = number(reach) * stretch;
        let width = if self.antialias {
            (2.0 * support.as_f64().ceil() + 1.0).min(input as f64) as usize
        } else {
            2 * reach
        };
        let len = width.saturating_mul(output);
        let mut taps = Taps { width, inputs: cx.scratch(len)?, weights: cx.scratch::<T>(len)? };
        let rows = taps.inputs.chunks_exact_mut(width).zip(taps.weights.chunks_exact_mut(width));
        for (index, (inputs, weights)) in rows.enumerate() {
            let center = scale * (number(index) + half);
            if self.antialias {
                let edge = |at: T| ((at + half).as_f64() as usize).min(input);
                let (first, end) = (edge(center - support), edge(center + support));
                for (position, (input, weight)) in (first..).zip(inputs.iter_mut().zip(&mut *weights)) {
                    let distance = (number(position) - center + half) / stretch;
                    let shape = if self.cubic {
                        cubic(distance, -0.5)
                    } else {
                        (T::ONE - distance.abs()).max(T::ZERO)
                    };
                    (*input, *weight) =
                        if position < end { (position, shape) } else { (end.saturating_sub(1), T::ZERO) };
                }
                let total = weights.iter().copied().fold(T::ZERO, T::plus);
                weights.iter_mut().filter(|_| total != T::ZERO).for_each(|weight| *weight = *weight / total);
                continue;
            }
            let source = if self.align_corners { scale * number(index) } else { center - half };
            let source = if self.cubic { source } else { source.max(T::ZERO) };
            let below = source.floor().as_i64().clamp(-1, input as i64 - 1);
            let fraction = (source - T::from_i64(below)).max(T::ZERO).min(T::ONE);
            for (step, (position, weight)) in (1 - reach as i64..).zip(inputs.iter_mut().zip(weights)) {
                let distance = T::from_i64(step) - fraction;
                *position = (below + step).clamp(0, input as i64 - 1) as usize;
                *weight = match step {
                    _ if self.cubic => cubic(distance, -0.75),
                    0 => T::ONE - fraction,
                    _ => fraction,
                };
            }
        }
        Ok(taps)
    }
}

impl<T: Real + Float> Taps<'_, T> {
    /// Rounds the weights to 16-bit fixed point, in which PyTorch resizes bytes.
    pub fn make_fixed_point(&mut self) {
        // Taps that were clamped to one input count as one.
        for (inputs, weights) in
            self.inputs.chunks_exact(self.width).zip(self.weights.chunks_exact_mut(self.width))
        {
            for tap in (1..self.width).filter(|&tap| inputs[tap] == inputs[tap - 1]) {
                (weights[tap - 1], weights[tap]) = (T::ZERO, weights[tap - 1] + weights[tap]);
            }
        }
        let largest = self.weights.iter().copied().fold(T::ZERO, T::max).as_f64();
        let bits = (0..22).find(|bits| 0.5 + largest * f64::from(2 << bits) >= 32768.0).unwrap_or(22);
        let unit = T::from_i64(1 << bits);
        self.weights.iter_mut().for_each(|weight| *weight = (*weight * unit).round() / unit);
    }

    /// Resizes the middle axis of `[outer, input, inner]`.
    pub fn apply(&self, cx: &Context, x: &[T], sizes: [usize; 2], out: &mut [T]) -> Result<()> {
        if T::DTYPE != DType::F32 {
            self.apply_one_by_one(cx, x, sizes, out);
            return Ok(());
        }
        let mix = compute::Mix {
            width: self.width,
            inputs: &self.inputs,
            weights: bytemuck::cast_slice(&self.weights),
        };
        let mut scratch = cx.scratch(mix.scratch_len(x.len(), sizes, cx.threads().threads()))?;
        let (x, out) = (bytemuck::cast_slice(x), bytemuck::cast_slice_mut(out));
        mix.run(Isa::current(), (x, sizes), out, &mut scratch, cx.threads());
        Ok(())
    }

    fn apply_one_by_one(&self, cx: &Context, x: &[T], [input, inner]: [usize; 2], out: &mut [T]) {
        let (width, inputs, weights) = (self.width, &*self.inputs, &*self.weights);
        let output = inputs.len() / width;
        let taps = |index: usize| inputs[index * width..][..width].iter().zip(&weights[index * width..]);
        if inner == 1 {
            return for_rows(cx.threads(), out, output, inputs.len(), &|first, rows| {
                for (row, x) in rows.chunks_exact_mut(output).zip(x[first * input..].chunks_exact(input)) {
                    for (index, y) in row.iter_mut().enumerate() {
                        *y = taps(index).fold(T::ZERO, |sum, (&input, &weight)| sum + x[input] * weight);
                    }
                }
            });
        }
        for_rows(cx.threads(), out, inner, (inner / 4 + 1).saturating_mul(width), &|first, rows| {
            for (index, row) in (first..).zip(rows.chunks_exact_mut(inner)) {
                row.fill(T::ZERO);
                for (&position, &weight) in taps(index % output) {
                    let x = &x[(index / output * input + position) * inner..];
                    row.iter_mut().zip(x).for_each(|(y, &x)| *y = *y + x * weight);
                }
            }
        });
    }
}
