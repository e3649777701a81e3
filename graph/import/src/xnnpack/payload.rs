//! A verified payload, and where its constants are.

use pteron_graph::{BYTES_PER_NODE, Graph, ValueId};
use pteron_runtime::{Bytes, DType, Result, error};
use pteron_schema::{FormatError, XnnpackPayload, xnn};

use super::nodes;
use super::values::{INPUT, Values, dense};
use crate::{Find, Input, Outline, Output, Site, Subgraph};

pub(super) struct Payload {
    source: XnnpackPayload<Bytes>,
    /// `None` for one that is stored under a key, and has not been given.
    constants: Vec<Option<Bytes>>,
    input_count: usize,
}

fn key_of<'a>(constant: xnn::ConstantRef<'a>) -> Option<&'a str> {
    constant.key().filter(|key| !key.is_empty())
}

fn entry_count(graph: xnn::Graph) -> usize {
    let counts = [
        graph.values().map(|values| values.len()),
        graph.nodes().map(|nodes| nodes.len()),
        graph.constants().map(|constants| constants.len()),
        graph.inline_constants().map(|blobs| blobs.len()),
    ];
    counts.into_iter().flatten().fold(0, usize::saturating_add)
}

/// The graph already has `earlier` values, and its tables may double.
fn ensure_room_for(graph: xnn::Graph, earlier: usize) -> Result<()> {
    pteron_runtime::ensure_room(entry_count(graph).saturating_add(earlier).saturating_mul(BYTES_PER_NODE))
}

pub fn open(bytes: Bytes, _: &[pteron_runtime::CompileSpec], find: Find) -> Result<Box<dyn Subgraph>> {
    Ok(Box::new(Payload::parse(bytes, find)?))
}

/// A call's tensors, and the types of its results.
fn arguments(site: &Site) -> Result<(Vec<Option<ValueId>>, Vec<DType>)> {
    let input = |input: &Input| if let Input::Tensor(value) = *input { Some(value) } else { None };
    let output = |output: &Output| match *output {
        Output::Tensor(dtype) => Ok(dtype),
        Output::Variable(_) => Err(error!(InvalidFile, "its results must be tensors")),
    };
    Ok((site.inputs.iter().map(input).collect(), site.outputs.iter().map(output).collect::<Result<_>>()?))
}

impl Payload {
    fn parse(bytes: Bytes, named: Find) -> Result<Self> {
        let source = XnnpackPayload::parse(bytes.clone()).map_err(|cause| match cause {
            FormatError::NoRoom => error!(Limit, "its payload {cause}"),
            _ => error!(InvalidFile, "its payload cannot be read: {cause}"),
        })?;
        let (graph, appended) = (source.graph(), source.constants());
        ensure_room_for(graph, 0)?;
        let outside = || error!(InvalidFile, "a constant lies outside its payload");
        let find = |constant: xnn::ConstantRef| match key_of(constant) {
            Some(key) => named(key),
            None => {
                let range =
                    usize::try_from(constant.offset()).ok().zip(usize::try_from(constant.size()).ok());
                let part = range.and_then(|(start, len)| appended.get(start..)?.get(..len));
                part.and_then(|part| bytes.part(part)).map(Some).ok_or_else(outside)
            }
        };
        let constants = match graph.inline_constants().filter(|blobs| blobs.len() > 1) {
            Some(blobs) => {
                let inline = |blob: xnn::Blob| {
                    bytes
                        .slice(source.locate(blob.bytes().unwrap_or_default().bytes()))
                        .map(Some)
                        .ok_or_else(outside)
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

    /// Adds every node to the graph, and calls `after` each.
    pub(super) fn translate<'a>(
        &'a self,
        graph: &'a mut Graph,
        inputs: &[Option<ValueId>],
        after: &mut dyn FnMut(&Values, xnn::Node) -> Result<()>,
    ) -> Result<Values<'a>> {
        let source = self.source.graph();
        ensure_room_for(source, graph.value_count())?;
        let mut values = Values::new(graph, source, &self.constants, inputs)?;
        for (position, node) in source.nodes().unwrap_or_default().iter().enumerate() {
            values.start_node(position);
            nodes::translate(&mut values, node).and_then(|()| after(&values, node)).map_err(|error| {
                error.within(format_args!("node {position} ({}) of its payload", nodes::name(node)))
            })?;
        }
        // Converting the results is the work of the call, and not of its last node.
        values.graph.origin.node = None;
        Ok(values)
    }
}

impl Subgraph for Payload {
    fn input_count(&self) -> usize {
        self.input_count
    }

    fn sees_memory_order(&self) -> bool {
        true
    }

    fn outline(&self, graph: &mut Graph, site: &Site) -> Result<Outline> {
        let (inputs, outputs) = arguments(site)?;
        self.sketch(graph, &inputs, &outputs)
    }

    fn node_names(&self) -> Vec<&str> {
        self.source.graph().nodes().unwrap_or_default().iter().map(nodes::name).collect()
    }

    fn entry_count(&self) -> usize {
        entry_count(self.source.graph())
    }

    fn constant_sizes(&self) -> Vec<(Option<&str>, u64)> {
        let mut listed = self.source.graph().constants().unwrap_or_default().iter();
        let each = self.constants.iter().map(|bytes| {
            let entry = listed.next();
            let declared = entry.map_or(0, |entry| entry.size());
            (entry.and_then(key_of), bytes.as_ref().map_or(declared, |bytes| bytes.len() as u64))
        });
        each.collect()
    }

    fn build(&self, graph: &mut Graph, site: &Site) -> Result<Vec<ValueId>> {
        let (inputs, outputs) = arguments(site)?;
        self.translate(graph, &inputs, &mut |_, _| Ok(()))?.outputs(self.input_count, &outputs)
    }
}
