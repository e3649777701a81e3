//! The prim operators that take tensors.

use bytemuck::pod_read_unaligned as read;

use crate::{
    Context, DType, DimOrder, InPlace, Result, Scalar, ScalarOut, Shape, Tensor, TensorMut, bail, bf16,
    ensure, f16,
};

pub(super) fn size(_: &mut Context, tensor: Tensor, axis: i64, out: ScalarOut) -> Result<()> {
    let shape = tensor.shape();
    let position = usize::try_from(if axis < 0 { axis + shape.len() as i64 } else { axis }).ok();
    let Some(&size) = position.and_then(|position| shape.get(position)) else {
        bail!("a tensor of shape {shape:?} has no axis {axis}");
    };
    out.set(Scalar::Int(size as i64));
    Ok(())
}

pub(super) fn numel(_: &mut Context, tensor: Tensor, out: ScalarOut) -> Result<()> {
    out.set(Scalar::Int(tensor.numel() as i64));
    Ok(())
}

pub(super) fn first_element(_: &mut Context, tensor: Tensor, out: ScalarOut) -> Result<()> {
    let Some(bytes) = tensor.bytes().get(..tensor.dtype().size()) else {
        bail!("an empty tensor has no item")
    };
    out.set(match tensor.dtype() {
        DType::Bool => Scalar::Bool(bytes[0] != 0),
        DType::U8 => Scalar::Int(bytes[0].into()),
        DType::I8 => Scalar::Int(read::<i8>(bytes).into()),
        DType::U16 => Scalar::Int(read::<u16>(bytes).into()),
        DType::I16 => Scalar::Int(read::<i16>(bytes).into()),
        DType::U32 => Scalar::Int(read::<u32>(bytes).into()),
        DType::I32 => Scalar::Int(read::<i32>(bytes).into()),
        DType::I64 => Scalar::Int(read(bytes)),
        DType::U64 if read::<i64>(bytes) >= 0 => Scalar::Int(read(bytes)),
        DType::F16 => Scalar::Double(read::<f16>(bytes).into()),
        DType::BF16 => Scalar::Double(read::<bf16>(bytes).into()),
        DType::F32 => Scalar::Double(read::<f32>(bytes).into()),
        DType::F64 => Scalar::Double(read(bytes)),
        other => bail!("this {other} item does not fit in a scalar"),
    });
    Ok(())
}

/// `et_view` between dim orders. Between row-major tensors the loader makes it an alias instead.
pub(super) fn view_copy(cx: &mut Context, base: Tensor, sizes: &[i64], mut out: TensorMut) -> Result<()> {
    let shape = Shape::of_view(sizes, base.numel())?;
    let mut rows = cx.scratch::<u8>(base.bytes().len())?;
    base.copy_to(&mut rows, DimOrder::CONTIGUOUS)?;
    out.copy_from(&Tensor::from_bytes(&rows, base.dtype(), &*shape)?)
}

/// Stacks one iteration's result: `stack` grows to `index + 1` rows, of which the last becomes `row`.
pub(super) fn copy_row(_: &mut Context, mut stack: InPlace, row: Tensor, index: i64) -> Result<()> {
    let rows = stack.bounds().first().copied().unwrap_or(0);
    let Some(index) = usize::try_from(index).ok().filter(|&index| index < rows) else {
        bail!("row {index} is out of range for {rows} rows");
    };
    let mut shape = Shape::new(&[if stack.is_dynamic() { index + 1 } else { rows }])?;
    row.shape().iter().try_for_each(|&size| shape.push(size))?;
    ensure!(stack.dtype() == row.dtype(), "cannot stack {} rows in a {} tensor", row.dtype(), stack.dtype());
    stack.resize(&shape)?;
    let mut axes = stack.dim_order().axes(shape.len());
    let order =
        axes.next().filter(|&outermost| outermost == 0).and_then(|_| DimOrder::new(axes.map(|a| a - 1)));
    let Some(order) = order else { bail!(Unsupported, "rows can only be stacked along the outermost axis") };
    let len = row.bytes().len();
    row.copy_to(&mut stack.bytes_mut()[index * len..][..len], order)
}
