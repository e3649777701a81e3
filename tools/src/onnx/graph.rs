//! An ONNX graph under construction.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use prost::Message;
use pteron::{Bytes, DType};

use super::constant::Constant;
use super::proto;

pub struct Graph {
    parts: RefCell<Parts>,
    /// Whether it may come to hold a convolution or a matrix product.
    pub has_products: bool,
}

#[derive(Default)]
struct Parts {
    names: Vec<String>,
    nodes: Vec<proto::Node>,
    constants: HashMap<usize, Constant>,
    /// Many values may name one weight, which is stored once.
    ids: HashMap<Vec<u8>, usize>,
    /// The first result of each node, by all that decides it. Rules ask for one shape or transposition again and again.
    results: HashMap<Vec<u8>, usize>,
}

/// A tensor of the graph.
#[derive(Clone, Copy)]
pub struct Wire<'g> {
    pub graph: &'g Graph,
    pub dtype: DType,
    id: usize,
}

pub enum Attribute {
    Float(f32),
    Int(i64),
    Ints(Vec<i64>),
}

macro_rules! attribute_types {
    ($($rust:ty => $convert:expr),*) => {$(
        impl From<$rust> for Attribute {
            fn from(value: $rust) -> Self {
                $convert(value)
            }
        }
    )*};
}

attribute_types!(
    f64 => |value| Self::Float(value as f32),
    usize => |value| Self::Int(value as i64),
    bool => |value| Self::Int(i64::from(value)),
    &[usize] => |items: &[usize]| Self::Ints(items.iter().map(|&item| item as i64).collect()),
    Vec<usize> => |items: Vec<usize>| Self::from(&items[..])
);

/// A node's attributes, as in `attributes![axis = 1]`.
macro_rules! attributes {
    ($($name:ident = $value:expr),* $(,)?) => {
        vec![$((stringify!($name), $crate::onnx::graph::Attribute::from($value))),*]
    };
}
pub(crate) use attributes;

pub type Attributes = Vec<(&'static str, Attribute)>;

impl Graph {
    pub fn new(has_products: bool) -> Self {
        Self { parts: RefCell::default(), has_products }
    }

    pub fn input(&self, name: String, dtype: DType) -> Wire<'_> {
        let names = &mut self.parts.borrow_mut().names;
        names.push(name);
        Wire { graph: self, dtype, id: names.len() - 1 }
    }

    pub fn output(&self, name: String, value: Wire) {
        let output = self.input(name, value.dtype);
        self.push(self.describe("Identity", &[value], Vec::new()), &[output]);
    }

    /// A row-major constant. `bytes` must fit the shape.
    pub fn constant(&self, dtype: DType, shape: &[usize], bytes: impl Into<Bytes>) -> Wire<'_> {
        self.intern(Constant::new(dtype, shape, bytes.into()))
    }

    pub fn intern(&self, constant: Constant) -> Wire<'_> {
        let identity = constant.identity();
        if let Some(&id) = self.parts.borrow().ids.get(&identity) {
            return Wire { graph: self, dtype: constant.dtype, id };
        }
        let wire = self.fresh(constant.dtype);
        let Parts { constants, ids, .. } = &mut *self.parts.borrow_mut();
        constants.insert(wire.id, constant);
        ids.insert(identity, wire.id);
        wire
    }

    /// Adds a node with results of these dtypes, unless there is one like it.
    pub fn node<const N: usize>(
        &self,
        op: &str,
        inputs: &[Wire],
        attributes: Attributes,
        dtypes: [DType; N],
    ) -> [Wire<'_>; N] {
        let node = self.describe(op, inputs, attributes);
        let key = [node.encode_to_vec(), vec![N as u8]].concat();
        if let Some(&first) = self.parts.borrow().results.get(&key) {
            return std::array::from_fn(|index| Wire {
                graph: self,
                dtype: dtypes[index],
                id: first + index,
            });
        }
        let (first, outputs) = (self.len(), dtypes.map(|dtype| self.fresh(dtype)));
        self.parts.borrow_mut().results.insert(key, first);
        self.push(node, &outputs);
        outputs
    }

    /// The same tensor, borrowed from the graph alone and not from whatever else was at hand when it was made.
    pub fn adopt(&self, Wire { dtype, id, .. }: Wire) -> Wire<'_> {
        Wire { graph: self, dtype, id }
    }

    /// How many tensors there are.
    pub fn len(&self) -> usize {
        self.parts.borrow().names.len()
    }

    /// Adds the nodes that the declared outputs need, and returns the constants that they do.
    pub fn finish(&self, graph: &mut proto::Graph) -> Vec<(String, Constant)> {
        let Parts { names, nodes, mut constants, .. } = self.parts.take();
        let mut needed: HashSet<String> = graph.outputs.iter().map(|output| output.name.clone()).collect();
        for node in nodes.into_iter().rev() {
            if node.outputs.iter().any(|output| needed.contains(output)) {
                needed.extend(node.inputs.iter().cloned());
                graph.nodes.push(node);
            }
        }
        graph.nodes.reverse();
        let names = names.into_iter().enumerate().filter(|(_, name)| needed.contains(name));
        names.filter_map(|(id, name)| Some((name, constants.remove(&id)?))).collect()
    }

    fn fresh(&self, dtype: DType) -> Wire<'_> {
        self.input(format!("t{}", self.len()), dtype)
    }

    fn names(&self, wires: &[Wire]) -> Vec<String> {
        let names = &self.parts.borrow().names;
        wires.iter().map(|wire| names[wire.id].clone()).collect()
    }

    fn push(&self, node: proto::Node, outputs: &[Wire]) {
        let (outputs, nodes) = (self.names(outputs), &mut self.parts.borrow_mut().nodes);
        nodes.push(proto::Node { outputs, name: format!("{}_{}", node.op, nodes.len()), ..node });
    }

    /// A node that has no name or results yet.
    fn describe(&self, op: &str, inputs: &[Wire], attributes: Attributes) -> proto::Node {
        let attributes = attributes.into_iter().map(|(name, value)| {
            let named = proto::Attribute { name: name.into(), ..Default::default() };
            match value {
                Attribute::Float(float) => proto::Attribute { kind: 1, float: Some(float), ..named },
                Attribute::Int(int) => proto::Attribute { kind: 2, int: Some(int), ..named },
                Attribute::Ints(ints) => proto::Attribute { kind: 7, ints, ..named },
            }
        });
        let (inputs, attributes) = (self.names(inputs), attributes.collect());
        proto::Node { inputs, op: op.into(), attributes, ..Default::default() }
    }
}

impl<'g> Wire<'g> {
    pub fn is(self, other: Self) -> bool {
        self.id == other.id
    }

    /// A node on this tensor and others, whose result has this one's dtype.
    pub fn op(self, op: &str, others: &[Wire], attributes: Attributes) -> Self {
        self.graph.node(op, &[&[self], others].concat(), attributes, [self.dtype])[0]
    }

    pub fn unary(self, op: &str) -> Self {
        self.op(op, &[], Vec::new())
    }

    pub fn binary(self, op: &str, other: Self) -> Self {
        // Adding zero clears the sign of a zero, but ONNX Runtime drops it as an `Add`.
        let is_zero =
            |wire: Self| self.graph.parts.borrow().constants.get(&wire.id).is_some_and(Constant::is_zero);
        let clears = op == "Add" && self.dtype == DType::F32 && (is_zero(self) || is_zero(other));
        self.op(if clears { "Sum" } else { op }, &[other], Vec::new())
    }

    pub fn cast(self, dtype: DType) -> Self {
        let to = proto::type_code(dtype).unwrap_or(0) as usize;
        if dtype == self.dtype {
            self
        } else {
            self.graph.node("Cast", &[self], attributes![to = to], [dtype])[0]
        }
    }

    /// Axis `i` of the result is axis `axes[i]`. A weight is stored rearranged, since accelerators want it plain.
    pub fn transpose(self, axes: &[usize]) -> Self {
        if axes.is_sorted() {
            return self;
        }
        self.fold(|constant| constant.transposed(axes))
            .unwrap_or_else(|| self.op("Transpose", &[], attributes![perm = axes]))
    }

    /// Another view of this tensor, if it is a constant and has one.
    pub fn fold(self, rearrange: impl FnOnce(&Constant) -> Option<Constant>) -> Option<Self> {
        let rearranged = rearrange(self.graph.parts.borrow().constants.get(&self.id)?)?;
        Some(self.graph.intern(rearranged))
    }
}
