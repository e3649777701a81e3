//! The operators that the graph leaves as calls, mostly since their sizes vary, and without which a model would keep
//! going back to the CPU. What does not fit here stays there, where the kernel gives the result or the error.

use pteron_graph::{Argument, Call, Node, Op, Size, ValueId};
use pteron_runtime::plan::{Access, Arg, Lineage, Operand};
use pteron_runtime::{DType, Error, Result, Scalar, bail, ensure, error};

use super::indexing::Indices;
use super::{Action, Lowering, Store, Work};

fn unfit() -> Error {
    error!(Unsupported, "the GPU has no kernel for these arguments")
}

#[derive(Clone, Copy)]
pub(super) struct Arguments<'a> {
    pub node: &'a Node,
    call: &'a Call,
}

impl Arguments<'_> {
    pub fn is_none(self, position: usize) -> bool {
        matches!(self.call.args.get(position), Some(Argument::Literal(Operand::None)))
    }

    pub fn tensor(self, position: usize) -> Result<ValueId> {
        match self.call.args.get(position) {
            Some(&(Argument::Input(input) | Argument::Updated { input, .. })) => Ok(self.node.inputs[input]),
            _ => Err(unfit()),
        }
    }

    pub fn optional_tensor(self, position: usize) -> Result<Option<ValueId>> {
        (!self.is_none(position)).then(|| self.tensor(position)).transpose()
    }

    /// The tensor that it makes, apart from those that it updates.
    pub fn result(self) -> Result<ValueId> {
        let output = |arg: &Argument| if let Argument::Output(output) = *arg { Some(output) } else { None };
        self.call.args.iter().find_map(output).map(|output| self.node.outputs[output]).ok_or_else(unfit)
    }

    pub fn number(self, position: usize) -> Result<Scalar> {
        self.call.number(position).ok_or_else(unfit)
    }

    /// A whole number, which may vary.
    pub fn size(self, position: usize) -> Result<Size> {
        match self.call.args.get(position) {
            Some(&Argument::Number(Scalar::Int(number))) => Ok(Size::Fixed(number)),
            Some(&Argument::Variable(Arg { operand: Operand::Scalar(scalar), access: Access::Read })) => {
                Ok(Size::Scalar(scalar))
            }
            _ => Err(unfit()),
        }
    }

    fn size_or(self, position: usize, absent: i64) -> Result<Size> {
        if self.is_none(position) { Ok(Size::Fixed(absent)) } else { self.size(position) }
    }

    fn sizes(self, position: usize) -> Result<Vec<Size>> {
        match self.call.args.get(position) {
            Some(Argument::Ints(numbers)) => Ok(numbers.iter().copied().map(Size::Fixed).collect()),
            Some(Argument::Sizes(sizes)) => Ok(sizes.clone()),
            _ => Err(unfit()),
        }
    }

    fn axis(self, position: usize, rank: usize) -> Result<usize> {
        let Size::Fixed(axis) = self.size(position)? else { return Err(unfit()) };
        usize::try_from(if axis < 0 { axis + rank as i64 } else { axis })
            .ok()
            .filter(|&axis| axis < rank)
            .ok_or_else(unfit)
    }

    /// The scalar of the plan that it writes.
    fn scalar_result(self, position: usize) -> Result<usize> {
        match self.call.args.get(position) {
            Some(&Argument::Variable(Arg { operand: Operand::Scalar(scalar), access: Access::Write })) => {
                Ok(scalar)
            }
            _ => Err(unfit()),
        }
    }

    /// One or two arrays of indices, for neighbouring axes of so many.
    fn indices(self, position: usize, rank: usize) -> Result<Vec<Indices>> {
        let Some(Argument::Inputs(list)) = self.call.args.get(position) else { return Err(unfit()) };
        let given =
            list.iter().enumerate().filter_map(|(axis, input)| Some((axis, self.node.inputs[(*input)?])));
        let given =
            Vec::from_iter(given.map(|(axis, value)| Indices { wraps: true, ..Indices::plain(value, axis) }));
        let are_neighbours = given.windows(2).all(|pair| pair[0].axis + 1 == pair[1].axis);
        (matches!(given.len(), 1 | 2) && are_neighbours && list.len() <= rank)
            .then_some(given)
            .ok_or_else(unfit)
    }
}

impl Lowering<'_> {
    pub(super) fn call(&mut self, node: &Node, call: &Call) -> Result<()> {
        let (args, graph) = (Arguments { node, call }, self.graph);
        let [first, result] =
            [&node.inputs, &node.outputs].map(|values| values.first().map(|&value| &graph[value]));
        // Of an operator whose result has the type of its first operand.
        let rank =
            first.zip(result).filter(|(x, y)| x.dtype == y.dtype).map(|(x, _)| x.rank()).ok_or_else(unfit);
        let [zero, one] = [0, 1].map(Size::Fixed);
        match call.name() {
            "sym_size.int" => {
                let (array, axis) =
                    (self.array(args.tensor(0)?)?, args.axis(1, first.map_or(0, |x| x.rank()))?);
                self.actions.push(Action::Measure { array, axis, scalar: args.scalar_result(2)? });
                Ok(())
            }
            "_local_scalar_dense" => self.item(args),
            _ if call.args.iter().all(|arg| matches!(arg, Argument::Number(_) | Argument::Variable(_))) => {
                if !self.actions.is_empty() {
                    self.stage(Work::Sizes, Lineage { main: self.lineage.main, covers: Vec::new() });
                }
                self.stage(Work::Scalars(call.clone()), self.lineage.clone());
                Ok(())
            }
            "slice_copy.Tensor_out" => {
                let (axis, Size::Fixed(step @ 1..)) = (args.axis(1, rank.clone()?)?, args.size(4)?) else {
                    return Err(unfit());
                };
                ensure!(
                    result.is_some_and(|result| Ok(result.rank()) == rank.map_err(drop)),
                    "its result has another rank"
                );
                let step = usize::try_from(step).map_err(|_| unfit())?;
                self.slice(node, axis, [args.size_or(2, 0)?, args.size_or(3, i64::MAX)?], step)
            }
            "select_copy.int_out" => self.pick(node, args.axis(1, rank?)?, args.size(2)?),
            "expand_copy.out" => rank.and_then(|_| self.expand(node, &args.sizes(1)?)),
            "arange.out" => self.count(node, [zero, args.size(0)?, one]),
            "arange.start_out" => self.count(node, [args.size(0)?, args.size(1)?, args.size(2)?]),
            "full.out" => self.full(node, &args.sizes(0)?, args.number(1)?),
            name @ ("_softmax.out" | "_log_softmax.out") if first.is_some_and(|x| x.dtype.is_float()) => {
                self.softmax(node, args.axis(1, rank?)?, name == "_log_softmax.out")
            }
            "index.Tensor_out" => self.index(node, &args.indices(1, rank?)?),
            "index_put.out" | "index_put_" => match args.indices(1, rank?)?[..] {
                [indices] if graph[indices.value].rank() == 1 => {
                    self.index_put(node, indices, args.tensor(2)?, args.number(3)?.to_i64() != 0)
                }
                _ => Err(unfit()),
            },
            "llama::update_cache.out" => self.update_cache(args, false),
            "llama::update_cache_with_indices.out" => self.update_cache(args, true),
            "llama::custom_sdpa.out" => self.attend_to_cache(args, false),
            "llama::sdpa_with_kv_cache.out" => self.attend_to_cache(args, true),
            name => {
                let bits = match name
                    .strip_prefix("quantized_decomposed::embedding_")
                    .and_then(|rest| rest.split('.').next())
                {
                    Some("byte") => 8,
                    Some("4bit") => 4,
                    Some("2bit") => 2,
                    _ => bail!(Unsupported, "the GPU has no kernel for it"),
                };
                self.embedding(
                    node,
                    bits,
                    [args.tensor(0)?, args.tensor(1)?, args.tensor(5)?],
                    args.optional_tensor(2)?,
                )
            }
        }
    }

    /// A number from an input, such as a position. Any other would have to be waited for.
    fn item(&mut self, args: Arguments) -> Result<()> {
        const MAX_VIEWS: usize = 8;
        let (value, graph) = (args.tensor(0)?, self.graph);
        let before = |&value: &ValueId| match graph.made_by(value)? {
            (Op::Reshape(_) | Op::Slice(_), &[x]) if !graph[x].dynamic && graph[value].count() == 1 => {
                Some(x)
            }
            _ => None,
        };
        let root = &graph[std::iter::successors(Some(value), before).take(MAX_VIEWS).last().unwrap_or(value)];
        let is_input =
            root.producer().is_none() && root.constant.is_none() && !root.dynamic && root.count() > 0;
        ensure!(
            is_input && matches!(root.dtype, DType::I32 | DType::I64),
            Unsupported,
            "the CPU needs its number"
        );
        let (array, scalar) = (self.array(value)?, args.scalar_result(1)?);
        if let Store::Input(input, _) = self.schedule.stores[self.entry(array).store.0] {
            self.actions.push(Action::Item { array, input, scalar });
        }
        Ok(())
    }
}
