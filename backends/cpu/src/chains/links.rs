//! Writes nodes as the links of a chain, which round and wrap wherever the nodes' types do.

use pteron_compute::{Element, Link};
use pteron_graph::passes::views::view_of;
use pteron_graph::{Binary, Constant, Graph, Math, Node, Op, Unary, ValueId, View};
use pteron_runtime::{DType, Scalar};

/// The most links for one node, with those that read its operands.
pub(super) const MOST_LINKS: usize = 6;
/// A chain gathers shorter runs of a large operand more slowly than a copy does.
const SHORT_RUN: usize = 8;
const FEW_ELEMENTS: usize = 256;

pub(super) fn element(dtype: DType) -> Option<Element> {
    Some(match dtype {
        DType::F32 => Element::F32,
        DType::F16 => Element::F16,
        DType::BF16 => Element::BF16,
        DType::Bool => Element::Bool,
        DType::U8 => Element::U8,
        DType::I8 => Element::I8,
        DType::I16 => Element::I16,
        DType::I32 => Element::I32,
        DType::I64 => Element::I64,
        _ => return None,
    })
}

/// The operands whose elements a node reads.
pub(super) fn operands(node: &Node) -> &[ValueId] {
    if matches!(node.op, Op::Fill(..)) { &[] } else { &node.inputs }
}

/// A shape without the leading axes of size 1, which broadcasting puts back.
fn trimmed(shape: &[usize]) -> &[usize] {
    &shape[shape.iter().take_while(|&&size| size == 1).count()..]
}

/// Whether a chain can do the node. It cannot fail, so an integer divisor must be known.
pub(super) fn can_do(graph: &Graph, node: &Node) -> bool {
    let (Some(&x), &[result]) = (node.inputs.first(), &node.outputs[..]) else { return false };
    let (x, result) = (&graph[x], &graph[result]);
    let is_logic = |function| matches!(function, Math::Not | Math::And | Math::Or | Math::Xor);
    let is_bitwise = |function| is_logic(function) || matches!(function, Math::ShiftLeft | Math::ShiftRight);
    let is_known = match (&node.op, x.dtype) {
        (Op::Cast(_) | Op::Select | Op::Compare(_), _) => true,
        (Op::Reshape(_), _) => !x.dynamic && trimmed(&x.bounds()) == trimmed(&result.bounds()),
        (&Op::Fill(number, dtype), _) => Constant::encode(number, dtype).is_some(),
        (op, DType::Bool) => matches!(*op, Op::Math(function) if is_logic(function)),
        (Op::Unary(_) | Op::Binary(..), dtype) if dtype.is_float() => true,
        (&Op::Math(function), dtype) if dtype.is_float() => !is_bitwise(function),
        (Op::Unary(function), _) => {
            matches!(function, Unary::Neg | Unary::Abs | Unary::Square | Unary::Clamp { .. })
        }
        (Op::Binary(function, None), _) => !matches!(function, Binary::Div | Binary::Prelu),
        (Op::Math(Math::FloorDiv | Math::TruncDiv | Math::Remainder | Math::Fmod), _) => {
            graph.element(node.inputs[1]).is_some_and(|divisor| divisor.to_i64() != 0)
        }
        (&Op::Math(function), _) => is_bitwise(function),
        _ => false,
    };
    is_known
        && result.count() > 0
        && node.inputs.iter().chain(&node.outputs).all(|&v| element(graph[v].dtype).is_some())
}

/// The wider lane that a node's integers must be turned into, if any. Floats hold the sums of short ones exactly, and the
/// products of bytes.
pub(super) fn wider_lane(graph: &Graph, node: &Node) -> Option<Element> {
    let dtype = graph[node.inputs[0]].dtype;
    let is_short = matches!(dtype, DType::U8 | DType::I8 | DType::I16);
    match node.op {
        Op::Math(Math::FloorDiv | Math::TruncDiv | Math::Remainder | Math::Fmod) => {
            (is_short || dtype == DType::I32).then_some(Element::I64)
        }
        Op::Binary(Binary::Mul, _) if dtype == DType::I16 => Some(Element::I32),
        Op::Unary(_) | Op::Math(_) if is_short => Some(Element::I32),
        _ => None,
    }
}

/// The operand that a chain takes for a value, and if that is static, what it reads of it.
pub(super) fn source(graph: &Graph, value: ValueId) -> (ValueId, Option<View>) {
    if graph[value].dynamic {
        return (value, None);
    }
    let (base, view) = view_of(graph, value);
    let has_runs = view.runs().last().is_some_and(|&(len, stride)| stride <= 1 && len >= SHORT_RUN);
    let (base, mut view) = if has_runs || view.count() <= FEW_ELEMENTS {
        (base, view)
    } else {
        (value, View::dense(&view.shape))
    };
    let ones = view.shape.len() - trimmed(&view.shape).len();
    [&mut view.shape, &mut view.strides].into_iter().for_each(|items| drop(items.drain(..ones)));
    (base, Some(view))
}

pub(super) struct Links<'a> {
    graph: &'a Graph,
    pub all: Vec<Link>,
    pub operands: Vec<(ValueId, Option<View>)>,
    known: Vec<(ValueId, usize)>,
    stored: Vec<usize>,
    /// The comparisons of floats, which a selection can make by itself.
    on_floats: Vec<usize>,
}

impl<'a> Links<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self {
            graph,
            all: Vec::new(),
            operands: Vec::new(),
            known: Vec::new(),
            stored: Vec::new(),
            on_floats: Vec::new(),
        }
    }

    fn push(&mut self, link: Link) -> usize {
        self.all.push(link);
        self.all.len() - 1
    }

    fn element(&self, value: ValueId) -> Element {
        element(self.graph[value].dtype).unwrap_or(Element::F32)
    }

    fn number(&mut self, number: Scalar, element: Element) -> usize {
        self.push(match element.lane() {
            Element::F32 => Link::Float(number.to_f64() as f32),
            Element::I32 => Link::Int(number.to_i64() as i32),
            _ => Link::Long(number.to_i64()),
        })
    }

    /// An integer link in a wider lane.
    fn widened(&mut self, link: usize, lane: Element) -> usize {
        match self.all[link] {
            Link::Float(number) => self.number(Scalar::Int(number as i64), lane),
            Link::Int(number) => self.number(Scalar::Int(number.into()), lane),
            _ => self.push(Link::Cast(lane, link)),
        }
    }

    /// The link that holds a value.
    pub fn of(&mut self, value: ValueId) -> usize {
        if let Some(&(_, link)) = self.known.iter().find(|(known, _)| *known == value) {
            return link;
        }
        if let Some(number) = self.graph.element(value) {
            return self.number(number, self.element(value));
        }
        self.operands.push(source(self.graph, value));
        self.known.push((value, self.all.len()));
        self.push(Link::Operand(self.element(value)))
    }

    /// Adds a node that a chain [can do](can_do). No two that are stored share a link.
    pub fn add(&mut self, node: &Node, is_stored: bool) {
        use Element::{BF16, Bool, F16, F32, I8, I16, I32, I64, U8};
        let (from, to, mut x) = (self.element(node.inputs[0]), self.element(node.outputs[0]), [0; 3]);
        x.iter_mut().zip(operands(node)).for_each(|(link, &operand)| *link = self.of(operand));
        let count = operands(node).len();
        let wider = wider_lane(self.graph, node);
        if let Some(lane) = wider {
            x[..count].iter_mut().for_each(|link| *link = self.widened(*link, lane));
        }
        let [a, b, c] = x;
        let link = match node.op {
            Op::Unary(function) => self.push(Link::Unary(function, a)),
            Op::Binary(function, then) => {
                let link = self.push(Link::Binary(function, a, b));
                then.map_or(link, |then| self.push(Link::Unary(then, link)))
            }
            Op::Math(Math::Pow) if self.all[b] == Link::Float(3.0) => {
                let square = self.push(Link::Unary(Unary::Square, a));
                self.push(Link::Binary(Binary::Mul, square, a))
            }
            Op::Math(function) => self.push(Link::Math(function, a, x[count - 1])),
            Op::Compare(relation) => {
                self.on_floats.extend((from.lane() == F32).then_some(self.all.len()));
                self.push(Link::Compare(relation, a, b))
            }
            Op::Select => match self.all[a] {
                Link::Float(condition) => [c, b][usize::from(condition != 0.0)],
                Link::Compare(relation, left, right) if to.lane() == F32 && self.on_floats.contains(&a) => {
                    self.push(Link::Choose(relation, [left, right, b, c]))
                }
                _ => self.push(Link::Select(a, b, c)),
            },
            Op::Fill(number, _) => self.number(number, to),
            _ => a,
        };
        let is_exact = match node.op {
            Op::Cast(_) => {
                matches!((from, to), (Bool | U8 | I8, I16 | F16 | BF16 | F32) | (I16 | F16 | BF16, F32))
            }
            Op::Unary(_) | Op::Binary(..) | Op::Math(_) => {
                wider.is_none() && matches!(to, F32 | I32 | I64 | Bool)
            }
            _ => true,
        };
        // Storing a float rounds it too.
        let is_rounded_anyway = is_stored
            && self.graph[node.outputs[0]].uses() == 1
            && matches!(to, F16 | BF16)
            && from.lane() == F32;
        let needs_link = !(is_exact || is_rounded_anyway) || (is_stored && self.stored.contains(&link));
        let link = if needs_link { self.push(Link::Cast(to, link)) } else { link };
        self.stored.extend(is_stored.then_some(link));
        self.known.push((node.outputs[0], link));
    }
}
