//! What the payloads that are translated with arrays have in common: their calls, their state and their outlines.

use std::cell::RefCell;

use pteron_graph::{Constant, Graph, Op, ValueId};
use pteron_runtime::{Bytes, DType, Error, Result, bail, ensure, error};
use pteron_schema::FormatError;

use super::{Array, Builder, Int, Item, encode, working};
use crate::{Input, Outline, Output, Site, Sketch, Source, State, Subgraph};

/// A format's own part of a payload.
pub(crate) trait Body: Send + 'static {
    /// Translates one call, and returns its results.
    fn run<'b>(&self, b: &'b Builder<'b>, data: &[Data], inputs: Vec<Named<'b>>) -> Result<Vec<Named<'b>>>;
}

/// What can be told of a payload without translating it.
#[derive(Default)]
pub(crate) struct Inventory {
    pub input_count: usize,
    pub node_names: Vec<String>,
    /// In order, and each once.
    pub lacks: Vec<String>,
    pub data: Vec<Data>,
    pub kept: Vec<Kept>,
    pub entry_count: usize,
}

/// Bytes that a payload takes weights from.
pub(crate) struct Data {
    pub key: Option<String>,
    pub size: u64,
    /// `None` if they are not at hand.
    pub bytes: Option<Bytes>,
}

impl Data {
    pub fn tensor(&self, dtype: DType, shape: &[usize]) -> Result<Constant> {
        self.bytes
            .clone()
            .map_or_else(|| Constant::zeros(dtype, shape), |bytes| Constant::new(bytes, dtype, shape))
    }
}

/// A state, as the payload declares it.
pub(crate) struct Kept {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// The entry of [`Inventory::data`] that it holds at first. Without one, that is zeros.
    pub first: Option<usize>,
}

/// What a payload has under a name, and where that comes from.
#[derive(Clone)]
pub(crate) struct Named<'b> {
    pub item: Item<'b>,
    pub source: Option<Source>,
}

impl<'b, T: Into<Item<'b>>> From<T> for Named<'b> {
    fn from(item: T) -> Self {
        Self { item: item.into(), source: None }
    }
}

pub(crate) struct Payload {
    inventory: Inventory,
    body: Box<dyn Body>,
}

pub(crate) fn damaged(cause: FormatError) -> Error {
    error!(InvalidFile, "its payload {cause}")
}

/// A name from a file, fit to be shown.
pub(crate) fn tidy(name: &str) -> String {
    name.chars().take(100).map(|c| if c.is_ascii_graphic() { c } else { '?' }).collect()
}

impl Payload {
    pub fn boxed(mut inventory: Inventory, body: impl Body) -> Box<dyn Subgraph> {
        // Collecting into a set would link a whole sort.
        let mut lacks = std::collections::BTreeSet::new();
        lacks.extend(inventory.lacks);
        inventory.lacks = lacks.into_iter().collect();
        Box::new(Self { inventory, body: Box::new(body) })
    }

    fn translate(
        &self,
        graph: &mut Graph,
        site: &Site,
        sketches: Option<Vec<Sketch>>,
    ) -> Result<(Vec<ValueId>, Outline)> {
        let lacks = &self.inventory.lacks;
        ensure!(
            lacks.is_empty(),
            Unsupported,
            "pteron does not run its {}",
            lacks[..lacks.len().min(20)].join(", ")
        );
        site.scope.grant(self.inventory.entry_count + site.inputs.len() + site.outputs.len());
        // Nothing is left in 16 bits for a target to widen.
        graph.may_widen = false;
        let (room, scalars, known, notes) = Default::default();
        let b = Builder {
            graph: RefCell::new(std::mem::take(graph)),
            scope: site.scope,
            longest_axis: site.longest_axis,
            states: RefCell::new(site.states.clone()),
            room,
            scalars,
            known,
            notes,
            sketches: sketches.map(RefCell::new),
        };
        let results = self.run(&b, site);
        *graph = b.graph.into_inner();
        let (mut values, outputs) = results?;
        values.extend(b.states.into_inner());
        Ok((values, Outline { nodes: b.sketches.map(RefCell::into_inner).unwrap_or_default(), outputs }))
    }

    fn run<'b>(&self, b: &'b Builder<'b>, site: &Site) -> Result<(Vec<ValueId>, Vec<Option<Source>>)> {
        let input = |(position, input): (usize, &Input)| {
            let item = match *input {
                Input::None => Item::None,
                Input::Tensor(id) => b.array(id).widened()?.into(),
                Input::Number(number) => number.into(),
                Input::Variable(scalar) => Item::Int(Int::of_scalar(scalar)),
            };
            Ok(Named { item, source: Some(Source::Argument(position)) })
        };
        let inputs = site.inputs.iter().enumerate().map(input).collect::<Result<Vec<_>>>()?;
        ensure!(
            inputs.len() == self.inventory.input_count,
            InvalidFile,
            "its inputs are not those of its payload"
        );
        let results = self.body.run(b, &self.inventory.data, inputs)?;
        if results.len() > site.outputs.len() {
            bail!(
                Unsupported,
                "its payload has {} results, but its call takes {}: the others update buffers that it does not name; for \
                 Vulkan, export again with the option `alias_buffer_mutations`",
                results.len(),
                site.outputs.len()
            );
        }
        ensure!(
            results.len() == site.outputs.len(),
            InvalidFile,
            "its payload has only {} results",
            results.len()
        );
        let mut values = Vec::new();
        for (result, output) in results.iter().zip(&site.outputs) {
            match *output {
                Output::Variable(scalar) => b.export_int(&result.item.int()?, scalar)?,
                Output::Tensor(dtype) => {
                    let wide = b.tensor(&result.item)?.cast(dtype)?;
                    values.push(if wide.dtype() == dtype { wide } else { wide.op(Op::Cast(dtype))? }.id);
                }
            }
        }
        Ok((values, results.iter().map(|result| result.source).collect()))
    }
}

impl Subgraph for Payload {
    fn input_count(&self) -> usize {
        self.inventory.input_count
    }

    fn states(&self) -> Result<Vec<State>> {
        let state = |Kept { dtype, shape, first }: &Kept| {
            let stored = first.map(|index| self.inventory.data[index].tensor(*dtype, shape)).transpose()?;
            let is_blank = |stored: &Constant| stored.storage().iter().all(|&byte| byte == 0);
            let first = match &stored {
                Some(stored) if is_blank(stored) => None,
                Some(stored) if working(*dtype) == *dtype => Some(stored.storage().clone()),
                Some(stored) => {
                    pteron_runtime::ensure_room(stored.view().count().saturating_mul(40))?;
                    Some(encode(&stored.numbers()?, working(*dtype))?)
                }
                None => None,
            };
            // A cache's zeros can be most of a file, and are not needed again.
            stored.iter().for_each(|stored| stored.storage().release());
            Ok(State { dtype: working(*dtype), shape: shape.clone(), first })
        };
        self.inventory.kept.iter().map(state).collect()
    }

    fn lacks(&self) -> &[String] {
        &self.inventory.lacks
    }

    fn build(&self, graph: &mut Graph, site: &Site) -> Result<Vec<ValueId>> {
        Ok(self.translate(graph, site, None)?.0)
    }

    fn outline(&self, graph: &mut Graph, site: &Site) -> Result<Outline> {
        Ok(self.translate(graph, site, Some(Vec::new()))?.1)
    }

    fn node_names(&self) -> Vec<&str> {
        self.inventory.node_names.iter().map(String::as_str).collect()
    }

    fn entry_count(&self) -> usize {
        self.inventory.entry_count
    }

    fn constant_sizes(&self) -> Vec<(Option<&str>, u64)> {
        self.inventory.data.iter().map(|data| (data.key.as_deref(), data.size)).collect()
    }
}

impl<'b> Builder<'b> {
    /// Translates the payload's next node. They must come in the order of [`Inventory::node_names`].
    pub fn node(&self, position: usize, name: &str, translate: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.spend(1)?;
        self.sketches.iter().for_each(|sketches| sketches.borrow_mut().push(Sketch::default()));
        let start = self.graph.borrow().nodes.len();
        self.graph.borrow_mut().origin.node = Some(position);
        translate()
            .map_err(|error| error.within(format_args!("node {position} ({}) of its payload", tidy(name))))?;
        let graph = &mut *self.graph.borrow_mut();
        graph.credit(start);
        graph.origin.node = None;
        Ok(())
    }

    fn sketch(&self, change: impl FnOnce(&mut Sketch)) {
        if let Some(sketches) = self.sketches.as_ref().filter(|_| self.graph.borrow().origin.node.is_some())
            && let Some(present) = sketches.borrow_mut().last_mut()
        {
            change(present);
        }
    }

    /// What the present node finds under a name.
    pub fn read(&self, named: &Named<'b>) -> Item<'b> {
        self.sketch(|sketch| match (named.source, &named.item) {
            (Some(source), _) => sketch.sources.push(source),
            // Settings are constants too, but no one would call them weights.
            (None, Item::Tensor(array))
                if array.count() > 16 || array.count() > 1 && array.dtype().is_float() =>
            {
                sketch.weights.extend(array.source());
            }
            _ => {}
        });
        named.item.clone()
    }

    /// A result of the present node. Traces know it as value `id` of the payload.
    pub fn result(&self, item: Item<'b>, id: Option<usize>) -> Named<'b> {
        if let Item::Tensor(Array { id: value, .. }) = item {
            id.into_iter().for_each(|id| self.graph.borrow_mut().label_inside(value, id));
            self.sketch(|sketch| sketch.results.push(self.graph.borrow()[value].clone()));
        }
        Named { item, source: self.graph.borrow().origin.node.map(Source::Node) }
    }
}
