//! Copies between any two layouts and dtypes.

use pteron_runtime::DimOrder;

use super::prelude::*;

/// Copies of up to this many bytes are not worth sharing between threads.
const SMALL: usize = 1 << 16;

/// Copies `source` to `target`, casting it if need be.
pub fn copy(cx: &Context, source: View, target: ViewMut) -> Result<()> {
    ensure!(source.shape == target.shape, "shape {:?} does not fit {:?}", source.shape, target.shape);
    if target.numel() == 0 {
        return Ok(());
    }
    // Go in the order of the target's memory.
    let mut order = target.shape;
    for axis in 0..order.len() {
        let place = order[..axis].partition_point(|&other| target.strides[other] >= target.strides[axis]);
        order.copy_within(place..axis, place + 1);
        order[place] = axis;
    }
    let (source, target) = (source.permute(order.iter().copied()), target.permute(order.iter().copied()));
    if target.is_dense() {
        let span = target.span();
        gather(cx.threads(), &source, target.dtype, &mut target.bytes[span]);
        return Ok(());
    }
    let (items, width) = (source.read_as(cx, target.dtype)?, target.dtype.size());
    let walk = Walk::new(&target.shape, &target.strides);
    let (rows, stride) = walk.outermost();
    let (row, end) = (items.len() / rows, target.offset + walk.offset(walk.count() - 1) + 1);
    let (items, bytes) = (&*items, &mut target.bytes[target.offset * width..end * width]);
    for_rows(cx.threads(), bytes, stride * width, row / 8 + 1, &|first, bytes| {
        walk.scatter(width, &items[first * row..][..bytes.len().div_ceil(stride * width) * row], bytes);
    });
    Ok(())
}

/// Writes `source` to `target` in row-major order, as `dtype`.
pub(super) fn gather(threads: &dyn Parallel, source: &View, dtype: DType, target: &mut [u8]) {
    if target.is_empty() {
        return;
    }
    let (width, walk) = (source.dtype.size(), Walk::new(&source.shape, &source.strides));
    let bytes = &source.bytes[source.offset * width..];
    if source.dtype == dtype {
        return if target.len() <= 256 {
            walk.gather(width, bytes, 0, target)
        } else {
            compute::copy_strided(
                Isa::current(),
                width,
                bytes,
                &source.shape,
                &source.strides,
                target,
                threads,
            )
        };
    }
    for_rows(threads, target, dtype.size(), 1, &|first, target| {
        if walk.is_dense() {
            let len = target.len() / dtype.size() * width;
            return convert(source.dtype, &bytes[first * width..][..len], dtype, target);
        }
        let mut buffer = [0u64; 128];
        let chunk = size_of_val(&buffer) / width;
        for (index, target) in target.chunks_mut(chunk * dtype.size()).enumerate() {
            let items = &mut bytemuck::bytes_of_mut(&mut buffer)[..target.len() / dtype.size() * width];
            walk.gather(width, bytes, first + index * chunk, items);
            convert(source.dtype, items, dtype, target);
        }
    });
}

/// Gives `out` the shape and elements of `source`.
pub fn assign(cx: &Context, source: View, out: &mut TensorMut) -> Result<()> {
    out.resize(&source.shape)?;
    if out.dim_order() == DimOrder::CONTIGUOUS {
        gather(cx.threads(), &source, out.dtype(), out.bytes_mut());
        return Ok(());
    }
    copy(cx, source, view_mut(out))
}

/// Gives `out` the elements of `x`, in row-major order, under a shape of as many elements.
pub fn reshape(cx: &Context, x: &Tensor, shape: &[usize], out: &mut TensorMut) -> Result<()> {
    out.resize(shape)?;
    let (dtype, order) = (out.dtype(), out.dim_order());
    let alike =
        x.is_row_major() && order.is_row_major(shape) || order == x.dim_order() && same(shape, x.shape());
    if alike && x.bytes().len() <= SMALL {
        convert(x.dtype(), x.bytes(), dtype, out.bytes_mut());
        return Ok(());
    }
    if shape == x.shape() {
        return copy(cx, view(x), view_mut(out));
    }
    view_mut(out).write_as(cx, dtype, &mut |bytes| {
        gather(cx.threads(), &view(x), dtype, bytes);
        Ok(())
    })
}

/// Whether part of one tensor can become part of the other by copying a few rows of bytes, without views.
#[inline]
pub fn is_plain_copy(x: &Tensor, out: &TensorMut) -> bool {
    let out = out.as_tensor();
    let is_small = x.bytes().len().min(out.bytes().len()) <= SMALL;
    is_small && x.dtype() == out.dtype() && x.is_row_major() && out.is_row_major()
}

/// Sets every element of `out`.
pub fn fill(cx: &Context, value: Scalar, out: &mut TensorMut) {
    let (from, bits) = match value {
        Scalar::Double(value) => (DType::F64, value.to_bits()),
        whole => (DType::I64, whole.to_i64() as u64),
    };
    let (dtype, mut item) = (out.dtype(), [0u64; 2]);
    let item = &mut bytemuck::bytes_of_mut(&mut item)[..dtype.size()];
    convert(from, bytemuck::bytes_of(&bits), dtype, item);
    let item = &*item;
    for_rows(cx.threads(), out.bytes_mut(), 64, 4, &|_, bytes| repeat(item, bytes));
}

/// Fills `bytes` with copies of one element.
pub fn repeat(item: &[u8], bytes: &mut [u8]) {
    fn items<const N: usize>(item: &[u8], bytes: &mut [u8]) {
        bytes.as_chunks_mut::<N>().0.fill(item.as_chunks::<N>().0[0]);
    }
    super::walk::by_width!(item.len(), items(item, bytes));
}
