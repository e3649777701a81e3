//! The part of an input plane that each element of a pooled plane is made from.

use pteron_runtime::Scratch;

use crate::support::prelude::*;
use crate::support::window::{Window, WindowArgs, entry};

/// Along one axis: the first input, how many there are, and how many with the padding.
type Span = [usize; 3];

/// The inputs of one output.
pub struct Region<'a> {
    spans: [&'a Span; 3],
    regions: &'a Table<'a>,
}

impl Region<'_> {
    /// Calls `visit` with the offset of each input, in row-major order.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        let ([z, y, x], steps) = (self.spans, self.regions.steps);
        let first = self.first();
        for depth in 0..z[1] {
            for row in 0..y[1] {
                let start = first + depth * steps[0] + row * steps[1];
                (0..x[1]).for_each(|column| visit(start + column * steps[2]));
            }
        }
    }

    /// Adds up the inputs, which averaging never dilates, in several chains.
    #[inline(always)]
    pub fn sum<T: Real>(&self, plane: &[T]) -> f64 {
        let ([z, y, x], steps, mut sums) = (self.spans, self.regions.steps, [0.0; 8]);
        let mut rest = 0.0;
        for depth in 0..z[1] {
            for row in 0..y[1] {
                let (chunks, tail) =
                    plane[self.first() + depth * steps[0] + row * steps[1]..][..x[1]].as_chunks::<8>();
                chunks
                    .iter()
                    .for_each(|chunk| sums.iter_mut().zip(chunk).for_each(|(sum, x)| *sum += x.as_f64()));
                rest += tail.iter().fold(0.0, |sum, x| sum + x.as_f64());
            }
        }
        if x[1] < 8 { rest } else { sums.iter().sum::<f64>() + rest }
    }

    #[inline(always)]
    pub fn first(&self) -> usize {
        self.spans[0][0] + self.spans[1][0] + self.spans[2][0]
    }

    #[inline(always)]
    pub fn count(&self, with_padding: bool) -> usize {
        volume(&self.spans.map(|span| span[1 + usize::from(with_padding)]))
    }
}

/// The regions of a plane.
pub struct Table<'a> {
    axes: [&'a [Span]; 3],
    /// The distance between neighbouring inputs of a region, along each axis.
    steps: [usize; 3],
    /// The elements of an input plane.
    pub inputs: usize,
}

impl Table<'_> {
    pub fn outputs(&self) -> usize {
        volume(&self.axes.map(<[Span]>::len))
    }

    /// Calls `visit` with each region and its entry in `plane`.
    #[inline(always)]
    pub fn for_each<T>(&self, plane: impl IntoIterator<Item = T>, mut visit: impl FnMut(Region, T)) {
        let mut plane = plane.into_iter();
        for z in self.axes[0] {
            for y in self.axes[1] {
                for (x, item) in self.axes[2].iter().zip(&mut plane) {
                    visit(Region { spans: [z, y, x], regions: self }, item);
                }
            }
        }
    }
}

/// How the last axes of a tensor are pooled.
pub struct Pooling {
    /// `None` for adaptive pooling.
    pub window: Option<Window>,
    inputs: [usize; 3],
    outputs: [usize; 3],
    /// Of the whole result.
    pub shape: Shape,
}

impl Pooling {
    fn split(shape: &[usize], rank: usize) -> Result<(&[usize], &[usize])> {
        ensure!(
            (rank + 1..=rank + 2).contains(&shape.len()) && !shape[shape.len() - rank..].contains(&0),
            "shape {shape:?} is not channels of {rank} axes that are not empty, with or without a batch"
        );
        Ok(shape.split_at(shape.len() - rank))
    }

    pub fn sliding(
        shape: &[usize],
        rank: usize,
        kernel: &[i64],
        args: WindowArgs,
        ceil: bool,
    ) -> Result<Self> {
        let ((leading, size), mut taps) = (Self::split(shape, rank)?, Shape::default());
        (0..rank).try_for_each(|axis| taps.push(entry("kernel", kernel, axis, rank, 1)?))?;
        let stride = if args.stride.is_empty() { kernel } else { args.stride };
        let window = Window::over(size, &taps, WindowArgs { stride, ..args }, ceil)?;
        ensure!(
            window.axes.iter().all(|slide| slide.pad <= slide.span() / 2),
            "the padding {:?} is more than half of the kernel {kernel:?}",
            args.padding
        );
        let (inputs, outputs) =
            (window.axes.map(|slide| slide.input), window.axes.map(|slide| slide.windows));
        Ok(Self {
            window: Some(window),
            inputs,
            outputs,
            shape: window.shape(leading, |slide| slide.windows)?,
        })
    }

    pub fn adaptive(shape: &[usize], rank: usize, wanted: &[i64]) -> Result<Self> {
        let ((leading, size), mut inputs, mut outputs) = (Self::split(shape, rank)?, [1; 3], [1; 3]);
        inputs[3 - rank..].copy_from_slice(size);
        for axis in 0..rank {
            outputs[3 - rank + axis] = entry("output size", wanted, axis, rank, 0)?;
        }
        Ok(Self {
            window: None,
            inputs,
            outputs,
            shape: leading.spliced(leading.len(), 0, &outputs[3 - rank..])?,
        })
    }

    /// The spans of each axis, one axis after another. The result must not be empty.
    pub fn spans<'a>(&self, cx: &Context<'a>) -> Result<Scratch<'a, Span>> {
        let mut spans = cx.scratch(self.outputs.iter().sum())?;
        let places = (0..3).flat_map(|axis| (0..self.outputs[axis]).map(move |index| (axis, index)));
        for (span, (axis, index)) in spans.iter_mut().zip(places) {
            let [first, count, padded] = match &self.window {
                Some(window) => {
                    let (slide, taps) = (&window.axes[axis], window.axes[axis].taps(index));
                    let padded = slide.kernel.min(slide.input + 2 * slide.pad - index * slide.stride);
                    [if taps.is_empty() { 0 } else { slide.at(index, taps.start) }, taps.len(), padded]
                }
                None => {
                    let [index, input, output] =
                        [index, self.inputs[axis], self.outputs[axis]].map(|n| n as u128);
                    let (first, end) = (index * input / output, ((index + 1) * input).div_ceil(output));
                    [first, end - first, end - first].map(|n| n as usize)
                }
            };
            *span = [first * volume(&self.inputs[axis + 1..]), count, padded];
        }
        Ok(spans)
    }

    pub fn table<'a>(&self, spans: &'a [Span]) -> Table<'a> {
        let (z, rest) = spans.split_at(self.outputs[0]);
        let (y, x) = rest.split_at(self.outputs[1]);
        let dilation = |axis: usize| self.window.map_or(1, |window| window.axes[axis].dilation);
        let steps = [0, 1, 2].map(|axis| volume(&self.inputs[axis + 1..]).saturating_mul(dilation(axis)));
        Table { axes: [z, y, x], steps, inputs: volume(&self.inputs) }
    }
}
