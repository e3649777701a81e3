//! Lists the rows inside an XNNPACK payload, as the importer finds them.

use std::collections::HashMap;
use std::rc::Rc;

use pteron::{DimOrder, Result, ensure, error};
use pteron_graph::{Graph, ValueId};
use pteron_import::Subgraph;
use pteron_import::xnnpack::{Payload, Sketch, Source};

use super::rows::{Call, Makers, distinct};
use super::weights::Weight;
use super::{Drawing, Row, list, typed};
use crate::model::{Dynamism, Tensor};
use crate::payload;

/// Delegates are left closed once the drawing has looked at this many entries inside them.
const MAX_OPENED: usize = 1 << 20;
/// The most bytes of scales and the like that the importer may make for one payload.
const ALLOWANCE: usize = 256 << 20;

/// Keeps the work linear in the file, though many calls may share one payload.
#[derive(Default)]
pub struct Payloads {
    parsed: HashMap<(usize, usize), Result<Rc<Payload>, String>>,
    spent: usize,
}

impl Payloads {
    pub fn spend(&mut self, entries: usize) -> Result<()> {
        self.spent = self.spent.saturating_add(entries);
        ensure!(self.spent <= MAX_OPENED, Limit, "the delegates are too large to open them all");
        Ok(())
    }
}

impl Drawing {
    /// Returns the rows that make the call's outputs. After an error no row has been added.
    pub(super) fn add_xnnpack(&mut self, call: &Call, payloads: &mut Payloads) -> Result<Makers> {
        let parsed = payloads.parsed.entry(payload::identity(call.delegate)).or_insert_with(|| {
            let payload = Payload::parse(call.delegate.processed.clone().unwrap_or_default());
            payload
                .inspect(|payload| self.weights.add_payload(payload))
                .map(Rc::new)
                .map_err(|e| e.to_string())
        });
        let payload = parsed.clone().map_err(|reason| error!(InvalidFile, "{reason}"))?;
        payloads.spend(payload.entry_count())?;

        let miscounted = || error!(InvalidFile, "its arguments are not those of its payload");
        let (inputs, outputs) = call.args.split_at_checked(payload.input_count()).ok_or_else(miscounted)?;
        let graph = &mut Graph::with_allowance(ALLOWANCE);
        let inputs = inputs.iter().map(|&arg| call.method.tensor(arg).map(|x| input(graph, x)).transpose());
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let dtypes = outputs.iter().map(|&arg| Some(call.method.tensor(arg)?.dtype));
        let dtypes = dtypes.collect::<Option<Vec<_>>>().ok_or_else(miscounted)?;
        let outline = payload.outline(graph, &inputs, &dtypes)?;

        let first = self.rows.len();
        let maker = |source: Source| match source {
            Source::Argument(position) => call.sources.get(position).copied().flatten(),
            Source::Node(position) => Some(first + position),
        };
        for (position, Sketch { name, clamp, sources, weights, results }) in outline.nodes.iter().enumerate()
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
                name: clamp.map_or_else(|| name.to_string(), |[min, max]| format!("{name} [{min}, {max}]")),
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

/// A payload sees a tensor's axes in memory order, unless the logical order is the same bytes.
fn input(graph: &mut Graph, tensor: &Tensor) -> Result<ValueId> {
    let order = DimOrder::new(tensor.dim_order.iter().map(|&axis| axis.into()));
    let order = order.filter(|order| !order.is_row_major(&tensor.shape)).unwrap_or(DimOrder::CONTIGUOUS);
    let bounds = Vec::from_iter(order.axes(tensor.shape.len()).map(|axis| tensor.shape[axis]));
    graph.input(tensor.dtype, &bounds, tensor.dynamism != Dynamism::Static)
}
