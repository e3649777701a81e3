//! The settings of the layers of a network.

use crate::{ConvShape, Unary, Weights, Window};

/// A layer whose weights are still operands.
#[derive(Clone, Copy, Debug)]
pub struct Filter {
    pub form: Form,
    /// Whether the file has each row or image of the input quantised by its own range, if the weights are integers.
    pub is_dynamic: bool,
}

/// How a filter is applied. Each has its axes as in [`Linear`] and [`Conv`].
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Linear,
    Conv(ConvShape),
    /// With what to add to the height and width.
    Transposed(ConvShape, [usize; 2]),
}

/// Layer norm or RMS norm over the last axis.
#[derive(Clone, Debug)]
pub struct Norm {
    pub subtracts_mean: bool,
    pub epsilon: f32,
    pub gamma: Option<Vec<f32>>,
    pub beta: Option<Vec<f32>>,
}

/// Normalises groups of channels over the rest of each item of the first axis. With a group for each, an instance norm.
#[derive(Clone, Debug)]
pub struct GroupNorm {
    /// Whether the channels are the second axis. If not, they are the last.
    pub is_planar: bool,
    pub groups: usize,
    pub epsilon: f32,
    /// A factor for each channel, and below a term.
    pub gamma: Vec<f32>,
    pub beta: Vec<f32>,
    pub activation: Option<Unary>,
}

impl GroupNorm {
    /// Where the channels are, of so many axes.
    pub fn axis(&self, rank: usize) -> usize {
        if self.is_planar { 1 } else { rank - 1 }
    }
}

/// Contracts the last axis.
#[derive(Clone, Debug)]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weights: Weights,
    pub activation: Option<Unary>,
}

#[derive(Clone, Debug)]
pub struct Conv {
    pub shape: ConvShape,
    /// `[outputs, height, width, inputs / groups]`. When transposed, the first axis is split by group.
    pub weights: Weights,
    pub activation: Option<Unary>,
}

impl Conv {
    pub fn new(shape: ConvShape, weights: Weights) -> Self {
        Self { shape, weights, activation: None }
    }

    /// Whether it is a linear layer on each pixel.
    pub fn is_pointwise(&self) -> bool {
        let Window { kernel, stride, pad_before, pad_after, .. } = self.shape.window;
        [kernel, stride] == [[1; 2]; 2] && [pad_before, pad_after] == [[0; 2]; 2] && self.shape.groups == 1
    }

    pub fn is_depthwise(&self) -> bool {
        let ConvShape { groups, inputs, outputs, .. } = self.shape;
        groups > 1 && inputs == groups && outputs == groups
    }
}

/// Which elements a rotary embedding turns together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// The two along a last axis of their own. The angles lack that axis.
    Neighbours,
    /// Those half the last axis apart.
    Halves,
}
