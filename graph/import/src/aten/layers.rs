//! Products, convolutions and norms, on f32. So are layers with 16-bit weights, between casts: like PyTorch's, they
//! sum in f32 and round once. The rest stay calls.

use pteron_graph::{Binary, Constant, ConvShape, Dim, Filter, Form, Norm, Op, Unary, ValueId, Window};
use pteron_runtime::DType;

use super::Instruction;

pub(super) struct Convolution<'a> {
    pub stride: &'a [i64],
    pub padding: &'a [i64],
    pub dilation: &'a [i64],
    pub is_transposed: bool,
    pub extra: &'a [i64],
    pub groups: i64,
}

/// One number for both axes, or one for each.
pub(super) fn pair(items: &[i64]) -> Option<[usize; 2]> {
    let (&[both @ first] | &[first, both]) = items else { return None };
    Some([usize::try_from(first).ok()?, usize::try_from(both).ok()?])
}

impl Instruction<'_> {
    pub(super) fn add_on_f32(&mut self, op: Op, inputs: &[ValueId]) -> Option<ValueId> {
        inputs.iter().all(|&input| self.graph[input].dtype == DType::F32).then(|| self.add(op, inputs))?
    }

    /// Runs a layer, whose second operand is its weights, in f32.
    fn widened(
        &mut self,
        operands: &[ValueId],
        layer: &dyn Fn(&mut Self, &[ValueId]) -> Option<ValueId>,
    ) -> Option<ValueId> {
        let (weights, dtype) = (&self.graph[operands[1]], self.graph[operands[1]].dtype);
        if !weights.is_narrow()
            || !weights.is_settled
            || operands.iter().any(|&x| self.graph[x].dtype != dtype)
        {
            return layer(self, operands);
        }
        let wide =
            operands.iter().map(|&x| self.graph.cast(x, DType::F32).ok()).collect::<Option<Vec<_>>>()?;
        let result = layer(self, &wide)?;
        self.graph.cast(result, dtype).ok()
    }

    /// Runs an operation whose first operand is NCHW images.
    pub(super) fn on_images(&mut self, op: Op, operands: &mut [ValueId]) -> Option<ValueId> {
        operands[0] = self.graph.permute(operands[0], &[0, 2, 3, 1]).ok()?;
        let result = self.add_on_f32(op, operands)?;
        self.graph.permute(result, &[0, 3, 1, 2]).ok()
    }

    pub(super) fn static_image(&self, x: ValueId) -> Option<[usize; 4]> {
        self.fixed_shape(x)?.try_into().ok().filter(|_| self.graph[x].count() > 0)
    }

    /// The product of operands that have this rank, and do not broadcast.
    pub(super) fn product(&mut self, a: ValueId, b: ValueId, rank: usize) -> Option<ValueId> {
        let [left, right] = [a, b].map(|operand| self.graph[operand].bounds());
        (left.len() == rank && right.len() == rank && left[..rank - 2] == right[..rank - 2])
            .then(|| self.add_on_f32(Op::MatMul, &[a, b]))?
    }

    pub(super) fn linear(&mut self, operands: &[ValueId]) -> Option<ValueId> {
        self.widened(operands, &|c, operands| {
            let product = c.product(operands[0], operands[1], 2)?;
            c.scale_and_shift(product, [None, operands.get(2).copied()])
        })
    }

    pub(super) fn softmax(&mut self, x: ValueId, axis: i64) -> Option<ValueId> {
        (self.axis(x, axis)? + 1 == self.graph[x].rank()).then(|| self.add_on_f32(Op::Softmax, &[x]))?
    }

    pub(super) fn resize(
        &mut self,
        x: ValueId,
        size: Option<&[i64]>,
        aligns_corners: bool,
        factors: Option<&[f64]>,
    ) -> Option<ValueId> {
        let size = self.new_size(x, size, factors)?;
        self.on_images(Op::Resize(size, aligns_corners), &mut [x])
    }

    /// The height and width of a resized image. Factors must give whole sizes, or they would place its pixels otherwise.
    fn new_size(&self, x: ValueId, size: Option<&[i64]>, factors: Option<&[f64]>) -> Option<[usize; 2]> {
        let scaled = |len: usize, factor: f64| {
            Some((len as f64 * factor) as usize).filter(|&new| new as f64 == len as f64 * factor)
        };
        match (size, factors) {
            (Some(size @ [_, _]), None) => pair(size),
            (None, Some(&[down, across])) => {
                let [_, _, height, width] = self.static_image(x)?;
                Some([scaled(height, down)?, scaled(width, across)?])
            }
            _ => None,
        }
    }

    /// Nearest upsampling by whole factors, which is a broadcast.
    pub(super) fn repeat_pixels(
        &mut self,
        x: ValueId,
        size: Option<&[i64]>,
        factors: Option<&[f64]>,
    ) -> Option<ValueId> {
        let [batch, channels, height, width] = self.static_image(x)?;
        let size = self.new_size(x, size, factors)?;
        let factor =
            |from: usize, to: usize| Some(to / from).filter(|&factor| factor > 0 && factor * from == to);
        let repeated = [batch, height, factor(height, size[0])?, width, factor(width, size[1])?, channels];
        let pixels = self.graph.permute(x, &[0, 2, 3, 1]).ok()?;
        let apart = self.graph.reshape(pixels, &[batch, height, 1, width, 1, channels]).ok()?;
        let copies = self.add(Op::Broadcast(Dim::of_bounds(&repeated, false)), &[apart])?;
        let images = self.graph.reshape(copies, &[batch, size[0], size[1], channels]).ok()?;
        self.graph.permute(images, &[0, 3, 1, 2]).ok()
    }

    pub(super) fn convolve(
        &mut self,
        mut x: ValueId,
        filter: ValueId,
        bias: Option<ValueId>,
        settings: Convolution,
    ) -> Option<ValueId> {
        // A line is an image of height 1.
        let ([first, second, height, width], is_line) = match self.fixed_shape(filter)?[..] {
            [first, second, width] if self.graph[x].rank() == 3 => ([first, second, 1, width], true),
            [first, second, height, width] => ([first, second, height, width], false),
            _ => return None,
        };
        let sizes = |items: &[i64], height: usize| match (items, is_line) {
            (&[size], true) => Some([height, usize::try_from(size).ok()?]),
            (sizes, false) => pair(sizes),
            _ => None,
        };
        let (stride, pad, dilation) =
            (sizes(settings.stride, 1)?, sizes(settings.padding, 0)?, sizes(settings.dilation, 1)?);
        let window = Window { kernel: [height, width], stride, dilation, pad_before: pad, pad_after: pad };
        let groups = usize::try_from(settings.groups).ok()?;
        let others = second.checked_mul(groups)?;
        let (form, shape, axes): (_, &[usize], &[usize]) = if settings.is_transposed {
            let form = Form::Transposed(
                ConvShape { window, groups, inputs: first, outputs: others },
                sizes(settings.extra, 0)?,
            );
            (form, &[groups, first.checked_div(groups)?, second, height, width], &[0, 2, 3, 4, 1])
        } else {
            let form = Form::Conv(ConvShape { window, groups, inputs: others, outputs: first });
            (form, &[first, second, height, width], &[0, 2, 3, 1])
        };
        let filter = if self.graph[filter].rank() == shape.len() {
            filter
        } else {
            self.graph.reshape(filter, shape).ok()?
        };
        let filter = self.graph.permute(filter, axes).ok()?;
        if is_line {
            x = self.graph.regroup(x, [Some(0), Some(1), None, Some(2)]).ok()?;
        }
        let (operands, op) = (
            Vec::from_iter([x, filter].into_iter().chain(bias)),
            Op::Filter(Filter { form, is_dynamic: false }),
        );
        let result =
            self.widened(&operands, &|c, operands| c.on_images(op.clone(), &mut operands.to_vec()))?;
        if is_line { self.graph.regroup(result, [0, 1, 3].map(Some)).ok() } else { Some(result) }
    }

    /// Whether each is an f32 vector of this length.
    fn are_vectors(&self, values: &[Option<ValueId>], len: usize) -> bool {
        values
            .iter()
            .flatten()
            .all(|&v| self.graph[v].dtype == DType::F32 && self.graph[v].shape == [Dim::fixed(len)])
    }

    /// The numbers of those that are present, if all of those are constants.
    fn numbers<const N: usize>(&self, values: [Option<ValueId>; N]) -> Option<[Option<Vec<f32>>; N]> {
        let all = values.map(|value| self.graph[value?].constant.as_deref()?.floats().ok());
        all.iter().zip(values).all(|(numbers, value)| numbers.is_some() == value.is_some()).then_some(all)
    }

    /// `x × factor + term`, without whichever is absent.
    fn scale_and_shift(&mut self, x: ValueId, [factor, term]: [Option<ValueId>; 2]) -> Option<ValueId> {
        [(Binary::Mul, factor), (Binary::Add, term)].into_iter().try_fold(x, |x, (function, operand)| {
            operand.map_or(Some(x), |operand| self.add(Op::Binary(function, None), &[x, operand]))
        })
    }

    pub(super) fn layer_norm(
        &mut self,
        x: ValueId,
        shape: &[i64],
        weights: [Option<ValueId>; 2],
        epsilon: f64,
    ) -> Option<ValueId> {
        let columns = self.graph[x].shape.last()?.bound;
        if shape != [columns as i64] || !self.are_vectors(&weights, columns) {
            return None;
        }
        let ([gamma, beta], rest) =
            self.numbers(weights).map_or(([None, None], weights), |numbers| (numbers, [None; 2]));
        let result = self.add_on_f32(
            Op::Norm(Norm { subtracts_mean: true, epsilon: epsilon as f32, gamma, beta }),
            &[x],
        )?;
        self.scale_and_shift(result, rest)
    }

    /// A factor and a term for each channel, which the layer before will take in if it can.
    pub(super) fn batch_norm(
        &mut self,
        x: ValueId,
        [gamma, beta]: [Option<ValueId>; 2],
        [mean, variance]: [ValueId; 2],
        epsilon: f64,
    ) -> Option<ValueId> {
        let (channels, all) = (self.graph[x].shape.get(1)?.bound, [gamma, beta, Some(mean), Some(variance)]);
        // Statistics that change would cost several steps in each run, where the kernel takes one.
        if !self.are_vectors(&all, channels)
            || !all.iter().flatten().all(|&vector| self.graph[vector].is_settled)
        {
            return None;
        }
        let mut shape = vec![1; self.graph[x].rank()];
        shape[1] = channels;
        let vectors = match self.numbers(all) {
            Some(numbers) => {
                let constant =
                    |numbers: Vec<f32>| self.graph.constant(Constant::of_floats(&numbers, &shape).ok()?).ok();
                factors_and_terms(&numbers, channels, epsilon).map(constant)
            }
            None => {
                let epsilon = self.graph.scalar(epsilon as f32).ok();
                let padded = self.scale_and_shift(variance, [None, Some(epsilon?)])?;
                let inverse = self.unary(Unary::Rsqrt, padded)?;
                let (factor, shift) =
                    (self.scale_and_shift(inverse, [gamma, None])?, self.unary(Unary::Neg, mean)?);
                let term = self.scale_and_shift(shift, [Some(factor), beta])?;
                [factor, term].map(|vector| self.graph.reshape(vector, &shape).ok())
            }
        };
        self.scale_and_shift(x, [Some(vectors[0]?), Some(vectors[1]?)])
    }
}

/// Batch norm's arithmetic on its weights and statistics, in f64 so that each result is rounded once.
fn factors_and_terms(
    [gamma, beta, mean, variance]: &[Option<Vec<f32>>; 4],
    channels: usize,
    epsilon: f64,
) -> [Vec<f32>; 2] {
    let each = (0..channels).map(|channel| {
        let of =
            |numbers: &Option<Vec<f32>>, absent| f64::from(numbers.as_ref().map_or(absent, |n| n[channel]));
        let factor = of(gamma, 1.0) / (of(variance, 1.0) + epsilon).sqrt();
        (factor as f32, (of(beta, 0.0) - of(mean, 0.0) * factor) as f32)
    });
    each.unzip().into()
}
