//! Lists the rows inside a payload, as its importer finds them.

use std::collections::HashMap;
use std::rc::Rc;

use pteron::{Bytes, DimOrder, Registry, Result, ensure, error};
use pteron_graph::{Graph, State, ValueId};
use pteron_import::{Input, Output, Scope, Site, Sketch, Source, Subgraph};

use super::rows::{Call, Makers, distinct};
use super::weights::Weight;
use super::{Drawing, Row, list, tidy, typed};
use crate::model::{Dynamism, Program, Tensor, Value};
use crate::payload;

/// Delegates are left closed once the drawing has looked at this many entries inside them.
const MAX_OPENED: usize = 1 << 20;
/// The most bytes of scales and the like that the importer may make for one payload.
const ALLOWANCE: usize = 256 << 20;

/// Keeps the work linear in the file, though many calls may share one payload.
pub struct Payloads {
    parsed: HashMap<(usize, usize), Result<Rc<dyn Subgraph>, String>>,
    named: HashMap<String, Bytes>,
    registry: Registry,
    spent: usize,
}

impl Payloads {
    pub fn new(program: &Program) -> Self {
        let (named, registry) = (program.named_data.iter().cloned().collect(), pteron::standard_registry());
        Self { parsed: HashMap::new(), named, registry, spent: 0 }
    }

    pub fn spend(&mut self, entries: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(entries);
        ensure!(self.spent <= MAX_OPENED, Limit, "the delegates are too large to open them all");
        Ok(())
    }
}

impl Drawing {
    /// Returns the rows that make the call's outputs. After an error no row has been added.
    pub(super) fn add_imported(&mut self, call: &Call, payloads: &mut Payloads) -> Result<Makers> {
        let parsed = payloads.parsed.entry(payload::identity(call.delegate)).or_insert_with(|| {
            let opened = payload::imported(call.delegate, &|key| Ok(payloads.named.get(key).cloned()));
            let payload =
                opened.ok_or("only its backend can read its payload")?.map_err(|error| error.to_string())?;
            self.weights.add_payload(&*payload);
            Ok(payload.into())
        });
        let payload = parsed.clone().map_err(|reason| error!(InvalidFile, "{reason}"))?;
        payloads.spend(payload.entry_count())?;

        let (graph, scope) =
            (&mut Graph::with_allowance(ALLOWANCE), &Scope::new(&payloads.registry, call.args.len()));
        let site = site(call, &*payload, graph, scope);
        let outline = site.and_then(|site| payload.outline(graph, &site));
        // Loops are unrolled, so a payload may stand for far more than it lists.
        payloads.spend(graph.value_count().saturating_sub(8 * payload.entry_count()))?;
        let outline = outline?;

        let first = self.rows.len();
        let maker = |source: Source| match source {
            Source::Argument(position) => call.sources.get(position).copied().flatten(),
            Source::Node(position) => Some(first + position),
        };
        for (position, (Sketch { clamp, sources, weights, results }, name)) in
            outline.nodes.iter().zip(payload.node_names()).enumerate()
        {
            let mut weights = Vec::from_iter(weights.iter().map(Weight::of_constant));
            let mut state = Vec::new();
            for source in sources.iter().filter(|&&source| maker(source).is_none()) {
                let Source::Argument(position) = *source else { continue };
                match call.method.tensor(call.args[position]) {
                    Some(tensor) if tensor.is_constant() => weights.push(Weight::of_tensor(tensor)),
                    tensor => state.extend(tensor.map(Weight::of_tensor)),
                }
            }
            let row = Row {
                name: clamp.map_or_else(|| tidy(name), |[min, max]| format!("{name} [{min}, {max}]")),
                results: list(results.iter().map(|value| typed(value.dtype, &value.bounds(), value.dynamic))),
                weights: list(weights.iter().chain(&state).map(|weight| weight.label.clone())),
                largest: weights.into_iter().max(),
                sources: distinct(sources.iter().copied().filter_map(maker)),
                ..Row::default()
            };
            self.add_numbered(&call.scope, position, row);
        }
        Ok(outline.outputs.into_iter().map(|source| maker(source?)).collect())
    }
}

/// Stand-ins for a call's arguments and for its payload's state. Each number is a scalar that only a run can tell.
fn site<'a>(call: &Call, payload: &dyn Subgraph, graph: &mut Graph, scope: &'a Scope) -> Result<Site<'a>> {
    ensure!(
        payload.input_count() <= call.args.len(),
        InvalidFile,
        "its arguments are not those of its payload"
    );
    let (inputs, outputs, states) = Default::default();
    let mut site = Site { scope, inputs, outputs, states, longest_axis: 1 };
    for (position, &arg) in call.args.iter().enumerate() {
        let tensor = call.method.tensor(arg);
        let varying = tensor.filter(|tensor| tensor.dynamism != Dynamism::Static);
        site.longest_axis =
            varying.iter().flat_map(|tensor| &tensor.shape).fold(site.longest_axis, |a, &b| a.max(b));
        if position >= payload.input_count() {
            site.outputs
                .push(tensor.map_or(Output::Variable(position), |tensor| Output::Tensor(tensor.dtype)));
            continue;
        }
        site.inputs.push(match (tensor, call.method.values.get(arg)) {
            (Some(tensor), _) => Input::Tensor(input(graph, tensor, payload.sees_memory_order())?),
            (None, Some(Value::None)) => Input::None,
            _ => Input::Variable(position),
        });
    }
    for (slot, state) in payload.states()?.into_iter().enumerate() {
        graph.states.push(State { dtype: state.dtype, shape: state.shape, slot, first: None });
        site.states.push(graph.read_state(slot)?);
    }
    Ok(site)
}

/// XNNPACK sees a tensor's axes in memory order, unless the logical order is the same bytes.
fn input(graph: &mut Graph, tensor: &Tensor, sees_memory_order: bool) -> Result<ValueId> {
    let order = DimOrder::new(tensor.dim_order.iter().map(|&axis| axis.into()));
    let order = order.filter(|order| sees_memory_order && !order.is_row_major(&tensor.shape));
    let axes = order.unwrap_or(DimOrder::CONTIGUOUS).axes(tensor.shape.len());
    graph.input(
        tensor.dtype,
        &Vec::from_iter(axes.map(|axis| tensor.shape[axis])),
        tensor.dynamism != Dynamism::Static,
    )
}
