//! The one graph between every file and every processor. It serves pteron's own crates and changes with them: it is
//! not part of the stable API.
//!
//! Importers write a [`Graph`], [`passes`] rewrite it in ways that hold on any processor, and [`place`] cuts it into
//! parts, each of which a [`Target`] turns into steps of the interpreter. Nothing here knows a file format or a kernel.
#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod build;
mod constants;
mod graph;
mod lineage;
mod loading;
mod ops;
pub mod passes;
mod placement;
mod rewrite;
mod shapes;
mod signed_zeros;
mod standalone;
mod state;
mod target;

pub use constants::{Block, Coded, Coding, Constant, View, Weights};
pub use graph::{Graph, Node, Value, ValueId};
pub use loading::{BYTES_PER_NODE, Loading};
pub use ops::{
    Argument, Attention, Call, Conv, Filter, Form, GroupNorm, Heads, Layout, Linear, Norm, Op, Pad, Pairing,
    Private, Role, Size, Slice,
};
pub use placement::{Stretch, place, recipes};
pub use pteron_terms::{Binary, Compare, ConvShape, Math, Pool, Reduction, Unary, Window};
pub use rewrite::Rule;
pub use shapes::{Dim, Extent, Shapes, add_residual, inverse};
pub use standalone::standalone;
pub use state::State;
pub use target::{Part, Target, delegate_of, memory_bounds};
