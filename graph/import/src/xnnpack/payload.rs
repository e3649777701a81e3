//! A verified payload, and where its constants are.

use pteron_graph::{BYTES_PER_NODE, Graph, ValueId};
use pteron_runtime::{Bytes, DType, Result, error};
use pteron_schema::{FormatError, XnnpackPayload, xnn};

use super::nodes;
use super::values::{INPUT, Values, dense};
use crate::Subgraph;

pub struct Payload {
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

impl Payload {
    /// Checks a payload. Until [`find_data`](Self::find_data), zeros stand for the weights that are stored outside it.
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let source = XnnpackPayload::parse(bytes.clone()).map_err(|cause| match cause {
            FormatError::NoRoom => error!(Limit, "its payload {cause}"),
            _ => error!(InvalidFile, "its payload cannot be read: {cause}"),
        })?;
        let (graph, appended) = (source.graph(), source.constants());
        ensure_room_for(graph, 0)?;
        let outside = || error!(InvalidFile, "a constant lies outside its payload");
        let find = |constant: xnn::ConstantRef| match key_of(constant) {
            Some(_) => Ok(None),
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

    /// The keys of the weights that are stored outside it.
    pub fn data_keys(&self) -> impl Iterator<Item = &str> {
        self.source.graph().constants().unwrap_or_default().iter().filter_map(key_of)
    }

    /// Looks up those weights.
    pub fn find_data(&mut self, find: &dyn Fn(&str) -> Result<Bytes>) -> Result<()> {
        let named = self.source.graph().constants().unwrap_or_default().iter().map(key_of);
        for (bytes, key) in self.constants.iter_mut().zip(named).filter(|(bytes, _)| bytes.is_none()) {
            *bytes = key.map(find).transpose()?;
        }
        Ok(())
    }

    /// The kind of each node, as the format names it.
    pub fn node_names(&self) -> impl Iterator<Item = &'static str> {
        self.source.graph().nodes().unwrap_or_default().iter().map(nodes::name)
    }

    /// How many nodes, values and constants it lists. Translating it takes time in proportion.
    pub fn entry_count(&self) -> usize {
        entry_count(self.source.graph())
    }

    /// The size of each constant, with its key if it is stored outside.
    pub fn constant_sizes(&self) -> impl Iterator<Item = (Option<&str>, u64)> {
        let mut listed = self.source.graph().constants().unwrap_or_default().iter();
        self.constants.iter().map(move |bytes| {
            let entry = listed.next();
            let declared = entry.map_or(0, |entry| entry.size());
            (entry.and_then(key_of), bytes.as_ref().map_or(declared, |bytes| bytes.len() as u64))
        })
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

    fn build(
        &self,
        graph: &mut Graph,
        inputs: &[Option<ValueId>],
        outputs: &[DType],
    ) -> Result<Vec<ValueId>> {
        self.translate(graph, inputs, &mut |_, _| Ok(()))?.outputs(self.input_count, outputs)
    }
}
