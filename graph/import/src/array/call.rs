//! Calls standard operators, through the table that a file's own instructions go through.

use pteron_graph::{Argument, Call, Dim, Op, ValueId};
use pteron_runtime::plan::Operand;
use pteron_runtime::{DType, Param, ParamKind, Result, Scalar, bail, ensure, error};

use super::{Array, Builder, Int};
use crate::aten::Instruction;

/// An argument, or what a payload has under one of its names.
#[derive(Clone)]
pub(crate) enum Item<'b> {
    None,
    Tensor(Array<'b>),
    Tensors(Vec<Option<Array<'b>>>),
    Int(Int),
    Ints(Vec<Int>),
    /// A float or a bool.
    Number(Scalar),
    /// A string, or a list of floats or bools.
    Literal(Operand),
}

macro_rules! items {
    ($($item:expr),* $(,)?) => { [$($crate::array::Item::from($item)),*] };
}
pub(crate) use items;

macro_rules! conversions {
    ($b:lifetime; $($type:ty, $value:ident => $item:expr;)+) => {$(
        impl<$b> From<$type> for Item<$b> {
            fn from($value: $type) -> Self {
                $item
            }
        }
    )+};
}

conversions! {
    'b;
    Array<'b>, array => Self::Tensor(array);
    Option<Array<'b>>, array => array.map_or(Self::None, Self::Tensor);
    Vec<Option<Array<'b>>>, arrays => Self::Tensors(arrays);
    &Int, int => Self::Int(int.clone());
    i64, number => Self::Int(number.into());
    usize, number => Self::Int(number.into());
    &[Int], ints => Self::Ints(ints.into());
    &[usize], sizes => Self::Ints(sizes.iter().map(|&size| size.into()).collect());
    bool, flag => Self::Number(Scalar::Bool(flag));
    f64, number => Self::Number(Scalar::Double(number));
    Scalar, number => if let Scalar::Int(whole) = number { whole.into() } else { Self::Number(number) };
    &str, text => Self::Literal(Operand::Text(text.into()));
}

impl<'b> Item<'b> {
    pub fn tensor(&self) -> Result<Array<'b>> {
        self.optional()?.ok_or_else(|| error!(InvalidFile, "it lacks a tensor"))
    }

    pub fn optional(&self) -> Result<Option<Array<'b>>> {
        match self {
            Self::None => Ok(None),
            Self::Tensor(array) => Ok(Some(*array)),
            _ => bail!(InvalidFile, "it is given something else where it takes a tensor"),
        }
    }

    pub fn int(&self) -> Result<Int> {
        match self {
            Self::Int(int) => Ok(int.clone()),
            Self::Number(number) => Ok(number.to_i64().into()),
            Self::Tensor(array) => array.item(),
            _ => bail!(InvalidFile, "it lacks an integer"),
        }
    }

    /// A number that is known at load.
    pub fn number(&self) -> Result<Scalar> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Tensor(array) => {
                array.number().ok_or_else(|| error!(Unsupported, "one of its settings is no constant"))
            }
            _ => self.int()?.known().map(Scalar::Int),
        }
    }
}

impl<'b> Builder<'b> {
    /// A tensor, or a number as one with no axes.
    pub fn tensor(&'b self, item: &Item<'b>) -> Result<Array<'b>> {
        match *item {
            Item::Int(ref int) => self.int(int),
            Item::Number(flag @ Scalar::Bool(_)) => self.number(flag, DType::Bool),
            Item::Number(number) => self.number(number, DType::F32),
            _ => item.tensor(),
        }
    }

    /// Calls the operator with a name such as `flip.out`, whose results have these types and shapes.
    ///
    /// `items` are its leading arguments. Any that are missing are None, and any too many are dropped. A state that it
    /// changes in place gets a new version.
    pub fn call(
        &'b self,
        name: &str,
        items: &[Item<'b>],
        results: &[(DType, Vec<Dim>)],
    ) -> Result<Vec<Array<'b>>> {
        self.call_for(results.len(), name, items, results)
    }

    /// The same, where only the first `needed` results are. The others may then be left out.
    pub fn call_for(
        &'b self,
        needed: usize,
        name: &str,
        items: &[Item<'b>],
        results: &[(DType, Vec<Dim>)],
    ) -> Result<Vec<Array<'b>>> {
        self.spend(1 + results.len())?;
        let (kernel, mut items, mut inputs) = (self.scope.kernel(name)?, items.iter(), Vec::new());
        let planned = |(dtype, dims): &(DType, Vec<Dim>)| {
            self.graph.borrow_mut().value(*dtype, dims.clone(), dims.iter().any(|dim| !dim.is_fixed()))
        };
        let mut outputs = results.iter().map(planned).collect::<Result<Vec<_>>>()?;
        let (mut args, mut taken, mut updates) = (Vec::new(), 0, Vec::new());
        for &param in kernel.signature() {
            args.push(match param.kind {
                ParamKind::TensorMut => {
                    taken += 1;
                    Argument::Output(taken - 1)
                }
                ParamKind::TensorListMut => {
                    Argument::Outputs((std::mem::replace(&mut taken, results.len())..results.len()).collect())
                }
                ParamKind::InPlace => {
                    let old = items.next().unwrap_or(&Item::None).tensor()?.id;
                    let index = self.states.borrow().iter().position(|&version| version == old);
                    let state = self.graph.borrow()[old].state;
                    let Some((index, state)) =
                        index.zip(state).filter(|found| !updates.iter().any(|&(i, _)| i == found.0))
                    else {
                        bail!(
                            Unsupported,
                            "it changes in place a tensor that is none of the delegate's own buffers"
                        );
                    };
                    inputs.push(old);
                    outputs.push(self.graph.borrow_mut().version(state)?);
                    updates.push((index, outputs[outputs.len() - 1]));
                    Argument::Updated { input: inputs.len() - 1, output: outputs.len() - 1 }
                }
                _ => self.adapt(param, items.next().unwrap_or(&Item::None), &mut inputs)?,
            });
        }
        ensure!(
            taken == results.len(),
            InvalidFile,
            "it has {} results, but {name} makes {taken}",
            results.len()
        );
        let (call, graph) = (Call { kernel, args }, &mut *self.graph.borrow_mut());
        match (Instruction { graph, call: &call, inputs: &inputs, outputs: &outputs }).translate(needed) {
            Some(translated) => outputs = translated,
            None => graph.append(Op::Call(call), inputs, outputs.clone()),
        }
        updates.into_iter().for_each(|(index, version)| self.states.borrow_mut()[index] = version);
        Ok(outputs.into_iter().take(results.len()).map(|id| self.array(id)).collect())
    }

    pub fn call_one(
        &'b self,
        name: &str,
        items: &[Item<'b>],
        dtype: DType,
        dims: Vec<Dim>,
    ) -> Result<Array<'b>> {
        Ok(self.call(name, items, &[(dtype, dims)])?[0])
    }

    /// An item in the form that a parameter reads.
    fn adapt(&'b self, param: Param, item: &Item<'b>, inputs: &mut Vec<ValueId>) -> Result<Argument> {
        use ParamKind as Kind;
        let mut input = |array: Array| {
            inputs.push(array.id);
            inputs.len() - 1
        };
        Ok(match (param.kind, item) {
            (Kind::Ignored, _) => Argument::NONE,
            (_, Item::None) if param.optional => Argument::NONE,
            (Kind::Tensor, _) => Argument::Input(input(self.tensor(item)?)),
            (Kind::TensorList | Kind::OptionalTensorList, Item::Tensors(list))
                if param.kind == Kind::OptionalTensorList || !list.contains(&None) =>
            {
                self.spend(list.len())?;
                Argument::Inputs(list.iter().map(|array| array.map(&mut input)).collect())
            }
            (Kind::Scalar | Kind::Int | Kind::Double | Kind::Bool, Item::Int(int)) => self.argument(int)?,
            (Kind::Scalar | Kind::Int | Kind::Double | Kind::Bool, Item::Number(number)) => {
                Argument::Number(*number)
            }
            (Kind::Ints, Item::Ints(ints)) => self.list(ints)?,
            (Kind::Ints, Item::Int(int)) => self.list(std::slice::from_ref(int))?,
            (Kind::Doubles, Item::Ints(ints)) => {
                let numbers = ints.iter().map(|int| int.known().map(|whole| whole as f64));
                Argument::Literal(Operand::Doubles(numbers.collect::<Result<_>>()?))
            }
            (Kind::Text, Item::Literal(literal @ Operand::Text(_)))
            | (Kind::Doubles, Item::Literal(literal @ Operand::Doubles(_)))
            | (Kind::Bools, Item::Literal(literal @ Operand::Bools(_))) => Argument::Literal(literal.clone()),
            (kind, _) => bail!(InvalidFile, "it is given something else where it takes {kind:?}"),
        })
    }
}

impl<'b> Array<'b> {
    /// Calls an operator on it whose result has its type and shape.
    pub fn map(self, name: &str, rest: &[Item<'b>]) -> Result<Self> {
        self.map_to(name, rest, self.dims())
    }

    /// The same, with another shape.
    pub fn map_to(self, name: &str, rest: &[Item<'b>], dims: Vec<Dim>) -> Result<Self> {
        self.b.call_one(name, &[&[self.into()], rest].concat(), self.dtype(), dims)
    }

    /// The same, for an operator that also gives the positions of the elements that it picks.
    pub fn map_with_indices(self, name: &str, rest: &[Item<'b>], dims: Vec<Dim>) -> Result<[Self; 2]> {
        let results = [(self.dtype(), dims.clone()), (DType::I64, dims)];
        let both = self.b.call(name, &[&[self.into()], rest].concat(), &results)?;
        Ok([both[0], both[1]])
    }
}
