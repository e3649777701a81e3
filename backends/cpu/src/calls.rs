//! Runs the operations that have no routine, or none for their type, on the kernels of the standard operators.
//!
//! A registry may hold only the operators that one model names. So each operation lists every operator that can do
//! it, and the file's own comes first. That also keeps the name that profiles and errors show.

use pteron_graph::{
    Argument, Binary, Call, Compare, Extent, Graph, Loading, Math, Node, Op, Reduction, Size, Unary,
};
use pteron_runtime::{DType, Result, Scalar, error};

use Argument::{Input, Number};

/// An operator's name, without `aten::`, and its leading arguments. Those left out are None, and the result is last.
type Form = (String, Vec<Argument>);

pub(crate) fn find(graph: &Graph, node: &Node, cx: &Loading) -> Result<Call> {
    let mut forms = Forms { graph, node, all: Vec::new() };
    forms.list();
    let mut all = forms.all;
    all.iter_mut()
        .filter(|(name, _)| !name.contains("::"))
        .for_each(|(name, _)| name.insert_str(0, "aten::"));
    let own = cx.operator_of(node.origin.instruction);
    if let Some(position) = all.iter().position(|(name, _)| Some(&**name) == own) {
        all.swap(0, position);
    }
    let (kernel, mut args) =
        all.into_iter().find_map(|(name, args)| Some((cx.kernel(&name)?, args))).ok_or_else(|| {
            let dtype = node.inputs.first().map_or(DType::F32, |&x| graph[x].dtype);
            error!(Unsupported, "no registered operator does {} on {dtype}", node.op.name())
        })?;
    let has_result = !matches!(node.op, Op::Write(_));
    args.resize(kernel.signature().len() - usize::from(has_result), Argument::NONE);
    args.extend(has_result.then_some(Argument::Output(0)));
    Ok(Call { kernel, args })
}

fn int(number: impl TryInto<i64>) -> Argument {
    Number(Scalar::Int(number.try_into().unwrap_or(i64::MAX)))
}

fn real(number: f32) -> Argument {
    Number(Scalar::Double(number.into()))
}

struct Forms<'a> {
    graph: &'a Graph,
    node: &'a Node,
    all: Vec<Form>,
}

impl Forms<'_> {
    fn add(&mut self, name: impl Into<String>, args: &[Argument]) {
        self.all.push((name.into(), args.into()));
    }

    fn dtype(&self) -> DType {
        self.graph[self.node.inputs[0]].dtype
    }

    fn rank(&self, operand: usize) -> usize {
        self.graph[self.node.inputs[operand]].rank()
    }

    /// An operand as a number, if it is a constant without axes.
    fn number(&self, operand: usize) -> Option<Argument> {
        self.graph.element(*self.node.inputs.get(operand)?).filter(|_| self.rank(operand) == 0).map(Number)
    }

    /// A function of two tensors, and its overload for a tensor and a number.
    fn pair(&mut self, name: &str, [tensors, number]: [&str; 2], rest: &[Argument]) {
        self.add(format!("{name}.{tensors}"), &[&[Input(0), Input(1)], rest].concat());
        if let Some(y) = self.number(1).filter(|_| !number.is_empty()) {
            self.add(format!("{name}.{number}"), &[&[Input(0), y], rest].concat());
        }
    }

    fn list(&mut self) {
        const X: Argument = Input(0);
        match self.node.op {
            Op::Unary(function) => self.unary(function),
            Op::Binary(function, None) => self.binary(function),
            Op::Math(function) => self.math(function),
            Op::Compare(relation) => {
                let name = match relation {
                    Compare::Eq => "eq",
                    Compare::Ne => "ne",
                    Compare::Lt => "lt",
                    Compare::Le => "le",
                    Compare::Gt => "gt",
                    Compare::Ge => "ge",
                };
                self.pair(name, ["Tensor_out", "Scalar_out"], &[]);
                if relation == Compare::Ne && self.node.inputs[0] == self.node.inputs[1] {
                    self.add("isnan.out", &[X]);
                }
            }
            Op::Select => {
                self.add("where.self_out", &[X, Input(1), Input(2)]);
                self.number(1)
                    .into_iter()
                    .for_each(|fill| self.add("masked_fill.Scalar_out", &[Input(2), X, fill]));
            }
            Op::Cast(_) => {
                self.add("_to_copy.out", &[X]);
                self.add("dim_order_ops::_to_dim_order_copy.out", &[X]);
            }
            Op::Quantize(_, ref range) => self.convert("quantize", &[int(*range.start()), int(*range.end())]),
            Op::Dequantize if self.node.inputs.len() <= 3 => self.convert("dequantize", &[]),
            Op::Broadcast(ref sizes) => {
                let size = |dim: &pteron_graph::Dim| match dim.extent {
                    Extent::Fixed => Size::Fixed(dim.bound as i64),
                    Extent::Scalar(scalar) => Size::Scalar(scalar),
                    Extent::Axis(_) | Extent::Unknown => Size::Fixed(-1),
                };
                self.add("expand_copy.out", &[X, Argument::Sizes(sizes.iter().map(size).collect())]);
            }
            Op::Fill(number, _) => {
                self.add("full_like.out", &[X, Number(number)]);
                self.add("fill.Scalar_out", &[X, Number(number)]);
            }
            Op::Take(axis) => {
                if (axis, self.rank(0)) == (0, 2) {
                    self.add("embedding.out", &[X, Input(1)]);
                }
                if self.rank(1) == 1 {
                    self.add("index_select.out", &[X, int(axis), Input(1)]);
                }
            }
            Op::Gather(axis) => self.add("gather.out", &[X, int(axis), Input(1)]),
            Op::Scatter { axis, adds } => match (self.number(2), adds) {
                (Some(number), false) => self.add("scatter.value_out", &[X, int(axis), Input(1), number]),
                _ => self.add(
                    if adds { "scatter_add.out" } else { "scatter.src_out" },
                    &[X, int(axis), Input(1), Input(2)],
                ),
            },
            Op::Reduce(kind, ref axes) => {
                let (list, keep) = (
                    Argument::Ints(axes.clone().map(|axis| axis as i64).collect()),
                    Number(Scalar::Bool(true)),
                );
                let (name, axes) = match kind {
                    Reduction::Sum => ("sum.IntList_out", list),
                    Reduction::Mean => ("mean.out", list),
                    Reduction::Max => ("amax.out", list),
                    Reduction::Min => ("amin.out", list),
                    _ if axes.len() != 1 => return,
                    Reduction::Product => ("prod.int_out", int(axes.start)),
                    Reduction::Any => ("any.out", int(axes.start)),
                    Reduction::ArgMax => ("argmax.out", int(axes.start)),
                    Reduction::ArgMin => ("argmin.out", int(axes.start)),
                };
                self.add(name, &[X, axes, keep]);
            }
            Op::Write(_) => self.add("copy_", &[Argument::Updated { input: 0, output: 0 }, Input(1)]),
            _ => {}
        }
    }

    fn unary(&mut self, function: Unary) {
        let (x, is_float) = (Input(0), self.dtype().is_float());
        let text = |text: &str| Argument::Literal(pteron_runtime::plan::Operand::Text(text.into()));
        match function {
            Unary::Clamp { min, max } => {
                // A fraction would turn integers into floats.
                let bound = |bound: f32| match (is_float, bound.is_finite()) {
                    (true, _) => real(bound),
                    (false, true) => int(bound as i64),
                    (false, false) => Argument::NONE,
                };
                self.add("clamp.out", &[Input(0), bound(min), bound(max)]);
                if is_float || (min.is_finite() && max.is_finite()) {
                    self.add("hardtanh.out", &[Input(0), bound(min), bound(max)]);
                }
                if function == Unary::RELU {
                    self.add("relu.out", &[x]);
                }
            }
            Unary::Square => self.add("pow.Tensor_Scalar_out", &[x, int(2)]),
            Unary::Neg => self.add("neg.out", &[x]),
            Unary::Gelu => self.add("gelu.out", &[x, text("none")]),
            Unary::GeluTanh => self.add("gelu.out", &[x, text("tanh")]),
            Unary::LeakyRelu { slope } => self.add("leaky_relu.out", &[x, real(slope)]),
            Unary::Elu { alpha } => self.add("elu.out", &[x, real(alpha), int(1), int(1)]),
            // The others are named after their operators.
            _ => self.add(format!("{}.out", function.name()), &[x]),
        }
    }

    fn binary(&mut self, function: Binary) {
        const OVERLOADS: [&str; 2] = ["out", "Scalar_out"];
        match function {
            Binary::Add => self.pair("add", OVERLOADS, &[int(1)]),
            Binary::Sub => {
                self.pair("sub", OVERLOADS, &[int(1)]);
                self.number(0).into_iter().for_each(|x| self.add("rsub.Scalar_out", &[Input(1), x, int(1)]));
            }
            Binary::Mul => self.pair("mul", OVERLOADS, &[]),
            Binary::Div => self.pair("div", OVERLOADS, &[]),
            Binary::Min | Binary::Max => self.pair(function.name(), ["out", ""], &[]),
            Binary::Prelu => {}
        }
    }

    fn math(&mut self, function: Math) {
        const OVERLOADS: [&str; 2] = ["Tensor_out", "Scalar_out"];
        let (name, operands) = (function.name(), &[Input(0), Input(1)][..function.operand_count()]);
        let mode = |text: &str| [Argument::Literal(pteron_runtime::plan::Operand::Text(text.into()))];
        if matches!(function, Math::Not | Math::And | Math::Or | Math::Xor) && self.dtype() == DType::Bool {
            self.add(format!("logical_{name}.out"), operands);
        }
        match function {
            Math::Not => self.add("bitwise_not.out", operands),
            Math::And | Math::Or | Math::Xor => self.pair(&format!("bitwise_{name}"), OVERLOADS, &[]),
            Math::ShiftLeft | Math::ShiftRight => {
                let side = if function == Math::ShiftLeft { "left" } else { "right" };
                self.pair(&format!("bitwise_{side}_shift"), ["Tensor_out", "Tensor_Scalar_out"], &[]);
                self.pair(&format!("__{}shift__", &side[..1]), OVERLOADS, &[]);
            }
            Math::Remainder | Math::Fmod => self.pair(name, OVERLOADS, &[]),
            Math::Pow => {
                self.pair(name, ["Tensor_Tensor_out", "Tensor_Scalar_out"], &[]);
                self.number(0).into_iter().for_each(|base| self.add("pow.Scalar_out", &[base, Input(1)]));
                if matches!(self.number(0), Some(Number(base)) if base.to_f64() == 2.0)
                    && self.dtype().is_float()
                {
                    self.add("exp2.out", &[Input(1)]);
                }
            }
            Math::FloorDiv => {
                self.add("floor_divide.out", operands);
                self.pair("div", ["out_mode", "Scalar_mode_out"], &mode("floor"));
            }
            Math::TruncDiv => self.pair("div", ["out_mode", "Scalar_mode_out"], &mode("trunc")),
            // The others are named after their operators.
            _ => self.add(format!("{name}.out"), operands),
        }
    }

    /// Quantising or dequantising, with parameters for the whole tensor or for the channels of one axis.
    fn convert(&mut self, verb: &str, range: &[Argument]) {
        let (x, scales) = (&self.graph[self.node.inputs[0]], &self.graph[self.node.inputs[1]]);
        let has_offsets = self.node.inputs.len() > 2;
        if let (Some(scale), Some(offset)) =
            (self.number(1), if has_offsets { self.number(2) } else { Some(int(0)) })
        {
            self.add(
                format!("quantized_decomposed::{verb}_per_tensor.out"),
                &[&[Input(0), scale, offset], range].concat(),
            );
        }
        let is_channels = |&axis: &usize| {
            x.shape[axis].bound == scales.count() && scales.shape[axis].bound == scales.count()
        };
        if let Some(axis) = (0..scales.rank()).find(is_channels) {
            let leading =
                [Input(0), Input(1), if has_offsets { Input(2) } else { Argument::NONE }, int(axis)];
            self.add(format!("quantized_decomposed::{verb}_per_channel.out"), &[&leading, range].concat());
        }
    }
}
