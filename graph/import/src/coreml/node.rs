//! The variables of a function, and one operation's view of them.

use std::cell::RefCell;

use foldhash::HashMap;
use pteron_runtime::plan::Operand;
use pteron_runtime::{Bytes, Result, bail, ensure, error};

use super::operators::{self, Rule};
use super::proto::{self, Block, Operation, Tensor};
use crate::array::{Array, Builder, Int, Item, Named, natural, tidy};

pub(super) struct Frame<'b> {
    pub b: &'b Builder<'b>,
    pub weights: Option<Bytes>,
    pub rounds: bool,
    variables: RefCell<HashMap<String, Named<'b>>>,
}

/// In the type and with the fixed sizes that the program says. Core ML gives a scalar argument an axis.
pub(super) fn as_declared<'b>(x: Array<'b>, declared: &Tensor) -> Result<Array<'b>> {
    let (x, sizes) = (x.cast(declared.element()?.0)?, declared.sizes()?);
    if x.count() == 1 && !x.is_dynamic() && sizes.iter().all(|&size| size == Some(1)) {
        return x.reshape_to(&vec![1; sizes.len()]);
    }
    let mut pairs = x.dims().into_iter().zip(&sizes);
    let fits = x.rank() == sizes.len()
        && pairs.clone().all(|(dim, size)| !dim.is_fixed() || size.is_none_or(|size| size == dim.bound));
    ensure!(fits, InvalidFile, "a tensor has shape {:?}, where the payload says {sizes:?}", x.dims());
    if pairs.any(|(dim, size)| !dim.is_fixed() && size.is_some()) { x.with_fixed(&sizes) } else { Ok(x) }
}

impl<'b> Frame<'b> {
    pub fn new(b: &'b Builder<'b>, weights: Option<Bytes>, rounds: bool) -> Self {
        Self { b, weights, rounds, variables: RefCell::default() }
    }

    pub fn hold(&self, name: &str, named: Named<'b>) {
        self.variables.borrow_mut().insert(name.into(), named);
    }

    pub fn named(&self, name: &str) -> Result<Named<'b>> {
        let found = self.variables.borrow().get(name).cloned();
        found.ok_or_else(|| error!(InvalidFile, "it reads {}, which nothing has made", tidy(name)))
    }

    /// Translates a block's operations. Those of the outermost are the payload's nodes.
    pub fn run(&self, block: &Block, is_outermost: bool) -> Result<()> {
        let mut positions = 0..;
        for encoded in &block.operations {
            self.b.spend(1 + encoded.len() / 256)?;
            let operation: Operation = proto::whole(encoded)?;
            if operation.kind == "const" {
                let value = operation.attributes.iter().find(|attribute| attribute.name == "val");
                let (Some(value), [output]) =
                    (value.and_then(|value| value.value.as_ref()), &operation.outputs[..])
                else {
                    bail!(InvalidFile, "a constant has no value");
                };
                self.hold(&output.name, self.constant(value)?.into());
            } else if is_outermost {
                let position = positions.next();
                self.b.node(position.unwrap_or_default(), &operation.kind, &mut || {
                    self.translate(&operation, position)
                })?;
            } else {
                self.translate(&operation, None)?;
            }
        }
        Ok(())
    }

    fn translate(&self, operation: &Operation, position: Option<usize>) -> Result<()> {
        let mut arguments = Vec::new();
        for parameter in &operation.inputs {
            for binding in &parameter.argument.bindings {
                let named = binding.value.as_ref().map_or_else(
                    || self.named(&binding.name),
                    |value| self.constant(value).map(Named::from),
                )?;
                arguments.push((&*parameter.name, self.b.read(&named)));
            }
        }
        // Before iOS 18, the operands of compressed weights are attributes.
        for attribute in operation.attributes.iter().filter(|attribute| attribute.name != "name") {
            if let Some(value) = attribute.value.as_ref().filter(|_| operation.kind.starts_with("constexpr_"))
            {
                arguments.push((&*attribute.name, self.b.read(&self.constant(value)?.into())));
            }
        }
        let n = &Node { b: self.b, frame: self, operation, arguments };
        let rule =
            operators::find(&operation.kind).ok_or_else(|| error!(Unsupported, "pteron does not run it"))?;
        let is_declared = !matches!(rule, Rule::Unchecked(_));
        let results = rule.apply(n)?;
        ensure!(
            results.len() >= operation.outputs.len(),
            InvalidFile,
            "it has {} results",
            operation.outputs.len()
        );
        for (index, (result, output)) in results.into_iter().zip(&operation.outputs).enumerate() {
            let result = if is_declared { as_declared(result, output.of.tensor()?)? } else { result };
            let item = Item::from(result);
            self.hold(
                &output.name,
                position.map_or_else(
                    || item.clone().into(),
                    |position| self.b.result(item.clone(), (index == 0).then_some(position)),
                ),
            );
        }
        Ok(())
    }
}

pub(super) struct Node<'b, 'a> {
    pub b: &'b Builder<'b>,
    pub frame: &'a Frame<'b>,
    pub operation: &'a Operation,
    /// A variadic parameter has several.
    arguments: Vec<(&'a str, Item<'b>)>,
}

impl<'b> Node<'b, '_> {
    pub fn get(&self, name: &str) -> Option<&Item<'b>> {
        self.arguments.iter().find(|argument| argument.0 == name).map(|argument| &argument.1)
    }

    pub fn item(&self, name: &str) -> Result<&Item<'b>> {
        self.get(name).ok_or_else(|| error!(InvalidFile, "it lacks `{name}`"))
    }

    pub fn tensor(&self, name: &str) -> Result<Array<'b>> {
        self.item(name)?.tensor()
    }

    pub fn x(&self) -> Result<Array<'b>> {
        self.tensor("x")
    }

    pub fn optional(&self, name: &str) -> Result<Option<Array<'b>>> {
        self.get(name).map(Item::tensor).transpose()
    }

    pub fn tensors(&self, name: &str) -> Result<Vec<Array<'b>>> {
        self.arguments
            .iter()
            .filter(|argument| argument.0 == name)
            .map(|argument| argument.1.tensor())
            .collect()
    }

    pub fn float(&self, name: &str, absent: f64) -> Result<f64> {
        self.get(name).map_or(Ok(absent), |item| Ok(item.number()?.to_f64()))
    }

    pub fn whole(&self, name: &str, absent: i64) -> Result<i64> {
        self.get(name).map_or(Ok(absent), |item| Ok(item.number()?.to_i64()))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.whole(name, 0)? != 0)
    }

    pub fn size(&self, name: &str, absent: i64) -> Result<usize> {
        natural(self.whole(name, absent)?)
    }

    pub fn text<'t>(&'t self, name: &str, absent: &'t str) -> Result<&'t str> {
        match self.get(name) {
            None => Ok(absent),
            Some(Item::Literal(Operand::Text(text))) => Ok(text),
            Some(_) => bail!(InvalidFile, "its `{name}` is no text"),
        }
    }

    /// An absent list is empty.
    pub fn ints(&self, name: &str) -> Result<Vec<Int>> {
        self.optional(name)?.map_or(Ok(Vec::new()), Array::ints)
    }

    pub fn wholes(&self, name: &str) -> Result<Vec<i64>> {
        self.ints(name)?.iter().map(Int::known).collect()
    }

    /// An absent list has `count` entries of `absent`.
    pub fn sizes(&self, name: &str, count: usize, absent: usize) -> Result<Vec<usize>> {
        if self.get(name).is_none() {
            Ok(vec![absent; count])
        } else {
            self.wholes(name)?.into_iter().map(natural).collect()
        }
    }

    /// The operand under `name`, and its axis that `axis` names.
    pub fn along(&self, name: &str, absent: i64) -> Result<(Array<'b>, usize)> {
        let x = self.tensor(name)?;
        Ok((x, x.axis(self.whole("axis", absent)?)?))
    }

    /// The type of its first result.
    pub fn declared(&self) -> Result<&Tensor> {
        self.operation.outputs.first().ok_or_else(|| error!(InvalidFile, "it has no result"))?.of.tensor()
    }

    /// The error for a setting that has no translation.
    pub fn refuse<T>(&self, name: &str) -> Result<T> {
        bail!(
            Unsupported,
            "pteron does not run it with this `{name}` {}",
            tidy(self.text(name, "").unwrap_or_default())
        )
    }
}
