//! Adds up patches into an image.

use crate::nn::columns::add_back;
use crate::support::prelude::*;
use crate::support::window::{Window, WindowArgs, entry};

kernels! {
    "aten::col2im.out" => col2im,
}

fn col2im(
    cx: &mut Context,
    x: Tensor,
    size: &[i64],
    kernel: &[i64],
    dilation: &[i64],
    padding: &[i64],
    stride: &[i64],
    mut out: TensorMut,
) -> Result<()> {
    fn fold<T: Number>(cx: &Context, x: &Tensor, window: &Window, out: &mut TensorMut) -> Result<()> {
        write(cx, out, |out: &mut [T]| {
            out.fill(T::ZERO);
            add_back(cx, window, &read(cx, x)?, 0..window.windows(), out);
            Ok(())
        })
    }
    let pair = |name, list| {
        Ok::<_, pteron_runtime::Error>([entry(name, list, 0, 2, 1)?, entry(name, list, 1, 2, 1)?])
    };
    let args = WindowArgs { stride, padding, dilation };
    let window = Window::over(&pair("output size", size)?, &pair("kernel", kernel)?, args, false)?;
    let (taps, windows) = (window.taps(), window.windows());
    let leading = match *x.shape() {
        [rows, columns] | [_, rows, columns] if rows % taps == 0 && columns == windows => {
            x.shape().spliced(x.rank() - 2, 2, &[rows / taps])?
        }
        _ => bail!("shape {:?} does not hold {windows} patches of {taps} elements a channel", x.shape()),
    };
    out.resize(&window.shape(&leading, |slide| slide.input)?)?;
    dispatch!(out.dtype(), f64 | i64 | Complex, fold(cx, &x, &window, &mut out))
}
