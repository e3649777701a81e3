//! Products, convolutions, pools and norms on f32.

use pteron_runtime::DType;
use pteron_runtime::plan::Operand;

use super::Claim;
use crate::graph::{Argument, Binary, Constant, Conv, ConvShape, Norm, Op, Pool, ValueId, View, Window};
use crate::quant::Stored;

pub(super) fn claim(c: &mut Claim) -> Option<ValueId> {
    let (call, x) = (c.call, c.tensor(0)?);
    match call.name() {
        "mm.out" => product(c, 0, 2),
        "bmm.out" => product(c, 0, 3),
        "addmm.out" if call.number(3)? == 1.0 && call.number(4)? == 1.0 => {
            let product = product(c, 1, 2)?;
            c.add(Op::Binary(Binary::Add, None), &[product, x])
        }
        "convolution.out" => convolution(c, x),
        "_native_batch_norm_legit_no_training.out" => batch_norm(c, x),
        "native_layer_norm.out" => layer_norm(c, x),
        "_softmax.out" if c.axis(x, call.int(1)?)? + 1 == c.graph[x].rank() => c.add(Op::Softmax, &[x]),
        "mean.out" if call.is_none(3) => mean(c, x),
        "max_pool2d_with_indices.out" => {
            let mut window = Window { dilation: pair(call.ints(4)?)?, ..pool_window(c)? };
            if call.flag(5)? {
                round_up(&mut window, static_image(c, x)?)?;
            }
            on_images(c, x, Op::Pool(Pool::Max, window, None))
        }
        "avg_pool2d.out" if !call.flag(4)? && call.is_none(6) => {
            let kind = if call.flag(5)? { Pool::AverageWithPadding } else { Pool::Average };
            on_images(c, x, Op::Pool(kind, pool_window(c)?, None))
        }
        "upsample_nearest2d.vec_out" => repeat_pixels(c, x),
        "upsample_bilinear2d.vec_out" if call.is_none(3) => {
            on_images(c, x, Op::Resize(pair(call.ints(1).filter(|size| size.len() == 2)?)?, call.flag(2)?))
        }
        _ => None,
    }
}

/// The product of the arguments at `first` and after it, which have this rank and do not broadcast.
fn product(c: &mut Claim, first: usize, rank: usize) -> Option<ValueId> {
    let operands = [c.tensor(first)?, c.tensor(first + 1)?];
    let [a, b] = operands.map(|operand| c.graph[operand].bounds());
    (a.len() == rank && b.len() == rank && a[..rank - 2] == b[..rank - 2])
        .then(|| c.add(Op::MatMul, &operands))?
}

/// Runs an operation on NCHW images.
fn on_images(c: &mut Claim, x: ValueId, op: Op) -> Option<ValueId> {
    let images = c.graph.permute(x, &[0, 2, 3, 1]).ok()?;
    let result = c.add(op, &[images])?;
    c.graph.permute(result, &[0, 3, 1, 2]).ok()
}

/// One number for both axes, or one for each.
fn pair(items: &[i64]) -> Option<[usize; 2]> {
    let (&[both @ first] | &[first, both]) = items else { return None };
    Some([usize::try_from(first).ok()?, usize::try_from(both).ok()?])
}

fn pool_window(c: &Claim) -> Option<Window> {
    let (kernel, strides, pad) = (pair(c.call.ints(1)?)?, c.call.ints(2)?, pair(c.call.ints(3)?)?);
    let stride = if strides.is_empty() { kernel } else { pair(strides)? };
    let window = Window { stride, pad_before: pad, pad_after: pad, ..Window::new(kernel) };
    (pad[0] <= kernel[0] / 2 && pad[1] <= kernel[1] / 2).then_some(window)
}

fn static_image(c: &Claim, x: ValueId) -> Option<[usize; 4]> {
    c.graph[x].bounds().try_into().ok().filter(|_| !c.graph[x].dynamic && c.graph[x].count() > 0)
}

/// Pads the end of each axis for the window that `ceil_mode` adds, unless that would start in the padding.
fn round_up(window: &mut Window, [_, _, height, width]: [usize; 4]) -> Option<()> {
    let counts = window.output_size([height, width])?;
    for (axis, size) in [height, width].into_iter().enumerate() {
        let (stride, before) = (window.stride[axis], window.pad_before[axis]);
        let span = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
        let left_over = (size + 2 * before - span) % stride;
        if left_over > 0 && counts[axis] * stride < size + before {
            window.pad_after[axis] += stride - left_over;
        }
    }
    Some(())
}

/// Nearest upsampling by whole factors, which is a broadcast.
fn repeat_pixels(c: &mut Claim, x: ValueId) -> Option<ValueId> {
    let [batch, channels, height, width] = static_image(c, x)?;
    let size = match c.call.args.get(2)? {
        Argument::Literal(Operand::Doubles(factors)) if c.call.is_none(1) && factors.len() == 2 => {
            let whole =
                |axis: usize| Some(factors[axis] as usize).filter(|&factor| factor as f64 == factors[axis]);
            [height.checked_mul(whole(0)?)?, width.checked_mul(whole(1)?)?]
        }
        _ => pair(c.call.ints(1).filter(|size| size.len() == 2 && c.call.is_none(2))?)?,
    };
    let factor = |from: usize, to: usize| Some(to / from).filter(|&factor| factor > 0 && factor * from == to);
    let repeated = [batch, height, factor(height, size[0])?, width, factor(width, size[1])?, channels];
    let view = View::dense(&[batch, height, 1, width, 1, channels]).expand(&repeated)?;
    let pixels = c.graph.permute(x, &[0, 2, 3, 1]).ok()?;
    let copies = c.add(Op::Gather(view), &[pixels])?;
    let images = c.graph.reshape(copies, &[batch, size[0], size[1], channels]).ok()?;
    c.graph.permute(images, &[0, 3, 1, 2]).ok()
}

fn convolution(c: &mut Claim, x: ValueId) -> Option<ValueId> {
    let (call, stored, bias) = (c.call, Stored::of(c.graph, c.tensor(1)?)?, c.optional(2, Claim::constant)?);
    let mut filter = stored.constant.clone();
    let is_line = filter.shape().len() == 3;
    // A line is an image of height 1.
    let sizes = |position: usize, height: usize| match (call.ints(position)?, is_line) {
        (&[size], true) => Some([height, usize::try_from(size).ok()?]),
        (sizes, false) => pair(sizes),
        _ => None,
    };
    if let &[first, second, width] = filter.shape() {
        filter = filter.reshape(&[first, second, 1, width]).ok()?;
    }
    let (&[first, second, height, width], groups) = (filter.shape(), usize::try_from(call.int(8)?).ok()?)
    else {
        return None;
    };
    let (stride, pad, dilation) = (sizes(3, 1)?, sizes(4, 0)?, sizes(5, 1)?);
    let window = Window { kernel: [height, width], stride, dilation, pad_before: pad, pad_after: pad };
    let (others, view) = (second.checked_mul(groups)?, filter.view());
    let is_f32 = bias.iter().all(|b| b.dtype() == DType::F32 && b.shape().len() == 1);
    let layer = |inputs, outputs, view| {
        let weights = stored.weights(
            filter.with_view(view).filter(|_| is_f32)?,
            call.flag(6)?.into(),
            outputs,
            bias.as_ref(),
        )?;
        Some(Conv::new(ConvShape { window, groups, inputs, outputs }, weights))
    };
    let op = if call.flag(6)? {
        let by_group = view.reshape(&[groups, first.checked_div(groups)?, second, height, width])?;
        Op::ConvTranspose(layer(first, others, by_group.permute(&[0, 2, 3, 4, 1]))?, sizes(7, 0)?)
    } else {
        Op::Conv(layer(others, first, view.permute(&[0, 2, 3, 1]))?)
    };
    if !is_line {
        return on_images(c, x, op);
    }
    let x = Some(x).filter(|&x| c.graph[x].rank() == 3)?;
    let image = c.graph.regroup(x, [Some(0), Some(1), None, Some(2)]).ok()?;
    let result = on_images(c, image, op)?;
    c.graph.regroup(result, [0, 1, 3].map(Some)).ok()
}

/// A factor and a term for each channel, which the layer before will take in if it can.
fn batch_norm(c: &mut Claim, x: ValueId) -> Option<ValueId> {
    let channels = c.graph[x].shape.get(1)?.bound;
    let vector = |c: &Claim, position| {
        c.constant(position).filter(|v| v.shape() == [channels] && v.dtype() == DType::F32)?.floats().ok()
    };
    let (gamma, beta) = (c.optional(1, vector)?, c.optional(2, vector)?);
    let (mean, variance, epsilon) = (vector(c, 3)?, vector(c, 4)?, c.call.number(6)?);
    let (mut factors, mut terms) = (Vec::new(), Vec::new());
    for channel in 0..channels {
        let of =
            |numbers: &Option<Vec<f32>>, absent| f64::from(numbers.as_ref().map_or(absent, |n| n[channel]));
        let factor = of(&gamma, 1.0) / (f64::from(variance[channel]) + epsilon).sqrt();
        factors.push(factor as f32);
        terms.push((of(&beta, 0.0) - f64::from(mean[channel]) * factor) as f32);
    }
    let mut shape = vec![1; c.graph[x].rank()];
    shape[1] = channels;
    [(Binary::Mul, factors), (Binary::Add, terms)].into_iter().try_fold(x, |x, (function, numbers)| {
        let operand = c.graph.constant(Constant::of_floats(&numbers, &shape).ok()?).ok()?;
        c.add(Op::Binary(function, None), &[x, operand])
    })
}

fn layer_norm(c: &mut Claim, x: ValueId) -> Option<ValueId> {
    let columns = c.graph[x].shape.last()?.bound;
    if c.call.ints(1)? != [columns as i64] {
        return None;
    }
    let norm = Norm { subtracts_mean: true, epsilon: c.call.number(4)? as f32, gamma: None, beta: None };
    let vector = |c: &Claim, position| {
        c.constant(position).filter(|v| v.shape() == [columns] && v.dtype() == DType::F32)?.floats().ok()
    };
    c.add(Op::Norm(Norm { gamma: c.optional(2, vector)?, beta: c.optional(3, vector)?, ..norm }), &[x])
}

fn mean(c: &mut Claim, x: ValueId) -> Option<ValueId> {
    let mut axes = c.call.ints(1)?.iter().map(|&axis| c.axis(x, axis)).collect::<Option<Vec<_>>>()?;
    axes.sort_unstable();
    let run = *axes.first()?..axes.last()? + 1;
    if !run.clone().eq(axes) {
        return None;
    }
    let mean = c.add(Op::Mean(run.clone()), &[x])?;
    if c.call.flag(2)? {
        return Some(mean);
    }
    c.graph.regroup(mean, (0..c.graph[mean].rank()).filter(|axis| !run.contains(axis)).map(Some)).ok()
}
