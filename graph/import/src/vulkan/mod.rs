//! Reads `VulkanBackend` payloads, which WebGPU exports share: ATen's functional operators, and some of the delegate's own.
//!
//! Storage types, layouts and memory objects are ignored, since they change no stored byte and no result.

mod custom;
mod decode;
mod operators;
mod quantized;

use pteron_graph::Dim;
use pteron_runtime::plan::Operand;
use pteron_runtime::{Bytes, DType, Result, Scalar, bail, ensure, error};

use self::decode::{Program, Value};
use self::operators::Rule;
use crate::array::{Array, Body, Builder, Data, Int, Item, Named, Payload, working};
use crate::{Find, Subgraph};

/// The id that the exporter writes for these payloads.
pub const BACKEND: &str = "VulkanBackend";

pub fn open(bytes: Bytes, _: &[pteron_runtime::CompileSpec], find: Find) -> Result<Box<dyn Subgraph>> {
    let (program, inventory) = decode::decode(&bytes, find)?;
    Ok(Payload::boxed(inventory, program))
}

/// One call, as its rule sees it.
struct Call<'b> {
    b: &'b Builder<'b>,
    args: Vec<Item<'b>>,
    /// The type and the bounds that the payload declares for each result that is a tensor.
    results: Vec<(DType, Vec<usize>)>,
    /// How many of those there are, up to the last that anything reads.
    needed: usize,
    /// The type that it declares for the first argument.
    given: Option<DType>,
}

impl<'b> Call<'b> {
    fn arg(&self, index: usize) -> &Item<'b> {
        self.args.get(index).unwrap_or(&Item::None)
    }

    fn tensor(&self, index: usize) -> Result<Array<'b>> {
        self.arg(index).tensor()
    }

    fn optional(&self, index: usize) -> Result<Option<Array<'b>>> {
        self.arg(index).optional()
    }

    fn float(&self, index: usize) -> Result<f64> {
        self.arg(index).number().map(Scalar::to_f64)
    }

    fn float_or(&self, index: usize, absent: f64) -> Result<f64> {
        if matches!(self.arg(index), Item::None) { Ok(absent) } else { self.float(index) }
    }

    fn whole(&self, index: usize) -> Result<i64> {
        self.arg(index).int()?.known()
    }

    fn sizes(&self, index: usize) -> Result<Vec<usize>> {
        let Item::Ints(ints) = self.arg(index) else {
            bail!(InvalidFile, "its argument {index} is no list of sizes")
        };
        ints.iter().map(|int| crate::array::natural(int.known()?)).collect()
    }

    fn text(&self, index: usize) -> &str {
        if let Item::Literal(Operand::Text(text)) = self.arg(index) { text } else { "" }
    }

    fn result(&self) -> Result<&(DType, Vec<usize>)> {
        self.results.first().ok_or_else(|| error!(InvalidFile, "its result is no tensor"))
    }

    /// Calls the `out` form of the operator on these arguments.
    ///
    /// The payload's shapes are upper bounds, and nothing says which vary. Any may, unless all arguments are static.
    fn operator(&self, name: &str, args: &[Item<'b>]) -> Result<Vec<Item<'b>>> {
        let varies = args.iter().any(|arg| match arg {
            Item::Tensor(array) => array.is_dynamic(),
            Item::Tensors(arrays) => arrays.iter().flatten().any(|array| array.is_dynamic()),
            Item::Int(int) => int.fixed().is_none(),
            Item::Ints(ints) => ints.iter().any(|int| int.fixed().is_none()),
            _ => false,
        });
        let planned =
            self.results.iter().map(|(dtype, bounds)| (working(*dtype), Dim::of_bounds(bounds, varies)));
        let results = self.b.call_for(self.needed, name, args, &Vec::from_iter(planned))?;
        Ok(results.into_iter().map(Item::from).collect())
    }
}

/// What the payload's values hold so far.
struct Frame<'b, 'p> {
    b: &'b Builder<'b>,
    program: &'p Program,
    data: &'p [Data],
    held: Vec<Option<Named<'b>>>,
}

impl Body for Program {
    fn run<'b>(&self, b: &'b Builder<'b>, data: &[Data], inputs: Vec<Named<'b>>) -> Result<Vec<Named<'b>>> {
        let mut frame = Frame { b, program: self, data, held: vec![None; self.values.len()] };
        for (&id, mut input) in self.inputs.iter().zip(inputs) {
            input.item = match &self.values[id] {
                // f64 is narrowed like the rest, unless the export said otherwise.
                &Value::Tensor { dtype, .. } => b.tensor(&input.item)?.cast(dtype)?.into(),
                Value::Symbol => Item::Int(input.item.int()?),
                _ => continue,
            };
            frame.held[id] = Some(input);
        }
        for (position, (name, args)) in self.calls.iter().enumerate() {
            b.node(position, name, &mut || frame.call(name, args))?;
        }
        self.outputs.iter().map(|&id| frame.named(id)).collect()
    }
}

impl<'b> Frame<'b, '_> {
    fn named(&mut self, id: usize) -> Result<Named<'b>> {
        let b = self.b;
        if let Some(&state) = self.program.states.get(&id) {
            let source = self.held[id].as_ref().and_then(|held| held.source);
            return Ok(Named { item: b.state(state)?.into(), source });
        }
        if let Some(held) = &self.held[id] {
            return Ok(held.clone());
        }
        Ok(match &self.program.values[id] {
            Value::None => Item::None.into(),
            Value::Number(number) => (*number).into(),
            Value::Ints(ints) => {
                b.spend(ints.len())?;
                Item::Ints(ints.iter().map(|&int| int.into()).collect()).into()
            }
            Value::Literal(literal) => Item::Literal(literal.clone()).into(),
            Value::Tensor { dtype, shape, constant: Some(index) } => {
                let constant = Named::from(b.constant(self.data[*index].tensor(*dtype, shape)?)?);
                self.held[id].insert(constant).clone()
            }
            Value::List(_) => bail!(InvalidFile, "value {id} is a list where one value is needed"),
            Value::Tensor { .. } | Value::Symbol => {
                bail!(InvalidFile, "value {id} is read before it is made")
            }
        })
    }

    fn argument(&mut self, id: usize) -> Result<Item<'b>> {
        let b = self.b;
        let Value::List(ids) = &self.program.values[id] else { return Ok(b.read(&self.named(id)?)) };
        b.spend(ids.len())?;
        let items = ids.iter().map(|&id| Ok(b.read(&self.named(id)?))).collect::<Result<Vec<_>>>()?;
        Ok(match items.iter().all(|item| matches!(item, Item::Int(_))) {
            true => Item::Ints(items.iter().map(Item::int).collect::<Result<Vec<Int>>>()?),
            false => Item::Tensors(items.iter().map(Item::optional).collect::<Result<_>>()?),
        })
    }

    fn call(&mut self, name: &str, args: &[usize]) -> Result<()> {
        let (b, program) = (self.b, self.program);
        let rule = operators::find(name).ok_or_else(|| error!(Unsupported, "pteron does not run it"))?;
        let (Some((result, args)), false) = (args.split_last(), matches!(rule, Rule::Nothing)) else {
            return Ok(());
        };
        b.spend(args.len())?;
        let ids =
            if let Value::List(ids) = &program.values[*result] { ids } else { std::slice::from_ref(result) };
        let declared = |&id: &usize| match &program.values[id] {
            Value::Tensor { dtype, shape, .. } => Some((*dtype, shape.clone())),
            _ => None,
        };
        b.spend(ids.len())?;
        let call = Call {
            b,
            args: args.iter().map(|&id| self.argument(id)).collect::<Result<_>>()?,
            results: ids.iter().filter_map(declared).collect(),
            needed: ids.iter().rposition(|&id| program.is_read[id]).map_or(0, |last| last + 1),
            given: args.first().and_then(declared).map(|(dtype, _)| dtype),
        };
        let results = rule.apply(&call)?;
        ensure!(results.len() >= call.needed, InvalidFile, "it has {} results", ids.len());
        for (&id, item) in ids.iter().zip(results) {
            if let Some(&state) = program.states.get(&id) {
                b.set_state(state, item.tensor()?)?;
            }
            self.held[id] = Some(b.result(item, Some(id)));
        }
        Ok(())
    }
}
