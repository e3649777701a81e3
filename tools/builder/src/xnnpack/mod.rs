//! Writes the payloads of `XnnpackBackend` delegates, for tests and fuzzers. It checks nothing.
//!
//! ```
//! use pteron_builder::xnnpack::{Payload, Value, xnn};
//! use pteron_builder::{MethodBuilder, Spec, args};
//!
//! let mut graph = Payload::new();
//! let left = graph.value(Value::f32([2]).input(0));
//! let right = graph.value(Value::f32([2]).floats(&[1.0, -1.0]));
//! let output = graph.value(Value::f32([2]).output(1));
//! graph.clamped(xnn::Op::Add, xnn::BinaryArgs { left, right, output, flags: 0 }, 0.0, 6.0);
//!
//! let m = MethodBuilder::new("forward");
//! let x = m.input(Spec::f32([2]));
//! let pte = m.build(m.delegate(graph.into_delegate(), args![x], [Spec::f32([2])]))?;
//! # Ok::<(), pteron_builder::Error>(())
//! ```

mod nodes;
mod values;

use pteron_schema::flatbuffers::{FlatBufferBuilder, WIPOffset};
pub use pteron_schema::xnn;

use crate::model::Delegate;
use crate::table::{Field, table};
pub use nodes::{NodeArgs, Pad, Reshape, Slice, Transpose};
pub use values::{Datatype, Quantization, Value};

/// The id that stands for no value, such as an absent bias.
pub const ABSENT: u32 = u32::MAX;

/// A graph that is being written.
pub struct Payload {
    fbb: FlatBufferBuilder<'static>,
    nodes: Vec<WIPOffset<xnn::Node<'static>>>,
    values: Vec<WIPOffset<xnn::Value<'static>>>,
    constants: Vec<WIPOffset<xnn::ConstantRef<'static>>>,
    data: Vec<u8>,
    inputs: Vec<u32>,
    outputs: Vec<u32>,
    argument_count: u32,
}

impl Default for Payload {
    fn default() -> Self {
        Self::new()
    }
}

impl Payload {
    /// An empty graph.
    pub fn new() -> Self {
        let mut fbb = FlatBufferBuilder::new();
        // Keeps the sign of a zero.
        fbb.force_defaults(true);
        let constants = vec![xnn::ConstantRef::create(&mut fbb, &Default::default())];
        let (nodes, values, data, inputs, outputs) = Default::default();
        Self { fbb, nodes, values, constants, data, inputs, outputs, argument_count: 0 }
    }

    /// Adds a node. Nodes run in the order in which they are added.
    pub fn node(&mut self, op: xnn::Op, args: impl NodeArgs) {
        self.push_node(op, args, None);
    }

    /// Adds a node whose result is clamped.
    pub fn clamped(&mut self, op: xnn::Op, args: impl NodeArgs, min: f32, max: f32) {
        self.push_node(op, args, Some(xnn::BoundsArgs { min, max }));
    }

    fn push_node(&mut self, op_type: xnn::Op, args: impl NodeArgs, bounds: Option<xnn::BoundsArgs>) {
        let op = Some(args.write(&mut self.fbb));
        let clamp = bounds.map(|bounds| xnn::Bounds::create(&mut self.fbb, &bounds));
        self.nodes.push(xnn::Node::create(&mut self.fbb, &xnn::NodeArgs { op_type, op, clamp }));
    }

    /// The processed bytes.
    pub fn finish(mut self) -> Vec<u8> {
        const HEADER_LEN: u16 = 30;
        const GRAPH_START: u32 = 32;
        let fields = [
            self.fbb.create_string("0").into(),
            self.fbb.create_vector(&self.nodes).into(),
            self.fbb.create_vector(&self.values).into(),
            Field::Word(self.argument_count),
            self.fbb.create_vector(&self.inputs).into(),
            self.fbb.create_vector(&self.outputs).into(),
            Field::Absent,
            Field::Absent,
            self.fbb.create_vector(&self.constants).into(),
        ];
        let root: WIPOffset<xnn::Graph> = table(&mut self.fbb, fields);
        self.fbb.finish(root, Some("XN01"));
        let graph = self.fbb.finished_data();
        let data_start = (GRAPH_START + graph.len() as u32).next_multiple_of(16);

        let mut payload = b"\0\0\0\0XH00".to_vec();
        payload.extend(HEADER_LEN.to_le_bytes());
        payload.extend([GRAPH_START, graph.len() as u32, data_start].iter().flat_map(|n| n.to_le_bytes()));
        payload.extend((self.data.len() as u64).to_le_bytes());
        payload.resize(GRAPH_START as usize, 0);
        payload.extend(graph);
        payload.resize(data_start as usize, 0);
        payload.extend(self.data);
        payload
    }

    /// The graph as a lowered submodule, for [`MethodBuilder::delegate`](crate::MethodBuilder::delegate).
    pub fn into_delegate(self) -> Delegate {
        Delegate::new("XnnpackBackend", self.finish())
    }
}
