//! Copies and casts. The out tensor's dtype and dim order say what to convert to.

use crate::support::prelude::*;

kernels! {
    "aten::_to_copy.out" => to_copy,
    "aten::alias_copy.out" => identity,
    "aten::clone.out" => |cx: &mut Context, x: Tensor, _: Ignored, out: TensorMut| identity(cx, x, out),
    "aten::copy.out" => copy_out,
    "aten::copy_" => copy_in_place,
    "aten::detach_copy.out" => identity,
    "aten::lift_fresh_copy.out" => identity,
    "dim_order_ops::_clone_dim_order.out" => to_copy,
    "dim_order_ops::_to_dim_order_copy.out" => to_copy,
    "et_copy::_d2h_copy.out" => identity,
    "et_copy::_h2d_copy.out" => identity,
}

fn identity(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    reshape(cx, &x, x.shape(), &mut out)
}

fn to_copy(cx: &mut Context, x: Tensor, _: Ignored, _: Ignored, out: TensorMut) -> Result<()> {
    identity(cx, x, out)
}

fn copy_out(cx: &mut Context, x: Tensor, source: Tensor, _: Ignored, mut out: TensorMut) -> Result<()> {
    assign(cx, spread(&source, x.shape())?, &mut out)
}

fn copy_in_place(cx: &mut Context, mut x: InPlace, source: Tensor, _: Ignored) -> Result<()> {
    // A loop's carry has a stale shape, and takes that of what is copied in. The exporter never broadcasts here.
    let follows = x.is_dynamic() && x.shape().len() == source.rank();
    if follows || x.shape() == source.shape() {
        return reshape(cx, &source, source.shape(), &mut x);
    }
    copy(cx, spread(&source, x.shape())?, view_mut(&mut x))
}

/// Broadcasts a value that is being assigned, which may have extra leading axes of size 1.
pub(crate) fn spread<'a>(source: &Tensor<'a>, shape: &[usize]) -> Result<View<'a>> {
    let extra = source.rank().saturating_sub(shape.len());
    let dropped = source.shape()[..extra].iter().take_while(|&&size| size == 1).count();
    view(source).splice(0, dropped, &[], &[])?.broadcast(shape)
}
