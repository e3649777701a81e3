//! A payload's nodes as the file lists them, for drawings.
//!
//! The graph alone would not do: a node that changes nothing leaves no trace there, and permutations merge.

use foldhash::HashMap;
use pteron_graph::{Constant, Graph, Value, ValueId};
use pteron_runtime::{DType, Result};

use super::values::Values;
use super::{Payload, nodes};
use crate::Subgraph;

/// Where a value comes from.
#[derive(Clone, Copy)]
pub enum Source {
    /// This argument of the call.
    Argument(usize),
    /// The node at this position.
    Node(usize),
}

/// What the translation of one node read and made.
pub struct Sketch {
    pub name: &'static str,
    /// The least and the greatest result, if it has either.
    pub clamp: Option<[f32; 2]>,
    pub sources: Vec<Source>,
    /// With their elements as they are stored.
    pub weights: Vec<Constant>,
    /// A quantised one has the type of its integers.
    pub results: Vec<Value>,
}

pub struct Outline {
    pub nodes: Vec<Sketch>,
    /// One for each of the call's results. A constant has none.
    pub outputs: Vec<Option<Source>>,
}

impl Payload {
    /// Translates a call as [`Subgraph::build`] does, and tells what it met.
    pub fn outline(
        &self,
        graph: &mut Graph,
        inputs: &[Option<ValueId>],
        outputs: &[DType],
    ) -> Result<Outline> {
        let (mut makers, mut sketches) = (HashMap::default(), Vec::new());
        let source = |values: &Values, makers: &HashMap<u32, usize>, id: u32| match makers.get(&id) {
            Some(&position) => Some(Source::Node(position)),
            None => values.argument(id).map(Source::Argument),
        };
        let values = self.translate(graph, inputs, &mut |values, node| {
            let (mut sources, mut weights) = (Vec::new(), Vec::new());
            for &id in &values.read {
                match source(values, &makers, id) {
                    Some(source) => sources.push(source),
                    None => weights.extend(values.stored(id)?),
                }
            }
            let result = |&(id, value): &(u32, ValueId)| {
                let mut result = values.graph[value].clone();
                if values.is_quantized(id)? {
                    result.dtype = values.dtype(id)?;
                }
                Ok(result)
            };
            let results = values.written.iter().map(result).collect::<Result<_>>()?;
            makers.extend(values.written.iter().map(|&(id, _)| (id, sketches.len())));
            sketches.push(Sketch {
                name: nodes::name(node),
                clamp: nodes::clamp(node),
                sources,
                weights,
                results,
            });
            Ok(())
        })?;
        let ids = (0..outputs.len()).map(|position| values.output_id(self.input_count(), position));
        let sources = ids.map(|id| Ok(source(&values, &makers, id?))).collect::<Result<_>>()?;
        values.outputs(self.input_count(), outputs)?;
        Ok(Outline { nodes: sketches, outputs: sources })
    }
}
