//! Values whose transposition is put off. The graph's images are NHWC and ONNX's are NCHW, so the permutations on
//! either side of a layer cancel, even across the element-wise work between layers.

use pteron_graph::inverse;

use super::graph::Wire;

/// The axes of an NHWC value in the order that ONNX wants.
pub const NCHW: [usize; 4] = [0, 3, 1, 2];

#[derive(Clone)]
pub struct Held<'g> {
    pub wire: Wire<'g>,
    /// Axis `i` of the value is axis `axes[i]` of the wire.
    pub axes: Vec<usize>,
}

impl<'g> Held<'g> {
    pub fn plain(wire: Wire<'g>, rank: usize) -> Self {
        Self { wire, axes: (0..rank).collect() }
    }

    /// The NHWC value that an NCHW tensor stands for.
    pub fn image(wire: Wire<'g>) -> Self {
        Self { wire, axes: inverse(&NCHW) }
    }

    /// The value whose axis `i` is this one's axis `order[i]`.
    pub fn permuted(&self, order: &[usize]) -> Self {
        Self { wire: self.wire, axes: order.iter().map(|&axis| self.axes[axis]).collect() }
    }

    /// The same, as a tensor.
    pub fn arranged(&self, order: &[usize]) -> Wire<'g> {
        self.permuted(order).materialized()
    }

    pub fn materialized(&self) -> Wire<'g> {
        self.wire.transpose(&self.axes)
    }

    /// The tensor that broadcasts with the wire of `lead`, a value of no fewer axes, as the two values do.
    pub fn aligned_with(&self, lead: &Self) -> Wire<'g> {
        let rank = lead.axes.len();
        match rank - self.axes.len() {
            0 => self.arranged(&inverse(&lead.axes)),
            _ if self.axes.is_empty() || lead.axes.is_sorted() => self.materialized(),
            missing => Self::plain(self.materialized().unsqueeze(0..missing), rank).aligned_with(lead),
        }
    }

    /// Puts a setting for each of the value's axes in the order of the wire's.
    pub fn for_wire<T: Copy>(&self, settings: &[T]) -> Vec<T> {
        inverse(&self.axes).into_iter().map(|axis| settings[axis]).collect()
    }

    /// The value that another tensor stands for, if it has its axes in the same order.
    pub fn with(&self, wire: Wire<'g>) -> Self {
        Self { wire, axes: self.axes.clone() }
    }
}
