//! Sliding pools on f32.

use pteron_graph::{Op, Pool, ValueId, Window};

use super::Instruction;
use super::layers::pair;

pub(super) struct Pooling<'a> {
    pub kernel: &'a [i64],
    /// Empty for the kernel's size.
    pub stride: &'a [i64],
    pub padding: &'a [i64],
    pub dilation: &'a [i64],
    pub rounds_up: bool,
}

impl Pooling<'_> {
    /// `size` is that of the images, if they are static.
    fn window(&self, kind: Pool, size: Option<[usize; 4]>) -> Option<Window> {
        let (kernel, pad, dilation) = (pair(self.kernel)?, pair(self.padding)?, pair(self.dilation)?);
        let stride = if self.stride.is_empty() { kernel } else { pair(self.stride)? };
        let mut window = Window { kernel, stride, dilation, pad_before: pad, pad_after: pad };
        if self.rounds_up {
            // An average would count the padding that this adds, or not, by a rule of its own.
            round_up(&mut window, size.filter(|_| kind == Pool::Max)?)?;
        }
        (pad[0] <= kernel[0] / 2 && pad[1] <= kernel[1] / 2).then_some(window)
    }
}

impl Instruction<'_> {
    pub(super) fn pool(&mut self, kind: Pool, x: ValueId, settings: Pooling) -> Option<ValueId> {
        let window = settings.window(kind, self.static_image(x))?;
        self.on_images(Op::Pool(kind, window, None), &mut [x])
    }

    /// First along the depth, with whole planes for pixels, and then on each plane.
    pub(super) fn pool_volumes(&mut self, kind: Pool, x: ValueId, settings: Pooling) -> Option<ValueId> {
        let [batch, channels, depth, height, width] = self.fixed_shape(x)?.try_into().ok()?;
        (self.graph[x].count() > 0).then_some(())?;
        let Pooling { kernel, stride, padding, dilation, rounds_up } = settings;
        let stride = if stride.is_empty() { kernel } else { stride };
        let [k, s, p, d] = [triple(kernel)?, triple(stride)?, triple(padding)?, triple(dilation)?];
        let along = Pooling {
            kernel: &[k[0], 1],
            stride: &[s[0], 1],
            padding: &[p[0], 0],
            dilation: &[d[0], 1],
            rounds_up,
        };
        let window = along.window(kind, Some([1, 1, depth, 1]))?;
        let mut y = self.graph.reshape(x, &[batch * channels, depth, 1, height * width]).ok()?;
        if [k[0], s[0]] != [1; 2] {
            y = self.add_on_f32(Op::Pool(kind, window, None), &[y])?;
        }
        let depth = self.graph[y].shape[1].bound;
        y = self.graph.reshape(y, &[batch, channels * depth, height, width]).ok()?;
        if [k[1], k[2], s[1], s[2]] != [1; 4] || p[1..] != [0; 2] {
            let across =
                Pooling { kernel: &k[1..], stride: &s[1..], padding: &p[1..], dilation: &d[1..], rounds_up };
            y = self.pool(kind, y, across)?;
        }
        let [_, _, height, width] = self.static_image(y)?;
        self.graph.reshape(y, &[batch, channels, depth, height, width]).ok()
    }
}

/// One number for all three axes, or one for each.
fn triple(items: &[i64]) -> Option<[i64; 3]> {
    if let &[all] = items { Some([all; 3]) } else { items.try_into().ok() }
}

pub(super) fn average(counts_padding: bool) -> Pool {
    if counts_padding { Pool::AverageWithPadding } else { Pool::Average }
}

/// Pads the end of each axis for the window that `ceil_mode` adds, unless that would start in the padding.
fn round_up(window: &mut Window, [_, _, height, width]: [usize; 4]) -> Option<()> {
    let counts = window.output_size([height, width])?;
    for (axis, size) in [height, width].into_iter().enumerate() {
        let (stride, before) = (window.stride[axis], window.pad_before[axis]);
        let left_over = (size + 2 * before - window.slide(axis).span(1)) % stride;
        if left_over > 0 && counts[axis] * stride < size + before {
            window.pad_after[axis] += stride - left_over;
        }
    }
    Some(())
}
