//! An ONNX graph under construction.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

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
    ids: HashMap<Constant, usize>,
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
        self.push("Identity", &[value], Vec::new(), &[output]);
    }

    /// A row-major constant. `bytes` must fit the shape.
    pub fn constant(&self, dtype: DType, shape: &[usize], bytes: impl Into<Bytes>) -> Wire<'_> {
        self.intern(Constant::new(dtype, shape, bytes.into()))
    }

    fn intern(&self, constant: Constant) -> Wire<'_> {
        if let Some(&id) = self.parts.borrow().ids.get(&constant) {
            return Wire { graph: self, dtype: constant.dtype, id };
        }
        let wire = self.fresh(constant.dtype);
        let Parts { constants, ids, .. } = &mut *self.parts.borrow_mut();
        constants.insert(wire.id, constant.clone());
        ids.insert(constant, wire.id);
        wire
    }

    /// Adds a node with results of these dtypes.
    pub fn node<const N: usize>(
        &self,
        op: &str,
        inputs: &[Wire],
        attributes: Attributes,
        dtypes: [DType; N],
    ) -> [Wire<'_>; N] {
        let outputs = dtypes.map(|dtype| self.fresh(dtype));
        self.push(op, inputs, attributes, &outputs);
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

    fn push(&self, op: &str, inputs: &[Wire], attributes: Attributes, outputs: &[Wire]) {
        let Parts { names, nodes, .. } = &mut *self.parts.borrow_mut();
        let [inputs, outputs] =
            [inputs, outputs].map(|wires| wires.iter().map(|w| names[w.id].clone()).collect());
        let attributes = attributes.into_iter().map(|(name, value)| {
            let named = proto::Attribute { name: name.into(), ..Default::default() };
            match value {
                Attribute::Float(float) => proto::Attribute { kind: 1, float: Some(float), ..named },
                Attribute::Int(int) => proto::Attribute { kind: 2, int: Some(int), ..named },
                Attribute::Ints(ints) => proto::Attribute { kind: 7, ints, ..named },
            }
        });
        let name = format!("{op}_{}", nodes.len());
        nodes.push(proto::Node { inputs, outputs, name, op: op.into(), attributes: attributes.collect() });
    }
}

impl<'g> Wire<'g> {
    /// A node on this tensor and others, whose result has this one's dtype.
    pub fn op(self, op: &str, others: &[Wire], attributes: Attributes) -> Self {
        self.graph.node(op, &[&[self], others].concat(), attributes, [self.dtype])[0]
    }

    pub fn unary(self, op: &str) -> Self {
        self.op(op, &[], Vec::new())
    }

    pub fn binary(self, op: &str, other: Self) -> Self {
        self.op(op, &[other], Vec::new())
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
        self.fold_transpose(axes).unwrap_or_else(|| self.op("Transpose", &[], attributes![perm = axes]))
    }

    fn fold_transpose(self, axes: &[usize]) -> Option<Self> {
        let transposed = self.graph.parts.borrow().constants.get(&self.id)?.transposed(axes)?;
        Some(self.graph.intern(transposed))
    }
}

/// The permutation that undoes this one.
pub fn inverse(axes: &[usize]) -> Vec<usize> {
    let mut inverse: Vec<usize> = (0..axes.len()).collect();
    inverse.sort_by_key(|&position| axes[position]);
    inverse
}
