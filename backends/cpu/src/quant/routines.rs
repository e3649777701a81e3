//! Runs quantised operations on the kernels of `pteron-quant`.

use pteron_compute::{Isa, Window};
use pteron_quant::{self as quant, Arithmetic, Precision, Sign};
use pteron_runtime::{Result, Shape, Tensor};

use super::{Affine, Clamped, Quant, layers};
use crate::packed::Packer;
use crate::routines::{Body, broadcast_to};
use pteron_graph::{Binary, Op, Pool, Value};

pub(crate) fn prepare(op: &Quant, operands: &[&Value], packer: &Packer) -> Result<Body> {
    let isa = packer.isa;
    Ok(match *op {
        Quant::Encode(to) => Box::new(move |cx, operands, out| {
            quant::quantize(isa, operands.floats(0)?, to, Sign::Unsigned, out.bytes_mut(), cx.threads());
            Ok(())
        }),
        Quant::Decode(from) => Box::new(move |cx, operands, out| {
            quant::dequantize(
                isa,
                operands.args.tensor(0)?.bytes(),
                from,
                Sign::Unsigned,
                out.cast_mut()?,
                cx.threads(),
            );
            Ok(())
        }),
        Quant::Table(ref entries, _) => {
            let entries = **entries;
            Box::new(move |cx, operands, out| {
                quant::lookup(isa, &entries, operands.args.tensor(0)?.bytes(), out.bytes_mut(), cx.threads());
                Ok(())
            })
        }
        Quant::Static(ref op, from, to) => match *op {
            Op::Binary(function, _) => arithmetic(isa, function, from, to),
            Op::Pool(kind, window, _) => Box::new(move |cx, operands, out| {
                let (images, out) = ((operands.args.tensor(0)?.bytes(), operands.shape(0)?), out.bytes_mut());
                match kind {
                    Pool::Max => quant::max_pool(isa, &window, images, out, cx.threads()),
                    _ => quant::average_pool(isa, &window, images, (from[0], to), out, cx.threads()),
                }
                Ok(())
            }),
            Op::Reduce(_, ref axes) => mean(isa, axes.clone(), from[0], to),
            _ => layers::bytes(op, Precision::Static { input: from[0], output: to }, operands[0], packer)?,
        },
    })
}

fn mean(isa: Isa, axes: std::ops::Range<usize>, from: Affine, to: Clamped) -> Body {
    Box::new(move |cx, operands, out| {
        let x = operands.args.tensor(0)?;
        if x.numel() == 0 {
            out.bytes_mut().fill(to.byte(f32::NAN));
            return Ok(());
        }
        // The last axis of the run is kept apart, because the kernel sums each row exactly.
        let (last, sizes) = (axes.end.saturating_sub(1).max(axes.start), x.shape());
        let shape = [0..axes.start, axes.start..last, last..axes.end, axes.end..sizes.len()];
        let shape @ [_, height, width, _] = shape.map(|axes| sizes[axes].iter().product());
        quant::average_pool(
            isa,
            &Window::new([height, width]),
            (x.bytes(), shape),
            (from, to),
            out.bytes_mut(),
            cx.threads(),
        );
        Ok(())
    })
}

fn arithmetic(isa: Isa, function: Binary, from: [Affine; 2], to: Clamped) -> Body {
    let function = match function {
        Binary::Add => Arithmetic::Add,
        Binary::Sub => Arithmetic::Sub,
        _ => Arithmetic::Mul,
    };
    Box::new(move |cx, operands, out| {
        let (shape, out) = (Shape::new(out.shape())?, out.bytes_mut());
        let (tensors, mut copies) = ([operands.args.tensor(0)?, operands.args.tensor(1)?], [None, None]);
        for (tensor, copy) in tensors.iter().zip(&mut copies).filter(|(tensor, _)| !repeats(tensor, &shape)) {
            *copy = Some(broadcast_to::<u8>(isa, cx, tensor, &shape)?);
        }
        let [a, b] =
            [0, 1].map(|index| (copies[index].as_deref().unwrap_or(tensors[index].bytes()), from[index]));
        quant::binary(isa, function, a, b, to, out, cx.threads());
        Ok(())
    })
}

/// Whether broadcasting the tensor to `shape` just repeats it.
fn repeats(tensor: &Tensor, shape: &[usize]) -> bool {
    let ones = tensor.shape().iter().take_while(|&&size| size == 1).count();
    shape.ends_with(&tensor.shape()[ones..])
}
