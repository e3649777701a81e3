//! A verified payload, with its constants found.

use pteron_cpu::Subgraph;
use pteron_cpu::graph::{Graph, ValueId};
use pteron_runtime::{Bytes, DType, InitContext, Result, error};
use pteron_schema::{FormatError, XnnpackPayload, xnn};

use crate::nodes;
use crate::values::{INPUT, Values, dense};

pub(crate) struct Payload {
    source: XnnpackPayload<Bytes>,
    constants: Vec<Bytes>,
    input_count: usize,
}

/// The engine's graph already has `earlier` values, and its tables may double.
fn ensure_room_for(graph: xnn::Graph, earlier: usize) -> Result<()> {
    let counts = [
        graph.values().map(|values| values.len()),
        graph.nodes().map(|nodes| nodes.len()),
        graph.constants().map(|constants| constants.len()),
        graph.inline_constants().map(|blobs| blobs.len()),
    ];
    let count = counts.into_iter().flatten().fold(earlier, usize::saturating_add);
    pteron_runtime::ensure_room(count.saturating_mul(pteron_cpu::BYTES_PER_NODE))
}

impl Payload {
    pub fn new(cx: &InitContext, bytes: Bytes) -> Result<Self> {
        let source = XnnpackPayload::parse(bytes.clone()).map_err(|cause| match cause {
            FormatError::NoRoom => error!(Limit, "its payload {cause}"),
            _ => error!(InvalidFile, "its payload cannot be read: {cause}"),
        })?;
        let (graph, appended) = (source.graph(), source.constants());
        ensure_room_for(graph, 0)?;
        let outside = || error!(InvalidFile, "a constant lies outside its payload");
        let find = |constant: xnn::ConstantRef| match constant.key().filter(|key| !key.is_empty()) {
            Some(key) => cx.named_data(key),
            None => {
                let range =
                    usize::try_from(constant.offset()).ok().zip(usize::try_from(constant.size()).ok());
                let part = range.and_then(|(start, len)| appended.get(start..)?.get(..len));
                part.and_then(|part| bytes.part(part)).ok_or_else(outside)
            }
        };
        let constants = match graph.inline_constants().filter(|blobs| blobs.len() > 1) {
            Some(blobs) => {
                let inline = |blob: xnn::Blob| {
                    bytes.slice(source.locate(blob.bytes().unwrap_or_default().bytes())).ok_or_else(outside)
                };
                blobs.iter().map(inline).collect::<Result<_>>()?
            }
            None => graph.constants().unwrap_or_default().iter().map(find).collect::<Result<_>>()?,
        };

        // An input that the graph does not use has no value, so it is the first output that tells.
        let externals =
            graph.values().unwrap_or_default().iter().filter_map(dense).filter(|v| v.flags() & 3 != 0);
        let (inputs, outputs): (Vec<_>, Vec<_>) = externals.partition(|value| value.flags() & INPUT != 0);
        let first_output = outputs.iter().map(|value| value.argument() as usize).min();
        let after_inputs = inputs.iter().map(|value| (value.argument() as usize).saturating_add(1)).max();
        let input_count = first_output.or(after_inputs).unwrap_or(0);
        Ok(Self { source, constants, input_count })
    }
}

impl Subgraph for Payload {
    fn input_count(&self) -> usize {
        self.input_count
    }

    fn build(
        &self,
        graph: &mut Graph,
        inputs: &[Option<ValueId>],
        outputs: &[DType],
    ) -> Result<Vec<ValueId>> {
        let source = self.source.graph();
        ensure_room_for(source, graph.value_count())?;
        let mut values = Values::new(graph, source, &self.constants, inputs)?;
        for (position, node) in source.nodes().unwrap_or_default().iter().enumerate() {
            nodes::translate(&mut values, node).map_err(|error| {
                let kind = node.op_type().variant_name().unwrap_or("unknown");
                error.within(format_args!("node {position} ({kind}) of its payload"))
            })?;
        }
        values.outputs(self.input_count, outputs)
    }
}
