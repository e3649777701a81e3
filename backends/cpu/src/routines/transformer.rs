//! The fused element-wise steps of a language model's layer.

use pteron_compute::tasks::{ELEMENT_WORK, for_rows};
use pteron_compute::{Binary, Isa, Unary, binary_in_place, unary};
use pteron_runtime::{Serial, Shape};

use super::{Body, broadcast_to};
use pteron_graph::Pairing;

pub(super) fn gate(isa: Isa, function: Unary) -> Body {
    Box::new(move |cx, operands, out| {
        let (x, len) = (operands.floats(0)?, out.shape().last().copied().unwrap_or(1));
        for_rows(cx.threads(), out.cast_mut()?, len, 4 * ELEMENT_WORK, &|first, rows| {
            for (out, row) in rows.chunks_exact_mut(len).zip(x[2 * first * len..].chunks_exact(2 * len)) {
                unary(isa, function, &row[..len], out, &Serial);
                binary_in_place(isa, Binary::Mul, (out, &[len]), (&row[len..], &[len]), None, &Serial);
            }
        });
        Ok(())
    })
}

pub(super) fn rotate(isa: Isa, pairing: Pairing) -> Body {
    Box::new(move |cx, operands, out| {
        let tensors = [operands.args.tensor(0)?, operands.args.tensor(1)?, operands.args.tensor(2)?];
        let shape = Shape::new(out.shape())?;
        let (outer, row) = shape.split_at(shape.len() - if pairing == Pairing::Neighbours { 2 } else { 1 });
        // The loop repeats whole rows of two like tables. Any other broadcast is rare, and is made by a copy.
        let own = tensors[1].shape();
        let angles =
            if own == tensors[2].shape() && own.last() == row.first() { own } else { &shape[..=outer.len()] };
        let mut copies = [None, None, None];
        for ((tensor, wanted), copy) in tensors.iter().zip([&shape, angles, angles]).zip(&mut copies) {
            if tensor.shape() != wanted {
                *copy = Some(broadcast_to::<f32>(isa, cx, tensor, wanted)?);
            }
        }
        let floats = |index: usize| copies[index].as_deref().map_or_else(|| operands.floats(index), Ok);
        let (x, cos, sin) = (floats(0)?, floats(1)?, floats(2)?);
        let (len, angle_len, angle_outer) = (row.iter().product(), row[0], &angles[..angles.len() - 1]);
        for_rows(cx.threads(), out.cast_mut()?, len, 2 * ELEMENT_WORK, &|first, rows| {
            for (index, out) in (first..).zip(rows.chunks_exact_mut(len)) {
                // The angles' row, where their axes of size 1 repeat.
                let (mut rest, mut at, mut stride) = (index, 0, angle_len);
                for (&size, &own) in outer.iter().rev().zip(angle_outer.iter().rev()) {
                    at += if own == 1 { 0 } else { rest % size * stride };
                    (rest, stride) = (rest / size, stride * own);
                }
                let rotate = if pairing == Pairing::Neighbours { rotate_neighbours } else { rotate_halves };
                rotate(&x[index * len..][..len], &cos[at..at + angle_len], &sin[at..at + angle_len], out);
            }
        });
        Ok(())
    })
}

fn rotate_neighbours(x: &[f32], cos: &[f32], sin: &[f32], out: &mut [f32]) {
    let pairs = out.as_chunks_mut().0.iter_mut().zip(x.as_chunks().0);
    for ((out, [r, i]), (cos, sin)) in pairs.zip(cos.iter().zip(sin)) {
        *out = [r * cos - i * sin, r * sin + i * cos];
    }
}

fn rotate_halves(x: &[f32], cos: &[f32], sin: &[f32], out: &mut [f32]) {
    let half = x.len() / 2;
    for (own, other, sign) in [(0, half, -1.0), (half, 0, 1.0)] {
        let terms = x[own..].iter().zip(&cos[own..]).zip(x[other..].iter().zip(&sin[own..]));
        for (out, ((x, cos), (turned, sin))) in out[own..own + half].iter_mut().zip(terms) {
            *out = x * cos + sign * turned * sin;
        }
    }
}
