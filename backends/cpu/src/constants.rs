//! Evaluates constants and weights with the vector kernels, since they can be as large as the model.

use pteron_compute::{Element, Isa, bf16_to_f32, copy_strided, f16_to_f32};
use pteron_graph::{Coding, Constant, View, Weights};
use pteron_runtime::{Buffer, Bytes, DType, Result, Serial, bf16, ensure};

/// The elements in row-major order.
pub(crate) fn dense(constant: &Constant) -> Result<Bytes> {
    if constant.view().is_contiguous() || constant.view().count() == 0 || constant.has_fields() {
        return constant.dense();
    }
    let (width, View { offset, shape, strides }) = (constant.dtype().size(), constant.view());
    let mut copy = Buffer::zeroed(constant.view().count() * width)?;
    copy_strided(
        Isa::current(),
        width,
        &constant.storage()[offset * width..],
        shape,
        strides,
        &mut copy,
        &Serial,
    );
    Ok(Bytes::new(copy))
}

/// Appends the elements, which must be f32, f16 or bf16, in row-major order.
pub(crate) fn append_floats(constant: &Constant, floats: &mut Vec<f32>) -> Result<()> {
    let (dtype, view) = (constant.dtype(), constant.view());
    ensure!(constant.is_float(), Unsupported, "a float constant is needed, but this one is {dtype}");
    let (start, count, isa) = (floats.len(), view.count(), Isa::current());
    if count == 0 {
        return Ok(());
    }
    floats.try_reserve_exact(count)?;
    if dtype == DType::F32 && view.is_contiguous() {
        floats.extend_from_slice(bytemuck::cast_slice(&dense(constant)?));
        return Ok(());
    }
    floats.resize(start + count, 0.0);
    let target = &mut floats[start..];
    match dtype {
        DType::F16 => f16_to_f32(isa, bytemuck::cast_slice(&dense(constant)?), target, &Serial),
        DType::BF16 => bf16_to_f32(isa, bytemuck::cast_slice(&dense(constant)?), target, &Serial),
        _ => {
            let (source, target) = (&constant.storage()[4 * view.offset..], bytemuck::cast_slice_mut(target));
            copy_strided(isa, 4, source, &view.shape, &view.strides, target, &Serial);
        }
    }
    Ok(())
}

/// The one constant that is a layer's whole filter, if it is of floats and has no pending factors.
pub(crate) fn unscaled(weights: &Weights) -> Option<(&Constant, Element)> {
    let ([only], None, Coding::Plain) = (weights.parts(), weights.scale(), weights.coding()) else {
        return None;
    };
    let element = match only.dtype() {
        DType::F32 => Element::F32,
        DType::F16 => Element::F16,
        DType::BF16 => Element::BF16,
        _ => return None,
    };
    only.is_addressable().then_some((only, element))
}

/// A layer's scaled filter and its strides. It is read in place if it can be, and else made in `floats`.
pub(crate) fn filter<'a>(weights: &'a Weights, floats: &'a mut Vec<f32>) -> Result<(&'a [f32], Vec<usize>)> {
    if let Some((only, Element::F32)) = unscaled(weights) {
        let all: &[f32] = bytemuck::cast_slice(only.storage());
        return Ok((&all[only.view().offset..], only.view().strides.clone()));
    }
    floats.clear();
    floats.try_reserve_exact(weights.shape().iter().product())?;
    for (index, part) in weights.parts().iter().enumerate() {
        match (weights.coding(), part.dtype()) {
            (Coding::Blocks(coded), _) => floats.extend(coded[index].floats()?),
            (_, DType::I8) => floats.extend(dense(part)?.iter().map(|&byte| f32::from(byte as i8))),
            _ => append_floats(part, floats)?,
        }
    }
    let channel_len = floats.len() / weights.outputs();
    for (channel, factor) in floats.chunks_exact_mut(channel_len).zip(weights.scale().unwrap_or_default()) {
        channel.iter_mut().for_each(|weight| *weight *= factor);
    }
    Ok((floats, View::dense(weights.shape()).strides))
}

/// Whether a layer's filter is bf16 as it stands.
pub(crate) fn is_bf16(weights: &Weights) -> bool {
    weights.scale().is_none() && weights.parts().iter().all(|part| part.dtype() == DType::BF16)
}

/// A float layer's filter as a dense array of bf16, two in each float. It uses `floats` as [`filter`] does.
pub(crate) fn pairs(weights: &Weights, floats: &mut Vec<f32>) -> Result<Vec<f32>> {
    let (shape, mut pairs) = (weights.shape(), Vec::new());
    let len = shape.iter().product::<usize>() / 2;
    pairs.try_reserve_exact(len)?;
    pairs.resize(len, 0.0);
    if is_bf16(weights) {
        let mut start = 0;
        for part in weights.parts() {
            let bytes = dense(part)?;
            bytemuck::cast_slice_mut(&mut pairs)[start..][..bytes.len()].copy_from_slice(&bytes);
            start += bytes.len();
        }
        return Ok(pairs);
    }
    let ((data, strides), mut halves) =
        (filter(weights, floats)?, bytemuck::cast_slice_mut(&mut pairs).iter_mut());
    View { offset: 0, shape: shape.into(), strides }.for_each_run(&mut |start, len, stride| {
        (0..len)
            .zip(&mut halves)
            .for_each(|(index, half)| *half = bf16::from_f32(data[start + index * stride]));
    });
    Ok(pairs)
}
